"""Reductions, statistics, norms and running totals."""

import numpy as np
import pytest
from oracle import agree, both_raise, check_op, integers, normal, on_device

import torchlike

NAN, INF = np.nan, np.inf
TIES = np.array([[1, 3, 3, 0], [1, 0, -2, 0], [5, 3, -2, 0]], "float32")
GAPS = np.array([[1, NAN, 3, NAN], [1, INF, -2, NAN], [5, 3, -INF, NAN]], "float32")

WHOLE_OR_ALONG = [
    "sum mean prod nansum nanmean any all count_nonzero var std var_mean std_mean",
    "amax amin argmax argmin max min median nanmedian",
]
ALONG = "logsumexp softmax log_softmax cumsum cumprod cummax cummin logcumsumexp"


def each(torch, names, *args, **kwargs):
    return [getattr(torch, name)(*args, **kwargs) for name in names.split()]


@pytest.mark.parametrize("names", WHOLE_OR_ALONG)
def test_ties_and_zeros(names):
    check_op(lambda torch, x: [each(torch, names, x), each(torch, names, x, 0), each(torch, names, x, dim=-1)], TIES)


def test_along_a_dim():
    check_op(lambda torch, x: [each(torch, ALONG + " mode", x, dim) for dim in (0, -1)], TIES)


@pytest.mark.parametrize("values", [GAPS, np.array(2.0)], ids=["not finite", "0-d"])
def test_unusual_values(values):
    names = " ".join(WHOLE_OR_ALONG)
    check_op(lambda torch, x: [each(torch, names, x), each(torch, f"{names} {ALONG}", x, 0)], values, grad=False)


def test_empty():
    def case(torch, x):
        names = WHOLE_OR_ALONG[0]
        return each(torch, names, x), each(torch, f"{names} {ALONG}", x, 0), x.max(1), x.argmin(1), x.norm(), x.median()

    check_op(case, np.zeros((0, 3), "float32"), grad=False)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "bool", "float16"])
def test_dtypes(dtype):
    def case(torch, x):
        wider = [x.sum(dtype=torch.float64), x.mean(0, dtype=torch.float32), x.cumsum(0, dtype=torch.int32)]
        return each(torch, "sum prod any all amax cumsum cumprod cummax max logsumexp", x, 1), wider, x.diff()

    check_op(case, integers(2, 3, dtype=dtype), grad=False)


@pytest.mark.parametrize("seed", range(3))
def test_random_dims(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 5, seed + 2)
    dims = [int(dim) - len(shape) * int(rng.integers(2)) for dim in rng.permutation(len(shape))[: seed + 1]]
    options = {"keepdim": bool(seed % 2)}

    def case(torch, x):
        several = each(torch, "sum mean amax logsumexp var std_mean any", x, dim=dims, **options)
        return several, x.norm(2, dims, **options), each(torch, "prod min argmax median", x, dim=dims[0], **options)

    check_op(case, normal(*shape, seed=seed))


def test_overloads():
    def case(torch, x):
        return [
            x.var(False), x.std(0, False), x.var(1, True, True), x.var(correction=2), x.std(axis=0, keepdims=True),
            x.sum(axis=1, keepdims=True), x.max(x[0]), torch.min(x, other=x[1]), x.max(1, True).indices,
            x.min(axis=0).values, x.argmax(keepdim=True), x.aminmax(dim=0).max, x.sum_to_size(1, 4), x.sum_to_size(4),
            x.kthvalue(2), x.diff(2, 0, prepend=x[:1], append=x), x.softmax(0, torch.float64), x.clone().cumsum_(1),
            torch.trapezoid(x, dx=2), torch.trapezoid(x, x[0]),
        ]  # fmt: skip

    check_op(case, normal(3, 4))


def test_norms():
    def case(torch, x, y):
        orders = [x.norm(p, dim) for p in (2, 1, 3, 0.5, -1, INF, -INF) for dim in (None, 0)]
        others = [x.detach().norm(0), y.norm("nuc"), y.norm(dtype=torch.float64), x.dist(y, 3), x.dist(x)]
        return orders, others, x.renorm(2, 0, 4.0)

    check_op(case, TIES, normal(3, 4))


def test_quantiles():
    def case(torch, x, gaps):
        q = torch.tensor([0.0, 0.3, 0.5, 1.0])
        ways = [x.quantile(q, 1, interpolation=way) for way in ("linear", "lower", "higher", "midpoint", "nearest")]
        return ways, x.quantile(0.4), x.quantile(q, keepdim=True), each(torch, "quantile nanquantile", gaps, 0.4, 1)

    check_op(case, normal(3, 4), np.where(TIES == 1, NAN, normal(3, 4)))


def test_equal_values_have_no_spread():
    check_op(lambda torch, x: [x.std(1), x.var(1) == 0], np.full((2, 41), 0.1, "float32"))


def test_long_host_sums_do_not_drift():
    agree(lambda torch: each(torch, "mean logsumexp", torch.tensor(np.full((200_000, 2), 0.1, "float32")), 0), tol=1e-6)


def test_too_few_values_warn():
    with pytest.warns(UserWarning, match="degrees of freedom is <= 0"):
        assert torchlike.tensor([1.0]).std().isnan()


def test_grad_fn_names():
    def case(torch):
        x = torch.tensor(TIES, requires_grad=True)
        names = "sum mean prod max min median var std norm amax"
        results = [*each(torch, names, x), *each(torch, f"{names} {ALONG}", x, dim=0), x.max(x)]
        return [type((y[0] if isinstance(y, tuple) else y).grad_fn).__name__ for y in results]

    agree(case)


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (lambda x: x.sum(2), "Dimension out of range"),
        (lambda x: x.softmax(-3), "Dimension out of range"),
        (lambda x: x.mean((0, -2)), "appears multiple times"),
        (lambda x: x.long().mean(), "could not infer output dtype"),
        (lambda x: x.long().std(), "only support floating point"),
        (lambda x: x.long().norm(), "floating point or complex"),
        (lambda x: x.long().softmax(0), "not implemented for 'Long'"),
        (lambda x: x[:0].max(), "Expected reduction dim to be specified"),
        (lambda x: x[:0].argmax(), "Expected reduction dim to be specified"),
        (lambda x: on_device(x[:0]).min(0), "non-zero size"),
        (lambda x: x.bool().argmax(), "does not support bool"),
        (lambda x: x.argmax((0, 1)), "must be int, not tuple"),
        (lambda x: x.max(0.0), "invalid combination of arguments"),
        (lambda x: x.kthvalue(5), "k out of range"),
        (lambda x: x.quantile(1.5), "must be in the range [0, 1]"),
        (lambda x: x.sum_to_size(2), "is not expandable"),
    ],
)
def test_errors(case, phrase):
    both_raise(lambda torch: case(torch.tensor(TIES)), phrase)
