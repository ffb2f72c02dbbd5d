"""What a step allocates, and that the CPU's programs find their memory where they left it."""

import platform

import jax
import numpy as np
import pytest
from test_command_line import python

import torchlike as torch
from torchlike._engine import cache
from torchlike._engine.aligned import aligned_copy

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


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc" or jax.default_backend() != "cpu", reason="needs glibc and a CPU")
def test_a_large_program_reuses_its_pages_until_the_cache_is_emptied():
    done = python("-c", FAULTS)
    assert done.returncode == 0, done.stderr
    faults, returned = map(int, done.stdout.split())
    scratch = 6000 * 6000 * 4
    assert faults < scratch / 4096 / 20
    assert returned > scratch / 2


def bytes_of_a_step(frozen_layers):
    trunk = torch.nn.Sequential(*[torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Tanh()) for _ in range(10)])
    trunk[:frozen_layers].requires_grad_(False)
    cache._programs.clear()
    loss = trunk(torch.ones(4096, 32)).sum()
    loss.backward()
    loss.item()
    (entry,) = cache._programs.values()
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
