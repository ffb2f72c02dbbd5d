"""`cache_frozen` gives the uncached results, skips the work, and refuses when it could not do both."""

import copy
import inspect
import pickle
import random

import numpy as np
import pytest

import torchlike as torch
from torchlike import nn
from torchlike.utils.data import DataLoader, TensorDataset


class Trunk(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.drop = nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout()
        self.scale, self.rows = 1.0, 0

    def forward(self, x):
        self.rows += len(x)
        return self.drop(self.norm(self.linear(x))) * self.scale


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("total", torch.zeros(()))

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def cached_trunk(**options):
    return torch.cache_frozen(torch.freeze(Trunk()), **options)


def uncached(module):
    twin = copy.deepcopy(module)
    twin.frozen_cache.remove()
    return twin


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-6)


def test_shuffled_training_is_unchanged_and_skips_the_trunk():
    def train(prepare):
        torch.manual_seed(0)
        trunk = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Flatten())
        model = torch.freeze(nn.Sequential(trunk, nn.Dropout(), nn.Linear(144, 2)), trunk)
        prepare(trunk)
        loader = DataLoader(TensorDataset(torch.rand(14, 1, 4, 4), torch.randint(2, (14,))), 8, shuffle=True)
        optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
        for _ in range(3):
            model.train()
            for images, labels in loader:
                images = nn.functional.interpolate(images, size=8, mode="bilinear")
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model((images.expand(-1, 3, -1, -1) - 0.4) / 0.2), labels)
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
        return losses, trunk

    losses, trunk = train(torch.cache_frozen)
    assert losses == pytest.approx(train(lambda trunk: None)[0], rel=1e-4)
    assert (trunk.frozen_cache.misses, trunk.frozen_cache.hits) == (14, 28)


def test_random_batches_need_few_compiles():
    trunk, data, rng = cached_trunk(), torch.randn(60, 4), np.random.default_rng(0)
    expected, compiles, seen = uncached(trunk)(data).tolist(), torch.stats()["compiles"], set()
    for _ in range(40):
        chosen = rng.integers(60, size=16).tolist()
        rows = trunk.rows
        np.testing.assert_allclose(trunk(data[chosen]).tolist(), np.array(expected)[chosen], rtol=1e-5, atol=1e-6)
        assert (trunk.rows == rows) == seen.issuperset(chosen)
        seen.update(chosen)
    assert trunk.frozen_cache.samples == len(seen)
    assert torch.stats()["compiles"] - compiles <= 3


def _through_numpy(trunk):
    trunk.linear.bias.numpy()[0] += 1


CHANGES = {
    "in place": lambda trunk: trunk.linear.weight.mul_(2),
    "through data": lambda trunk: trunk.linear.weight.data[0].zero_(),
    "new data": lambda trunk: setattr(trunk.linear.bias, "data", torch.ones(3)),
    "through numpy": _through_numpy,
    "buffer": lambda trunk: trunk.norm.running_mean.add_(1),
    "state dict": lambda trunk: trunk.load_state_dict(Trunk().state_dict()),
    "rounding": lambda trunk: trunk.bfloat16().float(),
    "new layer": lambda trunk: setattr(trunk, "linear", torch.freeze(nn.Linear(4, 3))),
    "attribute": lambda trunk: setattr(trunk, "scale", 2.0),
    "inner hook": lambda trunk: trunk.linear.register_forward_hook(lambda module, args, output: -output),
}


@pytest.mark.parametrize("name", CHANGES)
def test_changes_are_noticed(name):
    trunk, x = cached_trunk(), torch.randn(4, 4)
    before = trunk(x)
    CHANGES[name](trunk)
    assert_close(trunk(x), uncached(trunk)(x))
    assert not torch.equal(trunk(x), before)


@pytest.mark.parametrize(
    ("setting", "change"),
    [
        (lambda: [np.float32(1)], lambda module: module.setting.__setitem__(0, np.float32(2))),
        (lambda: {0: 1.0}, lambda module: module.setting.update({0: 2.0})),
        (lambda: [torch.ones(())], lambda module: module.setting[0].mul_(2)),
        (lambda: np.ones(1), lambda module: setattr(module, "setting", np.full(1, 2.0))),
    ],
)
def test_changes_to_other_attributes_are_noticed(setting, change):
    module, x = Function(lambda self, x: x * float(self.setting[0])), torch.randn(4, 4)
    module.setting = setting()
    torch.cache_frozen(module)(x)
    assert_close(module(x), x)
    assert module.frozen_cache.hits == 4
    change(module)
    assert_close(module(x), x * 2)


def test_what_changes_nothing_keeps_the_cache():
    trunk, x = cached_trunk(), torch.randn(4, 4)
    trunk(x).zero_()
    trunk.load_state_dict(copy.deepcopy(trunk.state_dict()))
    trunk.to("cpu").eval().rows = 0
    with torch.inference_mode():
        assert_close(trunk(x), uncached(trunk)(x))
    assert trunk.rows == 0


def test_memory_limit():
    trunk, x = cached_trunk(max_bytes=1000), torch.randn(16, 4)
    with pytest.warns(UserWarning, match="full at"):
        trunk(x)
    assert_close(trunk(x), uncached(trunk)(x))
    cache = trunk.frozen_cache
    assert 0 < cache.nbytes <= 1000
    assert 0 < cache.hits == cache.samples < 16


