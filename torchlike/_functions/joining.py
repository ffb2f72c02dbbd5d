"""Joining tensors, and splitting them again by the names that NumPy uses."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._ops.core.strided import channels_last, strided
from .._ops.indexing import joining
from .._tensor.dispatch import call
from .._tensor.history import requires_grad
from .._tensor.memory_order import has_channels_last, store_as
from .._tensor.registry import function, publish, with_out
from .._tensor.tensor import Tensor, array_of, from_array
from .reshaping import reshape
from .slicing import tensor_split


def _collated(tensors: Any) -> Tensor | None:
    """A batch of like samples that are on the host and have no history, or None for anything else."""
    if type(tensors) not in (list, tuple) or not tensors or type(tensors[0]) is not Tensor:
        return None
    first = tensors[0]
    shape, count, dtype, place = first._layout.shape, first._layout.numel, first._dtype, first._device
    rows = []
    seen = flat = None
    for tensor in tensors:
        if type(tensor) is not Tensor or tensor._dtype is not dtype or tensor._device is not place:
            return None
        storage, layout = tensor._storage, tensor._layout
        if not storage.host or layout.shape != shape or requires_grad(tensor):
            return None
        if not layout.contiguous:
            rows.append(array_of(tensor).ravel())
            continue
        # Samples are often rows of one tensor.
        if flat is None or storage is not seen:
            seen, flat = storage, storage.contents().ravel()
        rows.append(flat[tensor._offset : tensor._offset + count])
    batch = np.empty((len(rows), *shape), dtype._numpy)
    np.concatenate(rows, out=batch.reshape(-1))
    return from_array(batch, place)


@function()
@with_out
def stack(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Tensors of one shape, joined along a new dimension."""
    dim = dim if axis is None else axis
    batch = _collated(tensors) if dim == 0 else None
    result: Tensor = call(joining.stack, (tensors, dim)) if batch is None else batch
    shape = result._layout.shape
    if (
        len(shape) > 4
        and (dim := dim % len(shape)) < len(shape) - 1
        and all(has_channels_last(x._layout) for x in tensors)
    ):
        # The order of a `cat` along that dimension, which is then split in two.
        joined = (*shape[:dim], shape[dim] * shape[dim + 1], *shape[dim + 2 :])
        strides = channels_last(joined).strides
        store_as(result, strided(shape, (*strides[:dim], strides[dim] * shape[dim + 1], *strides[dim:])))
    return result


def _with_rank(tensor: Tensor, rank: int) -> Tensor:
    """A view with at least `rank` dimensions. The first two are added in front, and the third behind."""
    shape = tensor._layout.shape
    if len(shape) >= rank:
        return tensor
    return reshape(tensor, (1,) * (min(rank, 2) - len(shape)) + shape + (1,) * (rank - 2))


def _at_least(rank: int) -> Callable[..., Any]:
    def at_least(*tensors: Any) -> Any:
        """Each tensor, with dimensions of size 1 added if it has too few."""
        if len(tensors) == 1 and isinstance(tensors[0], Tensor):
            return _with_rank(tensors[0], rank)
        return tuple(_with_rank(tensor, rank) for tensor in (tensors[0] if len(tensors) == 1 else tensors))

    return at_least


def _all_with_rank(name: str, tensors: Sequence[Tensor], rank: int) -> list[Tensor]:
    if not isinstance(tensors, (list, tuple)) or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise TypeError(f"{name}(): argument 'tensors' (position 1) must be tuple of Tensors")
    if not tensors:
        raise RuntimeError(f"{name} expects a non-empty TensorList")
    return [_with_rank(tensor, rank) for tensor in tensors]


@function()
@with_out
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """The tensors side by side: along the second dimension, or the first if they are vectors."""
    parts = _all_with_rank("hstack", tensors, 1)
    return call(joining.cat, (parts, int(parts[0].ndim > 1)))


@function("vstack", "row_stack")
@with_out
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """The tensors one above another, with vectors as rows."""
    return call(joining.cat, (_all_with_rank("vstack", tensors, 2), 0))


@function()
@with_out
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """The tensors joined along the third dimension."""
    return call(joining.cat, (_all_with_rank("dstack", tensors, 3), 2))


@function()
@with_out
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """The tensors side by side, with vectors as columns."""
    parts = _all_with_rank("column_stack", tensors, 1)
    return hstack([part.unsqueeze(1) if part.ndim == 1 else part for part in parts])


@function()
def block_diag(*tensors: Tensor) -> Tensor:
    """The matrices along the diagonal of a matrix of zeros."""
    return call(joining.block_diag, (tensors,)) if tensors else Tensor(1, 0)


def _splitter(name: str, rank: int, dim: int) -> Callable[[Tensor, Any], tuple[Tensor, ...]]:
    def split(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """A number of equal pieces, or the pieces between the listed indices."""
        if input.ndim < rank:
            raise RuntimeError(
                f"torch.{name} requires a tensor with at least {rank} dimension, but got a tensor with {input.ndim} "
                "dimensions!"
            )
        along = min(dim, input.ndim - 1)
        size = input.shape[along]
        if isinstance(indices_or_sections, int) and (not indices_or_sections or size % indices_or_sections):
            raise RuntimeError(
                f"torch.{name} attempted to split along dimension {along}, but the size of the dimension {size} is "
                f"not divisible by the split_size {indices_or_sections}!"
            )
        return tensor_split(input, indices_or_sections, along)

    return split


for _rank, (_name, _dim) in enumerate({"hsplit": 1, "vsplit": 0, "dsplit": 2}.items(), 1):
    publish(f"atleast_{_rank}d", _at_least(_rank), as_method=False)
    publish(_name, _splitter(_name, _rank, _dim))


@function()
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Each vector expanded along the dimensions of all the others. "xy" swaps the first two dimensions."""
    listed = len(tensors) == 1 and isinstance(tensors[0], (list, tuple))
    vectors = _all_with_rank("meshgrid", tensors[0] if listed else tensors, 0)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'torch.meshgrid: indexing must be one of "xy" or "ij", but received: {indexing}')
    if any(vector.dtype is not vectors[0].dtype for vector in vectors):
        raise RuntimeError("meshgrid expects all tensors to have the same dtype")
    if any(vector.ndim > 1 for vector in vectors):
        raise RuntimeError("torch.meshgrid: Expected 0D or 1D tensor in the tensor list")
    dims = list(range(len(vectors)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [vectors[dim].numel() for dim in dims]
    return tuple(
        vector.view([size if at == dim else 1 for at, size in enumerate(shape)]).expand(shape)
        for vector, dim in zip(vectors, dims, strict=True)
    )


@function()
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """One row for each way of choosing `r` elements of a vector."""
    if input.ndim != 1:
        raise RuntimeError(f"Expect a 1D vector, but got shape {list(input.shape)}")
    if r < 0:
        raise RuntimeError(f"Expect a non-negative number, but got {r}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    places = np.array(list(choose(range(len(input)), r)), np.int64)
    return input[places.reshape(-1, r)] if r else input[:0].clone()


@function()
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """One row for each way of taking an element from every vector."""
    for tensor in tensors:
        if tensor.ndim != 1:
            raise RuntimeError(f"Expect a 1D vector, but got shape {list(tensor.shape)}")
    if len(tensors) == 1:
        return tensors[0]
    count = math.prod(len(tensor) for tensor in tensors)
    return stack([grid.reshape(count) for grid in meshgrid(tensors)], 1)
