"""The largest and smallest elements, and where they are."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._engine.passes.tiled_loss.logits import TiledLogits
from ..core import forms
from ..core.define import Array, op
from ..core.shapes import Dims, axes
from ..core.tangents import with_tangents
from ..core.xp import in_numpy, stop_gradient, xp


def occupied_axes(name: str, x: Any, dim: Dims) -> tuple[int, ...]:
    """The axes of a reduction that has no answer for no elements."""
    over = axes(dim, x.ndim)
    if dim in (None, ()) and not x.size:
        kind = IndexError if name.startswith("arg") else RuntimeError
        raise kind(f"{name}(): Expected reduction dim to be specified for input.numel() == 0.")
    for one in over:
        if not x.shape[one]:
            raise IndexError(f"{name}(): Expected reduction dim {one} to have non-zero size.")
    return over


def _extreme(name: str, input: Any, dim: Dims, keepdim: bool) -> Any:
    """The maximum or minimum, as `name` ends. Ties share the gradient."""
    over = occupied_axes(name, input, dim)

    def tangent(t: Any, result: Any, x: Any) -> Any:
        chosen = x == result if name.startswith("a") else (x == result) | xp.isnan(x)
        return xp.sum(t * (chosen / xp.sum(chosen, over, t.dtype, keepdims=True)), over, keepdims=True)

    @with_tangents(tangent)
    def reduce(x: Any) -> Any:
        result = getattr(x, name[-3:])(over, keepdims=True)
        if in_numpy() or x.dtype.kind in "biu":
            return result
        # On the CPU, XLA hands large reductions to a library that passes over NaN.
        return xp.where(xp.any(xp.isnan(x), over, keepdims=True), xp.nan, result)

    return reduce(input) if keepdim else xp.squeeze(reduce(input), over)


def _position(name: str, input: Any, dim: int | None, keepdim: bool) -> Any:
    if isinstance(dim, tuple):
        raise TypeError(f"{name}(): argument 'dim' must be int, not tuple")
    over = occupied_axes(name, input, dim)
    along = over[0] if over and dim is not None else None
    return getattr(stop_gradient(input), "arg" + name[-3:])(along, keepdims=keepdim).astype(np.int64, copy=False)


def picked(input: Any, indices: Any, dim: int, keepdim: bool) -> tuple[Any, Any]:
    """The values and indices that a reduction returns, from indices that still have `dim`."""
    if not input.ndim:
        return input, indices.reshape(())
    values = xp.take_along_axis(input, indices, dim)
    return (values, indices) if keepdim else (xp.squeeze(values, dim), xp.squeeze(indices, dim))


@op(saves="both")
def amax(input: Array, dim: Dims = (), keepdim: bool = False) -> Array:
    """The maximum over `dim`, by default of everything."""
    return _extreme("amax", input, dim, keepdim)


@op(saves="both")
def amin(input: Array, dim: Dims = (), keepdim: bool = False) -> Array:
    """The minimum over `dim`, by default of everything."""
    return _extreme("amin", input, dim, keepdim)


@op(saves="both", fields=("min", "max"))
def aminmax(input: Array, *, dim: int | None = None, keepdim: bool = False) -> tuple[Array, Array]:
    """The minimum and the maximum."""
    return amin(input, dim, keepdim), amax(input, dim, keepdim)


def _as_they_are(input: Any, dim: int | None) -> Any:
    return forms.along(input, dim, normalized=False)


@op(differentiable=False, form=_as_they_are)
def argmax(input: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    """The index of the first maximum along `dim`, by default in the flattened tensor."""
    if isinstance(input, TiledLogits):
        return input.reduced(input.best(), keepdim)
    return _position("argmax", _not_bool("argmax", input), dim, keepdim)


@op(differentiable=False)
def argmin(input: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    """The index of the first minimum along `dim`, by default in the flattened tensor."""
    return _position("argmin", _not_bool("argmin", input), dim, keepdim)


def _not_bool(name: str, input: Any) -> Any:
    if input.dtype.kind == "b":
        raise RuntimeError(f"{name}(): does not support bool input. Call .int() on it first.")
    return input


@op(name="max", expose="none", saves="both", grad_name="MaxBackward1")
def largest(input: Array) -> Array:
    """The largest element."""
    return _extreme("max", input, None, False)


@op(name="min", expose="none", saves="both", grad_name="MinBackward1")
def smallest(input: Array) -> Array:
    """The smallest element."""
    return _extreme("min", input, None, False)


@op(name="max", expose="none", fields=("values", "indices"), unsaved=("input",), form=_as_they_are)
def largest_along(input: Array, dim: int, keepdim: bool = False) -> tuple[Array, Array]:
    """The first maximum along `dim`, and its index."""
    if isinstance(input, TiledLogits):
        best = input.best()
        return input.reduced(input.picked(best), keepdim), input.reduced(best, keepdim)
    return picked(input, _position("max", input, dim, True), dim, keepdim)


@op(name="min", expose="none", fields=("values", "indices"), unsaved=("input",))
def smallest_along(input: Array, dim: int, keepdim: bool = False) -> tuple[Array, Array]:
    """The first minimum along `dim`, and its index."""
    return picked(input, _position("min", input, dim, True), dim, keepdim)
