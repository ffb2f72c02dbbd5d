"""Activations and linear layers: values, gradients, kinks and printed forms."""

import numpy as np
import pytest
from oracle import agree, both_raise, check_op, integers, normal

import torchlike

KINKS = np.array([-200, -30, -6, -3, -1, -0.5, -0.3, 0, 0.3, 0.5, 1, 3, 6, 20, 30, 200], "float32")
PLAIN = "Sigmoid Tanh LogSigmoid Softsign Tanhshrink GELU Softplus Hardshrink Softshrink GLU PReLU"
IN_PLACE = "ReLU ReLU6 LeakyReLU ELU CELU SELU SiLU Mish Hardtanh Hardsigmoid Hardswish RReLU"


def layers(nn):
    return [
        *[getattr(nn, name)() for name in f"{PLAIN} {IN_PLACE}".split()],
        nn.LeakyReLU(0.2), nn.ELU(0.7), nn.CELU(1.5), nn.GELU("tanh"), nn.Softplus(2, 1), nn.Hardtanh(-0.5, 3),
        nn.Threshold(0.5, 9), nn.Hardshrink(1), nn.Softshrink(0.3), nn.Softmax(0), nn.Softmin(-1), nn.LogSoftmax(),
        nn.RReLU(0.1, 0.5).eval(), nn.Identity(3, unused=1),
    ]  # fmt: skip


def test_values_and_gradients_at_the_kinks():
    count = len(layers(torchlike.nn))
    points = np.concatenate([KINKS, 3 * normal(16)])
    check_op(lambda torch, *xs: [layer(x) for layer, x in zip(layers(torch.nn), xs, strict=True)], *[points] * count)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_dtypes(dtype):
    def case(torch):
        kind = getattr(torch, dtype)
        x = torch.tensor(normal(2, 4)).to(kind)
        return [layer.to(kind).eval()(x) for layer in [*layers(torch.nn), torch.nn.Linear(4, 2)]]

    agree(case)


def test_nan_passes_through():
    agree(lambda torch: [layer.eval()(torch.tensor([np.nan, 1.0])) for layer in layers(torch.nn)])


def test_in_place_forms():
    def case(torch, x):
        F = torch.nn.functional
        forms = [getattr(torch.nn, name)(inplace=True) for name in IN_PLACE.split()]
        forms += [F.relu_, F.elu_, F.hardtanh_, torch.selu_, lambda t: F.leaky_relu_(t, 0.3)]
        forms += [lambda t: F.threshold_(t, 0.1, 2)]
        return [(form(target := x * 1) is target, target) for form in forms]

    check_op(case, normal(6))


def test_printed_forms():
    def case(torch):
        nn = torch.nn
        others = [nn.Linear(2, 3, False), nn.Bilinear(1, 2, 3), nn.Flatten(), nn.Unflatten(1, (2, 2)), nn.Softmax2d()]
        return list(map(repr, layers(nn) + others + [getattr(nn, name)(inplace=True) for name in IN_PLACE.split()]))

    agree(case)


def test_functions_of_channels_and_samples():
    def case(torch, x, slopes):
        F = torch.nn.functional
        samples = F.gumbel_softmax(x, 0.5), F.gumbel_softmax(x, hard=True, dim=1)
        return F.prelu(x, slopes), F.glu(x, 0), torch.nn.Softmax2d()(x), F.softmax(x, 1, dtype=torch.float64), samples

    check_op(case, normal(2, 3, 4), normal(3, seed=1), tol=2e-5)


def test_linear_at_every_rank():
    def case(torch, x, weight, bias, form):
        F = torch.nn.functional
        results = [F.linear(part, weight, shift) for part in (x, x[0], x[0, 0], x[:0]) for shift in (bias, None)]
        return results, F.linear(x, weight[0]), F.bilinear(x, x[..., :2], form, bias)

    check_op(case, normal(2, 3, 4), normal(5, 4, seed=1), normal(5, seed=2), normal(5, 4, 2, seed=3))


def test_integer_inputs():
    def case(torch, x):
        F = torch.nn.functional
        return F.linear(x, x), F.relu6(x), F.hardtanh(x), F.threshold(x, 1, 7)

    check_op(case, integers(2, 3, low=-4, high=9))


def test_initial_weights_and_history_names():
    def case(torch):
        nn, x = torch.nn, torch.ones(2, 3, 4, requires_grad=True)
        results = [nn.Linear(4, 2, bias)(part) for bias in (True, False) for part in (x, x[0])]
        results += [layer(x) for layer in (nn.GELU(), nn.SiLU(), nn.LeakyReLU(), nn.SELU(), nn.ReLU6(), nn.PReLU())]
        weights = nn.Sequential(nn.Linear(5, 3), nn.Bilinear(2, 3, 4), nn.PReLU(2, 0.1)).state_dict()
        return [type(result.grad_fn).__name__ for result in results], dict(weights)

    agree(case)


MISTAKES = {
    "shapes cannot be multiplied (6x4 and 3x2)": lambda t, F: t.nn.Linear(3, 2)(t.ones(2, 3, 4)),
    "dtype": lambda t, F: t.nn.Linear(3, 2)(t.ones(2, 3).double()),
    "must be Tensor": lambda t, F: t.nn.Linear(3, 2)(np.ones((2, 3), "float32")),
    "Halving dimension must be even": lambda t, F: F.glu(t.ones(3)),
    "either none or tanh": lambda t, F: F.gelu(t.ones(3), approximate="fast"),
    "not implemented for 'Long'": lambda t, F: F.gelu(t.arange(3)),
    "Mismatch of parameter numbers": lambda t, F: F.prelu(t.ones(2, 3), t.ones(2)),
    "min_val cannot be greater": lambda t, F: F.hardtanh(t.ones(1), 2, 1),
    "leaf Variable": lambda t, F: F.relu(t.ones(1, requires_grad=True), inplace=True),
    "has no attribute 'swoosh'": lambda t, F: F.swoosh,
}


@pytest.mark.parametrize("phrase", MISTAKES)
def test_mistakes(phrase):
    both_raise(lambda torch: MISTAKES[phrase](torch, torch.nn.functional), phrase)
