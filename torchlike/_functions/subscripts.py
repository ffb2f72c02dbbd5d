"""`tensor[...]`, for reading and for writing."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._engine.ir.dynamic import DYNAMIC, Pinned
from .._ops.core import dtypes
from .._ops.core.strided import Layout, strided
from .._ops.core.xp import converted
from .._ops.indexing.by_tensors import index, index_put, masked_fill
from .._tensor.direct import picked_directly, put_directly
from .._tensor.dispatch import call
from .._tensor.foreign import refuse_pytorch
from .._tensor.history import requires_grad
from .._tensor.inplace import assign, fill, rewrite_with_itself
from .._tensor.placement import is_host_buffer, transferred
from .._tensor.registry import both, method
from .._tensor.tensor import Tensor, array_of, from_array
from .._tensor.tracing import is_traced
from .._tensor.views import bare_view, make_view
from .creation import tensor as new_from_data
from .ranges import check_fits
from .reshaping import unsqueezed
from .slicing import range_of, selected
from .writing import copy_

_MASKS = (dtypes.bool, dtypes.uint8)
_USUAL_INDICES = (dtypes.int64, dtypes.bool)
_SEQUENCES = (list, tuple, range, np.ndarray, *DYNAMIC)
_ALL = slice(None)


def _as_item(item: Any) -> Any:
    """An entry of a subscript that is no int, slice, None or Ellipsis, as a bool, an int or a tensor."""
    if isinstance(item, _SEQUENCES):
        item = new_from_data(item)
        if item._dtype.is_floating_point and not item._layout.numel:
            item = item.long()
    if isinstance(item, Tensor):
        if item._dtype._kind > dtypes.INTEGRAL:
            raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
        if item._layout.shape or (not item._storage.host and is_traced(item) and item._dtype not in _MASKS):
            return item
        number = item._storage.contents().item(item._offset)
        return bool(number) if item._dtype in _MASKS else number
    if isinstance(item, (bool, np.bool_)):
        return bool(item)
    # One element would pass for an int, and lose its dimensions.
    refuse_pytorch("indexing", item)
    try:
        return operator.index(item)
    except TypeError:
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), None and long or byte Variables are valid indices "
            f"(got {type(item).__name__})"
        ) from None


def _width(index: Tensor) -> int:
    """How many of the tensor's dimensions an index tensor uses up."""
    return len(index._layout.shape) if index._dtype in _MASKS else 1


def _parse(subscript: Any, ndim: int) -> tuple[list[Any], bool]:
    """The entries of a subscript with any ellipsis spelt out, and whether some are tensors or bools."""
    if not isinstance(subscript, tuple):
        # A short list that holds slices or sequences stands for a tuple, as in old NumPy.
        as_tuple = type(subscript) is list and len(subscript) < 32 and any(map(_stands_alone, subscript))
        subscript = subscript if as_tuple else (subscript,)
    items: list[Any] = []
    spare, gap, gathers = ndim, None, False
    for item in subscript:
        if item is Ellipsis:
            gap = len(items) if gap is None else gap
            continue
        if type(item) is int or type(item) is slice:
            spare -= 1
        elif item is not None:
            if type(item := _as_item(item)) is int:
                spare -= 1
            else:
                spare, gathers = spare if type(item) is bool else spare - _width(item), True
        items.append(item)
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {ndim}")
    if gap is not None:
        items[gap:gap] = [_ALL] * spare
    return items, gathers


def _stands_alone(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, (slice, list, tuple, np.ndarray, Tensor))


