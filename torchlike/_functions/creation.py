"""Making tensors out of Python and NumPy data."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._engine.ir.dynamic import DYNAMIC, SymFloat, holds_dynamic
from .._engine.ir.value import aval_of
from .._engine.location import warn
from .._ops.core import dtypes
from .._ops.core.strided import Size, strided
from .._ops.core.xp import on_numpy
from .._tensor.cuts import detached, reads
from .._tensor.device import CPU, or_default, resolve
from .._tensor.foreign import add_advice, advice
from .._tensor.meta import moved
from .._tensor.mode import mode
from .._tensor.overriding import makeable, unhooked, without_overrides
from .._tensor.registry import FUNCTIONS, function, method
from .._tensor.storage import Storage
from .._tensor.tensor import Tensor, alias, from_array, new_tensor

_PYTHON_NUMBERS = (bool, int, float, complex)


def finish(array: np.ndarray, device: Any = None, requires_grad: bool = False) -> Tensor:
    """A factory's result: a tensor that takes over a fresh contiguous array."""
    result = from_array(array)
    if device is not None:
        moved(result, resolve(device))
    return result.requires_grad_() if requires_grad else result


def _inferred(data: Any) -> dtypes.dtype | None:
    """The dtype of nested data, or None if it holds no elements."""
    if isinstance(data, Tensor):
        return data._dtype
    if isinstance(data, (np.ndarray, np.generic)):
        return dtypes.from_numpy(data.dtype.newbyteorder("="))
    for kind in _PYTHON_NUMBERS:
        if isinstance(data, kind):
            return dtypes.of_number(kind)
    if isinstance(data, DYNAMIC):
        return dtypes.of_number(float if type(data) is SymFloat else int)
    if isinstance(data, (str, bytes)):
        raise TypeError(f"new(): invalid data type '{type(data).__name__}'")
    if not (hasattr(data, "__len__") and hasattr(data, "__getitem__")) or isinstance(data, dict):
        raise RuntimeError(f"Could not infer dtype of {type(data).__name__}")
    kinds = set(map(type, data))
    plain = kinds.issubset(_PYTHON_NUMBERS)
    result = None
    for found in map(dtypes.of_number, kinds) if plain else map(_inferred, data):
        if found is not None:
            result = dtypes.promote_types(result or found, found)
    return result


def _without_tensors(data: Any) -> Any:
    """Nested data with each tensor in it as a number."""
    if isinstance(data, Tensor):
        if data._layout.numel != 1:
            raise ValueError("only one element tensors can be converted to Python scalars. Use torch.stack().")
        return data.item()
    if isinstance(data, (list, tuple)) and not set(map(type, data)).issubset(_PYTHON_NUMBERS):
        return [_without_tensors(item) for item in data]
    return data


def _plain_kind(data: Any) -> type | None:
    """The type of a Python number, or the one type of all those in a flat list."""
    kinds = set(map(type, data)) if type(data) is list else {type(data)}
    return kinds.pop() if len(kinds) == 1 and kinds.issubset(_PYTHON_NUMBERS) else None


def _to_array(data: Any, dtype: Any) -> np.ndarray:
    if dtype is None and (kind := _plain_kind(data)) is not None:
        try:
            return on_numpy(np.array, data, dtypes.of_number(kind)._numpy)
        except OverflowError:
            pass
    if hasattr(data, "__array__") and not isinstance(data, (np.ndarray, np.generic)):
        data = np.asarray(data)
    inferred = _inferred(data) or dtypes.Settings.default_float
    wanted = inferred if dtype is None else dtypes.as_dtype(dtype)
    try:
        with np.errstate(all="ignore"):
            if isinstance(data, (np.ndarray, np.generic)):
                return np.array(data, order="C").astype(wanted._numpy, copy=False)
            numbers = _without_tensors(data)
            if wanted is dtypes.uint8 and inferred is dtypes.int64 and np.abs(numbers).max(initial=0) < 256:
                return np.array(numbers).astype(np.uint8)  # A negative number wraps, where NumPy refuses it.
            return np.array(numbers, wanted._numpy, order="C")
    except OverflowError as error:
        raise RuntimeError(f"value cannot be converted to type {wanted._name} without overflow: {error}") from None
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError("expected sequence of length equal to the first one's, at every depth of the data") from None


def _are_pending_numbers(data: Any) -> bool:
    """Whether this is a list of 0-d tensors of one dtype, without history, of which none has been computed."""

    def is_one(item: Any) -> bool:
        if type(item) is not Tensor or item._layout.shape or item._dtype is not data[0]._dtype or item.requires_grad:
            return False
        return (value := item._storage.value) is not None and value.cell.data is None

    return type(data) is list and bool(data) and all(map(is_one, data)) and not (mode.traced or mode.levels)


def _of_sizes(data: Any) -> Tensor:
    """Nested numbers, of which some are symbolic, in 64 bits."""
    if isinstance(data, (list, tuple)):
        return unhooked(FUNCTIONS["stack"])([_of_sizes(item) for item in data])
    return from_array(np.zeros((), np.float64 if isinstance(data, (float, SymFloat)) else np.int64)) + data


