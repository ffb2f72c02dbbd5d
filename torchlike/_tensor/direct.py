"""Indexing and editing host data where it lies, for no more than the cost of the elements that are touched.

Each function declines if there is anything to cast, to track or to refuse. The op then computes a whole new result, or
raises its own error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._ops.core import dtypes
from .._ops.core.strided import host_view
from .._ops.core.xp import on_numpy
from .cuts import carried, carry_into
from .history import requires_grad
from .storage import Storage
from .tensor import Tensor, array_of, from_array
from .watching import watch

_FULL_FLOATS = (dtypes.float32, dtypes.float64)
# Up to here, NumPy takes a Python number into those dtypes and int64 as a cast would.
_EXACT = 2**53
_ALL = slice(None)


def _is_bare(tensor: Any) -> bool:
    """Whether this is a tensor whose contents lie on the host, and that takes no gradient."""
    if not isinstance(tensor, Tensor) or type(storage := tensor._storage) is not Storage or storage.array is None:
        return False
    return not requires_grad(tensor)


def _is_editable(target: Tensor) -> bool:
    return _is_bare(target) and target._counter is not None and not (target._layout.broadcasts or watch.on)


def _is_apart(operand: Any, target: Tensor) -> bool:
    return _is_bare(operand) and operand._storage is not target._storage


def _edit(target: Tensor, edit: Callable[[np.ndarray], Any], *operands: Tensor) -> None:
    storage, layout = target._storage, target._layout
    storage.edit_on_host(
        lambda root: on_numpy(edit, root if layout is storage.layout else host_view(root, layout, target._offset))
    )
    target._counter[0] += 1  # type: ignore[index]
    for operand in operands:
        if operand._cuts is not None:
            carry_into(target, target, operand)


def combined_directly(ufunc: np.ufunc, target: Tensor, other: Any, alpha: Any = None) -> bool:
    """Apply one of the four operations, with a number or a tensor of the same type."""
    # If the graph holds a snapshot, the whole is copied in any case.
    if alpha is not None or not _is_editable(target) or target._storage.value is not None:
        return False
    dtype = target._dtype
    if not (dtype in _FULL_FLOATS or (dtype is dtypes.int64 and ufunc is not np.divide)):
        return False
    if type(other) is int or (type(other) is float and dtype is not dtypes.int64):
        if suits := -_EXACT < other < _EXACT:
            _edit(target, lambda part: ufunc(part, other, part))
    elif suits := _is_apart(other, target) and other._dtype is dtype and other._layout.shape == target._layout.shape:
        _edit(target, lambda part: ufunc(part, array_of(other), part), other)
    return suits


def picked_directly(source: Tensor, indices: Sequence[Tensor | None]) -> Tensor | None:
    """A copy of the elements at which tensors of integers point."""
    if watch.on or not _is_bare(source):
        return None
    selection: list[Any] = []
    is_cut = source._cuts is not None
    for index in indices:
        if index is None:
            selection.append(_ALL)
        elif _is_bare(index) and index._device is source._device:
            selection.append(array_of(index))
            is_cut = is_cut or index._cuts is not None
        else:
            return None
    try:
        found = array_of(source)[tuple(selection)]
    except (IndexError, MemoryError):
        return None
    # Indices of no dimensions give a view, or a scalar.
    is_own = type(found) is np.ndarray and found.base is None and found.flags.c_contiguous
    result = from_array(found if is_own else np.array(found, order="C"), source._device)
    if is_cut:
        result._cuts = carried([source, *[index for index in indices if index is not None]])
    return result


def put_directly(target: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool) -> bool:
    """Write, or add, values of the same dtype where tensors of integers point."""
    given = [index for index in indices if index is not None]
    if not (given and _is_editable(target) and all(_is_apart(operand, target) for operand in (values, *given))):
        return False
    selection = tuple([_ALL if index is None else array_of(index) for index in indices])
    write: Any = np.add.at if accumulate else np.ndarray.__setitem__
    try:
        _edit(target, lambda part: write(part, selection, array_of(values)), values, *given)
    except (IndexError, ValueError):
        # NumPy tests the indices and the shapes before it writes.
        return False
    return True
