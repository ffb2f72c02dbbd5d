"""Where buffers lie, on simulated cards with a device each. `test_placement.py` runs this file in one process."""

import copy
import gc
import io
import itertools
import multiprocessing
import pickle
import random
import threading
import warnings
from unittest import mock

import jax
import numpy as np
import pytest
import simulated

import torchlike as torch
from torchlike import nn
from torchlike._engine.compile import cache, executables
from torchlike._engine.passes import sharding
from torchlike._engine.record.tape import current
from torchlike._engine.run import forks, sites, transfers
from torchlike._engine.system import accelerators, memory
from torchlike._tensor.device import jax_device
from torchlike.utils.checkpoint import checkpoint
from torchlike.utils.data import DataLoader, TensorDataset

# A side of a float32 matrix that is too large for the interpreter, and that matrix's bytes.
N = 260
BYTES = 4 * N * N


@pytest.fixture(autouse=True)
def _cards():
    assert jax.local_device_count() == simulated.CARDS + 1
    with simulated.accelerators(), mock.patch.dict(memory.watched):
        torch.manual_seed(0)
        gc.collect()
        before = held()
        yield
        gc.collect()
        assert held() == before


def held():
    """The whole matrices' worth of bytes on each card."""
    return [torch.cuda.memory_allocated(card) // BYTES for card in range(simulated.CARDS)]


def where(*tensors):
    """The one place of these tensors' buffers: a card's index, or "host"."""
    torch.cuda.synchronize()
    found = set()
    for tensor in tensors:
        data = None if tensor._storage.value is None else tensor._storage.value.cell.data
        data = getattr(data, "array", data)
        found.add(data.device.id if isinstance(data, jax.Array) and data.device.id < simulated.CARDS else "host")
    (place,) = found
    return place


def net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(N, N), nn.Tanh(), nn.Linear(N, N))


def matrices(model, optimizer=None):
    weights = [p for p in model.parameters() if p.ndim == 2]
    state = [x for p in weights for x in optimizer.state[p].values() if x.ndim == 2] if optimizer else []
    return [*weights, *[p.grad for p in weights if p.grad is not None], *state]


def train(model, forward=None, steps=2):
    optimizer = torch.optim.SGD(model.parameters(), 0.5, momentum=0.5)
    x, losses = torch.linspace(-1, 1, N * N).view(N, N), []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = (forward or model)(x).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return optimizer, losses


LOSSES = []


def usual_losses():
    LOSSES[:] = LOSSES or train(net())[1]
    return pytest.approx(LOSSES, rel=1e-4)


def test_a_copy_goes_to_its_card_at_once_and_later_writes_do_not_reach_it():
    x = torch.ones(N, N)
    on_first, on_second = x.cuda(), x.to("cuda:1", non_blocking=True)
    assert not current.tape.steps and isinstance(on_second._storage.value.cell.data, jax.Array)
    x.zero_()
    assert (where(x), where(on_first), where(on_second), held()) == ("host", 0, 1, [1, 1])
    assert (on_first.device, on_second.get_device(), on_second.is_cuda) == (torch.device("cuda:0"), 1, True)
    assert jax_device(on_second.device) == jax.local_devices()[1]
    back = (on_second * 3).to(0)
    assert (where(back), back[5, 5].item(), where(on_first.to(1))) == (0, 3, 1)


def test_a_copy_to_a_card_waits_for_no_run():
    batch, weight = torch.ones(N, N), torch.ones(N, N, device="cuda")
    pending = weight @ weight
    with mock.patch("torchlike._engine.run.execute.wait", side_effect=AssertionError):
        batch.cuda()
    assert pending._storage.value.cell.data is None


@pytest.mark.parametrize(
    ("how", "device"), [*itertools.product(["cpu", "to", "later"], ["cuda", None]), ("buffer", 0), ("indices", 0)]
)
def test_collected_outputs_leave_the_card(how, device):
    model, kept, buffer = net().to(device), [], torch.zeros(8, N, N)
    with torch.no_grad():
        for turn in range(8):
            output = model(torch.full((N, N), turn / 6, device=device))
            if how == "buffer":
                buffer[turn] = output
            elif how == "indices":
                buffer[torch.tensor([turn], device=device)] = output
            else:
                kept.append(output.cpu() if how == "cpu" else output.to("cpu", non_blocking=how == "later"))
            assert simulated.bytes_on(jax.local_devices()[0]) < 7 * BYTES
        expected = output.tolist()
    del output
    everything = torch.stack(kept) if kept else buffer
    assert (where(everything), held(), everything.device) == ("host", [2, 0], torch.device("cpu"))
    assert everything[-1].tolist() == expected
    everything[-1].numpy()[:] = 0
    assert not everything[-1].any()


