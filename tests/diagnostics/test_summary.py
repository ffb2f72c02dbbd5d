"""`summary` maps a model, counts what PyTorch counts, and changes nothing."""

import copy
from xml.etree import ElementTree

import pytest
import torch as real
from torch.utils.flop_counter import FlopCounterMode

import torchlike as torch
from torchlike import nn


class Chain(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)
        self.middle = nn.ModuleList([nn.Linear(8, 8), nn.BatchNorm1d(8)])
        self.norm, self.drop, self.spare = nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(1, 1)
        self.calls = 0

    def forward(self, x, scale=1.0):
        self.calls += 1
        x = self.second(self.first(x.mul_(scale)))
        for layer in self.middle:
            x = layer(x)
        return {"logits": self.drop(self.norm(x))}


def test_the_map_and_that_nothing_changes():
    model, x = torch.freeze(Chain(), "first", "middle", "norm.bias"), torch.ones(4, 8)
    torch.cache_frozen(model.first)
    model.second.weight.grad = gradient = torch.ones(8, 8)
    state, stream, executions = copy.deepcopy(model.state_dict()), torch.get_rng_state(), torch.stats()["executions"]
    flags = [parameter.requires_grad for parameter in model.parameters()]
    with torch.no_grad():
        result = torch.summary(model, {"x": x, "scale": 2.0})
    assert torch.stats()["executions"] == executions

    passing = "frozen, gradient passes through"
    assert [(row.name, row.state, row.mode, row.parameters, row.trainable) for row in result.rows] == [
        ("", "partly frozen", "mixed", 250, 82),
        ("first", "frozen", "eval (held)", 72, 0),
        ("second", "trainable", "train", 72, 72),
        ("middle", passing, "eval (held)", 88, 0),
        ("middle.0", passing, "eval (held)", 72, 0),
        ("middle.1", passing, "eval (held)", 16, 0),
        ("norm", "partly frozen", "train", 16, 8),
        ("drop", "", "train", 0, 0),
        ("spare", "trainable, gets no gradient", "train", 2, 2),
    ]
    assert result["norm"].output_shape == (4, 8)
    assert result.step.flops < result.everything.flops
    assert result.step.memory < result.everything.memory
    assert all(text in str(result) for text in ("middle.1 (BatchNorm1d)", passing, "training everything", "FLOP"))

    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert torch.equal(torch.get_rng_state(), stream)
    assert [parameter.requires_grad for parameter in model.parameters()] == flags
    assert [parameter.grad is not None for parameter in model.parameters()].count(True) == 1
    assert (model.second.weight.grad is gradient, gradient.sum().item(), x.sum().item()) == (True, 64, 32)
    assert (model.calls, model.first.frozen_cache.misses) == (0, 0)
    assert not any(module._forward_hooks for module in model.modules())


class Branching(nn.Sequential):
    def forward(self, x):
        x = self[0](x)
        return self[1](x) if x.isfinite().all() else x


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda nn: nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 128)), (64, 256)),
        # Large enough to be convolved a few samples at a time, in a loop.
        (lambda nn: nn.Sequential(nn.Conv2d(32, 64, 1), nn.Conv2d(64, 64, 3, padding=1)), (8, 32, 34, 34)),
        (lambda nn: nn.Sequential(nn.Linear(128, 128), nn.RNN(128, 128)), (30, 8, 128)),
    ],
)
def test_flops_are_pytorchs(make, shape):
    result = torch.summary(torch.freeze(make(nn), "0"), torch.ones(shape))
    for cost, trains in ((result.step, False), (result.everything, True)):
        model = make(real.nn)
        model[0].requires_grad_(trains)
        with FlopCounterMode(display=False) as counter:
            output = model(real.ones(shape))
            (output[0] if isinstance(output, tuple) else output).sum().backward()
        assert cost.flops == pytest.approx(counter.get_total_flops(), rel=0.05)
        assert cost.outputs == pytest.approx(4 * cost.trainable_parameters, abs=200)


def test_a_read_in_forward_and_the_meta_device_hide_no_work():
    layers, x = [nn.Linear(64, 64), nn.Linear(64, 64)], torch.ones(16, 64)
    expected = torch.summary(nn.Sequential(*layers), x).step
    assert torch.summary(Branching(*layers), x).step == expected
    assert torch.summary(nn.Sequential(*layers).to("meta"), x.to("meta")).step == expected


def test_names_stay_text_and_depth_limits_the_map():
    name = '<script>alert("&")</script>'
    model = nn.Sequential()
    model.add_module(name, nn.Sequential(nn.Linear(2, 2)))
    result = torch.summary(torch.freeze(model), (torch.ones(1, 2),), loss=lambda output: output.sum(), depth=1)
    picture = ElementTree.fromstring(result._repr_html_())
    assert {element.tag.rpartition("}")[2] for element in picture.iter()} == {"svg", "rect", "text"}
    assert f"{name} (Sequential)" in [element.text for element in picture]
    assert "Linear" not in str(result)


def test_a_failure_leaves_the_model_whole():
    model = nn.Linear(2, 2)
    weight = model.weight
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        torch.summary(model, torch.ones(1, 3))
    with pytest.raises(TypeError, match="one element"):
        torch.summary(model, torch.ones(1, 2), loss=lambda output: output)
    with pytest.raises(ValueError, match="lazy"):
        torch.summary(nn.LazyLinear(2), torch.ones(1, 3))
    assert model.weight is weight
    assert not model._forward_hooks
