"""Variances and standard deviations."""

from __future__ import annotations

from typing import Any

from . import rules
from .define import Array, op
from .reductions import count, mean, total
from .shapes import Dims, axes
from .tangents import with_tangents
from .xp import xp


def _inexact(name: str, operands: Any) -> Any:
    result = rules.promoted(name, operands)
    if not (result.is_floating_point or result.is_complex):
        raise RuntimeError(f"{name}: std and var only support floating point and complex dtypes, not {result}")
    return result


@with_tangents(lambda t, result, x: t * xp.where(result == 0, 0, 0.5 / xp.where(result == 0, 1, result)))
def _root(x: Any) -> Any:
    """The square root, with slope 0 at 0."""
    return xp.sqrt(x)


@op(dtype=_inexact, expose="none")
def var(input: Array, dim: Dims, correction: float, keepdim: bool) -> Array:
    """The variance over `dim`, by default of everything. The divisor is the count less `correction`."""
    over = axes(dim, input.ndim)
    # The mean of equal values can be off by a rounding, which the second centring removes: their variance is 0.
    centred = input - mean(input, dim, True)
    centred = centred - mean(centred, dim, True)
    squares = xp.abs(centred) ** 2 if input.dtype.kind == "c" else centred * centred
    return total(squares, over, keepdim) / max(count(input, over) - correction, 0)


@op(dtype=_inexact, expose="none", saves="both")
def std(input: Array, dim: Dims, correction: float, keepdim: bool) -> Array:
    """The standard deviation: the square root of `var`."""
    return _root(var(input, dim, correction, keepdim))


@op(dtype=_inexact, expose="none")
def var_mean(input: Array, dim: Dims, correction: float, keepdim: bool) -> tuple[Array, Array]:
    """The variance and the mean."""
    return var(input, dim, correction, keepdim), mean(input, dim, keepdim)


@op(dtype=_inexact, expose="none", saves="both")
def std_mean(input: Array, dim: Dims, correction: float, keepdim: bool) -> tuple[Array, Array]:
    """The standard deviation and the mean."""
    return std(input, dim, correction, keepdim), mean(input, dim, keepdim)
