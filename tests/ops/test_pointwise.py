"""Pointwise maths, comparisons and logic."""

import numpy as np
import pytest
from oracle import agree, both_raise, check_op, compiled, integers, normal, on_device, uniform

import torchlike

NAN, INF = np.nan, np.inf
EDGES = np.array([-INF, -25.3, -2, -1, -0.5, 0, 0.3, 0.5, 1, 2.5, INF, NAN], "float32")
CORNERS = np.array([-2, 0, 1, 2.5], "float32")

UNARY = [
    "abs sign sgn square sqrt rsqrt reciprocal floor ceil trunc frac round neg relu sigmoid nan_to_num angle",
    "exp exp2 expm1 log log2 log10 log1p logit erf erfc erfinv deg2rad rad2deg",
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sinc",
    "isnan isinf isposinf isneginf isfinite isreal signbit logical_not",
]
BINARY = [
    "div pow float_power remainder fmod atan2 hypot logaddexp logaddexp2 xlogy copysign ldexp nextafter",
    "maximum minimum fmax fmin clamp_min clamp_max eq ne lt le gt ge logical_and logical_or logical_xor isclose isin",
]
INTEGRAL = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm pow floor_divide fmod"


def each(torch, names, *tensors):
    """Every function on its own row of the inputs, so that one NaN gradient does not hide the others."""
    return [getattr(torch, name)(*[x[at] for x in tensors]) for at, name in enumerate(names.split())]


def check_each(names, *arrays, **options):
    rows = [np.stack([array] * len(names.split())) for array in arrays]
    check_op(lambda torch, *tensors: each(torch, names, *tensors), *rows, **options)


@pytest.mark.parametrize("names", UNARY)
def test_unary_at_the_edges(names):
    check_each(names, EDGES)


def test_gamma_and_bessel():
    check_each("lgamma digamma i0", np.array([-25.3, -0.5, 0, 0.3, 1, 7.5]))
    agree(lambda torch: [torch.tensor(EDGES).lgamma(), torch.tensor(EDGES).digamma()])


@pytest.mark.parametrize("names", BINARY)
def test_binary_at_the_corners(names):
    check_each(names, *np.meshgrid(CORNERS, CORNERS))
    agree(lambda torch: [getattr(torch, name)(*map(torch.tensor, np.meshgrid(EDGES, EDGES))) for name in names.split()])


