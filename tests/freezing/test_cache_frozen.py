"""`cache_frozen` gives the uncached results, and skips the work wherever it can."""

import copy
import inspect
import pickle
import random
import threading
import types

import numpy as np
import pytest

import torchlike as torch
from torchlike import nn
from torchlike.utils.data import DataLoader, TensorDataset


class Trunk(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.drop = nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout()
        self.scale = 1.0

    def forward(self, x):
        return self.drop(self.norm(self.linear(x))) * self.scale


class Function(nn.Module):
    """A frozen layer, and then a function of its output."""

    def __init__(self, function):
        super().__init__()
        self.function, self.linear = function, nn.Linear(4, 4).requires_grad_(False)
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x, *args, **kwargs):
        return self.function(self, self.linear(x), *args, **kwargs)


def executions():
    return torch.stats()["executions"]


def cached_trunk(**options):
    return torch.cache_frozen(torch.freeze(Trunk()), **options)


def uncached(module):
    twin = copy.deepcopy(module)
    twin.frozen_cache.remove()
    return twin


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.usefixtures("compiling")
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


def test_samples_that_are_computed_are_known_again_in_any_order():
    trunk, images = (
        torch.cache_frozen(torch.nn.Conv2d(1, 1, 3).requires_grad_(False)),
        torch.rand(32, 1, 8, 8),
    )
    for _ in range(3):
        trunk(torch.nn.functional.interpolate(images[torch.randperm(32)], 64, mode="bilinear")).tolist()
    assert trunk.frozen_cache.misses == 32


@pytest.mark.usefixtures("compiling")
def test_random_batches_need_few_compiles():
    trunk, data, rng = cached_trunk(), torch.randn(60, 4), np.random.default_rng(0)
    expected, compiles, seen = uncached(trunk)(data).tolist(), torch.stats()["compiles"], set()
    for _ in range(40):
        chosen = rng.integers(60, size=16).tolist()
        before = executions()
        np.testing.assert_allclose(trunk(data[chosen]).tolist(), np.array(expected)[chosen], rtol=1e-5, atol=1e-6)
        assert (executions() == before) == seen.issuperset(chosen)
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


def test_settings_are_followed_wherever_they_live(monkeypatch):
    config, closure, array = types.SimpleNamespace(inner={"act": "relu"}), [1.0], np.ones(4, np.float32)
    monkeypatch.setattr(Function, "shift", 0.0, raising=False)

    def forward(self, x):
        return getattr(torch, config.inner["act"])(x) * closure[0] * torch.from_numpy(array) + self.shift

    module, x = torch.cache_frozen(Function(forward)), torch.randn(3, 4)
    for change in (
        lambda: None,
        lambda: config.inner.update(act="tanh"),
        lambda: closure.__setitem__(0, 2.0),
        lambda: array.fill(3),
        lambda: setattr(Function, "shift", 1.0),
    ):
        change()
        for _ in range(2):
            assert_close(module(x), uncached(module)(x))
    assert (module.frozen_cache.misses, module.frozen_cache.hits) == (15, 15)


def test_hooks_and_side_outputs_get_their_values_from_the_cache():
    module, x, seen = torch.cache_frozen(Function(lambda self, x: x.tanh())), torch.randn(8, 4), {}
    module.linear.register_forward_hook(lambda layer, args, output: seen.update(inner=output, mean=output.mean(0)))
    module(x).tolist()
    expected, before = np.array(seen["inner"].tolist()), executions()
    module(x[[5, 1, 2]]).tolist()
    assert seen["inner"].tolist() == expected[[5, 1, 2]].tolist()
    np.testing.assert_allclose(seen["mean"].tolist(), expected[[5, 1, 2]].mean(0), atol=1e-6)
    assert executions() == before


def test_a_read_in_the_middle():
    module, x, seen = torch.cache_frozen(Function(lambda self, x: self.linear(x))), torch.randn(6, 4), []
    module.linear.register_forward_hook(lambda layer, args, output: seen.append(output.tolist()))
    expected, before = module(x).tolist(), executions()
    assert module(x.flip(0)).tolist() == expected[::-1]
    assert seen[2:] == [rows[::-1] for rows in seen[:2]]
    assert (executions(), module.frozen_cache.hits) == (before, 6)


def test_what_changes_nothing_keeps_the_cache():
    trunk, x = cached_trunk(), torch.randn(4, 4)
    trunk(x).zero_()
    trunk.load_state_dict(copy.deepcopy(trunk.state_dict()))
    trunk.to("cpu").eval()
    with torch.inference_mode():
        assert_close(trunk(x), uncached(trunk)(x))
    assert trunk.frozen_cache.hits == 4


