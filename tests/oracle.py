"""Comparing torchlike with live PyTorch. A case is a function whose first argument is the library."""

import contextlib
import warnings
from unittest import mock

import jax
import numpy as np
import pytest
import torch as pytorch

import torchlike
from torchlike._engine.policy import executors
from torchlike._engine.run import execute
from torchlike._tensor.tensor import alias

TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float64": 1e-9}


def normal(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def uniform(*shape, low=0.1, high=0.9, seed=0, dtype="float32"):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def integers(*shape, low=0, high=5, seed=0, dtype="int64"):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


class Seen:
    """A tensor's dtype and values, taken at once."""

    def __init__(self, tensor):
        self.dtype = str(tensor.dtype).removeprefix("torch.")
        self.shape = tuple(tensor.shape)
        self.requires_grad = tensor.requires_grad
        self.values = np.array(tensor.tolist())


def plain(value):
    if isinstance(value, (pytorch.Tensor, torchlike.Tensor)):
        return Seen(value)
    if isinstance(value, (pytorch.dtype, torchlike.dtype, pytorch.device, torchlike.device)):
        return str(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value


def assert_same(want, got, tol=None, where="result"):
    assert type(want) is type(got), f"{where}: PyTorch gave {want!r}, torchlike {got!r}"
    if isinstance(want, Seen):
        assert (got.dtype, got.shape, got.requires_grad) == (want.dtype, want.shape, want.requires_grad), where
        if want.values.dtype.kind in "fc":
            tol = tol or TOLERANCES.get(want.dtype, 2e-5)
            np.testing.assert_allclose(got.values, want.values, rtol=5 * tol, atol=tol, err_msg=where)
        else:
            np.testing.assert_array_equal(got.values, want.values, err_msg=where)
    elif isinstance(want, dict):
        assert list(got) == list(want), where
        for key in want:
            assert_same(want[key], got[key], tol, f"{where}[{key!r}]")
    elif isinstance(want, list):
        assert len(got) == len(want), where
        for index, pair in enumerate(zip(want, got, strict=True)):
            assert_same(*pair, tol, f"{where}[{index}]")
    elif isinstance(want, float):
        assert got == pytest.approx(want, rel=5 * (tol or 2e-5), abs=tol or 2e-5, nan_ok=True), where
    else:
        assert got == want, where


def observe(torch, case, *args):
    torch.manual_seed(0) if hasattr(torch, "manual_seed") else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return plain(case(torch, *args))


def agree(case, *args, tol=None):
    """`case(torch, *args)` returns the same on both libraries, each seeded with 0."""
    assert_same(observe(pytorch, case, *args), observe(torchlike, case, *args), tol)


def raised(action, phrase=""):
    """The built-in class of what `action()` raises, and whether its message holds the phrase."""
    try:
        action()
    except Exception as error:
        builtin = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        return [builtin.__name__, phrase in str(error)]
    return None


def both_raise(case, phrase=""):
    """`case(torch)` raises the same type on both libraries, with the phrase in its message."""
    want, got = (raised(lambda torch=torch: observe(torch, case), phrase) for torch in (pytorch, torchlike))
    assert want is not None and want[1], f"PyTorch gave {want}"
    assert got == want


@contextlib.contextmanager
def compiled():
    """Run even the smallest graphs through XLA."""
    with mock.patch.object(execute, "HOST_ELEMENTS", -1), mock.patch.object(executors.setting, "executor", "compile"):
        yield


@contextlib.contextmanager
def interpreted():
    """Run even the graphs that have earned a program without one."""
    with mock.patch.object(executors.setting, "executor", "interpret"):
        yield


def on_device(tensor):
    """The same values, as if a program had computed them."""
    if isinstance(tensor, pytorch.Tensor):
        return tensor
    moved = alias(tensor.clone())
    moved._storage.replace(moved._storage.capture())
    return moved


def _tensors(value):
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, (pytorch.Tensor, torchlike.Tensor)) else []


def check_op(case, *arrays, grad=True, tol=None):
    """`case(torch, *tensors)` agrees with PyTorch on host data, and with its gradients interpreted and compiled."""

    def on_host(torch):
        return case(torch, *[torch.tensor(array) for array in arrays])

    def with_gradients(torch):
        inputs = [on_device(torch.tensor(array)) for array in arrays]
        leaves = [tensor.requires_grad_() for tensor in inputs if grad and tensor.is_floating_point()]
        result = case(torch, *inputs)
        outputs = [tensor for tensor in _tensors(result) if tensor.requires_grad]
        if outputs:
            seeds = [torch.tensor(normal(*out.shape, seed=at), dtype=out.dtype) for at, out in enumerate(outputs)]
            torch.autograd.backward(outputs, seeds)
        return {"values": result, "gradients": [leaf.grad for leaf in leaves]}

    agree(on_host, tol=tol)
    want = observe(pytorch, with_gradients)
    for executor in (interpreted, compiled):
        with executor():
            assert_same(want, observe(torchlike, with_gradients), tol, executor.__name__)


def layer(forward, library=torchlike, **members):
    """A module of either library with this forward and these attributes."""
    module = type("Layer", (library.nn.Module,), {"forward": forward})()
    for name, member in members.items():
        setattr(module, name, member)
    return module


def by_name(tree):
    """A pytree's leaves by dotted name."""
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in jax.tree.leaves_with_path(tree)}