def _sliced(layout: Layout, items: Sequence[Any]) -> tuple[Layout, int]:
    """Apply the ints, slices and new axes. Dimensions that tensors index are kept whole."""
    sizes, steps = layout.shape, layout.strides
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    offset = dim = 0
    for item in items:
        if type(item) is int:
            offset += item * steps[dim] if 0 <= item < sizes[dim] else selected(layout, dim, item)[1]
            dim += 1
        elif type(item) is slice:
            if item.step is not None and item.step <= 0:
                raise ValueError("step must be greater than zero. To reverse a dimension, use .flip(dim).")
            try:
                part = range(sizes[dim])[item]
                start, length, step = part.start, len(part), part.step
            except Pinned:
                start, length, step = range_of(sizes[dim], item)
            shape += (length,)
            strides += (steps[dim] * step,)
            offset += steps[dim] * start
            dim += 1
        elif isinstance(item, Tensor):
            end = dim + _width(item)
            shape += sizes[dim:end]
            strides += steps[dim:end]
            dim = end
        else:
            shape += (1,)
            strides += (sizes[dim] * steps[dim] if dim < len(sizes) else 1,)
    return strided(shape + sizes[dim:], strides + steps[dim:]), offset


def _grad_name(items: Sequence[Any]) -> str:
    for item in reversed(items):
        if type(item) is not slice:
            return "SelectBackward0" if type(item) is int else "UnsqueezeBackward0"
        if item != _ALL:
            return "SliceBackward0"
    return "SliceBackward0" if len(items) == 1 else "AliasBackward0"


def _selected_by_integers(tensor: Tensor, subscript: tuple[Any, ...]) -> Tensor | None:
    """The view, if the subscript holds only ints and 0-d tensors of them, as that of a loop over elements does."""
    layout, offset = tensor._layout, tensor._offset
    for item in subscript:
        if type(item) is Tensor and item._dtype is dtypes.int64 and not item._layout.shape:
            item = item if is_traced(item) else item._storage.contents().item(item._offset)
        if type(item) is not int or not layout.shape or not 0 <= item < layout.shape[0]:
            return None
        offset += item * layout.strides[0]
        layout = layout.derived.get(0) or selected(layout, 0, item)[0]
    return bare_view(tensor, layout, offset)


def _split(tensor: Tensor, subscript: Any) -> tuple[Tensor, list[Tensor | None]]:
    """The view that the plain entries give, and the index tensors, if any, that then apply to it."""
    is_list = type(subscript) is Tensor and subscript._dtype in _USUAL_INDICES and len(subscript._layout.shape) == 1
    if is_list and tensor._layout.shape:
        return tensor, [subscript]
    tracked = requires_grad(tensor)
    if type(subscript) is tuple and not tracked and (part := _selected_by_integers(tensor, subscript)) is not None:
        return part, []
    items, gathers = _parse(subscript, len(tensor._layout.shape))
    indices: list[Tensor | None] = []
    if gathers:
        whole = True
        for item in items:
            if isinstance(item, Tensor):
                indices.append(item)
                continue
            whole = whole and item == _ALL
            if type(item) is not int:
                indices.append(from_array(np.zeros(int(item), np.int64)) if type(item) is bool else None)
        while indices[-1] is None:
            indices.pop()
        if whole:
            return tensor, indices
    return make_view(tensor, _grad_name(items) if tracked else "", _sliced, items), indices


def _check_mask(mask: Tensor, tensor: Tensor, dim: int) -> None:
    sizes = mask._layout.shape
    if sizes == tensor._layout.shape[dim : dim + len(sizes)]:
        return
    for at, (size, wanted) in enumerate(zip(sizes, tensor.shape[dim:], strict=False)):
        if size != wanted:
            raise IndexError(
                f"The shape of the mask {list(mask.shape)} at index {at} does not match the shape of the indexed "
                f"tensor {list(tensor.shape)} at index {dim + at}"
            )


def _positions(tensor: Tensor, indices: Sequence[Tensor | None]) -> list[Tensor | None]:
    """The indices with each mask as the positions of its true elements. The shape depends on them, so it reads."""
    found: list[Tensor | None] = []
    for item in indices:
        if item is not None and item._dtype in _MASKS:
            _check_mask(item, tensor, len(found))
            for places in array_of(item).nonzero():
                found.append(from_array(places.copy()))
        else:
            found.append(item)
    if len(found) > len(tensor._layout.shape):
        raise IndexError(f"too many indices for tensor of dimension {tensor.ndim}")
    return found


