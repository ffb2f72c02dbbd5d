"""Variances and standard deviations."""

from __future__ import annotations

from typing import Any

from ..core import forms
from ..core.define import Array, op
from ..core.shapes import Dims, axes
from ..core.tangents import with_tangents
from ..core.xp import stop_gradient, xp
from .arithmetic import over_number
from .reductions import count, inexact, mean, total

_SPREAD = inexact("{}: std and var only support floating point and complex dtypes")


@with_tangents(lambda t, result, x: t * xp.where(result == 0, 0, 0.5 / xp.where(result == 0, 1, result)))
def _root(x: Any) -> Any:
    """The square root, with slope 0 at 0."""
    return xp.sqrt(x)


@op(dtype=_SPREAD, expose="none", form=forms.within_rows)
def var(input: Array, dim: Dims, correction: float, keepdim: bool) -> Array:
    """The variance over `dim`, by default of everything. The divisor is the count less `correction`."""
    over = axes(dim, input.ndim)
    # The mean of equal values can be off by a rounding. Measured from the first of them, their variance is exactly 0.
    shifted = input - stop_gradient(input[tuple(slice(1 if one in over else None) for one in range(input.ndim))])
    centred = shifted - mean(shifted, dim, True)
    squares = xp.abs(centred) ** 2 if input.dtype.kind == "c" else centred * centred
    return over_number(total(squares, over, keepdim), max(count(input, over) - correction, 0))


@op(dtype=_SPREAD, expose="none", saves="both", form=forms.within_rows)
def std(input: Array, dim: Dims, correction: float, keepdim: bool) -> Array:
    """The standard deviation: the square root of `var`."""
    return _root(var(input, dim, correction, keepdim))


@op(dtype=_SPREAD, expose="none")
def var_mean(input: Array, dim: Dims, correction: float, keepdim: bool) -> tuple[Array, Array]:
    """The variance and the mean."""
    return var(input, dim, correction, keepdim), mean(input, dim, keepdim)


@op(dtype=_SPREAD, expose="none", saves="both")
def std_mean(input: Array, dim: Dims, correction: float, keepdim: bool) -> tuple[Array, Array]:
    """The standard deviation and the mean."""
    return std(input, dim, correction, keepdim), mean(input, dim, keepdim)
