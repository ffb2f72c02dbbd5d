"""Values for an op's `form`, which tells the passes its structure."""

from __future__ import annotations

from ..._engine.ir.forms import AlongClasses, Pointwise, Product, RowWise
from ..._engine.ir.value import Aval
from .shapes import Dims, axes


def affine() -> Pointwise:
    """A pointwise op that is affine in each operand."""
    return Pointwise(affine=True)


def affine_over_a_number(other: object) -> Pointwise:
    """A quotient, which is affine unless its divisor is a tensor."""
    return Pointwise(affine=type(other) is not Aval)


def times_matrix(input: Aval, matrix: Aval) -> Product | None:
    """`input @ matrix`."""
    return Product((1,)) if len(input.shape) > 1 and len(matrix.shape) == 2 else None


def along(input: Aval, dim: Dims, **options: bool) -> AlongClasses | None:
    """A reduction that takes `TiledLogits`, if it is over one dimension."""
    over = axes(dim, len(input.shape))
    return AlongClasses(over[0], **options) if len(over) == 1 and len(input.shape) > 1 else None


def within_rows(input: Aval, dim: Dims, keepdim: bool) -> RowWise | None:
    """An op along `dim`, if that is the last dimension alone, and stays."""
    rank = len(input.shape)
    return RowWise() if keepdim and axes(dim, rank) == (rank - 1,) else None


def along_rows(input: Aval, dim: Dims) -> RowWise | None:
    """The same for an op that has no `keepdim`."""
    return within_rows(input, dim, True)


def normalizing_rows(normalized_shape: tuple[int, ...]) -> RowWise | None:
    """A normalization over the last dimensions, if that is one."""
    return RowWise() if len(normalized_shape) == 1 else None
