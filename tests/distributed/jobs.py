"""Jobs on torchlike, most of which go wrong. Prints how each rank of each ended, as JSON. Takes a scratch folder."""

import json
import multiprocessing
import os
import random
import signal
import socket
import sys
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

import forked
import jax
import numpy as np
import simulated
import torch
import torch.distributed as dist
from processes import has_ended

from torchlike import _private_api
from torchlike.distributed import _cards, _channel, _job, _wires

FOLDER = Path(sys.argv[1])
JOBS = {}


def job(size, **variables):
    return lambda function: JOBS.setdefault(function.__name__, (function, size, variables))


def be_impatient():
    dist.barrier()
    dist.group.WORLD.set_timeout(timedelta(seconds=1))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def error_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


@job(3)
def one_is_killed(rank):
    dist.init_process_group("gloo")
    die() if rank == 1 else dist.all_reduce(torch.ones(4))


@job(2)
def the_first_is_killed_while_it_saves(rank):
    class Fatal:
        __reduce__ = staticmethod(die)

    dist.init_process_group("gloo")
    if rank == 0:
        torch.save({"weights": torch.arange(50000.0)}, FOLDER / "last.pt")
        torch.save({"weights": torch.zeros(50000), "more": Fatal()}, FOLDER / "last.pt")
    dist.barrier()


@job(3)
def one_hangs(rank):
    """Rank 1 looks for the cause only once rank 0 has ended the rank that hangs."""
    dist.init_process_group("gloo")
    dist.all_gather_object(pids := [0, 0, 0], os.getpid())
    if rank == 1:
        fail = _job.Job.fail
        _job.Job.fail = lambda *arguments: has_ended(pids[2]) and fail(*arguments)
    be_impatient()
    try:
        time.sleep(1000) if rank == 2 else dist.all_reduce(torch.ones(4))
    finally:
        dist.destroy_process_group()


@job(2)
def one_is_stopped(rank):
    dist.init_process_group("gloo")
    dist.all_gather_object(pids := [0, 0], os.getpid())
    be_impatient()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    while Path(f"/proc/{pids[1]}/stat").read_text().rpartition(") ")[2][0] != "T":
        time.sleep(0.01)
    _job.ANSWER_SECONDS = 1
    dist.barrier()


@job(3)
def some_are_very_late(rank):
    """Rank 2 comes only once it has stood in twice, and rank 1 once it has done so once."""
    dist.init_process_group("gloo")
    _channel._REMIND_SECONDS, channel = 0.05, dist.group.WORLD._channel
    before = channel._rounds
    while channel._rounds < before + rank:
        time.sleep(0.01)
    dist.all_reduce(x := torch.full((5000,), rank + 1.0))
    return x.unique().tolist(), repeated_sums(rank)


@job(2)
def is_interrupted(rank):
    dist.init_process_group("gloo")
    if rank == 1:
        return dist.recv(torch.ones(1), 0)
    signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
    signal.alarm(1)
    errors = error_of(dist.barrier), error_of(dist.barrier)
    dist.send(torch.ones(1), 1)
    return errors


@job(2)
def a_sender_has_left(rank):
    dist.init_process_group("gloo")
    if rank == 0:
        dist.send(torch.tensor([7]), 1)
        return None
    dist.recv(last := torch.tensor([0]), 0)
    return last.item(), error_of(dist.recv, last, 0)


@job(2)
def each_waits_for_the_other(rank):
    dist.init_process_group("gloo")
    dist.barrier()
    if rank == 0:
        # It is then nearly always between two looks for a message when it is asked.
        dist._messages._LOOK_SECONDS = 0.001
        dist.group.WORLD._channel.job.has_lost = lambda ranks: time.sleep(0.1)
        dist.recv(torch.ones(1), 1)
    while dist.group.WORLD._channel.job._ask_all([0], "status")[0]["waiting"] != "recv(torch.float32) from rank 1":
        time.sleep(0.01)
    dist.monitored_barrier(timeout=timedelta(seconds=1))