@method("__getitem__")
def _read(self: Tensor, subscript: Any) -> Tensor:
    if type(subscript) is int:
        if not self._layout.shape:
            raise IndexError("invalid index of a 0-dim tensor. Use `tensor.item()` to convert it to a number")
        return make_view(self, "SelectBackward0", selected, 0, subscript)
    if subscript is None:
        return make_view(self, "UnsqueezeBackward0", unsqueezed, 0)
    part, indices = _split(self, subscript)
    if not indices:
        return part
    places = _positions(part, indices)
    if not (part._storage.host or requires_grad(part)) and all(x is None or x._storage.host for x in places):
        part._storage.come_to_host()
    picked = picked_directly(part, places) if part._storage.host else None
    return call(index, (part, places)) if picked is None else picked


def _places_for(input: Tensor, indices: Sequence[Tensor | None], values: Tensor) -> list[Tensor | None]:
    if values._dtype is not input._dtype:
        raise RuntimeError(
            "Index put requires the source and destination dtypes match, "
            f"got {input._dtype._label} for the destination and {values._dtype._label} for the source."
        )
    if any(item is not None and item._dtype._kind > dtypes.INTEGRAL for item in indices):
        raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    return _positions(input, indices)


@both("index_put")
def _index_put(input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `values` written, or added, where the index tensors point."""
    return call(index_put, (input, _places_for(input, indices, values), values, accumulate))


@both()
def index_put_(input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """Write, or add, `values` where the index tensors point."""
    places = _places_for(input, indices, values)
    if is_host_buffer(input):
        values = transferred(values, input._device) if values.is_cuda else values
        places = [transferred(x, input._device) if x is not None and x.is_cuda else x for x in places]
    if put_directly(input, places, values, accumulate):
        return input
    return assign(input, call(index_put, (input, places, values, accumulate)))


def _as_element(value: Any, target: Tensor) -> Any:
    """A number that is assigned to a tensor."""
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, (int, float, complex)):
        raise TypeError(f"can't assign a {type(value).__name__} to a {target.type()}. Wrap it in torch.as_tensor().")
    check_fits(value, target._dtype, lenient=True)
    return float(converted(value, target._dtype._numpy)) if target._dtype in dtypes.HALVES else value


@method("__setitem__")
def _write(self: Tensor, subscript: Any, value: Any) -> None:
    if not isinstance(value, Tensor):
        value = new_from_data(value, dtype=self._dtype) if isinstance(value, DYNAMIC) else _as_element(value, self)
    part, indices = _split(self, subscript)
    if not indices:
        if not isinstance(value, Tensor):
            fill(part, value, "FillBackward2")
        elif not rewrite_with_itself(part, value):
            while len(value._layout.shape) > len(part._layout.shape) and value._layout.shape[0] == 1:
                value = value[0]
            copy_(part, value)
        return
    single = not isinstance(value, Tensor) or not value._layout.shape
    *whole, mask = indices
    one_value = single or value._layout.numel == 1
    if one_value and mask is not None and mask._dtype in _MASKS and all(item is None for item in whole):
        # One value under one mask is a `where`, whose shape does not depend on the mask's values.
        _check_mask(mask, part, len(whole))
        mask = mask if mask._dtype is dtypes.bool else mask.bool()
        if trailing := part.ndim - len(whole) - mask.ndim:
            mask = mask.reshape(*mask.shape, *[1] * trailing)
        assign(part, call(masked_fill, (part, mask, value if single else value.reshape(()))))
    else:
        if single:
            value = value.to(part._dtype) if isinstance(value, Tensor) else new_from_data(value, dtype=part._dtype)
        index_put_(part, indices, value)


@method("__delitem__")
def _delete(self: Tensor, subscript: Any) -> None:
    raise TypeError("Tensor does not support deleting items")
