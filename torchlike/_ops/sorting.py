"""Putting elements in order. NaN counts as the largest value, and ties always keep their original order."""

from __future__ import annotations

from typing import Any

import jax

from .define import Array, op
from .shapes import axis
from .xp import on_host, stop_gradient, xp


def _order(x: Any, dim: int, descending: bool) -> Any:
    x = stop_gradient(x)
    if not descending:
        return xp.argsort(x, axis=dim, stable=True).astype("int64")
    # Sorting the reversed elements keeps ties in order once the result is reversed again.
    return x.shape[dim] - 1 - xp.flip(_order(xp.flip(x, dim), dim, False), dim)


@op()
def argsort(input: Array, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> Array:
    """The indices that sort `input` along `dim`. The sort is stable whatever `stable` says."""
    return _order(xp.atleast_1d(input), axis(dim, input.ndim), descending).reshape(input.shape)


@op(fields=("values", "indices"), residuals=True)
def sort(input: Array, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> tuple[Array, Array]:
    """The elements in order along `dim`, and where they came from. The sort is stable whatever `stable` says."""
    indices = argsort(input, dim, descending)
    return xp.take_along_axis(input, indices, dim) if input.ndim else input, indices


@op(residuals=True, grad_name="SortBackward0")
def msort(input: Array) -> Array:
    """The elements in order along the first dimension."""
    return sort(input, 0)[0]


def _top_indices(rows: Any, k: int, largest: bool) -> Any:
    if on_host():
        return _order(rows, -1, largest)[..., :k]
    keys = stop_gradient(rows)
    if keys.dtype.kind == "f":
        # XLA orders NaN by its sign bit, which arithmetic leaves to chance.
        keys = xp.where(xp.isnan(keys), xp.nan, keys) if largest else xp.where(xp.isnan(keys), -xp.nan, -keys)
    elif not largest:
        keys = ~keys
    return jax.lax.top_k(keys, k)[1].astype("int64")


@op(fields=("values", "indices"), residuals=True)
def topk(input: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Array, Array]:
    """The `k` largest or smallest elements along `dim`, and their indices. They are sorted even if need not be."""
    dim = axis(dim, input.ndim)
    rows = xp.moveaxis(xp.atleast_1d(input), dim, -1)
    if not 0 <= k <= rows.shape[-1]:
        raise RuntimeError(f"selected index k out of range: k is {k}, and the dimension has size {rows.shape[-1]}")
    if not input.ndim:
        return sort(input)
    indices = _top_indices(rows, k, largest)
    return xp.moveaxis(xp.take_along_axis(rows, indices, -1), -1, dim), xp.moveaxis(indices, -1, dim)