def test_a_download_that_does_not_block_cuts_no_step():
    x = torch.ones(N, N, device="cuda") * 2
    later = x.to("cpu", non_blocking=True)
    assert current.tape.steps
    x += 1
    later += 5
    assert (later[0, 0].item(), x[0, 0].item()) == (7, 3)


@pytest.mark.parametrize("device", ["cuda:1", None])
def test_a_best_copy_lies_on_the_host_and_leaves_the_model_where_it_is(device):
    model = net().to(device)
    optimizer, _ = train(model)
    best = {name: x.cpu().clone() for name, x in model.state_dict().items()}
    also = [p.cpu().clone() for p in model.parameters()]
    values = model[0].weight.tolist()
    optimizer, _ = train(model)
    card = int(device is not None)
    assert (where(*best.values(), *also), where(*matrices(model, optimizer)), sum(held())) == ("host", card, 6)
    model.load_state_dict(best)
    assert model[0].weight.tolist() == values and (device is None or where(*matrices(model)) == card)


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        (lambda model: model, 0),
        (lambda model: model.to(torch.zeros(1).device), 0),
        (lambda model: model.cuda(), 0),
        (lambda model: model.cuda().to("cuda:1"), 1),
        (lambda model: model.cpu(), "host"),
        (lambda model: model.cuda().to("cpu"), "host"),
        (lambda model: copy.deepcopy(model.to(torch.device("cpu"))), "host"),
    ],
)
def test_gradients_and_optimizer_state_lie_with_the_model(place, expected):
    model = place(net())
    optimizer, losses = train(model)
    assert losses == usual_losses()
    assert (where(*matrices(model, optimizer)), held()) == (expected, [6 * (expected == card) for card in (0, 1)])
    assert {x.device for x in matrices(model, optimizer)} == {model[0].weight.device}


@pytest.mark.parametrize("place", [1, "cpu"])
def test_a_checkpoint_and_a_vmap_run_where_the_model_is(place):
    model, expected = net().to(place), usual_losses()
    with mock.patch.object(sites, "prepare", wraps=sites.prepare) as prepare:
        assert train(model, lambda x: checkpoint(model, x.to(place), use_reentrant=False))[1] == expected
        torch.vmap(model)(torch.ones(N, N).to(place)).sum().backward()
        where(*matrices(model))
    assert {call.args[0] for call in prepare.call_args_list} == {accelerators.HOST if place == "cpu" else 1}


def test_a_sharded_model_keeps_all_devices_and_a_copy_of_it_leaves_them():
    expected = usual_losses()
    with mock.patch.object(sharding.choice, "strategy", "data"):
        model = net().cuda().cpu()
        assert torch.cuda.device_count() == 1 and train(model)[1] == expected
        assert len(model[0].weight._storage.value.cell.data.devices()) == jax.device_count()
        output = model.cuda()(torch.ones(N, N)).detach()
        assert where(output.cpu()) == "host"
        assert len(list(DataLoader(TensorDataset(output), batch_size=N, num_workers=1))) == 1
        with pytest.raises(RuntimeError, match="all devices act as one"):
            output.to("cuda:1")


def test_a_model_that_has_run_can_be_sent_home():
    model = net()
    train(model)
    model.cpu()
    assert (where(*matrices(model)), held(), where(model(torch.ones(N, N)))) == ("host", [0, 0], "host")


def test_a_model_that_was_never_placed_keeps_the_card_whatever_it_is_given():
    model = net()
    for parameter in model.parameters():
        parameter.data = parameter.data.to("cpu")
    assert train(model, lambda x: model(x.clone().cpu()))[1] == usual_losses()
    assert where(*matrices(model), model(torch.ones(N, N).cpu())) == 0