@job(2)
def calls_differ(rank):
    dist.init_process_group("gloo")
    x = torch.ones(5000)
    errors = [
        error_of(dist.barrier) if rank else error_of(dist.all_reduce, x),
        error_of(dist.all_reduce, torch.ones(5000 + rank)),
        error_of(dist.all_reduce, x.double() if rank else x),
        error_of(dist.all_reduce, x, dist.ReduceOp.MAX if rank else dist.ReduceOp.SUM),
        error_of(dist.broadcast, x, rank),
        error_of(dist.all_gather, [torch.ones(2), torch.ones(2)], torch.ones(2 + rank)),
        error_of(dist.recv, x.long(), 0) if rank else error_of(dist.send, x, 1),
    ]
    assert "mismatch" in error_of(dist.all_reduce(x[rank:], async_op=True).wait)
    dist.all_reduce(x)
    return errors, x.unique().tolist()


@job(2)
def nobody_comes(rank):
    if rank == 1:
        address = f"tcp://127.0.0.1:{forked.free_port()}"
        return error_of(dist.init_process_group, "gloo", address, timedelta(seconds=0.3), 2, 1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = error_of(dist.init_process_group, "gloo", f"tcp://127.0.0.1:{taken.getsockname()[1]}", None, 2, 0)
    return busy, error_of(dist.init_process_group, "gloo", timeout=timedelta(seconds=0.3), world_size=3)


def listening():
    """The addresses that this process listens on, in the kernel's hexadecimal."""
    own = {os.path.realpath(link).rpartition("[")[2][:-1] for link in Path("/proc/self/fd").iterdir()}
    rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()[1:]]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and row[9] in own]


@job(2, MASTER_ADDR=socket.gethostname(), LOCAL_WORLD_SIZE="2")
def starts_late_and_again(rank):
    torch.set_cache_dir(cache := FOLDER / f"cache{rank}")
    torch.set_executor("compile")
    early = torch.nn.functional.linear(torch.ones(2, 300), torch.ones(300, 300, requires_grad=True)).detach()
    early.sum().item()
    found = {"totals": [], "addresses": [], "threads": []}
    coordinator = _private_api.coordinator

    def watched(*arguments):
        service = coordinator(*arguments)
        found["addresses"] += listening()
        return service

    port, store = os.environ["MASTER_PORT"], dist.PrefixStore("own", dist.FileStore(str(FOLDER / "store"), 2))
    methods = f"tcp://127.0.0.1:{port}", (FOLDER / "meeting").as_uri()
    for way in [{}, *({"init_method": method} for method in methods), {"store": store}]:
        with mock.patch.object(_private_api, "coordinator", watched):
            dist.init_process_group("gloo", rank=rank, world_size=2, **way)
        dist.all_reduce(early)
        found["totals"].append(early[0, 0].item())
        found["addresses"] += listening()
        if not way:
            stored = len(list(cache.rglob("*")))
            (early @ torch.ones(300, 7, requires_grad=True)).sum().item()
            found["cached"] = len(list(cache.rglob("*"))) > stored and jax.process_count() == 1
        dist.destroy_process_group()
        found["threads"].append(len(os.listdir("/proc/self/task")))
    return found | {"left": listening()}


