"""Reading and writing along one dimension, at places that an index tensor gives."""

from __future__ import annotations

from typing import Any

from .define import Array, Check, Condition, Raw, op
from .shapes import axis
from .xp import xp


def _within(input: Any, dim: int, index: Any) -> list[Condition]:
    dim = axis(dim, input.ndim)
    size = input.shape[dim] if input.ndim else 1
    message = f"index {{}} is out of bounds for dimension {dim} with size {size}"
    return [Condition((index >= 0) & (index < size), RuntimeError, message, index)]


@op(widen=False, check=Check(("index",), _within))
def gather(input: Array, dim: int, index: Raw) -> Array:
    """For each place of `index`, the element of `input` there, but at that index along `dim`."""
    dim = axis(dim, input.ndim)
    if not index.size:
        return xp.zeros(index.shape, input.dtype)
    if index.dtype not in ("int32", "int64"):
        raise RuntimeError("gather(): Expected dtype int32/int64 for index")
    source, places = xp.atleast_1d(input), xp.atleast_1d(index)
    if source.ndim != places.ndim:
        raise RuntimeError("Index tensor must have the same number of dimensions as input tensor")
    for at, (size, limit) in enumerate(zip(places.shape, source.shape, strict=True)):
        if size > limit and at != dim:
            raise RuntimeError(
                f"Size does not match at dimension {at} expected index {list(index.shape)} to be no larger than self "
                f"{list(input.shape)} apart from dimension {dim}"
            )
    reached = tuple(slice(None if at == dim else size) for at, size in enumerate(places.shape))
    return xp.take_along_axis(source[reached], places, dim).reshape(index.shape)