@function()
def tensor(
    data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False, pin_memory: bool = False
) -> Tensor:
    """A new tensor that holds a copy of the data. Python floats become the default float dtype."""
    device = or_default(device)
    if mode.traced and holds_dynamic(data):
        return _of_sizes(data).to(device or CPU, dtype or _inferred(data)).requires_grad_(requires_grad)
    if dtype is None and _are_pending_numbers(data):
        # Loggers gather a step's gradient norms so, and a read would cut that step in two.
        return unhooked(FUNCTIONS["stack"])(data).to(device or CPU, non_blocking=True).requires_grad_(requires_grad)
    if not isinstance(data, Tensor):
        return reads.claim(finish(_to_array(data, dtype), device, requires_grad), data)
    warn("To copy construct from a tensor, it is recommended to use sourceTensor.detach().clone().")
    result = alias(data).detach().to(device=device, dtype=dtype, copy=True)
    result._cuts = detached(data, "torch.tensor()")
    return result.requires_grad_(requires_grad)


@function()
def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares an array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__}){advice(ndarray)}")
    if not ndarray.dtype.isnative:
        raise ValueError("given numpy array has byte order different from the native byte order.")
    dtype, array = dtypes.from_numpy(ndarray.dtype), np.asarray(ndarray)
    if array.flags.c_contiguous:
        layout, root = None, array.view()
    else:
        if any(
            size > 1 and (stride < 0 or stride % array.itemsize)
            for size, stride in zip(array.shape, array.strides, strict=True)
        ):
            raise ValueError(
                "At least one stride in the given numpy array is negative or not a multiple of the element size, and "
                "tensors with negative strides are not currently supported. Pass array.copy() instead."
            )
        layout = strided(array.shape, [abs(stride) // array.itemsize for stride in array.strides])
        root = np.lib.stride_tricks.as_strided(array, (layout.extent,), (array.itemsize,))
    storage = Storage(aval_of(root.shape, root.dtype), None, root)
    storage.exposed = True
    return reads.claim(new_tensor(storage, layout or storage.layout, 0, dtype, CPU), array)


@function()
def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """The data as a tensor, sharing its memory and history if it can."""
    device = or_default(device)
    if isinstance(data, np.ndarray):
        data = from_numpy(data)
        if (dtype is None or dtype is data._dtype) and (device is None or resolve(device) is CPU):
            return data
    if isinstance(data, Tensor):
        return data.to(device=device, dtype=dtype)
    return tensor(data, dtype=dtype, device=device)


@method("new_tensor")
def _tensor_like(
    self: Tensor, data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """`torch.tensor` with this tensor's dtype and device as the defaults."""
    return tensor(data, dtype=dtype or self._dtype, device=device or self._device, requires_grad=requires_grad)


def legacy_tensor(dtype: dtypes.dtype, arguments: Sequence[Any], device: Any = None) -> Tensor:
    """What `torch.Tensor(...)` and its typed forms make: from sizes, from data, or as an alias of a tensor."""
    if len(arguments) == 1 and isinstance(arguments[0], Tensor):
        return arguments[0][...]
    if len(arguments) == 1 and device is None and isinstance(array := arguments[0], np.ndarray):
        return as_tensor(array, dtype, CPU)
    if len(arguments) == 1 and not isinstance(arguments[0], (Size, int, np.integer, *DYNAMIC)):
        if isinstance(arguments[0], float):
            raise TypeError("new(): data must be a sequence (got float)")
        return tensor(arguments[0], dtype=dtype, device=CPU if device is None else device)
    sizes = arguments[0] if arguments and isinstance(arguments[0], Size) else arguments or (0,)
    if any(size < 0 for size in sizes):
        raise RuntimeError(f"Trying to create tensor with negative dimension {min(sizes)}: {list(sizes)}")
    if holds_dynamic(sizes):
        return unhooked(FUNCTIONS["zeros"])(sizes, dtype=dtype, device=device or CPU)
    return finish(np.zeros([operator.index(size) for size in sizes], dtype._numpy), device)


def _construct(cls: type[Tensor], *arguments: Any, device: Any = None) -> Tensor:
    try:
        result = legacy_tensor(dtypes.Settings.default_float, arguments, device)
    except Exception as error:
        add_advice(error, arguments, {})
        raise
    result.__class__ = makeable(cls)
    return result


setattr(Tensor, "__new__", staticmethod(_construct))  # noqa: B010


@method()
def new(self: Tensor, *arguments: Any, device: Any = None) -> Tensor:
    """A tensor of this one's dtype and device, from sizes or from data."""
    return legacy_tensor(self._dtype, arguments, device or self._device)


@method()
def as_subclass(self: Tensor, cls: type[Tensor]) -> Tensor:
    """A view of the whole tensor as an instance of a subclass."""
    with without_overrides(modes_too=True):
        view = self[...]
    view.__class__ = makeable(cls)
    return view


def _make_subclass(cls: type[Tensor], data: Tensor, require_grad: bool = False) -> Tensor:
    made = alias(data, makeable(cls)).requires_grad_(require_grad)
    if getattr(cls, "_holds_weights", False):
        made._storage.become_weight()
    return made


def _make_wrapper_subclass(cls: type[Tensor], *args: Any, **kwargs: Any) -> Tensor:
    raise RuntimeError(f"{makeable(cls).__name__} must define __torch_dispatch__")


setattr(Tensor, "_make_subclass", staticmethod(_make_subclass))  # noqa: B010
setattr(Tensor, "_make_wrapper_subclass", staticmethod(_make_wrapper_subclass))  # noqa: B010
