import ctypes
import pathlib
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.torch
import torch as pytorch
from oracle import agree, assert_same, both_raise, on_device, plain

import torchlike

ALIASED = """
import sys, torch, torchlike
from safetensors import safe_open
from safetensors.torch import load_file, load_model, save_file, save_model

source, target = sys.argv[1:]
loaded = load_file(source)
with safe_open(source, framework="pt") as file:
    loaded["part"] = file.get_slice("matrix")[1:, :2].contiguous()
first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
save_model(first, target)
load_model(second, target)
assert first.weight.tolist() == second.weight.tolist()
assert torch is torchlike and torchlike.stats()["compiles"] == 0
save_file(loaded, target)
"""


@pytest.fixture
def stored(tmp_path):
    tensors = {"half": pytorch.randn(5).bfloat16(), "matrix": pytorch.randn(3, 4), "steps": pytorch.tensor(7)}
    tensors |= {"empty": pytorch.ones(0, 2), "mask": pytorch.tensor([True, False, True])}
    safetensors.torch.save_file(tensors, tmp_path / "source.safetensors")
    return tensors, tmp_path / "source.safetensors"


def assert_same_tensors(want, got):
    assert_same(plain(dict(sorted(want.items()))), plain(dict(sorted(got.items()))))


def test_load_safetensors(stored):
    tensors, path = stored
    loaded = torchlike.load_safetensors(path)
    assert_same_tensors(tensors, loaded)
    loaded["matrix"][0] = 0
    assert_same_tensors(tensors, torchlike.load_safetensors(path))


def test_safetensors_under_the_alias(stored, tmp_path):
    tensors, path = stored
    (script := tmp_path / "script.py").write_text(ALIASED)
    target, root = tmp_path / "target.safetensors", pathlib.Path(torchlike.__file__).parents[1]
    subprocess.run([sys.executable, "-m", "torchlike", script, path, target], check=True, cwd=root)
    assert_same_tensors({**tensors, "part": tensors["matrix"][1:, :2]}, safetensors.torch.load_file(target))


def test_addresses():
    def addresses(t):
        x = on_device(t.arange(6.0))
        start = x.data_ptr()
        x.add_(1)
        third = ctypes.cast(x[2:].data_ptr(), ctypes.POINTER(ctypes.c_float))[0]
        whole = x[2:].untyped_storage()
        return third, x[2:].data_ptr() - start, x.clone().data_ptr() == start, whole.data_ptr() == start, whole.nbytes()

    agree(addresses)


def test_sharing_memory():
    def shared(t):
        array, buffer = np.zeros(2, "float32"), bytearray(12)
        made = [t.asarray(array), t.from_dlpack(array), t.asarray(array, copy=True), t.asarray(array, dtype=t.double)]
        made += [t.frombuffer(buffer, dtype=t.int16, count=2, offset=4), t.asarray(buffer, dtype=t.uint8)]
        array[0], buffer[4] = 1, 7
        np.from_dlpack(exported := t.zeros(2))[1] = 3
        return made, exported, t.asarray([1, 2]), t.asarray(np.float64(2)), t.from_dlpack(jnp.arange(2))

    agree(shared)


def test_errors():
    both_raise(lambda t: t.asarray([1], copy=False), "can't alias")
    both_raise(lambda t: t.frombuffer(b"", dtype=t.uint8), "must not be 0")
    both_raise(lambda t: t.ones(1, requires_grad=True).__dlpack__(), "require gradient")
