"""`detect_anomaly`, and the advice that follows PyTorch's key phrase in autograd's errors."""

import pytest
from oracle import agree, both_raise

import torchlike as torch
from torchlike import nn
from torchlike.autograd import set_detect_anomaly
from torchlike.utils.checkpoint import checkpoint

X = torch.linspace(-1, 1, 12).view(4, 3)


def line_of(function):
    return f"{__file__}:{function.__code__.co_firstlineno}"


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Spoilt(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: gradient * 0 / 0)


def chain(function):
    frozen = nn.Sequential(nn.Linear(3, 3), Apply(function)).requires_grad_(False)
    model = nn.Sequential()
    model.first, model.frozen, model.head = nn.Linear(3, 3), frozen, nn.Linear(3, 3)
    return model


FAULTS = [
    (lambda x: (x - 100).log(), "first NaN was made by log() in the forward pass"),
    (lambda x: (x + 1000).exp(), "first infinity was made by exp() in the forward pass"),
    (lambda x: (x * 0).sqrt(), "first infinity was made by the backward pass of sqrt()"),
    (lambda x: torch.where(x > 100, (x - 100).sqrt(), x), "first NaN was made by the backward pass of sqrt()"),
    (lambda x: x.masked_fill(x < 100, -torch.inf).softmax(1), "first NaN was made by softmax() in the forward"),
    (lambda x: x + X.log(), "first NaN was made by log() in the forward pass"),
]


@pytest.mark.parametrize(("function", "phrase"), FAULTS, ids=[phrase for _, phrase in FAULTS])
@pytest.mark.parametrize("read_first", [False, True])
def test_the_first_op_is_named_with_its_module_and_line(function, phrase, read_first):
    with pytest.raises(RuntimeError) as caught, set_detect_anomaly(True):
        loss = chain(function)(X).sum()
        _ = read_first and loss.item()
        loss.backward()
    for part in (phrase, "in module 'frozen.1' (Apply)", f"at {line_of(function)}", "is not the cause"):
        assert part in str(caught.value)
    assert not torch.is_anomaly_enabled()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.masked_fill(torch.eye(4, 3).bool(), -torch.inf).softmax(1),
        lambda x: torch.where(x > 100, (x - 100).log(), x),
    ],
)
def test_a_flaw_that_reaches_neither_loss_nor_gradient_is_no_anomaly(function):
    model = chain(function)
    with set_detect_anomaly(True):
        loss = model(X).sum()
    with set_detect_anomaly(True):
        loss.backward()
    assert model.first.weight.grad.isfinite().all()


def test_other_sources_of_a_nan():
    weight = torch.ones(3, requires_grad=True)
    cases = {
        "Function 'SpoiltBackward' returned nan": lambda: torch.autograd.grad(Spoilt.apply(weight).sum(), weight),
        "already in an input of mul": lambda: (weight * torch.full((3,), torch.nan)).sum().backward(),
        "made by log": lambda: (-weight).log().sum(),
        "pass of sqrt": lambda: checkpoint(torch.sqrt, weight * 0, use_reentrant=False).sum().backward(),
        "made by sqrt": lambda: X.sqrt(),
    }
    for phrase, case in cases.items():
        with pytest.raises(RuntimeError, match=phrase), set_detect_anomaly(True):
            case()
    with set_detect_anomaly(True, check_nan=False):
        (-weight).sqrt().sum().backward()
    assert weight.grad.isnan().all()


def test_switches_and_key_phrase_are_pytorchs():
    def switches(torch):
        seen = []

        def look():
            seen.append([torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()])

        with torch.autograd.detect_anomaly(check_nan=False):
            look()
            with torch.autograd.set_detect_anomaly(False):
                look()
            look()
        torch.autograd.set_detect_anomaly(True)
        look()
        torch.set_anomaly_enabled(False)
        look()
        return seen

    def zero_times_infinity(torch):
        with torch.autograd.detect_anomaly():
            (torch.zeros(1, requires_grad=True).sqrt() * 0).backward()

    agree(switches)
    both_raise(zero_times_infinity, "Function 'SqrtBackward0' returned nan values in its 0th output")


@pytest.mark.parametrize(
    ("pick", "advice"),
    [
        (lambda layer: next(iter(layer.weight)), r"row 0 of a \(2, 3\) parameter: looping over a tensor"),
        (lambda layer: list(layer.bias)[1], r"element 1 of a \(2,\) parameter.*parameters\[-1:\]"),
        (lambda layer: layer.weight[:1], r"view of a \(2, 3\) parameter"),
        (lambda layer: layer(X), r"computed from one that requires grad.*detach\(\)"),
    ],
)
def test_the_leaf_error_says_what_the_tensor_is(pick, advice):
    with pytest.raises(RuntimeError, match=f"(?s)^you can only change requires_grad flags of leaf variables.*{advice}"):
        pick(nn.Linear(3, 2)).requires_grad = False


@pytest.mark.parametrize(
    ("compute", "cause"),
    [
        (lambda layer: torch.no_grad()(nn.Tanh())(layer(X)), "no_grad() at {}"),
        (lambda layer: layer(X).data.relu(), ".data at {}"),
        (lambda layer: torch.tensor([layer(X).sum(), layer(X).mean()]), ".item() at {}"),
        (lambda layer: layer.requires_grad_(False)(X), "every parameter is frozen"),
    ],
)
def test_backward_without_history_names_the_cause(compute, cause):
    loss = compute(nn.Linear(3, 2)).sum()
    with pytest.raises(RuntimeError, match="does not require grad and does not have a grad_fn") as caught:
        loss.backward()
    assert cause.format(line_of(compute)) in str(caught.value)