def test_memory_limit():
    trunk, x = cached_trunk(max_bytes=1000), torch.randn(16, 4)
    with pytest.warns(UserWarning, match="full at"):
        trunk(x)
    assert_close(trunk(x), uncached(trunk)(x))
    cache = trunk.frozen_cache
    assert 0 < cache.nbytes <= 1000
    assert 0 < cache.hits == cache.samples < 16


def test_outdated_results_give_way():
    trunk, x = cached_trunk(max_bytes=1600), torch.randn(4, 4)
    for scale in (1.0, 2.0, 3.0):
        trunk.scale = scale
        trunk(x), trunk(x)
    assert (trunk.frozen_cache.hits, trunk.frozen_cache.samples) == (12, 4)
    trunk.frozen_cache.max_bytes = 1 << 20
    trunk.linear.weight.mul_(2)
    trunk(x)
    assert trunk.frozen_cache.samples == 4


def test_many_inputs_and_outputs():
    def forward(self, x, ids, *, mask, table, power=1):
        picked = (table[ids] * mask * x[:, :2]) ** power
        return types.SimpleNamespace(sum=picked.sum(1), more=picked.t(), best=picked.max(1).indices, size=len(x))

    module = Function(forward)
    plain, _ = copy.deepcopy(module), torch.cache_frozen(module)
    x, ids = torch.randn(5, 4), torch.tensor([[0, 1], [1, 2], [2, 0], [1, 1], [0, 2]])
    mask, table = torch.rand(5, 2) > 0.3, torch.randn(3)
    for rows, options, hits in [
        (slice(5), {}, 0), ([4, 0, 0], {}, 3), (slice(0), {}, 0), (slice(5), {"power": 2}, 0),
        (slice(5), {"table": table + 1}, None), (slice(5), {"mask": ~mask}, None),
    ]:  # fmt: skip
        arguments, before = {"mask": mask[rows], "table": table, **options}, module.frozen_cache.hits
        assert_close(vars(module(x[rows], ids[rows], **arguments)), vars(plain(x[rows], ids[rows], **arguments)))
        assert hits in (None, module.frozen_cache.hits - before)


def test_batches_of_one():
    module, x = torch.cache_frozen(Function(lambda self, x: x.cumsum(1))), torch.randn(3, 1, 4)
    for sample in [*x, *x]:
        assert_close(module(sample), uncached(module)(sample))
    assert module.frozen_cache.hits == 3


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(4, 3, batch_first=True, bidirectional=True),
        lambda: nn.TransformerEncoderLayer(4, 2, 4, batch_first=True),
        lambda: nn.GRU(4, 3),
    ],
)
def test_sequences(layer):
    trunk, data = torch.cache_frozen(torch.freeze(layer())), torch.randn(9, 5, 4)
    for rows in (list(range(8)), [8, 3, 2, 1, 0, 7, 6, 5]):
        x = data[rows] if getattr(trunk, "batch_first", True) else data[rows].transpose(0, 1)
        assert_close(trunk(x), uncached(trunk)(x))
    assert (trunk.frozen_cache.misses, trunk.frozen_cache.hits) == (9, 7)


def test_batches_that_are_views_of_computed_data():
    trunk, data = cached_trunk(), nn.Linear(4, 4).requires_grad_(False)(torch.randn(11, 4))
    for start in (0, 4, 2):
        assert_close(trunk(data[start : start + 4]), uncached(trunk)(data[start : start + 4]))
    assert trunk.frozen_cache.hits == 4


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


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (Trunk, r"trainable parameters \(requires_grad is set on linear.weight"),
        (lambda: Trunk().requires_grad_(False), r"norm \(BatchNorm1d\) is in train mode"),
        (lambda: nn.Sequential(nn.Dropout()), r"0 \(Dropout\) is in train mode"),
    ],
)
def test_a_module_that_is_not_frozen_is_refused(make, text):
    with pytest.raises(RuntimeError, match=text):
        torch.cache_frozen(make())


IMPURE = {
    "dropout": lambda self, x: nn.functional.dropout(x),
    "noise": lambda self, x: x + torch.randn_like(x),
    "python's random numbers": lambda self, x: x * random.random(),
    "batch statistics": lambda self, x: nn.functional.batch_norm(x, None, None, training=True),
    "largest": lambda self, x: x / x.max(),
    "pairs": lambda self, x: x @ x.t(),
    "batch size": lambda self, x: x / len(x),
    "a count of calls": lambda self, x: x + self.total.add_(1),
    "a running sum": lambda self, x: x + self.total.add_(x.sum()),
    "a branch": lambda self, x: x if x[0, 0] > x[1, 0] else -x,
}


