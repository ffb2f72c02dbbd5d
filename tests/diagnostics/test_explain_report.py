"""The report's forms, its agreement with real training, and that looking changes nothing."""

import gc
import pickle
import random
import weakref
from html.parser import HTMLParser

import pytest

import torchlike as torch
from torchlike import nn
from torchlike.utils.checkpoint import checkpoint

X = torch.linspace(-1, 1, 12).view(4, 3)


def layers(count):
    return nn.Sequential(*[nn.Linear(3, 3) for _ in range(count)])


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_names_and_source_stay_text_in_html():
    name = "<script>alert(1)</script><img src=x>&amp;"
    model = nn.ModuleDict({name: nn.Linear(3, 3)})
    loss = model[name](X).detach().sum()  # <iframe>
    report = torch.explain(loss, model)
    page = Page(report._repr_html_())
    assert page.tags.isdisjoint({"script", "img", "iframe"})
    assert f"{name}.weight" in page.text and "<iframe>" in page.text
    assert f"{name}.weight" in str(report) == repr(report)


def test_a_large_model_is_shown_by_module():
    model = nn.ModuleDict({"trunk": layers(15), "head": nn.Linear(3, 3)})
    report = torch.explain(model.head(model.trunk(X).data).sum(), model, torch.optim.SGD(model.parameters()))
    assert len(report.findings[0].names) == 30 and list(report.parameters) == list(model.state_dict())
    assert report.findings[0].message.startswith("trunk.* will not learn")
    assert [line.split()[0] for line in str(report).splitlines()[-2:]] == ["trunk.*", "head.*"]
    assert pickle.loads(pickle.dumps(report)).parameters["head.bias"].learns


def test_models_can_be_given_apart():
    first, second = layers(2)
    loss = checkpoint(second, first(X), use_reentrant=True).sum()
    assert list(torch.explain(loss, {"a": first, "b": second}).parameters)[::2] == ["a.weight", "b.weight"]
    assert all(reason.learns for reason in torch.explain(loss, [first, second]).parameters.values())


@pytest.mark.parametrize(
    ("position", "wrong", "phrase"),
    [(0, 1.5, "without .item"), (1, iter(()), "'model' must be"), (1, [1], "'model' must be"), (2, 3, "'optimizer'")],
)
def test_wrong_arguments_are_refused(position, wrong, phrase):
    arguments = [X.sum(), nn.Linear(3, 3), None]
    arguments[position] = wrong
    with pytest.raises(TypeError, match=phrase):
        torch.explain(*arguments)


def test_a_nan_loss_is_a_finding():
    model = layers(1)
    loss = (model(X) - 100).sqrt().sum()
    (finding,) = torch.explain(loss, model).findings
    assert finding.kind == "non_finite" and "sqrt()" in finding.message and "detect_anomaly" in finding.message
    loss.item()
    assert [finding.kind for finding in torch.explain(loss, model).findings] == ["non_finite"]
    model.add_module("root", type("Root", (nn.Module,), {"forward": (root := lambda self, x: (x - 100).sqrt())})())
    with torch.autograd.set_detect_anomaly(True):
        (finding,) = torch.explain(model(X).sum(), model).findings
    assert (finding.names, finding.line) == (["root"], root.__code__.co_firstlineno)


def test_explain_changes_nothing():
    def run(look):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout())
        optimizer, calls = torch.optim.SGD(model.parameters(), lr=0.1), []
        model[0].weight.register_hook(lambda gradient: calls.append("gradient"))
        model[1].register_forward_hook(lambda *_: calls.append("forward"))
        loss = model(X).square().mean()
        look(loss, model, optimizer)
        assert all(parameter.grad is None for parameter in model.parameters())
        loss.backward()
        optimizer.step()
        return calls, [tensor.tolist() for tensor in (loss, *model.state_dict().values(), torch.rand(2))]

    assert run(torch.explain) == run(lambda *_: None)


def test_cuts_keep_nothing_alive_and_do_not_pile_up():
    model, total = layers(2), 0
    for _ in range(20):
        output = model(X)
        total = total + output.detach()
    kept = [weakref.ref(item) for item in (output.grad_fn, model[0].weight, model)]
    del output, model
    gc.collect()
    assert [reference() for reference in kept] == [None] * 3
    assert len(total._cuts) == 1


def test_reasons_predict_which_parameters_move():
    rng = random.Random(0)
    ways = [lambda layer, x: layer(x)] * 3
    ways += [lambda layer, x: layer(x.detach()), lambda layer, x: torch.no_grad()(layer)(x), lambda layer, x: x]
    for _ in range(8):
        model, x = layers(3), X
        optimizer = torch.optim.SGD(model[rng.randrange(2) :].parameters(), lr=1)
        for layer in model:
            x = rng.choice(ways)(layer.requires_grad_(rng.random() < 0.8), x)
        loss = x.sum()
        report = torch.explain(loss, model, optimizer)
        before = [parameter.tolist() for parameter in model.parameters()]
        if loss.requires_grad:
            loss.backward()
            optimizer.step()
        else:
            assert report.findings
        moved = [parameter.tolist() != old for parameter, old in zip(model.parameters(), before, strict=True)]
        assert [reason.learns for reason in report.parameters.values()] == moved
