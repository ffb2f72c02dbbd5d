import random

import numpy as np
import pytest
from oracle import agree, both_raise, check_op, integers, normal

CASES = {
    "max": lambda F, x: (
        F.max_pool2d(x, 3, 2, 1, return_indices=True),
        F.max_pool2d(x[0], (2, 3), dilation=(2, 1), ceil_mode=True),
        F.max_pool3d(x, 2, return_indices=True),
    ),
    "long max": lambda F, x: (
        F.max_pool1d(x.flatten(2), 35),
        F.max_pool1d(x.flatten(2), 18, 5, 4, return_indices=True),
    ),
    "adaptive max": lambda F, x: (F.adaptive_max_pool2d(x, (3, None), True), F.adaptive_max_pool3d(x, 1, True)),
    "average": lambda F, x: (
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool2d(x, 2, ceil_mode=True, divisor_override=3),
        F.avg_pool1d(x.flatten(2), 18, 5, 4),
        F.avg_pool1d(x.flatten(2), 17),
    ),
    "adaptive average": lambda F, x: [F.adaptive_avg_pool2d(x, size) for size in (1, (3, 9), (None, 1))],
    "power": lambda F, x: (F.lp_pool2d(x, 2, 2, ceil_mode=True), F.lp_pool1d(x[0], 4, 3, 1)),
    "unpool": lambda F, x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_with_ties(name):
    check_op(lambda torch, x: CASES[name](torch.nn.functional, x), normal(2, 2, 5, 7).round())


@pytest.mark.parametrize("name", ["max", "long max", "adaptive max"])
def test_nan_and_minus_infinity(name):
    x = normal(2, 2, 5, 7)
    x = np.where(x > 1, np.nan, np.where(x < 0.5, -np.inf, x))
    check_op(lambda torch, x: CASES[name](torch.nn.functional, x), x)


def test_integers():
    def case(torch, x):
        return torch.max_pool2d(x, 3, 2, 1), torch.nn.functional.avg_pool2d(x, 2)

    check_op(case, integers(1, 4, 4, low=-9, high=3))


def test_random_geometry():
    draw = random.Random(0)
    for seed in range(100):
        kernel = [draw.randint(1, 4) for _ in range(2)]
        window = kernel, [draw.randint(1, 3) for _ in kernel], [draw.randint(0, size // 2) for size in kernel]
        ceil_mode, count_include_pad = draw.random() < 0.5, draw.random() < 0.5

        def case(torch, x, window, ceil_mode, count_include_pad):
            F, x = torch.nn.functional, torch.tensor(x)
            return (
                F.max_pool2d(x, *window, 1, ceil_mode, True),
                F.avg_pool2d(x, *window, ceil_mode, count_include_pad),
                F.adaptive_max_pool2d(x, window[0], True),
                F.adaptive_avg_pool2d(x, window[0]),
            )

        x = normal(2, draw.randint(4, 9), draw.randint(4, 9), seed=seed).round()
        agree(case, x, window, ceil_mode, count_include_pad)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_layers(rank):
    def case(torch):
        def layer(name, *args, **kwargs):
            return getattr(torch.nn, f"{name}{rank}d")(*args, **kwargs)

        x = torch.tensor(normal(2, *[4] * rank))
        pools = [
            layer("MaxPool", 2, return_indices=True),
            layer("MaxPool", 3, 2, 1, ceil_mode=True),
            layer("AvgPool", 3, 2, 1, count_include_pad=False),
            layer("LPPool", 2, 2),
            layer("AdaptiveAvgPool", 3),
            layer("AdaptiveMaxPool", 2, return_indices=True),
        ]
        unpool = layer("MaxUnpool", 2)
        return [(repr(pool), pool(x)) for pool in pools], repr(unpool), unpool(*pools[0](x))

    agree(case)


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (lambda F, x: F.max_pool2d(x, 5), "Calculated output size: (2x0x0). Output size is too small"),
        (lambda F, x: F.max_pool1d(x, 5), "Invalid computed output size: 0"),
        (lambda F, x: F.max_pool2d(x, 2, padding=2), "pad should be at most half of effective kernel size"),
        (lambda F, x: F.max_pool2d(x, 2, 0), "stride should not be zero"),
        (lambda F, x: F.max_pool2d(x[0], 2), "non-empty 3D or 4D (batch mode) tensor expected"),
        (lambda F, x: F.avg_pool2d(x, 2, divisor_override=0), "divisor must be not zero"),
        (lambda F, x: F.adaptive_avg_pool2d(x.long(), 2), "not implemented for"),
        (lambda F, x: F.max_unpool2d(x, x.long() * 64, 2), "Found an invalid max index: 64"),
        (lambda F, x: F.max_unpool2d(x, x.long(), 2, output_size=(20, 20)), "must be between 6 and 10"),
    ],
)
def test_errors(case, phrase):
    both_raise(lambda torch: case(torch.nn.functional, torch.ones(2, 4, 4)), phrase)