@pytest.mark.parametrize("places", [(0, 1), ("cpu", 1), (1, "cpu"), (None, "cpu")])
@pytest.mark.parametrize("by_hand", [True, False])
def test_a_model_split_over_devices(places, by_hand):
    model = net()
    model[0].to(places[0]), model[2].to(places[1])
    forward = (lambda x: model[2](model[:2](x.to(places[0])).to(places[1]))) if by_hand else None
    optimizer, losses = train(model, forward)
    assert losses == usual_losses()
    expected = [{"cpu": "host", None: 0}.get(place, place) for place in places]
    assert [where(*matrices(model[at], optimizer)) for at in (0, 2)] == expected


def test_pinned_work_is_lowered_for_the_cpu_and_runs_there():
    x = torch.ones(N, N).cpu()
    assert x.cpu() is x and x.to("cpu") is x and x.is_cpu and x.type() == "torch.FloatTensor"
    product = x @ x.t() + torch.ones_like(x)
    assert {kernel.target for kernel, *_ in current.tape.steps if kernel.recipe.target} == {"cpu"}
    assert (where(product), held(), repr(product[0, 0])) == ("host", [0, 0], "tensor(261.)")


def test_a_write_stays_on_the_targets_device():
    targets = {"host": torch.zeros(N, N).cpu(), 0: torch.zeros(N, N).cuda(), 1: torch.zeros(N, N, device=1)}
    for place, target in targets.items():
        for source in (torch.ones(N, N), torch.ones(N, N).cpu(), torch.ones(N, N, device=0), torch.ones(N, N).cuda(1)):
            target.copy_(source).add_(source)[0] = source[0]
            assert (where(target), target.sum().item()) == (place, 2 * N * N - N)


FACTORIES = {
    "zeros": lambda **on: torch.zeros(N, N, **on),
    "full": lambda **on: torch.full((N, N), 2.5, dtype=torch.float16, **on),
    "like": lambda **on: torch.ones_like(torch.ones(2, 3, N, N, **on).to(memory_format=torch.channels_last)),
    "eye": lambda **on: torch.eye(N, N + 1, **on),
    "arange": lambda **on: torch.arange(7, 900_000, 3, **on),
    "halves": lambda **on: torch.arange(0, 150_000, 0.5, **on),
    "linspace": lambda **on: torch.linspace(-1, 2, 300_000, **on),
    "mask": lambda **on: torch.arange(600, **on)[:, None] < torch.arange(600, **on),
    "images": lambda **on: torch.from_numpy(np.full((N, N), 51, np.uint8)).to(**on).float().div(255),
}


@pytest.mark.parametrize("name", FACTORIES)
def test_large_tensors_are_made_on_their_card(name):
    with mock.patch.object(transfers, "copied", wraps=transfers.copied) as copied:
        made = FACTORIES[name](device="cuda:1")
        assert made._storage.value.cell.data is None and where(made) == 1
    assert sum(call.args[0].aval.nbytes for call in copied.call_args_list) <= N * N
    torch.testing.assert_close(made.cpu(), FACTORIES[name](device="cpu"), check_stride=True)


def test_a_window_is_no_constant():
    assert torch.equal(torch.hann_window(9000, device="cuda").cpu(), torch.hann_window(9000))


@pytest.mark.parametrize(
    ("draw", "mean", "std"),
    [
        (lambda **on: torch.randn(N, N, **on), 0, 1),
        (lambda **on: torch.rand(N, N, dtype=torch.bfloat16, **on), 0.5, 12**-0.5),
        (lambda **on: torch.empty(N, N, **on).normal_(3, 2), 3, 2),
        (lambda **on: torch.randint(2, 4, (N, N), dtype=torch.uint8, **on), 2.5, 0.5),
        (lambda **on: torch.bernoulli(torch.full((N, N), 0.2, **on)), 0.2, 0.4),
    ],
)
def test_large_draws_are_made_on_their_card_and_follow_its_generator(draw, mean, std):
    host, state = torch.get_rng_state(), torch.cuda.get_rng_state(1)
    first = draw(device="cuda:1")
    assert first._storage.value.cell.data is None and where(first) == 1
    values, second = first.cpu().double(), draw(device="cuda:1").cpu()
    assert (values.mean().item(), values.std().item()) == pytest.approx((mean, std), abs=0.03)
    assert abs(np.corrcoef(values.flatten(), second.double().flatten())[0, 1]) < 0.02
    assert first.dtype is not torch.bfloat16 or values.max() < 1
    torch.cuda.set_rng_state(state, 1)
    assert torch.equal(draw(device="cuda:1").cpu(), first.cpu()) and torch.equal(torch.get_rng_state(), host)