def test_integer_functions():
    check_each(INTEGRAL + " remainder", integers(12, low=-9, high=9), integers(12, low=1, high=5, seed=1))
    check_op(lambda torch, a, b: [a**b, a // b, a % b, ~a], np.array([-7, 7, -1, 1, -1]), np.array([2, -2, -3, -1, -2]))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "bfloat16", "float64"])
def test_result_dtypes(dtype):
    def case(torch, move):
        x = move(torch.tensor([1, 2, 3]).to(getattr(torch, dtype)))
        unary = [getattr(torch, name)(x) for names in UNARY for name in names.split() if name != "frac"]
        return [y.dtype for y in (*unary, x**2, x**0.5, 2**x, x // 2, x % 1.5, x.clamp(0.5), x.where(x > 1, 0))]

    agree(case, lambda x: x)
    agree(case, on_device)


def test_powers_of_numbers():
    exponents = [0, 1, 2, 2.0, 3, -1, -2.0, 0.5, -0.5, 1.5, 11]
    rows = np.stack([CORNERS] * (len(exponents) + 2))
    check_op(lambda torch, x: [*[x[at] ** e for at, e in enumerate(exponents)], 2 ** x[-1], 0 ** x[-2]], rows)


def test_a_changing_exponent_shares_one_kernel():
    x = on_device(torchlike.tensor(uniform(3))).requires_grad_()
    with compiled():
        (x**1.1).tolist()
        before = torchlike.stats()["compiles"]
        assert (x**1.2).tolist() == pytest.approx(uniform(3) ** 1.2)
    assert torchlike.stats()["compiles"] == before


def test_arguments():
    def case(torch, a, b, c):
        return [
            a.clamp(0, 1), a.clip(max=1), a.clamp(2, 1), a.clamp(b, c), a.lerp(b, 0.3), a.lerp(b, c),
            torch.where(a > 0, a, 0), torch.where(a > 0, 1.0, b), a.where(b > 0, c), torch.where(a > 0, 1, 0),
            a.addcmul(b, c, value=2), a.addcdiv(b, c + 3, value=0.5), (a / 9).round(decimals=2),
            (a * 14).round(decimals=-1), a.logit(0.1), a.div(b + 3, rounding_mode="trunc"),
            a.div(-1.5, rounding_mode="floor"), a % -1.5, a.detach().heaviside(b.detach()), torch.where(a > 0),
        ]  # fmt: skip

    check_op(case, *np.meshgrid(CORNERS, CORNERS, CORNERS))


@pytest.mark.parametrize("seed", range(3))
def test_random_broadcasts(seed):
    rng = np.random.default_rng(seed)
    full = rng.integers(0 if seed == 2 else 2, 4, 3)
    shapes = [[size if rng.random() < 0.6 else 1 for size in full[rng.integers(3) :]] for _ in range(2)]
    names = ["div", "pow", "atan2", "hypot", "xlogy", "maximum", "clamp", "logaddexp", "copysign", "remainder"]
    arrays = [uniform(*shape, seed=seed + at) for at, shape in enumerate(shapes)]
    check_op(lambda torch, a, b: [getattr(torch, name)(a, b) for name in names], *arrays)


def test_in_place_and_out():
    def case(torch, x):
        y = x * 1
        y.div_(2).pow_(2).clamp_(max=0.5).add_(1).log_().remainder_(0.3).relu_()
        z = x.detach().clone()
        z //= 0.5
        z **= 2
        return y, z.gt_(1), torch.div(z, 2, out=z.clone()), torch.pow(z, 2, out=z.clone()), +x is x

    check_op(case, normal(5))


def test_second_derivatives():
    def case(torch):
        x = torch.tensor(uniform(4), requires_grad=True)
        y = x.sigmoid() * x.rsqrt() + x**x + x.relu() ** 3 / x[0] + x.log2() * x.softmax(0) + x.norm() + x.std()
        (slope,) = torch.autograd.grad(y.square().sum() + x.log_softmax(0)[0] + x.logsumexp(0), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    agree(case)


def test_whole_results_are_exact_when_compiled():
    def case(torch):
        counts, tens = on_device(torch.tensor(np.arange(99.0, dtype="float32"))), torch.tensor([1e3, 1e7, 1e9])
        results = [(counts * 41).div(41, rounding_mode="trunc"), counts * 41 / 41, (counts[:41] >= 0).float().mean()]
        return [x.long() for x in (*results, counts.exp2().log2(), on_device(tens).log10())]

    with compiled():
        agree(case)


def test_nan_survives_large_compiled_reductions():
    values = normal(300, 1000)
    values[7, 500] = NAN
    check_op(lambda torch, x: [x.max(), x.amin(1), x.relu().sum(), x.clamp(0, 1).mean(1)], values, grad=False)


def test_python_answers():
    def case(torch):
        x, ints = torch.tensor([1.0, NAN]), torch.tensor([1, 2])
        return [
            torch.equal(x, x), torch.equal(ints, ints.float()), ints.equal(ints[:1]), torch.allclose(x, x),
            x.allclose(x + 0.1, atol=0.2, equal_nan=True), torch.result_type(ints, 1.5), 2 in ints, x.real is x,
        ]  # fmt: skip

    agree(case)


def test_complex_parts():
    def case(torch, a, b):
        z = torch.complex(a, b)
        return z.real, z.imag, z.conj().resolve_conj(), z.abs(), z.angle(), z.sgn(), torch.polar(a, b), z.norm()

    check_op(case, normal(3), normal(3, seed=1), grad=False)


def test_grad_fn_names():
    def case(torch):
        x = torch.tensor(uniform(2), requires_grad=True)
        results = [x**2, x**1.3, x**x, 2**x, x.square(), x.div(2), x.clamp(0), x.relu(), x.log1p(), x.where(x > 0, 1)]
        return [type(y.grad_fn).__name__ for y in results]

    agree(case)


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (lambda torch: torch.tensor([1]) // 0, "ZeroDivisionError"),
        (lambda torch: torch.tensor([1]) % torch.tensor([0]), "ZeroDivisionError"),
        (lambda torch: torch.tensor([1]).fmod(on_device(torch.tensor([0]))).tolist(), "ZeroDivisionError"),
        (lambda torch: torch.tensor([1]) ** -1, "negative integer powers"),
        (lambda torch: torch.tensor([1]).div(2, rounding_mode="up"), "rounding_mode"),
        (lambda torch: torch.tensor([1]).div_(2), "can't be cast"),
        (lambda torch: torch.tensor([1.0]).clamp(), "At least one of"),
        (lambda torch: torch.tensor([1.0]) & 1, "not implemented for 'Float'"),
        (lambda torch: torch.tensor([True]).floor(), "not implemented for 'Bool'"),
        (lambda torch: torch.where(torch.tensor([1.0]), 1, 2), "expected condition to be a boolean tensor"),
        (lambda torch: torch.tensor([1.0]).allclose(torch.tensor([1])), "Float did not match Long"),
        (lambda torch: torch.tensor([1.0, 2]) > torch.tensor([1, 2, 3]), "must match the size"),
        (lambda torch: torch.tensor([1.0]).imag, "non-complex"),
        (lambda torch: torch.tensor([1.0], requires_grad=True).exp().add_(1).backward(), "inplace operation"),
    ],
)
def test_errors(case, phrase):
    both_raise(case, phrase)
