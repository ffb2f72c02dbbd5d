"""Microseconds of Python work for one call on tiny tensors, beside PyTorch in the same process.

`x` and `y` are on the host, `d` is the result of a program, and `w` requires grad. A recorded result that nothing
reads is never computed, so for those cases the figure is the cost of recording, and PyTorch's includes its arithmetic.
"""

import argparse
import math
import statistics
import time
import timeit
from types import ModuleType
from typing import Any

import torch as pytorch

import torchlike

SETUP = """
nn, F, Categorical, Normal = torch.nn, torch.nn.functional, torch.distributions.Categorical, torch.distributions.Normal
x, y, w = torch.randn(8, 8), torch.randn(8, 8), torch.randn(8, 8, requires_grad=True)
counts, labels, mask, scalar = torch.zeros(8, 8), torch.arange(8), torch.arange(8) % 2 == 0, torch.tensor(0.5)
i, j, row = torch.tensor(2), torch.tensor(3), torch.randn(8)
layer, identity = nn.Linear(8, 8), nn.Identity()
model = nn.Sequential(*[nn.Linear(8, 8) for _ in range(4)])
d = layer(x).detach()
one = d.sum()
one.item()

def chain(length):
    h = w
    for _ in range(length):
        h = h.tanh()
    return h.sum()

def act(distribution):
    return distribution.log_prob(distribution.sample())
"""

CASES = {
    "on the host": [
        "x + y", "x * 2", "x.relu()", "x.sum()", "x.argmax(1)", "x.softmax(-1)", "x > 0", "x.clamp(0, 1)", "x.double()",
        "x.to('cpu')", "x.clone()", "x.detach()", "torch.cat([x, y])", "torch.stack([x, y])", "torch.where(mask, x, y)",
        "counts.add_(1)", "counts.copy_(x)", "counts.zero_()",
    ],
    "recorded": ["d + d", "d * 2", "d.relu()", "d.sum()", "d + x", "torch.cat([d, d])", "d.t() + d", "d[labels]"],
    "with history": [
        "w + w", "w * 2", "w.relu()", "w.sum()", "F.linear(x, w, row)", "F.cross_entropy(w, labels)", "w[0]",
        "w.view(-1)", "w[labels]",
    ],
    "views": [
        "x.view(-1)", "x.reshape(4, 16)", "x.t()", "x.transpose(0, 1)", "x.permute(1, 0)", "x.unsqueeze(0)",
        "x.squeeze()", "x.flatten()", "row.expand(8, 8)", "x.chunk(2)", "x.shape[0]", "x.size(0)",
    ],
    "subscripts": [
        "x[1]", "x[1, 2]", "x[i, j]", "x[1:3]", "x[:, -1]", "x[..., None]", "x[mask]", "x[labels]", "x[labels, labels]",
        "counts[1, 2] = 1", "counts[1] = row", "counts[mask] = 0", "counts[labels, labels] = 1", "counts[i, j] += 1",
        "list(row)",
    ],
    "reads": ["scalar.item()", "one.item()", "row[0].item()", "row.tolist()", "float(scalar)", "bool(scalar)"],
    "factories": [
        "torch.zeros(8)", "torch.zeros_like(x)", "torch.full((8,), 2.0)", "torch.arange(8)", "torch.tensor(1.5)",
        "torch.tensor([1, 2])", "torch.rand(1)", "torch.randn(4)", "torch.randn(64)", "torch.randint(10, (8,))",
        "torch.multinomial(row.abs(), 1)",
    ],
    "layers": ["identity(x)", "layer(x)", "model(x)", "model.zero_grad()", "with torch.no_grad(): pass"],
    "distributions": ["act(Categorical(logits=row))", "act(Normal(row, 1.0))"],
    "autograd": ["chain(20)", "chain(20).backward(); w.grad = None"],
}  # fmt: skip
CALLS = 100


def timer(library: ModuleType, statement: str) -> timeit.Timer:
    names: dict[str, Any] = {"torch": library}
    exec(SETUP, names)
    return timeit.Timer(statement, timer=time.thread_time, globals=names)


def microseconds(statement: str, rounds: int) -> list[float]:
    """The best round of PyTorch, and of torchlike."""
    timers, best = [timer(library, statement) for library in (pytorch, torchlike)], [math.inf, math.inf]
    for _ in range(rounds):
        best = [min(least, one.timeit(CALLS) / CALLS * 1e6) for least, one in zip(best, timers, strict=True)]
        torchlike.cpu.synchronize()
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    pytorch.set_num_threads(1)
    print(f"{'':40}{'PyTorch':>9}{'torchlike':>11}{'ratio':>7}")
    ratios = []
    for group in options.groups or CASES:
        print(group)
        for statement in CASES[group]:
            theirs, ours = microseconds(statement, options.rounds)
            ratios.append(ours / theirs)
            print(f"  {statement:38}{theirs:9.1f}{ours:11.1f}{ratios[-1]:7.1f}")
    print(f"{'geometric mean':60}{statistics.geometric_mean(ratios):7.1f}")


if __name__ == "__main__":
    main()