def test_each_card_has_a_generator_which_dropout_follows():
    def mask(card):
        return nn.functional.dropout(torch.ones(40, device=card)).tolist()

    first = mask(0)
    assert mask(1) == first != mask(0)
    with torch.cuda.device(1):
        torch.cuda.manual_seed(5)
    assert [torch.cuda.initial_seed(), mask(1) == first] == [0, False]
    torch.cuda.manual_seed_all(0)
    with torch.random.fork_rng([1]):
        assert mask(1) == first == mask(0)
    assert mask(1) == first != mask(0)
    with pytest.raises(NotImplementedError, match="not implemented for 'Long'"):
        torch.randn(600, 600, dtype=torch.int64, device="cuda")


def test_labels_on_a_card_are_still_checked_at_their_line():
    labels = torch.tensor([[0, 9]]).cuda()[0] + 1
    with pytest.raises(IndexError, match="out of bounds"):
        nn.functional.cross_entropy(torch.zeros(2, 3, device="cuda"), labels)


def test_the_current_device():
    with torch.cuda.device(1):
        assert (torch.cuda.current_device(), where(torch.ones(N, N).cuda())) == (1, 1)
        assert (torch.cuda.FloatTensor(2).device.index, torch.cuda.current_stream().device.index) == (1, 1)
    assert (torch.cuda.current_device(), torch.cuda.device_count()) == (0, 2)
    torch.cuda.set_device(1)
    model, seen = net(), []
    assert train(model)[1] == usual_losses() and (where(*matrices(model)), held()) == (1, [0, 4])
    thread = threading.Thread(target=lambda: seen.append(torch.cuda.current_device()))
    thread.start(), thread.join()
    assert seen == [0]
    for wrong in (lambda: torch.ones(1).cuda(2), lambda: torch.cuda.set_device(2)):
        with pytest.raises(RuntimeError, match="invalid device ordinal"):
            wrong()


def test_each_device_finds_its_own_executable_on_disk(tmp_path):
    def run():
        cache._entries.clear()
        with mock.patch.object(executables, "_compiled", wraps=executables._compiled) as compiled:
            places = [where((x := torch.ones(N, N + 1).to(to).cpu().to(to)) @ x.t()) for to in (0, 1, "cpu")]
        return places, compiled.call_count

    torch.set_executor("compile")
    with mock.patch.object(executables.disk.cache, "folder", tmp_path):
        assert [run(), run()] == [([0, 1, "host"], 3), ([0, 1, "host"], 0)]


def test_files_and_pickles():
    file, x = io.BytesIO(), torch.ones(N, N, device="cuda:1")
    torch.save({"x": x, "row": x[1]}, file)
    for location, expected in [(None, 1), ("cpu", "host"), ({"cuda:1": "cuda:0"}, 0), (lambda s, _: s.cuda(0), 0)]:
        found = torch.load(io.BytesIO(file.getvalue()), map_location=location)
        assert where(*found.values()) == expected and found["row"]._storage is found["x"]._storage
    assert where(pickle.loads(pickle.dumps(x))) == 1
    with simulated.accelerators(1), pytest.raises(RuntimeError, match=r"CUDA device 1 but .* is 1"):
        torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("device", ["cuda", None])
def test_save_on_cpu_keeps_activations_off_the_card(device):
    layer = nn.Linear(N, N).to(device)

    def run():
        x = torch.ones(N, N, device=device)
        for _ in range(5):
            x = layer(x).tanh()
        loss = x.sum()
        del x
        return held()[0], torch.autograd.grad(loss, layer.weight)[0].cpu()

    plain, expected = run()
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        spared, gradient = run()
    assert plain >= 6 and spared == 1
    torch.testing.assert_close(gradient, expected, rtol=1e-3, atol=1e-3)


