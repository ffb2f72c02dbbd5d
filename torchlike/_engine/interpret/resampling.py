"""Resampling one dimension by a table, as a primitive. Its rule works the table out, so a new size needs no trace."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

# From the sizes before and after to what each output reads, as (outputs, taps), and the weights. With None for those,
# each output copies one input. Equal tables must compare equal.
Table = Callable[[Any, Any], tuple[Any, Any]]
Band = tuple[slice, slice, np.ndarray]

# A table is applied as dense matrices: one of up to this many elements, or one for each stretch of outputs.
_WHOLE_MATRIX, _BAND = 128 * 128, 32
# Longer dimensions are not remembered, and with fewer lines than this they do not pay for their matrices.
_MAX_REMEMBERED, _MIN_LINES = 1024, 32


def _bands(table: Table, size: int, count: int, dtype: np.dtype) -> list[Band]:
    """Stretches of outputs, each with the inputs that it reads and its matrix."""
    positions, weights = table(size, count)
    length, bands = count if size * count <= _WHOLE_MATRIX else _BAND, []
    for start in range(0, count, length):
        outputs = slice(start, start + length)
        read = positions[outputs]
        low, high = int(read.min()), int(read.max()) + 1
        places = read + np.arange(-low, len(read) * (high - low) - low, high - low)[:, None]
        by = None if weights is None else weights[outputs].ravel()
        matrix = np.bincount(places.ravel(), by, len(read) * (high - low)).astype(dtype).reshape(len(read), -1)
        bands.append((outputs, slice(low, high), matrix))
    return bands


@functools.lru_cache(256)
def _remembered(make: Callable[..., Any], *arguments: Any) -> Any:
    return make(*arguments)


def _made(make: Callable[..., Any], longest: int, *arguments: Any) -> Any:
    return _remembered(make, *arguments) if longest <= _MAX_REMEMBERED else make(*arguments)


def _times(matrix: np.ndarray, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """A matrix applied to the middle one of three dimensions."""
    if x.shape[2] > 1:
        return np.matmul(matrix, x, out=out)
    return np.matmul(x[..., 0], matrix.T, out=None if out is None else out[..., 0])[..., None]


def _by_bands(x: np.ndarray, bands: Sequence[Band], length: int, transposed: bool) -> np.ndarray:
    overlapping = transposed and len(bands) > 1
    result = (np.zeros if transposed else np.empty)((len(x), length, x.shape[2]), x.dtype)
    for outputs, inputs, matrix in bands:
        if overlapping:
            result[:, inputs] += _times(matrix.T, x[:, outputs])
        elif transposed:
            _times(matrix.T, x, result[:, inputs])
        else:
            _times(matrix, x[:, inputs], result[:, outputs])
    return result


def _by_taps(x: np.ndarray, positions: np.ndarray, weights: Any, length: int, transposed: bool) -> np.ndarray:
    weights = np.ones(positions.shape, x.dtype) if weights is None else weights.astype(x.dtype)
    if transposed:
        result = np.zeros((len(x), length, x.shape[2]), x.dtype)
        places = (np.arange(len(x))[:, None, None] * length + positions.ravel()[:, None]) * x.shape[2]
        np.add.at(
            result.ravel(), (places + np.arange(x.shape[2])).ravel(), (x[:, :, None] * weights[..., None]).ravel()
        )
        return result
    return np.einsum("atcb,tc->acb", x.take(positions.T, 1), np.ascontiguousarray(weights.T))


def resample(x: np.ndarray, dim: int, length: int, table: Table, transposed: bool = False) -> np.ndarray:
    """`x` with `length` elements along `dim`. Transposed, it is the gradient of resampling from `length`."""
    shape, longest = (*x.shape[:dim], length, *x.shape[dim + 1 :]), max(length, x.shape[dim])
    if not (x.size and length):
        return np.zeros(shape, x.dtype)
    sizes = (length, x.shape[dim]) if transposed else (x.shape[dim], length)
    positions, weights = _made(table, longest, *sizes)
    if weights is None and not transposed:
        return x.take(positions[:, 0], dim)
    x = np.ascontiguousarray(x).reshape(math.prod(shape[:dim]), x.shape[dim], -1)
    # In a product, the zeros of the matrix would spread a NaN or an infinity.
    if (longest <= _MAX_REMEMBERED or len(x) * x.shape[2] >= _MIN_LINES) and np.isfinite(x).all():
        bands = _made(_bands, longest, table, *sizes, x.dtype)
        return _by_bands(x, bands, length, transposed).reshape(shape)
    return _by_taps(x, positions, weights, length, transposed).reshape(shape)


def resampled_on_host(x: Any, dim: int, length: Any, table: Table) -> Any:
    """`resample`, traced. Only the interpreter can run the result."""
    return _resample_p.bind(x, dim=dim, length=length, table=table, transposed=False)


def _result_type(x: Any, *, dim: int, length: Any, **_: Any) -> Any:
    return x.update(shape=(*x.shape[:dim], length, *x.shape[dim + 1 :]))


def _transposed(cotangent: Any, x: Any, *, dim: int, table: Table, transposed: bool, **_: Any) -> list[Any]:
    return [_resample_p.bind(cotangent, dim=dim, length=x.aval.shape[dim], table=table, transposed=not transposed)]


def _batched(operands: Sequence[Any], axes: Sequence[int], *, dim: int, **params: Any) -> tuple[Any, int]:
    return _resample_p.bind(*operands, dim=dim + (axes[0] <= dim), **params), axes[0]


def _rule(dim: int, length: int, table: Table, transposed: bool) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: resample(x, dim, length, table, transposed)


_resample_p = Primitive("resample")
_resample_p.def_abstract_eval(_result_type)
ad.deflinear2(_resample_p, _transposed)
batching.primitive_batchers[_resample_p] = _batched

RULES = {"resample": _rule}