def random_collectives(rank, size, device, count):
    """Seeded collectives on views of computed and host tensors, against NumPy. Returns the first that is wrong."""
    choose = random.Random(0)
    for turn in range(count):
        dtype = choose.choice([np.float32, np.float64, np.int16, np.int64, np.uint8])
        length, root = size * choose.choice([0, 1, 5, 1301, 1301, 30001]), choose.randrange(size)
        arrays = np.random.default_rng(turn).integers(0, 4, (size, length)).astype(dtype)
        x = torch.tensor(np.repeat(arrays[rank], 2), device=device)[::2] if choose.random() < 0.3 else None
        x = torch.tensor(arrays[rank], device=device) if x is None else x
        if dtype == np.float32 and choose.random() < 0.5:
            x = (x.detach().requires_grad_() * 1).detach()
        kind, later = ["sum", "max", "broadcast", "gather", "scatter", "swap"][turn % 6], choose.random() < 0.5
        if kind in ("sum", "max"):
            work, want = dist.all_reduce(x, dist.ReduceOp[kind.upper()], async_op=later), getattr(arrays, kind)(0)
        elif kind == "broadcast":
            work, want = dist.broadcast(x, root, async_op=later), arrays[root]
        elif kind == "gather":
            sizes, given = [length * at // size for at in range(size)], x
            parts = (x := x.new_zeros(sum(sizes))).split(sizes)
            work = dist.all_gather(list(parts), given[: sizes[rank]], async_op=later)
            want = np.concatenate([row[:end] for row, end in zip(arrays, sizes, strict=True)])
        elif kind == "scatter":
            given, x = x, x.new_zeros(length // size)
            work, want = dist.reduce_scatter_tensor(x, given, async_op=later), np.split(arrays.sum(0), size)[rank]
        else:
            given, x = x, x.new_zeros(length)
            work, want = dist.all_to_all_single(x, given, async_op=later), np.split(arrays, size, 1)[rank].ravel()
        if later:
            work.wait()
        if not np.array_equal(x.cpu().numpy(), want):
            return turn, kind, length, str(dtype)
    return None


@job(4)
def at_random(rank):
    dist.init_process_group("gloo")
    return random_collectives(rank, 4, "cpu", 24)


def repeated_sums(rank):
    """The first of these has an exchange of its own, and the last goes in the envelopes."""
    totals = [torch.randn(9000, generator=torch.Generator().manual_seed(rank)) for _ in range(5)]
    for total in totals:
        dist.all_reduce(total)
    return len({total.numpy().tobytes() for total in totals}), totals[0].sum().item()


@job(2)
def costs(rank):
    """What a collective runs, and whether its data is copied on the way."""
    dist.init_process_group("gloo")
    torch.set_executor("compile")
    (weight := torch.ones(1 << 18, requires_grad=True)).square().sum().backward()
    runs, run = [], _private_api.run_replica

    def counted(executable, array):
        runs.append((array.unsafe_buffer_pointer(), (result := run(executable, array)).unsafe_buffer_pointer()))
        return result

    with mock.patch.object(_private_api, "run_replica", counted):
        dist.all_reduce(torch.ones(100))
        small, address = len(runs), weight.grad._storage.contents().ctypes.data
        dist.all_reduce(weight.grad)
        large, is_direct = len(runs) - small, runs[-1] == (address, weight.grad._storage.contents().ctypes.data)
        for _ in range(4):
            before = len(runs)
            dist.all_reduce(torch.ones(1))
            dist.all_reduce(medium := torch.ones(50000))
    with mock.patch.object(_wires, "get_compile_options", wraps=_wires.get_compile_options) as compiles:
        for length in range(8200, 10200, 100):
            dist.all_gather_object([None, None], "x" * length)
    counts = {"small": small, "large": large, "step": len(runs) - before, "compiles": compiles.call_count}
    return counts, is_direct, weight.grad[0].item(), medium.unique().item()


def on_simulated_cards(function):
    """Each rank gets two cards, and gloo between their devices stands in for NCCL."""

    def backend(connection, index, count):
        return _private_api.cpu_backend(
            connection, index, count, _private_api.gloo(connection, hostname="127.0.0.1"), 2
        )

    def run(rank):
        jax.config.update("jax_num_cpu_devices", simulated.CARDS + 1)
        with simulated.accelerators(), mock.patch.object(_private_api, "nccl_backend", backend):
            torch.set_executor("compile")
            dist.init_process_group("nccl")
            torch.cuda.set_device(rank)
            return function(rank)

    run.__name__ = function.__name__
    return run


@job(2)
@on_simulated_cards
def on_cards(rank):
    with mock.patch.object(_cards.Cards, "run", autospec=True, side_effect=_cards.Cards.run) as runs:
        wrong = random_collectives(rank, 2, "cuda", 6)
        used = sorted({call.args[3] for call in runs.call_args_list})
        dist.all_reduce(x := torch.ones(70000, device=f"cuda:{1 - rank}") * 2, dist.ReduceOp.AVG, dist.new_group())
        named, lies_on = runs.call_args.args[3], x._storage.value.cell.data.device.id
        count, alone = runs.call_count, dist.new_subgroups(1)[0]
        for group in (dist.new_group(backend="gloo"), alone):
            dist.all_reduce(x, dist.ReduceOp.AVG, group)
        assert runs.call_count == count
    dist.all_reduce(mixed := torch.ones(3, device="cuda" if rank else "cpu"))
    dist.send(x, 1) if rank == 0 else dist.recv(x.zero_(), 0)
    dist.destroy_process_group()
    return wrong, used, named, lies_on, (x + 1).unique().tolist(), mixed.tolist(), os.environ["NCCL_SOCKET_IFNAME"]


@job(2)
@on_simulated_cards
def replicas_on_cards(rank):
    torch.manual_seed(rank)
    net = torch.nn.Sequential(torch.nn.Linear(4, 300), torch.nn.SyncBatchNorm(300)).to(rank)
    model = torch.nn.parallel.DistributedDataParallel(net, device_ids=[rank], find_unused_parameters=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        model(torch.randn(3, 4)).tanh().sum().backward()
        optimizer.step()
    values = [x.tolist() for x in net.state_dict().values()]
    tensors = [*net.parameters(), *(x.grad for x in net.parameters()), net[1].running_var]
    cards = sorted({x._storage.value.cell.data.device.id for x in tensors})
    dist.destroy_process_group()
    return values, cards


@job(2)
@on_simulated_cards
def killed_on_a_card(rank):
    try:
        dist.barrier()
        die() if rank == 1 else dist.all_reduce(torch.ones(4, device="cuda"))
    finally:
        dist.destroy_process_group()


@job(2)
@on_simulated_cards
def outlives_the_first(rank):
    """Rank 0, which has the coordinator, leaves without a look at the last result, and waits no longer."""
    dist.all_reduce(x := torch.ones(4, device="cuda"))
    dist.all_gather_object(pids := [0, 0], os.getpid())
    dist.group.WORLD._channel.cards._seconds = 0.5
    return rank and has_ended(pids[0]) and (time.sleep(0.2) or x.tolist())


@job(1)
def forks_once_jax_runs(rank):
    jax.devices()
    return error_of(torch.multiprocessing.spawn, lambda index: dist.init_process_group(), start_method="fork")


def spawned(index, pids, fault):
    os.environ["RANK"] = str(index)
    pids.put(os.getpid())
    dist.init_process_group("gloo", world_size=2)
    if index == 1:
        fault()
    time.sleep(1000) if index == 0 else dist.barrier()


@job(1)
def spawn_fails(rank):
    pids = multiprocessing.SimpleQueue()
    error = error_of(torch.multiprocessing.spawn, spawned, (pids, die), 2, start_method="fork")
    return error, [pids.get(), pids.get()]


@job(1)
def spawn_is_killed(rank):
    pids = multiprocessing.SimpleQueue()

    torch.multiprocessing.spawn(spawned, (pids, int), 2, join=False, start_method="fork")
    (FOLDER / "orphans").write_text(json.dumps([pids.get(), pids.get()]))
    die()


if __name__ == "__main__":
    chosen = {name: JOBS[name] for name in sys.argv[2:] or JOBS}
    print(json.dumps({name: forked.start(function, size, **more)() for name, (function, size, more) in chosen.items()}))