def test_a_memory_fraction_limits_one_card():
    torch.cuda.set_per_process_memory_fraction(2.5 * BYTES / simulated.CARD.total_memory, 1)
    kept = [torch.ones(N, N).cuda(1) for _ in range(2)]
    for more in (lambda: torch.ones(N, N).cuda(1), lambda: torch.ones(N, N, device=1), lambda: kept[0] @ kept[1]):
        with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
            where(more())
    assert where(kept[0].cuda(0) @ kept[1].cuda(0)) == 0 and torch.cuda.get_per_process_memory_fraction() == 1
    with pytest.raises(ValueError, match="Invalid fraction"):
        torch.cuda.set_per_process_memory_fraction(1.5)


def test_arrays_from_jax_and_by_dlpack():
    x = torch.ones(N, N, dtype=torch.float64, device="cuda:1") * 2
    assert torch.to_jax(x).device.id == 1 and torch.to_jax(x.cpu()).device.id == simulated.CARDS
    back = torch.from_jax(torch.to_jax(x))
    assert (back.device, where(back + 1)) == (x.device, 1)
    exported = np.from_dlpack(x)
    x += 1
    assert (exported.dtype, exported[0, 0], torch.from_dlpack(torch.to_dlpack(x))[0, 0].item()) == (np.float64, 2, 3)
    assert where(torch.from_dlpack(np.ones((N, N)), device="cuda")) == 0
    with pytest.raises(BufferError, match="only as a copy"):
        x.__dlpack__(copy=False)


def test_another_librarys_array_on_a_card_is_taken_through_jax():
    array = jax.device_put(np.full((N, N), 2, np.float32), jax.local_devices()[1])
    foreign = mock.Mock(__dlpack__=array.__dlpack__, __dlpack_device__=lambda: (2, 1))
    with mock.patch.object(jax.dlpack, "from_dlpack", return_value=array):
        taken = torch.from_dlpack(foreign)
    assert (taken.device.index, where(taken), taken[0, 0].item()) == (1, 1, 2)


class Features:
    def __init__(self, layer, rows):
        self.layer, self.rows = layer, rows

    def __len__(self):
        return 2

    def __getitem__(self, index):
        # No array of JAX's may be read, or freed, in a worker.
        with mock.patch.object(type(jax.live_arrays()[0]), "_value", None), torch.no_grad():
            return self.layer(self.rows[index]) if self.layer else self.rows[index]


def test_workers_read_what_was_never_placed_from_host_copies():
    model = net()
    with torch.no_grad():
        rows = model(torch.ones(N, N))
        assert where(rows, model[0].weight) == 0
        expected = model[0](rows[:2])
    with mock.patch.object(gc, "get_referents", side_effect=AssertionError):
        (batch,) = DataLoader(Features(model[0], rows), batch_size=2, num_workers=1)
    torch.testing.assert_close(batch, expected)


def test_workers_refuse_what_is_on_a_card_and_none_of_it_is_copied():
    model = net().cuda()
    rows = model(torch.ones(N, N)).detach()
    with pytest.raises(RuntimeError, match="Cannot re-initialize CUDA in forked subprocess"):
        list(DataLoader(TensorDataset(rows), batch_size=N, num_workers=1))
    assert all(x._storage.value.cell.copy is None for x in (rows, *matrices(model)))
    assert len(list(DataLoader(TensorDataset(rows.cpu()), batch_size=N, num_workers=1))) == 1