@pytest.mark.parametrize("name", IMPURE)
def test_what_cannot_be_stored_is_computed(name):
    def run(prepare):
        torch.manual_seed(0)
        random.seed(0)
        module, x = prepare(Function(IMPURE[name])), torch.randn(6, 4)
        return [module(x[rows]) for rows in ([0, 1, 2, 3], [1, 0, 3, 2], [4, 1, 2, 3], [0, 1])], module.total

    assert_close(run(torch.cache_frozen), run(lambda module: module))


def test_a_trunk_that_mixes_at_once_is_stored_by_the_batch():
    trunk = nn.Sequential(nn.BatchNorm1d(4, track_running_stats=False), nn.Linear(4, 4), nn.Tanh())
    trunk, x = torch.cache_frozen(torch.freeze(trunk)), torch.randn(6, 4)
    for rows in (slice(4), slice(2, 6), slice(4)):
        assert_close(trunk(x[rows]), uncached(trunk)(x[rows]))
    assert (trunk.frozen_cache.misses, trunk.frozen_cache.hits) == (8, 4)


def test_an_input_that_is_edited_in_place():
    trunk = torch.cache_frozen(torch.freeze(nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 2))))
    x = nn.Linear(4, 4).requires_grad_(False)(torch.randn(3, 4))
    for _ in range(2):
        trunk(edited := x.clone())
        assert torch.equal(edited, x.relu())
    assert trunk.frozen_cache.hits == 3


def test_unfreezing_keeps_what_is_still_frozen_cached():
    def train(prepare):
        torch.manual_seed(0)
        trunk, x = prepare(torch.freeze(nn.Sequential(nn.Linear(4, 4), nn.Tanh(), Trunk()))), torch.randn(4, 4)
        optimizer = torch.optim.SGD(torch.unfreeze(trunk, "2").parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            trunk(x).square().sum().backward()
            optimizer.step()
        trunk(x.requires_grad_()).square().sum().backward()
        return trunk, x.grad

    (trunk, slope), (plain, expected) = train(torch.cache_frozen), train(lambda trunk: trunk)
    assert_close((trunk.state_dict(), slope), (plain.state_dict(), expected))
    assert trunk.frozen_cache.hits == 8


def test_a_bad_index_is_reported_at_every_call():
    table = nn.Embedding(2, 3).requires_grad_(False)
    module = torch.cache_frozen(Function(lambda self, x: table(x.argmax(1) + 2)))
    x = torch.randn(5, 4)
    for _ in range(2):
        with pytest.raises(IndexError, match="out of range"):
            module(x).tolist()
    assert module.frozen_cache.samples == 5


def test_an_error_leaves_what_was_computed_readable():
    seen = []
    module, x = torch.cache_frozen(Function(lambda self, x: seen.append(x) or 1 / 0)), torch.randn(3, 4)
    with pytest.raises(ZeroDivisionError):
        module(x)
    assert_close(seen[0], module.linear(x))


def test_threads_share_a_cache():
    trunk, x, found = cached_trunk(), torch.randn(4, 4), []
    threads = [threading.Thread(target=lambda: found.append(trunk(x).tolist())) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [trunk(x).tolist()] * 3
    assert trunk.frozen_cache.samples == 4


def test_a_scripted_copy_of_a_cached_module_runs_itself():
    trunk, x = torch.cache_frozen(torch.freeze(Trunk())), torch.randn(8, 4)
    wanted, scripted = trunk(x), torch.jit.script(trunk)
    constant = torch.jit.freeze(scripted)
    trunk.scale = 2.0
    assert torch.equal(scripted(x), wanted) and torch.equal(scripted(x), wanted)
    assert (scripted.frozen_cache.hits, trunk.frozen_cache.hits) == (8, 0)
    trunk.linear.weight.mul_(2)
    assert torch.equal(constant(x), wanted)


def test_a_copy_of_a_compiled_module_is_cached_too():
    twin, x = copy.deepcopy(torch.cache_frozen(torch.compile(torch.freeze(Trunk())))), torch.randn(8, 4)
    assert torch.equal(twin(x), twin(x))
    assert twin.frozen_cache.hits == 8
