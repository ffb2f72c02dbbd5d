"""Restating PyTorch's test data, which is made of its own tensors, layers and functions, for either library."""

import copy
import dis
import functools
import types

import numpy as np
import torch as pytorch
from oracle import on_device

import torchlike

_SETTINGS = (pytorch.dtype, pytorch.layout, pytorch.memory_format)
_MODULE_FIELDS = frozenset(vars(pytorch.nn.Module())) - {"training"}
_NAMESPACES = ("", "nn.functional", "nn", "linalg", "special", "fft", "optim", "optim.lr_scheduler", "Tensor")


def find(torch, path):
    """What a dotted path names in the library. A name that it lacks is a refusal."""
    try:
        return functools.reduce(getattr, filter(None, path.split(".")), torch)
    except AttributeError:
        raise NotImplementedError(f"torch.{path}") from None


@functools.cache
def _public_paths():
    spaces = [(space, find(pytorch, space)) for space in reversed(_NAMESPACES)]
    return {
        id(value): f"{space}.{name}".lstrip(".")
        for space, members in spaces
        for name, value in vars(members).items()
        if callable(value)
    }


def _call(function, *args, **kwargs):
    return function(*args, **kwargs)


class Port:
    """Makes fresh copies of test data for one call. `leaves` collects those that should get a gradient.

    `tracked` keeps `requires_grad`, and puts torchlike's tensors on the device. `wide` makes float32 float64.
    """

    def __init__(self, torch, tracked=False, wide=False):
        self.torch, self.tracked, self.wide = torch, tracked, wide
        self.leaves = []
        self._tensors = {}

    def __call__(self, value):
        if isinstance(value, pytorch.Tensor):
            if id(value) not in self._tensors:
                self._tensors[id(value)] = self._tensor(value), value
            return self._tensors[id(value)][0]
        if isinstance(value, _SETTINGS):
            name = "float64" if self.wide and value is pytorch.float32 else str(value).removeprefix("torch.")
            return find(self.torch, name)
        if isinstance(value, pytorch.device):
            return self.torch.device(str(value))
        if isinstance(value, pytorch.Size):
            return self.torch.Size(value)
        if isinstance(value, pytorch.nn.utils.rnn.PackedSequence):
            return self.torch.nn.utils.rnn.PackedSequence(*map(self, value))
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(self, value))
        if isinstance(value, dict):
            return {key: self(item) for key, item in value.items()}
        if isinstance(value, pytorch.nn.Module):
            return self._layer(value)
        return self._function(value) if callable(value) and self.torch is torchlike else value

    def _tensor(self, tensor):
        """A copy with the same strides and offset, over a copy of the whole storage."""
        if tensor.layout is not pytorch.strided:
            if self.torch is torchlike:
                raise NotImplementedError("sparse tensors")
            return tensor.detach()
        source = tensor.detach().resolve_conj().resolve_neg()
        stored = source.new_empty(0).set_(source.untyped_storage())
        plain = source.is_contiguous() and source.numel() == stored.numel()
        values = source if plain else stored
        array = np.array((values.float() if values.dtype is pytorch.bfloat16 else values).numpy(), order="C")
        result = self.torch.tensor(array, dtype=self(source.dtype))
        if self.tracked and source.is_floating_point():
            result = on_device(result)
        if not plain:
            result = result.as_strided(tuple(source.shape), source.stride(), source.storage_offset()).detach()
        if self.tracked and tensor.requires_grad:
            self.leaves.append(result.requires_grad_())
        return result

    def _layer(self, layer):
        """A layer that is an argument of another, copied attribute by attribute, as unpickling would."""
        if self.torch is pytorch:
            return copy.deepcopy(layer)
        twin = object.__new__(self(next(kind for kind in type(layer).__mro__ if id(kind) in _public_paths())))
        torchlike.nn.Module.__init__(twin)
        vars(twin).update({name: self(value) for name, value in vars(layer).items() if name not in _MODULE_FIELDS})
        for name, weight in layer._parameters.items():
            values = None if weight is None else torchlike.nn.Parameter(self(weight.detach()))
            twin.register_parameter(name, values)
        for name, child in layer._modules.items():
            twin.add_module(name, self(child))
        return twin

    def _function(self, function):
        """torchlike's namesake of a public function or class, or else the same code with its globals ported."""
        if id(function) in _public_paths():
            return find(torchlike, _public_paths()[id(function)])
        if getattr(function, "__name__", "") == "wrapper_set_seed":
            return _call
        if not getattr(function, "__module__", "").startswith("torch.testing") or isinstance(function, type):
            raise NotImplementedError(getattr(function, "__name__", None) or type(function).__name__)
        names = {
            name: find(torchlike, value.__name__.removeprefix("torch")) if _is_part(value) else self(value)
            for name, value in function.__globals__.items()
            if name in _names_in(function.__code__)
        }
        twin = types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin


def _is_part(value):
    return isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] == "torch"


@functools.cache
def _names_in(code):
    """The globals that the code, or a function within it, loads."""
    own = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return own.union(*[_names_in(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)])
