"""Norms."""

from __future__ import annotations

import math
from typing import Any

from ..core import forms
from ..core.define import Array, Scalar, op
from ..core.shapes import Dims, axes, axis, broadcast
from ..core.tangents import with_tangents
from ..core.xp import xp
from .elementary import magnitude
from .extremes import amax, amin
from .reductions import count, inexact, total

_MEASURED = inexact("{}: Expected a floating point or complex tensor as input")


def _p_norm(x: Any, p: float, over: tuple[int, ...]) -> Any:
    """The norm of real values, with its axes kept. Its gradient is 0 at 0."""

    def tangent(t: Any, result: Any, x: Any) -> Any:
        ratio = x / xp.where(result == 0, 1, result)
        slope = ratio if p == 2 else xp.sign(x) * xp.abs(xp.where(x == 0, 1, ratio)) ** (p - 1)
        return xp.sum(t * xp.where(result == 0, 0, slope), over, keepdims=True)

    @with_tangents(tangent)
    def norm(x: Any) -> Any:
        return xp.sqrt(total(x * x, over, True)) if p == 2 else total(xp.abs(x) ** p, over, True) ** (1 / p)

    return norm(x)


@op(
    dtype=_MEASURED,
    expose="none",
    saves="both",
    grad_name="LinalgVectorNormBackward0",
    ignores=lambda ord: () if ord else ("input",),
    autocast={"cuda": "float"},
    form=forms.within_rows,
)
def vector_norm(input: Array, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """`sum(|input| ** ord) ** (1 / ord)` over `dim`, by default of everything. Order 0 counts what is not zero."""
    if input.dtype.kind in "biu":
        raise RuntimeError("linalg.vector_norm: dtype should be floating point or complex")
    over = axes(dim, input.ndim)
    if not count(input, over) and (ord < 0 or ord == math.inf):
        raise RuntimeError(f"linalg.vector_norm cannot compute the {ord} norm on an empty dimension: no identity")
    if input.dtype.kind == "c":
        input = xp.abs(input)
    if math.isinf(ord):
        return (amax if ord > 0 else amin)(magnitude(input), dim, keepdim)
    if ord in (0, 1):
        return total(magnitude(input) if ord else (input != 0).astype(input.dtype), over, keepdim)
    result = _p_norm(input, ord, over)
    return result if keepdim else xp.squeeze(result, over)


@op(dtype=_MEASURED, expose="none", grad_name="SumBackward1", autocast={"cuda": "float"})
def nuclear_norm(input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """The sum of the singular values of the matrices in the two dimensions `dim`."""
    over = axes(dim, input.ndim)
    if len(over) != 2:
        raise RuntimeError(f"the nuclear norm needs a matrix, or a dim that is a 2-tuple, but got {len(over)} dims")
    result = xp.sum(xp.linalg.svd(xp.moveaxis(input, over, (-2, -1)), compute_uv=False), -1)
    return xp.expand_dims(result, over) if keepdim else result


@op(dtype=_MEASURED, saves="both", ignores=lambda p: () if p else ("input", "other"), autocast={"cuda": "float"})
def dist(input: Array, other: Array, p: float = 2) -> Array:
    """The `p`-norm of `input - other`."""
    broadcast(input.shape, other.shape)
    return vector_norm(input - other, p)


@op(dtype=_MEASURED, inplace=True, autocast={"cuda": "float"})
def renorm(input: Array, p: float, dim: int, maxnorm: Scalar) -> Array:
    """Scale down each slice along `dim` whose `p`-norm is above `maxnorm`."""
    if p <= 0:
        raise RuntimeError("renorm: non-positive-norm not supported")
    if input.ndim < 2:
        raise RuntimeError(f"renorm: input needs at least 2 dimensions, got {input.ndim} dimensions")
    kept = axis(dim, input.ndim)
    norms = vector_norm(input, p, tuple(one for one in range(input.ndim) if one != kept), True)
    return input * xp.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)
