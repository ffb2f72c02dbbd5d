"""Making one array out of several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._engine.ir.forms import Joining
from ..._engine.ir.value import Aval
from ..core import dtypes, rules
from ..core.define import Array, Arrays, op
from ..core.joins import joined
from ..core.shapes import axis
from ..core.xp import updated, xp


def _common(name: str, operands: Sequence[dtypes.Typed]) -> dtypes.dtype:
    """Promotion in which 0-d tensors have a full say."""
    if not operands:
        if name == "cat":
            raise ValueError("torch.cat(): expected a non-empty list of Tensors")
        raise RuntimeError(f"{name} expects a non-empty TensorList")
    return rules.promoted(name, [(kind, dtypes.DIMENSIONED) for kind, _ in operands])


def _check_no_none(tensors: Sequence[Any]) -> None:
    for at, part in enumerate(tensors):
        if part is None:
            raise TypeError(f"expected Tensor as element {at} in argument 0, but got NoneType")


def _joining(tensors: Sequence[Aval], dim: int) -> Joining | None:
    kinds = {(len(part.shape), part.dtype) for part in tensors}
    return Joining(axis(dim, len(tensors[0].shape))) if len(kinds) == 1 and len(tensors[0].shape) > 1 else None


@op(
    dtype=_common,
    form=_joining,
    expose="function",
    aliases=("concat", "concatenate"),
    widen=False,
    order="all channels",
    by_hand=lambda tensors, dim: joined(tensors, dim, stacks=False),
    complex_gradients=True,
)
def cat(tensors: Arrays, dim: int = 0) -> Array:
    """The tensors joined along a dimension that they already have."""
    _check_no_none(tensors)
    for at, part in enumerate(tensors):
        if not part.ndim:
            raise RuntimeError(f"zero-dimensional tensor (at position {at}) cannot be concatenated")
    # A tensor of shape (0,) joins anything, so that a loop can start from `torch.tensor([])`.
    parts = {at: part for at, part in enumerate(tensors) if part.shape != (0,)}
    if not parts:
        return tensors[0]
    shape = next(iter(parts.values())).shape
    dim = axis(dim, len(shape))
    for at, part in parts.items():
        if part.ndim != len(shape):
            raise RuntimeError(f"Tensors must have same number of dimensions: got {len(shape)} and {part.ndim}")
        for other, (wanted, size) in enumerate(zip(shape, part.shape, strict=True)):
            if size != wanted and other != dim:
                raise RuntimeError(
                    f"Sizes of tensors must match except in dimension {dim}. Expected size {wanted} but got size "
                    f"{size} for tensor number {at} in the list."
                )
    return xp.concatenate(list(parts.values()), dim)


@op(
    dtype=_common,
    expose="none",
    widen=False,
    complex_gradients=True,
    by_hand=lambda tensors, dim: joined(tensors, dim, stacks=True),
)
def stack(tensors: Arrays, dim: int) -> Array:
    """Tensors of one shape, joined along a new dimension."""
    _check_no_none(tensors)
    shape = tensors[0].shape
    for at, part in enumerate(tensors):
        if part.shape != shape:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {list(shape)} at entry 0 and "
                f"{list(part.shape)} at entry {at}"
            )
    return xp.stack(tensors, axis(dim, len(shape) + 1))


@op(dtype=_common, expose="none", widen=False)
def block_diag(tensors: Arrays) -> Array:
    """The matrices along the diagonal of a matrix of zeros."""
    for at, part in enumerate(tensors):
        if part.ndim > 2:
            raise RuntimeError(
                f"torch.block_diag: Input tensors must have 2 or fewer dimensions. Input {at} has {part.ndim} "
                "dimensions"
            )
    blocks = [xp.atleast_2d(part) for part in tensors]
    result = xp.zeros([sum(block.shape[dim] for block in blocks) for dim in (0, 1)], blocks[0].dtype)
    row = column = 0
    for block in blocks:
        height, width = block.shape
        result = updated(result, (slice(row, row + height), slice(column, column + width)), block)
        row, column = row + height, column + width
    return result
