"""Functions whose result has a shape that depends on values. Each reads them, and so runs whatever is pending."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._ops import dtypes
from .._ops.shapes import axis
from .._tensor.registry import both, with_out
from .._tensor.tensor import Tensor, array_of, from_array, placed


def _values(tensor: Tensor) -> np.ndarray:
    """The contents in a dtype that NumPy can sort and compare."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"argument 'input' must be Tensor, not {type(tensor).__name__}")
    array = array_of(tensor)
    return array.astype("float32") if tensor._dtype is dtypes.bfloat16 else array


def _beside(tensor: Tensor, array: np.ndarray, dtype: dtypes.dtype = dtypes.int64) -> Tensor:
    """A new tensor on the device of another."""
    return placed(from_array(np.array(array, dtype._numpy, order="C")), tensor._device)


@both()
def argwhere(input: Tensor) -> Tensor:
    """One row of indices for each element that is not zero."""
    return _beside(input, np.argwhere(_values(input)))


@both()
@with_out
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the elements that are not zero: a row for each, or with `as_tuple` a vector per dimension."""
    if not as_tuple:
        return argwhere(input)
    return tuple(_beside(input, places) for places in np.nonzero(np.atleast_1d(_values(input))))


def _distinct(input: Tensor, sort: bool, return_inverse: bool, return_counts: bool, dim: int | None) -> Any:
    """The first element or slice of each run of equal ones, after sorting them if asked to."""
    array = _values(input)
    along = 0 if dim is None else axis(dim, array.ndim)
    slices = array.reshape(-1) if dim is None else np.moveaxis(np.atleast_1d(array), along, 0)
    rows = slices.reshape(len(slices), slices.size // max(len(slices), 1))
    order = np.lexsort(rows.T[::-1]) if sort and rows.size else np.arange(len(rows))
    rows = rows[order]
    starts = np.ones(len(rows), bool)
    starts[1:] = (rows[1:] != rows[:-1]).any(1)
    results = [_beside(input, np.moveaxis(slices[order[starts]], 0, along), input._dtype)]
    if return_inverse:
        inverse = np.empty(len(rows), np.int64)
        inverse[order] = starts.cumsum() - 1
        results.append(_beside(input, inverse.reshape(array.shape) if dim is None else inverse))
    if return_counts:
        results.append(_beside(input, np.diff(np.flatnonzero(starts), append=len(rows))))
    return results[0] if len(results) == 1 else tuple(results)


@both()
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`. They are sorted even if they need not be, and have no history."""
    return _distinct(input, True, return_inverse, return_counts, dim)


@both()
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """One element, or slice along `dim`, from each run of equal ones. They have no history."""
    return _distinct(input, False, return_inverse, return_counts, dim)
