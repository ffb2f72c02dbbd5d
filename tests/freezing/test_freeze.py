"""`freeze` and `unfreeze`."""

import copy
import pickle
import warnings

import numpy as np
import pytest

import torchlike as torch
from torchlike import nn


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        return nn.functional.dropout(self.linear(x), 0.5, self.training)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(Noisy(), nn.BatchNorm1d(4), nn.Dropout())
        self.drop = nn.Dropout()
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.drop(self.trunk(x)))


LINEAR, NORM = {"trunk.0.linear.weight", "trunk.0.linear.bias"}, {"trunk.1.weight", "trunk.1.bias"}
HEAD = {"head.weight", "head.bias"}
TRUNK = {"trunk", "trunk.0", "trunk.0.linear", "trunk.1", "trunk.2"}


def frozen(model):
    return {name for name, parameter in model.named_parameters() if not parameter.requires_grad}


def in_eval(model):
    return {name for name, module in model.named_modules() if not module.training}


@pytest.mark.parametrize(
    ("patterns", "parameters", "modules"),
    [
        (lambda net: [], LINEAR | NORM | HEAD, TRUNK | {"", "drop", "head"}),
        (lambda net: ["trunk"], LINEAR | NORM, TRUNK),
        (lambda net: ["trunk.*"], LINEAR | NORM, TRUNK),
        (lambda net: [net.trunk], LINEAR | NORM, TRUNK),
        (lambda net: [net.trunk.parameters()], LINEAR | NORM, TRUNK),
        (lambda net: [net.trunk[1:]], NORM, {"trunk.1", "trunk.2"}),
        (lambda net: [nn.BatchNorm1d, "head"], NORM | HEAD, {"trunk.1", "head"}),
        (lambda net: [nn.BatchNorm1d | nn.Dropout], NORM, {"trunk.1", "trunk.2", "drop"}),
        (lambda net: ["*.bias"], {"trunk.0.linear.bias", "trunk.1.bias", "head.bias"}, set()),
        (lambda net: [net.head.weight], {"head.weight"}, set()),
    ],
)
def test_patterns(patterns, parameters, modules):
    net = Net()
    keys = list(net.state_dict())
    assert torch.freeze(net, *patterns(net)) is net
    nn.Sequential(net).eval().train()
    for twin in (net, copy.deepcopy(net).train(), pickle.loads(pickle.dumps(net)).train()):
        assert (frozen(twin), in_eval(twin), list(twin.state_dict())) == (parameters, modules, keys)
    torch.unfreeze(net, *patterns(net))
    assert frozen(net) == in_eval(net) == set()


def test_frozen_mid_run_nothing_moves():
    net, x = Net(), torch.randn(8, 4)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)
    net(x).square().mean().backward()
    optimizer.step()
    torch.freeze(net, "trunk").train()
    before = copy.deepcopy(net.state_dict())
    optimizer.zero_grad(set_to_none=False)
    net(x).square().mean().backward()
    optimizer.step()
    assert {name for name, value in net.state_dict().items() if not torch.equal(value, before[name])} == HEAD
    assert torch.equal(net.trunk(x), net.trunk(x))


@pytest.mark.parametrize(
    "layer", [lambda: nn.TransformerEncoderLayer(4, 2, 4, 0.5), lambda: nn.RNN(4, 4, 2, dropout=0.5)]
)
def test_dropout_inside_layers_is_held(layer):
    model = torch.freeze(layer()).train()
    state = torch.get_rng_state()
    model(torch.ones(3, 2, 4))
    assert torch.equal(torch.get_rng_state(), state)


def test_statistics_alone_and_weights_alone():
    net = torch.freeze(Net(), weights=False).train()
    assert (frozen(net), in_eval(net)) == (set(), {"trunk.1"})
    net = torch.freeze(Net(), "trunk", hold=False).train()
    assert (frozen(net), in_eval(net)) == (LINEAR | NORM, set())


def test_unfreezing_restores_the_mode_last_asked_for():
    net = torch.freeze(Net()).eval()
    assert in_eval(torch.unfreeze(net, "head")) == TRUNK | {"", "drop", "head"}
    assert in_eval(net.train()) == TRUNK | {"drop"}
    assert in_eval(torch.unfreeze(net, "trunk.1")) == (TRUNK - {"trunk.1"}) | {"drop"}


@pytest.mark.parametrize(
    ("pattern", "error", "text"),
    [
        ("trunck", ValueError, "Near names: trunk"),
        ("linear.weight", ValueError, r"Near names: trunk\.0\.linear\.weight"),
        ("zzz", ValueError, "trunk, drop, head"),
        (nn.Conv2d, ValueError, "no module of type Conv2d. It has: BatchNorm1d"),
        (nn.Linear(1, 1), ValueError, "no part of this Net"),
        ([], ValueError, "empty list"),
        (3, TypeError, "not 3"),
    ],
)
def test_a_bad_pattern_changes_nothing(pattern, error, text):
    net = Net()
    with pytest.raises(error, match=text):
        torch.freeze(net, "head", pattern)
    assert frozen(net) == in_eval(net) == set()


def test_a_tied_weight_is_found_by_either_name_and_warned_of():
    model = nn.ModuleDict({"embed": nn.Embedding(3, 2), "out": nn.Linear(2, 3)})
    model.out.weight = model.embed.weight
    with pytest.warns(UserWarning, match=r"also freezes embed.weight \(tied to out.weight\)") as caught:
        torch.freeze(model, "out.weight")
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        torch.unfreeze(model, "embed", "out")
    assert frozen(model) == set()


def test_integer_parameters_stay_frozen():
    model = nn.ParameterDict({"codes": nn.Parameter(torch.tensor(np.arange(2)), requires_grad=False)})
    assert frozen(torch.unfreeze(model)) == {"codes"}
