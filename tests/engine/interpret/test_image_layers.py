"""The forms of convolution, pooling and resizing that NumPy runs: right at every size, and traced once for all."""

import random
from unittest import mock

import numpy as np
import pytest
from engine.interpret.test_families import forget
from oracle import agree, integers, interpreted, normal, on_device

from torchlike._engine.ir.kernel import Kernel
from torchlike._engine.system import disk
from torchlike._ops.nn import grids

LAYERS = [
    "F.conv2d(x, given(6, 2, 3, 3), given(6), 2, 1, groups=2)",
    "F.conv1d(x[0], given(6, h, 3), padding='same', dilation=2)",
    "F.conv_transpose2d(x, given(4, 3, 3, 3), None, 2, 1, 1)",
    "F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool2d(x, 2, dilation=2), F.max_pool2d(x, (h, w))",
    "F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)",
    "F.adaptive_avg_pool2d(x, (3, None)), F.adaptive_max_pool2d(x, (3, 1)), F.adaptive_max_pool2d(x, 6, True)",
    "[F.interpolate(x, (w + 1, 2 * h), mode=mode) for mode in ('nearest', 'bilinear', 'bicubic', 'area')]",
    "F.interpolate(x, scale_factor=0.6, mode='bilinear', antialias=True), F.interpolate(x[0], scale_factor=2)",
    "F.grid_sample(x, F.affine_grid(given(2, 2, 3), x.shape, False), 'bilinear', 'reflection', False)",
    "F.batch_norm(x, None, None, given(4), given(4), True), F.group_norm(x, 2, given(4), given(4))",
    "[F.pad(x, (1, 2, 2, 1), mode) for mode in ('reflect', 'replicate', 'circular')]",
]


@pytest.fixture(autouse=True)
def _interpreting():
    with interpreted():
        yield


def with_gradients(torch, layer, array):
    leaves = []

    def leaf(array):
        leaves.append(on_device(torch.tensor(array)).requires_grad_())
        return leaves[-1]

    names = {"F": torch.nn.functional, "x": leaf(array), "h": array.shape[-2], "w": array.shape[-1]}
    results = eval(layer, names | {"given": lambda *shape: leaf(normal(*shape, seed=len(leaves), dtype=array.dtype))})
    results = results if isinstance(results, (tuple, list)) else [results]
    results = [result[0] if isinstance(result, tuple) else result for result in results]
    torch.autograd.backward(results, [torch.tensor(normal(*x.shape, seed=9, dtype=array.dtype)) for x in results])
    return results, [x.grad for x in leaves]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_new_size_is_not_traced(layer, monkeypatch):
    monkeypatch.setitem(vars(disk.cache), "folder", None)
    forget()
    agree(with_gradients, layer, normal(2, 4, 13, 19, dtype="float64"))
    with mock.patch.object(Kernel, "trace", autospec=True, side_effect=Kernel.trace) as trace:
        agree(with_gradients, layer, normal(2, 4, 37, 43, dtype="float64"))
    assert [call.args[0].name for call in trace.call_args_list] == []


def test_random_geometry_with_ties_and_values_that_are_not_finite():
    draw = random.Random(0)
    for seed in range(12):
        kernel = [draw.choice([1, 2, 3, 6]) for _ in range(2)]
        window = kernel, [draw.randint(1, 6) for _ in kernel], [draw.randint(0, size // 2) for size in kernel]
        x = normal(2, draw.randint(6, 12), draw.randint(6, 12), seed=seed).round()
        x = np.where(x > 1, np.nan, np.where(x < 1, -np.inf, x)) if seed % 2 else x
        pools = f"F.max_pool2d(x, *{window}, 1, {seed % 3 == 0}), F.adaptive_max_pool2d(x, {kernel})"
        agree(with_gradients, f"{pools}, F.adaptive_avg_pool2d(x, {kernel})", x)


@pytest.mark.parametrize("shape", [(1, 2, 150, 170), (1, 1, 3, 1100)])
def test_resizing_in_bands_or_by_taps(shape):
    layer = "F.interpolate(x, (h + 9, w - 40), mode='bicubic'), F.interpolate(x, (h // 2, 33))"
    agree(with_gradients, layer, normal(*shape, dtype="float64"))
    pixels = integers(*shape, high=256, dtype="uint8")
    agree(lambda torch: torch.nn.functional.interpolate(torch.tensor(pixels), 99, mode="bicubic", antialias=True))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
def test_one_image_sampled_in_pieces(mode, padding_mode):
    def case(torch, batch, width, align_corners):
        x, grid = torch.tensor(normal(batch, 3, 5, width)), torch.tensor(2 * normal(batch, 6, 7, 2, seed=1))
        return torch.nn.functional.grid_sample(x, grid, mode, padding_mode, align_corners)

    with mock.patch.object(grids, "_POINTS", 10):
        for arguments in [(1, 4, False), (2, 4, True), (1, 1, True)]:
            agree(case, *arguments)


def test_transforms_empty_batches_and_halves():
    def case(torch):
        F, func = torch.nn.functional, torch.func
        x, w = torch.tensor(normal(3, 1, 2, 6, 5, dtype="float64")), torch.tensor(normal(2, 2, 2, 2, dtype="float64"))

        def layers(x, w):
            y = F.interpolate(F.max_pool2d(F.conv2d(x, w, padding=1), 3, 2).sin(), (4, 5), mode="bilinear")
            return F.conv_transpose2d(y, w, stride=2)

        gradient = func.grad(lambda x, w: layers(x, w).square().sum(), (0, 1))
        half = F.interpolate(F.conv2d(on_device(x[0].half()), w.half()), (4, 7), mode="bicubic")
        mapped = func.vmap(gradient, (0, None))(x, w)
        empty = F.grid_sample(x[0, :0], x[0, :0].permute(0, 2, 3, 1), align_corners=False)
        return mapped, func.jvp(gradient, (x[0], w), (x[1], w.cos())), gradient(x[0, :0], w), empty, half

    agree(case)
