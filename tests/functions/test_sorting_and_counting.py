import numpy as np
import pytest
from oracle import agree, both_raise, check_op, integers, normal

AWKWARD = np.array([1, np.nan, -np.inf, 0.5, -np.nan, np.inf, -2], "float32")

CASES = {
    "sort": lambda torch, x: [
        x.sort(), x.sort(0, True), x.argsort(descending=True), x.msort(), x[0, 0].sort(), x[:0].sort(), x.half().sort(),
    ],
    "topk": lambda torch, x: [
        x.topk(2), x.topk(3, 0, False), x.topk(0), x[0, 0].topk(1), x.bfloat16().topk(1),
        (x * 99).long().topk(2, 1, False),
    ],
    "search": lambda torch, x: [
        torch.searchsorted(x.sort().values, x), torch.searchsorted(x[0].sort().values, x, right=True, out_int32=True),
        torch.searchsorted(x, x[:, :2], side="right", sorter=x.argsort()), torch.searchsorted(torch.arange(4), 1.5),
        torch.bucketize(x, torch.tensor([-1, 0, 1])), torch.bucketize(1, torch.tensor([-1, 0, 1]), right=True),
        x.detach().histc(4), torch.histc(x.detach(), bins=3, min=-1, max=0.5), torch.ones(3).histc(5),
    ],
}  # fmt: skip

MISTAKES = [
    (lambda torch, x: x.topk(4), "selected index k out of range"),
    (lambda torch, x: x.sort(2), "Dimension out of range"),
    (lambda torch, x: torch.searchsorted(x, x[0]), "first N-1 dimensions"),
    (lambda torch, x: torch.bucketize(x, x), "must be 1 dimension"),
    (lambda torch, x: x.histc(min=2, max=1), "max must be larger than min"),
    (lambda torch, x: x[0].bincount(), "not implemented for 'Float'"),
    (lambda torch, x: (-x[0]).long().bincount(), "non-negative integral"),
]


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    check_op(CASES[name], normal(3, 4))


def test_nan_is_largest():
    def case(torch, x):
        ordered = [x.sort(stable=True), x.sort(descending=True, stable=True)]
        return [*ordered, x.topk(3).values, x.topk(6, largest=False).values, torch.bucketize(x, torch.zeros(1))]

    check_op(case, AWKWARD, grad=False)


def test_ties_keep_their_order():
    def case(torch, x):
        return [y.sort(descending=down, stable=True) for y in (x, x > 1) for down in (False, True)]

    check_op(case, integers(40))


def test_backward_needs_only_the_indices():
    def case(torch, x):
        scores = x * 2
        weights = scores.topk(2).values
        weights += 1
        scores.zero_()
        return weights

    check_op(case, normal(3, 4))


@pytest.mark.parametrize("seed", range(12))
def test_shapes_that_depend_on_values(seed):
    def case(torch):
        shape = [(), (0,), (9,), (6, 2), (3, 2, 2), (1,)][seed % 6]
        x = torch.tensor(integers(*shape, high=3, seed=seed)).to(torch.bfloat16 if seed < 6 else torch.int32)
        flat, everything = x.flatten().long(), {"return_inverse": True, "return_counts": True}
        dims = [None, *range(x.ndim)] if x.numel() else [None]
        return [
            [x.nonzero(), x.nonzero(as_tuple=True), x.argwhere(), x.unique(), (x > 0).unique(return_counts=True)],
            [[x.unique(dim=dim, **everything), x.unique_consecutive(dim=dim, **everything)] for dim in dims],
            [flat.bincount(), flat.bincount(flat / 2, minlength=5), flat.bincount(flat)],
        ]

    agree(case)


@pytest.mark.parametrize(("mistake", "phrase"), MISTAKES)
def test_mistakes(mistake, phrase):
    both_raise(lambda torch: mistake(torch, torch.ones(2, 3)), phrase)
