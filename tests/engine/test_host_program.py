"""torchlike works inside a program that has its own JAX settings, and that may be interrupted."""

import json

import pytest
from test_command_line import python

JOB = """
import json, sys, jax, optax
for name, value in json.loads(sys.argv[1]).items():
    jax.config.update(name, value)
before = dict(jax.config.values)
import torchlike as torch
from torchlike import nn
from torchlike.utils.checkpoint import checkpoint
torch.set_cache_dir(None)
torch.manual_seed(0)
table, cell, head = nn.Embedding(9, 4), nn.GRU(4, 4), nn.Sequential(nn.Dropout(0.3), nn.LayerNorm(4), nn.Linear(4, 3))
optimizers = [torch.optim.Adam([*table.parameters(), *cell.parameters()])]
optimizers.append(torch.optim.Optax(head.parameters(), optax.adam(0.1)))
for length in (3, 5, 6, 7):
    scores = checkpoint(head, cell(table(torch.arange(length)))[0], use_reentrant=False)
    loss = nn.functional.cross_entropy(torch.vmap(torch.tanh)(scores), scores.argmax(1))
    loss.backward()
    for optimizer in optimizers:
        optimizer.step(), optimizer.zero_grad()
    print(loss.item(), (head[2](torch.ones(4)) * torch.inf * 0).tolist())
assert jax.config.values == before
"""
UNUSUAL = {
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_transfer_guard": "disallow_explicit",
    "jax_disable_jit": True,
    "jax_debug_nans": True,
    "jax_debug_infs": True,
    "jax_check_tracer_leaks": True,
    "jax_threefry_partitionable": False,
    "jax_default_prng_impl": "rbg",
    "jax_default_matmul_precision": "bfloat16",
    "jax_legacy_prng_key": "error",
}
INTERRUPTED = """
import os, signal, threading, jax, torchlike as torch
torch.set_cache_dir(None)
torch.set_executor("compile")
real = jax.stages.Lowered.compile
def compile(*arguments):
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    return real(*arguments)
jax.stages.Lowered.compile = compile
x = torch.ones(4, 8)
for width in range(8, 38):
    x = torch.nn.Linear(width, width + 1)(x).tanh()
try:
    x.sum().backward(), x.tolist()
except KeyboardInterrupt:
    print("interrupted")
"""


def test_the_host_s_jax_settings_change_no_result_and_are_left_as_they_were():
    usual, unusual = (python("-c", JOB, json.dumps(settings)) for settings in ({}, UNUSUAL))
    assert (usual.returncode, unusual.returncode) == (0, 0), usual.stderr + unusual.stderr
    assert usual.stdout.count("nan, nan") == 4
    assert unusual.stdout == usual.stdout


@pytest.mark.usefixtures("optimized")
def test_a_process_ends_cleanly_after_ctrl_c_in_a_compile():
    done = python("-c", INTERRUPTED)
    assert (done.returncode, done.stdout) == (0, "interrupted\n"), done.stderr
