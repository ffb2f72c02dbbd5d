"""Sampling maps at arbitrary points. Points list their coordinates from the last dimension back: (x, y, z)."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

import numpy as np

from ..core import rules
from ..core.define import Array, op
from ..core.shapes import Shape, is_one_image
from ..core.windows import along, in_numpy, namespace_for, padded
from ..core.xp import on_host, stop_gradient, xp
from .interpolation import cubic

Samples = list[tuple[Any, Any]]

_MODES = ("bilinear", "nearest", "bicubic")
_PADDING_MODES = ("zeros", "border", "reflection")
# Maps get a border of zeros, wide enough for both neighbours of a point that is outside.
_BORDER = 2
# NumPy takes this many points at a time, which stay in cache.
_POINTS = 1 << 13


@op(expose="none", heavy=True, grad_name="AffineGridGeneratorBackward0", sizes=("size",))
def affine_grid(theta: Array, size: Shape, align_corners: bool) -> Array:
    """The centre of each element of a map, moved by each matrix of `theta`."""
    rank = len(size) - 2
    if rank not in (2, 3):
        raise NotImplementedError(f"affine_grid only supports 4D and 5D sizes, but got size {size}")
    if theta.shape[1:] != (rank, rank + 1):
        raise ValueError(
            f"Expected a batch of {rank}D affine matrices of shape Nx{rank}x{rank + 1} for size {size}. "
            f"Got {list(theta.shape)}."
        )
    if any(count <= 0 for count in size):
        raise ValueError(f"Expected non-zero, positive output size. Got {size}")
    if theta.shape[0] != size[0]:
        raise RuntimeError(f"affine_grid: expected {size[0]} matrices for size {size}, but got {theta.shape[0]}")
    columns = theta.reshape(*theta.shape, *[1] * rank)
    points = columns[:, :, rank]
    for dim, count in enumerate(size[2:]):
        ns = namespace_for(count)
        line = ((2 * ns.arange(count) + (1 - count)) / ns.maximum(count - align_corners, 1)).astype(theta.dtype)
        points = points + columns[:, :, rank - 1 - dim] * along(line, dim, rank)
    return xp.stack([points[:, coordinate] for coordinate in range(rank)], -1)


def _folded(at: Any, size: Any, padding_mode: str, align_corners: bool) -> Any:
    """Coordinates in elements, brought back inside the map unless it is padded with zeros."""
    if padding_mode == "zeros":
        return at
    if padding_mode == "reflection":
        low, span = (0, xp.maximum(size - 1, 1)) if align_corners else (-0.5, size)
        phase = at - low
        phase = phase - xp.floor(phase / (2 * span)) * (2 * span)
        at = low + xp.where(phase < span, phase, 2 * span - phase)
    # Not `clip`: a point on the border itself gets no gradient.
    return xp.where(at > 0, xp.where(at < size - 1, at, size - 1), 0)


def _samples(coordinate: Any, size: Any, gap: Any, mode: str, padding_mode: str, align_corners: bool) -> Samples:
    """What each point reads along each dimension, as offsets into a flattened map, with their weights."""

    def offset(whole: Any) -> Any:
        return xp.fmin(xp.fmax(stop_gradient(whole), -_BORDER), size).astype(np.int64) * gap

    at = (coordinate + 1) * ((size - 1) / 2) if align_corners else (coordinate + 1) * (size / 2) - 0.5
    if mode == "bicubic":
        left = xp.floor(at)
        distances = (at - left + 1, at - left, left + 1 - at, left + 2 - at)
        places = [_folded(left + i, size, padding_mode, align_corners) for i in range(-1, 3)]
        return [(offset(place), cubic(distance)) for place, distance in zip(places, distances, strict=True)]
    at = _folded(at, size, padding_mode, align_corners)
    if mode == "nearest":
        return [(offset(xp.round(at)), xp.ones_like(at))]
    left = xp.floor(at)
    first, share = offset(left), at - left
    return [(first, 1 - share), (first + gap, share)]


def _summed(pixels: Any, axis: int, samples: Samples, dims: int, starts: Any) -> Any:
    """The weighted sum over the samples of so many dimensions. In NumPy, it is made in place."""
    if not dims:
        return xp.take(pixels, starts, axis, mode="clip")
    total = None
    for offsets, weights in samples:
        term = _summed(pixels, axis, samples, dims - 1, starts + offsets[dims - 1])
        term *= weights[dims - 1] if axis else weights[dims - 1, ..., None]
        total = term if total is None else operator.iadd(total, term)
    return total


def _read(pixels: Any, axis: int, sizes: Shape, points: Any, *options: Any) -> Any:
    """The values at (batch, places, coordinate). Along `axis` of `pixels` lie all the maps, with their borders."""
    ns, batch = namespace_for(points.shape[0], *sizes), points.shape[0]
    *gaps, area = itertools.accumulate([size + 2 * _BORDER for size in sizes[::-1]], operator.mul, initial=1)
    extents, steps = ns.asarray([sizes[::-1], gaps])[..., None, None]
    samples = _samples(points.transpose(2, 0, 1).copy(), extents.astype(points.dtype), steps, *options)
    return _summed(pixels, axis, samples, len(sizes), ns.arange(batch)[:, None] * area + _BORDER * sum(gaps))


def _check_sampling(input: Any, grid: Any, mode: str, padding_mode: str) -> None:
    for name, given, known in (("mode", mode, _MODES), ("padding_mode", padding_mode, _PADDING_MODES)):
        if given not in known:
            raise ValueError(f"grid_sample(): expected {name} to be one of {known}, but got: '{given}'")
    sizes = f"but got input with sizes {list(input.shape)} and grid with sizes {list(grid.shape)}"
    if input.ndim not in (4, 5) or grid.ndim != input.ndim or 0 in input.shape[2:]:
        raise RuntimeError(f"grid_sampler(): expected 4D or 5D input and grid with same number of dimensions, {sizes}")
    if input.shape[0] != grid.shape[0]:
        raise RuntimeError(f"grid_sampler(): expected grid and input to have same batch size, {sizes}")
    if grid.shape[-1] != input.ndim - 2:
        raise RuntimeError(f"grid_sampler(): expected grid to have size {input.ndim - 2} in last dimension, {sizes}")
    if mode == "bicubic" and input.ndim == 5:
        raise RuntimeError("grid_sampler(): bicubic interpolation only supports 4D input")


@op(
    dtype=rules.same_float,
    expose="none",
    heavy=True,
    light_for=is_one_image,
    grad_name="GridSampler2DBackward0",
    autocast={"cpu": "float", "cuda": "widest"},
)
def grid_sample(input: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool) -> Array:
    """Maps (batch, channels, *sizes) read at points (batch, *places, coordinate), as (batch, channels, *places)."""
    _check_sampling(input, grid, mode, padding_mode)
    (batch, channels), sizes, options = input.shape[:2], input.shape[2:], (mode, padding_mode, align_corners)
    maps = padded(input, 2, [(_BORDER, _BORDER)] * len(sizes))
    count, points = batch * math.prod(maps.shape[2:]), grid.reshape(batch, math.prod(grid.shape[1:-1]), len(sizes))
    # XLA's gather moves whole pixels if the channels are last, and NumPy's loops are long if they are first.
    if not in_numpy():
        values = _read(xp.moveaxis(maps, 1, -1).reshape(count, channels), 0, sizes, points, *options)
        return xp.moveaxis(values, -1, 1).reshape(batch, channels, *grid.shape[1:-1])
    pixels = maps.swapaxes(0, 1).reshape(channels, count)
    if on_host() and (pieces := batch * points.shape[1] // _POINTS) > 1:
        parts = [_read(pixels, 1, sizes, part, *options) for part in np.array_split(points, pieces, 1)]
        values = np.concatenate(parts, -1)
    else:
        values = _read(pixels, 1, sizes, points, *options)
    return values.swapaxes(0, 1).reshape(batch, channels, *grid.shape[1:-1])
