import numpy as np
import pytest
from oracle import agree, both_raise, check_op, compiled, integers, normal, on_device

REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")
INDEX = np.array([[2, 0, 2], [1, 1, 0]])

CASES = {
    "reads": lambda torch, x, src, i: [
        x.gather(1, i), x.gather(0, i.int()), x.gather(-1, i[:1, :2]), x.gather(0, i[:0]), x[0, 0].gather(0, i[0, 1]),
        x.index_select(0, i[0]), x.index_select(-1, i[0, 0]), x.index_select(1, i[0, :0]), x.take(i - 2),
        x.take_along_dim(i[:1] - 1, 1), x.take_along_dim(i), x.masked_select(x[0] > 0), x[0, :3].masked_select(i > 0),
    ],
    "scatter": lambda torch, x, src, i: [
        x.scatter(1, i, src[:2, :3]), x.scatter(0, i, 2.5), x.scatter(-1, i, value=1),
        x.scatter(1, i[:0], src.detach()),
        x.clone().scatter_(1, i[:, :1], src.detach()), x.scatter_add(1, i, src.detach()),
        x.clone().scatter_add_(0, i, src[1:, 1:]),
        x.detach().scatter(1, i, src.detach(), reduce="multiply"), x.detach().scatter(1, i, 2, reduce="add"),
        (x > 9).scatter_add(1, i, src > 0),
        (x > 9).scatter(1, i, True), x.long().scatter(1, i, 1.7), x[0, 0].scatter(0, i[0, 1], src[0, 0]),
    ],
    "slices": lambda torch, x, src, i: [
        x.index_add(0, i[0], src), x.clone().index_add_(0, i[1], src, alpha=-2), x.index_add(1, i[0], src[:, :3]),
        x.index_copy(0, i[0, :2], src[:2]), x.clone().index_copy_(1, i[1, 1:], src[:, :2]),
        x.index_fill(1, i[0] - 1, 5),
        x.clone().index_fill_(0, i[1], src[0, 0]), x.index_reduce(0, i[0], src, "mean", include_self=False),
        x.masked_scatter(x > 0, src), x.clone().masked_scatter_(x[0] < 0, src),
    ],
}  # fmt: skip

OUT_OF_BOUNDS = [
    (lambda x, i: x.gather(1, i[None]), "out of bounds for dimension 1 with size 3"),
    (lambda x, i: x.scatter(1, i[None], 1.0), "out of bounds"),
    (lambda x, i: x.scatter_add(0, i[None], x), "out of bounds"),
    (lambda x, i: x.scatter_reduce(0, i[None], x, "amax"), "out of bounds"),
    (lambda x, i: x.index_select(0, i), "index out of range in self"),
    (lambda x, i: x.index_select(1, i), "bounds"),
    (lambda x, i: x.index_add(0, i, x[:1]), "out of bounds"),
    (lambda x, i: x[0].index_add(0, i, x[0, :1]), "index out of range in self"),
    (lambda x, i: x.index_copy(0, i, x[:1]), "out of bounds"),
    (lambda x, i: x.index_fill(0, i * 4, 0), "out of bounds"),
    (lambda x, i: x.take(i * 7), "out of range"),
    (lambda x, i: x.masked_scatter(i != 0, x[0]), "Number of elements of source"),
]

MISTAKES = [
    (lambda x, i: x.gather(1, x), "Expected dtype int32/int64 for index"),
    (lambda x, i: x.gather(1, i[0]), "same number of dimensions"),
    (lambda x, i: x.gather(1, i.t()), "Size does not match at dimension 0"),
    (lambda x, i: x.gather(2, i), "Dimension out of range"),
    (lambda x, i: x.scatter(1, i, x[:1]), "no larger size than src"),
    (lambda x, i: x.scatter(1, i, x.double()), "Expected self.dtype to be equal to src.dtype"),
    (lambda x, i: x.scatter(1, i, 1, reduce="max"), "either add or multiply"),
    (lambda x, i: x.scatter_reduce(1, i, x, "add"), "either sum, prod, mean, amax or amin"),
    (lambda x, i: x.index_select(0, i), "supposed to be a vector"),
    (lambda x, i: x.index_add(0, i[0], x), "Number of indices"),
    (lambda x, i: x.index_copy(0, i[0], x), "Number of indices"),
    (lambda x, i: x.masked_select(x), "expected BoolTensor for mask"),
]


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    check_op(CASES[name], normal(3, 4), normal(3, 4, seed=1), INDEX)


@pytest.mark.parametrize(("seed", "dtype"), [(0, "float32"), (1, "float64"), (2, "int64")])
def test_reductions_with_ties_and_zeros(seed, dtype):
    def case(torch, x, src, i):
        return [x.scatter_reduce(1, i, src, how, include_self=own) for how in REDUCTIONS for own in (True, False)]

    x, src = (integers(6, size, low=-2, high=3, seed=seed + size, dtype=dtype) for size in (4, 7))
    check_op(case, x, src, integers(6, 7, high=4, seed=seed))


@pytest.mark.parametrize(("action", "phrase"), OUT_OF_BOUNDS)
def test_indices_are_never_clamped(action, phrase):
    for bad in (-1, 3):
        both_raise(lambda torch, bad=bad: action(torch.ones(2, 3), torch.tensor([bad])), phrase)
    with compiled():
        both_raise(lambda torch: action(torch.ones(2, 3), on_device(torch.tensor([3]))).tolist(), phrase)


@pytest.mark.parametrize(("mistake", "phrase"), MISTAKES)
def test_mistakes(mistake, phrase):
    both_raise(lambda torch: mistake(torch.ones(2, 3), torch.zeros(2, 3).long()), phrase)


def test_writes_reach_the_base_of_a_view():
    def case(torch):
        x, i = torch.zeros(3, 3), torch.tensor([1, 1])
        x[0].index_add_(0, i, torch.ones(2))
        x.t()[2].scatter_(0, i, 4)
        return x

    agree(case)
