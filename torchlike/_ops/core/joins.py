"""The NumPy forms of joining and splitting. Each count of parts would otherwise be traced anew."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._engine.ir.kernel import ByHand
from ..._engine.ir.value import Aval, aval_of


def _places(sizes: Sequence[int] | None, count: int, axis: int) -> list[tuple[Any, ...]]:
    """The index of each part in the whole. Without `sizes`, the parts lack the axis."""
    along = (
        range(count)
        if sizes is None
        else itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(sizes)]))
    )
    return [(*[slice(None)] * axis, place) for place in along]


def _join(sizes: Sequence[int] | None, axis: int) -> Any:
    if sizes is not None:
        return lambda parts: np.concatenate(parts, axis)
    return (lambda parts: np.stack(parts, axis)) if axis else np.array


def joined(tensors: Sequence[Aval | None], dim: Any, stacks: bool) -> tuple[Aval, ByHand] | None:
    """The type and the form of a `cat` or a `stack`, unless its operands need a cast or a complaint."""
    parts = [part for part in tensors if part is not None]
    if not parts or len(parts) < len(tensors) or type(dim) is not int:
        return None
    shape, dtype = parts[0].shape, parts[0].dtype
    if not -(rank := len(shape) + stacks) <= dim < rank:
        return None
    axis = dim % rank
    before, after = shape[:axis], shape[axis + (not stacks) :]
    for part in set(parts):
        rest = part.shape[:axis], part.shape[axis + (not stacks) :]
        if (part.dtype, len(part.shape), rest) != (dtype, len(shape), (before, after)):
            return None
    sizes = None if stacks else [part.shape[axis] for part in parts]
    join, places = _join(sizes, axis), _places(sizes, len(parts), axis)
    whole = aval_of((*before, len(parts) if sizes is None else sum(sizes), *after), dtype)
    return whole, ByHand(lambda *arrays: [join(arrays)], lambda gradient: [gradient[place] for place in places])


def parted(parts: Sequence[Aval], axis: int, squeeze: bool) -> ByHand:
    """The form of a split into these parts, which lack the axis if it is squeezed."""
    sizes = None if squeeze else [part.shape[axis] for part in parts]
    join, places = _join(sizes, axis), _places(sizes, len(parts), axis)

    def pullback(*gradients: Any) -> list[Any]:
        pairs = zip(gradients, parts, strict=True)
        return [join([np.zeros(part.shape, part.dtype) if given is None else given for given, part in pairs])]

    return ByHand(lambda whole: [whole[place] for place in places], pullback)