def test_a_users_own_fork_and_a_model_that_is_too_large_to_copy():
    def child(connection):
        try:
            connection.send([rows[0, 0].item(), torch.ones(N, N).cuda().sum().item()])
            model[0].weight.sum().item()
        except RuntimeError as error:
            connection.send(str(error))

    model, (ours, theirs) = net(), multiprocessing.Pipe()
    rows = model(torch.ones(N, N)).detach()
    assert where(rows) == 0
    with mock.patch.object(forks, "MAX_WEIGHT_BYTES", BYTES // 2), warnings.catch_warnings(action="ignore"):
        process = multiprocessing.get_context("fork").Process(target=child, args=(theirs,))
        process.start()
    theirs.close()
    assert ours.recv() == [rows[0, 0].item(), N * N] and "forked" in ours.recv()
    process.join()


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_give_the_hosts_values_and_gradients_wherever_they_go(seed):
    def run(moving):
        choose, trips = random.Random(seed), random.Random(seed)
        moves = [
            lambda x: x,
            torch.Tensor.cpu,
            lambda x: x.to(0),
            lambda x: x.to(1),
            lambda x: x.to("cpu", non_blocking=True),
        ]
        move = (lambda x: trips.choice(moves)(x)) if moving else (lambda x: x)
        leaves = [move(torch.linspace(-1, at, 80 * 80).view(80, 80)).requires_grad_() for at in range(3)]
        pool = list(leaves)
        for _ in range(6):
            op = choose.choice([torch.add, torch.mul, lambda x, y: x @ y.t() / 80, lambda x, y: (x * 2).add_(y)])
            pool.append(op(move(choose.choice(pool)), move(pool[-1])).tanh())
        gradients = torch.autograd.grad(pool[-1].sum(), leaves, allow_unused=True, materialize_grads=True)
        for tensor in (*pool, *gradients):
            assert where(tensor) in ("host", tensor.device.index or 0)
        return [x.detach().cpu() for x in (pool[-1], *gradients)]

    found = run(True)
    with accelerators.described_as(accelerators.Machine("cpu")):
        expected = [x.numpy() for x in run(False)]
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one.numpy(), other, rtol=1e-3, atol=1e-4)


class TwoResults(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(3, 2), nn.BatchNorm1d(2)

    def forward(self, x, *, scale):
        assert x.device == self.linear.weight.device == torch.device("cuda", torch.cuda.current_device())
        y = self.norm(self.linear(x)) * scale
        return {"y": y, "loss": y.pow(3).mean(), "absent": None}


@pytest.mark.parametrize("cards", [[0, 1], [1, 0]])
def test_data_parallel_gives_each_card_a_part_and_keeps_the_first_cards_statistics(cards):
    plain, x = TwoResults().cuda(), torch.randn(7, 3)
    model = nn.DataParallel(copy.deepcopy(plain).cuda(cards[0]), cards)
    with pytest.warns(UserWarning, match="vector"):
        got = model(x, scale=2)
    got["loss"].mean().backward()
    first = plain(x[:4].cuda(), scale=2)
    statistics = plain.norm.running_mean.clone()
    second = plain(x[4:].cuda(), scale=2)
    ((first["loss"] + second["loss"]) / 2).backward()
    assert got["y"].device == torch.device("cuda", cards[0]) and got["absent"] is None
    assert torch.allclose(got["y"].cpu(), torch.cat([first["y"], second["y"]]).cpu(), atol=1e-5)
    assert torch.allclose(model.module.norm.running_mean.cpu(), statistics.cpu())
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert torch.allclose(ours.grad.cpu(), theirs.grad.cpu(), atol=1e-4)


def test_data_parallel_on_one_card_a_short_batch_and_the_wrong_card():
    model = nn.DataParallel(nn.Linear(3, 2), ["cuda:1"])
    assert model.device_ids == [1] and model(torch.ones(2, 3)).device == torch.device("cuda:1")
    with pytest.raises(RuntimeError, match="parameters and buffers on device cuda:0"):
        nn.DataParallel(model.module)(torch.ones(2, 3))
    result = nn.DataParallel(nn.Linear(3, 2).cuda(), output_device="cpu")(torch.ones(1, 3))
    assert result.shape == (1, 2) and result.device.type == "cpu"


@pytest.mark.parametrize(
    ("place", "platform", "lies"),
    [("cuda:1", "cuda", 1), (None, "cuda", 0), ("cpu", "cpu", "host"), (None, "cpu", "host")],
)
def test_an_exported_program_runs_where_its_weights_lie(place, platform, lies):
    model, x = net(), torch.randn(N, N)
    torch.export.save(torch.export.export(model, (x,), platforms=[platform]), file := io.BytesIO())
    served = torch.export.load(io.BytesIO(file.getvalue())).module().requires_grad_(False)
    result = (served.to(place) if place else served)(x)
    assert where(result) == lies
    torch.testing.assert_close(result.cpu(), model(x).cpu())