def test_many_inputs_and_outputs():
    def forward(self, ids, *, mask, table, power=1):
        picked = (table[ids] * mask) ** power
        return {"sum": picked.sum(1), "more": (picked.t(), None, ids.max(1))}

    module = Function(forward)
    plain, _ = copy.deepcopy(module), torch.cache_frozen(module)
    ids = torch.tensor([[0, 1], [1, 2], [2, 0], [1, 1], [0, 2]])
    mask, table = torch.rand(5, 2) > 0.3, torch.randn(3)
    for rows, options in [
        (slice(5), {}), ([4, 0, 0], {}), ([1], {}), (slice(0), {}),
        (slice(5), {"power": 2}), (slice(5), {"table": table + 1}), (slice(5), {"mask": ~mask}),
    ]:  # fmt: skip
        arguments = {"mask": mask[rows], "table": table, **options}
        found, expected = module(ids[rows], **arguments), plain(ids[rows], **arguments)
        assert_close([found["sum"], found["more"][0]], [expected["sum"], expected["more"][0]])
        assert found["more"][1] is None
        assert torch.equal(found["more"][2].indices, expected["more"][2].indices)
    assert module.frozen_cache.hits == 4


def test_batches_of_one():
    module, x = torch.cache_frozen(Function(lambda self, x: x.cumsum(1))), torch.randn(3, 1, 4)
    for sample in [*x, *x]:
        assert_close(module(sample), sample.cumsum(1))
    assert module.frozen_cache.hits == 3


def test_copies_have_their_own_weights_and_cache():
    trunk, x = cached_trunk(), torch.randn(4, 4)
    expected = trunk(x)
    for twin in (copy.deepcopy(trunk), pickle.loads(pickle.dumps(trunk))):
        twin.scale = 2.0
        assert_close(twin(x), 2 * expected)
    assert trunk.frozen_cache.samples == 4
    assert list(trunk.state_dict()) == list(Trunk().state_dict())
    assert list(inspect.signature(trunk.forward).parameters) == ["x"]


def test_other_tools_see_through_the_cache():
    trunk, x = cached_trunk(), torch.randn(4, 4)
    model = nn.Sequential(nn.Linear(4, 4), trunk, nn.Linear(3, 1))
    for _ in range(2):
        with torch.no_grad():
            features = trunk(model[0](x))
        (finding,) = torch.explain(model[2](features).sum(), model).findings
        assert finding.names == ["0.weight", "0.bias"]
        assert "no_grad" in finding.message
    assert_close(torch.func.vmap(trunk)(x.view(2, 2, 4)).view(4, 3), trunk(x))


OUTSIDE = torch.ones(4, requires_grad=True)
PRIVATE = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (Trunk, r"trainable parameters \(requires_grad is set on linear.weight"),
        (lambda: Trunk().requires_grad_(False), r"norm \(BatchNorm1d\) is in train mode"),
        (lambda: nn.Sequential(nn.Dropout()), r"0 \(Dropout\) is in train mode"),
        (lambda: torch.freeze(nn.BatchNorm1d(4, track_running_stats=False)), "mixes the samples"),
        (lambda: Function(lambda self, x: nn.functional.dropout(x)), "random numbers"),
        (lambda: Function(lambda self, x: x + torch.randn_like(x)), "random numbers"),
        (lambda: Function(lambda self, x: x * (random.random() > 1e-9)), "random numbers"),
        (lambda: Function(lambda self, x: x * PRIVATE.random()), "not deterministic"),
        (lambda: Function(lambda self, x: x - x.mean(0)), "mixes samples"),
        (lambda: Function(lambda self, x: x / x.max()), "mixes samples"),
        (lambda: Function(lambda self, x: x / len(x)), "mixes samples"),
        (lambda: Function(lambda self, x: x.cumsum(0)), "batch dimension is not the first"),
        (lambda: Function(lambda self, x: x @ x.t()), "no single batch dimension"),
        (lambda: Function(lambda self, x: x.sum()), "no single batch dimension"),
        (lambda: Function(lambda self, x: x.view(4, 4)), "fails on part of a batch"),
        (lambda: Function(lambda self, x: (x, len(x))), "plain value"),
        (lambda: Function(lambda self, x: (x, object())), "value of type object"),
        (lambda: Function(lambda self, x: x * OUTSIDE), "trainable tensor from outside"),
        (lambda: Function(lambda self, x: x.relu_()), "edits its input"),
        (lambda: Function(lambda self, x: x + 0 * self.total.add_(1)), "changes total"),
    ],
)
def test_refusals(make, text):
    with pytest.raises(RuntimeError, match=text):
        torch.cache_frozen(make())(torch.randn(4, 4))


def test_refusals_after_caching_has_begun():
    trunk, x = cached_trunk(), torch.randn(4, 4)
    trunk(x)
    with pytest.raises(RuntimeError, match="input requires grad"):
        trunk(x.clone().requires_grad_())
    with pytest.raises(RuntimeError, match="train mode"):
        torch.freeze(trunk, hold=False)(x)
    with pytest.raises(RuntimeError, match="trainable"):
        torch.unfreeze(trunk)(x)
    trunk.frozen_cache.remove()
    assert trunk(x).requires_grad


def test_mixing_that_the_first_batch_hid():
    module = torch.cache_frozen(Function(lambda self, x: x / x.max()))
    module(torch.eye(4))
    with pytest.raises(RuntimeError, match="mixes samples"):
        module(torch.cat([torch.eye(4)[:3], torch.full((1, 4), 2.0)]))
