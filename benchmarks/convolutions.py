"""Time each kind of convolution and pooling on torchlike and on PyTorch, forward alone and with both gradients.

Usage: convolutions.py [WORD ...] runs the layers whose names hold a word. The two libraries alternate in one process,
and their results must agree.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from alternating import median_milliseconds

import torchlike

# A layer's class and arguments, and the shape of its input.
LAYERS: dict[str, tuple[str, tuple[int, ...], tuple[int, ...]]] = {
    "3x3, 64 channels at 32 px": ("Conv2d", (64, 64, 3, 1, 1), (16, 64, 32, 32)),
    "3x3, 64 channels at 224 px": ("Conv2d", (64, 64, 3, 1, 1), (2, 64, 224, 224)),
    "3x3, 256 channels at 4 px": ("Conv2d", (256, 256, 3, 1, 1), (32, 256, 4, 4)),
    "1x1, 64 to 256 channels": ("Conv2d", (64, 256, 1), (32, 64, 16, 16)),
    "5x5, 3 to 6 channels": ("Conv2d", (3, 6, 5), (64, 3, 32, 32)),
    "5x5, 6 to 16 channels": ("Conv2d", (6, 16, 5), (64, 6, 14, 14)),
    "strided 3x3": ("Conv2d", (64, 128, 3, 2, 1), (32, 64, 16, 16)),
    "strided 7x7 stem": ("Conv2d", (3, 64, 7, 2, 3), (32, 3, 64, 64)),
    "dilated 3x3": ("Conv2d", (32, 32, 3, 1, 2, 2), (16, 32, 32, 32)),
    "grouped 3x3": ("Conv2d", (128, 128, 3, 1, 1, 1, 8), (32, 128, 16, 16)),
    "depthwise 3x3": ("Conv2d", (96, 96, 3, 1, 1, 1, 96), (32, 96, 24, 24)),
    "depthwise 3x3, strided": ("Conv2d", (96, 96, 3, 2, 1, 1, 96), (32, 96, 24, 24)),
    "transposed 4x4": ("ConvTranspose2d", (64, 32, 4, 2, 1), (32, 64, 16, 16)),
    "transposed 2x2": ("ConvTranspose2d", (64, 32, 2, 2), (32, 64, 16, 16)),
    "1-D": ("Conv1d", (64, 64, 5, 1, 2), (32, 64, 256)),
    "3-D": ("Conv3d", (16, 16, 3, 1, 1), (4, 16, 16, 16, 16)),
    "max pooling 2x2": ("MaxPool2d", (2,), (32, 64, 32, 32)),
    "max pooling 3x3, strided": ("MaxPool2d", (3, 2, 1), (32, 64, 32, 32)),
    "average pooling 2x2": ("AvgPool2d", (2,), (32, 64, 32, 32)),
}
SECONDS = 0.7


def step(library: Any, name: str, backward: bool) -> Callable[[], float]:
    kind, arguments, shape = LAYERS[name]
    library.manual_seed(0)
    layer = getattr(library.nn, kind)(*arguments).requires_grad_(backward)
    x = library.nn.Parameter(library.randn(shape), backward)

    def run() -> float:
        layer.zero_grad()
        x.grad = None
        loss = layer(x).square().mean()
        if backward:
            loss.backward()
        return loss.item()

    return run


def main() -> None:
    print("| layer | forward (ms): PyTorch / torchlike | ratio | with backward (ms) | ratio |\n" + "|---" * 5 + "|")
    for name in LAYERS:
        if any(word in name for word in sys.argv[1:] or [""]):
            cells = [name]
            for backward in (False, True):
                pair = [step(library, name, backward) for library in (torch, torchlike)]
                np.testing.assert_allclose(*[run() for run in pair], rtol=1e-3)
                theirs, ours = median_milliseconds(pair, SECONDS)
                cells += [f"{theirs:.3g} / {ours:.3g}", f"{ours / theirs:.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
