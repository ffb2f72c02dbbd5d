"""Copying, pickling and resizing tensors."""

from __future__ import annotations

import copy
import copyreg
from typing import Any

import numpy as np

from .._ops import dtypes
from .._ops.strided import contiguous, strided
from .._tensor.device import resolve
from .._tensor.history import requires_grad
from .._tensor.inplace import check_editable
from .._tensor.registry import both, function, method
from .._tensor.storage import Storage
from .._tensor.tensor import Tensor, from_array, new_tensor
from .factories import shape_of, zeros_of
from .geometry import layout_for, memory_format

# Raise this when what is pickled changes, and keep `_rebuild` able to read every earlier version.
_PICKLE_VERSION = 1


def _over(tensor: Tensor, storage: Storage) -> Tensor:
    result = new_tensor(storage, tensor._layout, tensor._offset, tensor._dtype, tensor._device, type(tensor))
    result._requires_grad = requires_grad(tensor)
    return result


def _copied(storage: Storage) -> Storage:
    """A storage with the same contents, made without computing them: values and draws never change."""
    if storage.host:
        twin = Storage(storage.aval, None, None if storage.array is None else storage.array.copy())
        twin.draw = storage.draw
    else:
        twin = Storage(storage.aval, storage.value)
    twin.weight = storage.weight
    return twin


def own_copy(tensor: Tensor) -> Tensor:
    """A plain tensor with the same contents in new memory, made without computing them."""
    if tensor._layout is not tensor._storage.layout:
        return tensor.detach().clone()
    return new_tensor(_copied(tensor._storage), tensor._layout, 0, tensor._dtype, tensor._device)


@method("__copy__")
def _shallow_copy(self: Tensor) -> Tensor:
    result = _over(self, self._storage)
    vars(result).update(vars(self))
    return result


@method("__deepcopy__")
def _deep_copy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    if not self.is_leaf:
        raise RuntimeError(
            "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol. "
            "This one was computed from a tensor that requires grad: copy it with .detach().clone()."
        )
    storage = self._storage
    if id(storage) not in memo:
        # Holding the original keeps its id from being used again.
        memo[id(storage)] = _copied(storage), storage
    result = memo[id(self)] = _over(self, memo[id(storage)][0])
    result._grad = copy.deepcopy(self._grad, memo)
    vars(result).update(copy.deepcopy(vars(self), memo))
    return result


@function()
def _rebuild(version: int, what: str, fields: dict[str, Any]) -> Any:
    """Unpickle a storage or a tensor. Stored files name this as `torchlike._rebuild`, so it must stay."""
    if version > _PICKLE_VERSION:
        raise RuntimeError(f"This tensor was pickled by a later torchlike, in format {version}. Upgrade to read it.")
    if what == "storage":
        raw = np.require(fields["data"], fields["data"].dtype.newbyteorder("="), ["C", "W", "O"])
        storage = from_array(raw.view(dtypes.from_name(fields["dtype"])._numpy))._storage
        storage.weight = fields["weight"]
        return storage
    storage, layout = fields["storage"], strided(fields["shape"], fields["strides"])
    dtype, place = dtypes.from_numpy(storage.aval.dtype), resolve(fields["device"])
    result = new_tensor(storage, layout, fields["offset"], dtype, place, fields["type"] or Tensor)
    result._requires_grad = fields["requires_grad"]
    return result


_rebuild.__module__ = "torchlike"


def _reduce_storage(storage: Storage) -> tuple[Any, ...]:
    data, dtype = storage.contents(), dtypes.from_numpy(storage.aval.dtype)
    # NumPy alone has no bfloat16.
    fields = {"data": data.view(np.uint16) if dtype is dtypes.bfloat16 else data, "dtype": dtype._name}
    return _rebuild, (_PICKLE_VERSION, "storage", {**fields, "weight": storage.weight})


copyreg.pickle(Storage, _reduce_storage)


@method("__reduce_ex__")
def _reduce_tensor(self: Tensor, protocol: int) -> tuple[Any, ...]:
    fields = {
        "storage": self._storage,
        "shape": self._layout.shape,
        "strides": self._layout.strides,
        "offset": self._offset,
        "device": self._device.type,
        "requires_grad": requires_grad(self),
        "type": None if type(self) is Tensor else type(self),
    }
    return _rebuild, (_PICKLE_VERSION, "tensor", fields), vars(self) or None


@method()
def resize_(self: Tensor, *sizes: Any, size: Any = None, memory_format: memory_format | None = None) -> Tensor:
    """Take another shape over the same memory. If that is too small, move to more, where views do not follow."""
    shape = shape_of("resize_", sizes, size)
    if requires_grad(self):
        raise RuntimeError("cannot resize variables that require grad")
    check_editable(self, False)
    if shape == self._layout.shape and memory_format is None:
        return self
    layout = contiguous(shape) if memory_format is None else layout_for(shape, memory_format)
    if self._offset + layout.numel > self._storage.aval.size:
        grown = from_array(zeros_of(shape, self._dtype))._storage
        kept = self._storage.contents().reshape(-1)[self._offset :]
        grown.contents().reshape(-1)[: len(kept)] = kept
        self._storage, self._offset, self._base = grown, 0, None
    self._layout = layout
    if self._counter is not None:
        self._counter[0] += 1
    return self


@both()
def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: memory_format | None = None) -> Tensor:
    """`resize_` to the shape of another tensor."""
    return resize_(input, the_template._layout.shape, memory_format=memory_format)
