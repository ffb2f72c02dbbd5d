"""What a step allocates, and that the CPU's programs find their memory where they left it."""

import platform
from unittest import mock

import jax
import numpy as np
import pytest
from test_command_line import python

import torchlike as torch
from torchlike._engine.compile import cache
from torchlike._engine.system.aligned import aligned_copy

FAULTS = """
import resource, time, torchlike as torch
x = torch.nn.Parameter(torch.ones(6000, 8), requires_grad=False)
counts = []
for step in range(8):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    assert ((x @ x.T) @ x)[0, 0].item() == 48000
    counts.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
time.sleep(0.1)
held = resident()
torch.cuda.empty_cache()
print(min(counts), held - resident())
"""
HOLES = """
from torchlike._engine.system import heap
heap.claim()
libc, sizes = heap._libc, [5000 + 48 * at for at in range(500)]
def scatter():
    blocks = [libc.malloc(size) for size in sizes]
    for block in blocks[1::2]:
        libc.free(block)
    return set(blocks[1::2]), blocks[::2]
with heap.lent_to_compiler():
    holes, kept = scatter()
reused = sum(libc.malloc(size) in holes for size in sizes[1::2])
for block in kept:
    libc.free(block)
ends = []
for _ in range(10):
    with heap.lent_to_compiler():
        kept = scatter()[1]
    for block in kept:
        libc.free(block)
    ends.append(libc.sbrk(0))
print(reused, max(ends) - ends[0])
"""
needs_glibc = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or jax.default_backend() != "cpu", reason="needs glibc and a CPU"
)


@needs_glibc
def test_holes_left_by_a_compile_are_kept_for_the_next_compile():
    done = python("-c", HOLES)
    assert done.returncode == 0, done.stderr
    reused, growth = map(int, done.stdout.split())
    assert reused < 25
    # Each of the ten rounds scatters 8 MB.
    assert growth < 16 << 20


@needs_glibc
def test_a_large_program_reuses_its_pages_until_the_cache_is_emptied():
    done = python("-c", FAULTS)
    assert done.returncode == 0, done.stderr
    faults, returned = map(int, done.stdout.split())
    scratch = 6000 * 6000 * 4
    assert faults < scratch / 4096 / 20
    assert returned > scratch / 2


ARENAS = """
import ctypes, sys, threading, torchlike as torch
torch.ones(3).add_(1).sum().item()
if "train" in sys.argv:
    torch.nn.Linear(2, 2)(torch.ones(2)).sum().item()
libc = ctypes.CDLL(None)
thread = threading.Thread(target=libc.malloc, args=(100,))
thread.start(), thread.join()
libc.malloc_stats()
"""


@needs_glibc
@pytest.mark.parametrize(
    ("launcher", "work", "declined", "tuned"),
    [
        ([], "", "", False),
        ([], "train", "", True),
        (["-m", "torchlike"], "", "", True),
        (["-m", "torchlike"], "train", "0", False),
    ],
)
def test_malloc_is_tuned_only_when_needed_and_wanted(launcher, work, declined, tuned, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHLIKE_TUNE_MALLOC", declined)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    (tmp_path / "arenas.py").write_text(ARENAS)
    done = python(*launcher, tmp_path / "arenas.py", work)
    assert done.returncode == 0, done.stderr
    assert (done.stderr.count("Arena ") == 1) == tuned


def bytes_of_a_step(frozen_layers):
    trunk = torch.nn.Sequential(*[torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Tanh()) for _ in range(10)])
    trunk[:frozen_layers].requires_grad_(False)
    cache._entries.clear()
    loss = trunk(torch.ones(4096, 32)).sum()
    loss.backward()
    loss.item()
    (entry,) = cache._entries.values()
    return next(iter(entry.variants.values())).bytes_needed


def test_frozen_layers_below_the_lowest_trainable_one_keep_no_activations():
    activation = 4096 * 32 * 4
    assert bytes_of_a_step(9) < 4 * activation
    assert bytes_of_a_step(0) > 9 * activation


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_aligned_copies(dtype):
    for shape in [(), (0, 3), (5,), (301, 300)]:
        array = np.random.default_rng(0).integers(3, size=shape).astype(dtype).T
        copy = aligned_copy(array)
        np.testing.assert_array_equal(copy, array, strict=True)
        assert copy.flags.c_contiguous and not np.shares_memory(copy, array)
    assert copy.ctypes.data % 64 == 0


def test_training_a_weight_that_xla_reads_in_place_leaves_its_source_alone(tmp_path):
    torch.save({"weight": torch.ones(256, 256)}, tmp_path / "weights.pt")
    state, layer = torch.load(tmp_path / "weights.pt"), torch.nn.Linear(256, 256, bias=False)
    layer.load_state_dict(state)
    optimizer = torch.optim.SGD(layer.parameters(), 0.25)
    for _ in range(2):
        optimizer.zero_grad(), layer(torch.ones(1, 256)).sum().backward(), optimizer.step()
        layer.weight[0, 0].item()
    assert (layer.weight.unique().tolist(), state["weight"].unique().tolist()) == ([0.5], [1])


def test_a_small_input_stays_on_the_host_for_one_step_and_moves_if_it_keeps_being_used():
    layer, x, uploads = torch.nn.Linear(5, 3), torch.ones(2, 5), []
    layer(torch.zeros(2, 5)).sum().item()
    with mock.patch.object(jax, "device_put", wraps=jax.device_put) as put:
        for _ in range(6):
            assert layer(x).sum().item() == pytest.approx(2 * (layer.weight.sum() + layer.bias.sum()).item(), abs=1e-5)
            uploads.append(sum(call.args[0].shape == (2, 5) for call in put.call_args_list))
    assert uploads == [0, 0, 0, 1, 1, 1]
