import pytest
from oracle import agree, both_raise

CASES = [
    ("uniform_", (3,), {"a": -2, "b": 5}),
    ("normal_", (18,), {"mean": 1, "std": 0.2}),
    ("constant_", (2,), {"val": 0.3}),
    ("ones_", (2,), {}),
    ("zeros_", (2,), {}),
    ("eye_", (2, 3), {}),
    ("dirac_", (6, 2, 3, 4), {"groups": 2}),
    ("xavier_uniform_", (3, 4), {"gain": 2}),
    ("xavier_normal_", (2, 3, 2), {}),
    ("kaiming_uniform_", (2, 5), {"a": 5**0.5}),
    ("kaiming_uniform_", (0, 5), {}),
    ("kaiming_normal_", (4, 2, 2, 2), {"mode": "fan_out", "nonlinearity": "relu"}),
    ("trunc_normal_", (20, 20), {}),
    ("trunc_normal_", (20, 20), {"std": 0.02}),
    ("trunc_normal_", (20, 20), {"a": -0.2, "b": 0.3}),
    ("trunc_normal_", (20, 20), {"mean": -1, "std": 2, "a": 1, "b": 3}),
    ("orthogonal_", (4, 3, 2), {"gain": 2}),
    ("orthogonal_", (9, 3), {}),
    ("sparse_", (9, 3), {"sparsity": 0.3}),
]
ERRORS = [
    (lambda t: t.nn.init.xavier_uniform_(t.empty(3)), "fewer than 2 dimensions"),
    (lambda t: t.nn.init.kaiming_normal_(t.empty(3, 3), mode="fan"), "not supported"),
    (lambda t: t.nn.init.calculate_gain("gelu"), "Unsupported nonlinearity"),
    (lambda t: t.nn.init.calculate_gain("leaky_relu", "a"), "not a valid number"),
    (lambda t: t.nn.init.eye_(t.empty(3)), "2 dimensions"),
    (lambda t: t.nn.init.dirac_(t.empty(3, 1, 1), 2), "divisible by groups"),
    (lambda t: t.nn.init.orthogonal_(t.empty(3)), "2 or more dimensions"),
]


@pytest.mark.parametrize(("name", "shape", "options"), CASES)
def test_values_and_the_stream_after_them(name, shape, options):
    def initialised(t):
        weight = t.nn.Parameter(t.empty(shape))
        return getattr(t.nn.init, name)(weight, **options) is weight, weight, weight.is_leaf, t.rand(1)

    agree(initialised)


def test_part_of_a_parameter():
    def initialised(t):
        weight = t.nn.Parameter(t.zeros(4, 2))
        t.nn.init.orthogonal_(weight[:2])
        t.nn.init.constant_(weight.chunk(4)[3], 1)
        return weight

    agree(initialised)


def test_gains():
    names = ["linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"]
    agree(lambda t: [t.nn.init.calculate_gain(name, slope) for name in names for slope in (None, 0.2)])


@pytest.mark.parametrize(("case", "phrase"), ERRORS)
def test_error(case, phrase):
    both_raise(case, phrase)
