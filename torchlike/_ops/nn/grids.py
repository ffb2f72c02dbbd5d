"""Sampling maps at arbitrary points. Points list their coordinates from the last dimension back: (x, y, z)."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import Any

import numpy as np

from ..core import rules
from ..core.define import Array, op
from ..core.shapes import Shape, is_one_image
from ..core.windows import along, in_numpy, namespace_for, padded
from ..core.xp import stop_gradient, xp
from .interpolation import cubic

_MODES = ("bilinear", "nearest", "bicubic")
_PADDING_MODES = ("zeros", "border", "reflection")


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
        phase = (at - low) % (2 * span)
        at = low + xp.where(phase < span, phase, 2 * span - phase)
    # Not `clip`: a point on the border itself gets no gradient.
    return xp.where(at > 0, xp.where(at < size - 1, at, size - 1), 0)


def _samples(coordinate: Any, size: Any, mode: str, padding_mode: str, align_corners: bool) -> list[tuple[Any, Any]]:
    """The positions that each point reads along one dimension, with their weights."""
    at = (coordinate + 1) * ((size - 1) / 2) if align_corners else (coordinate + 1) * (size / 2) - 0.5
    if mode == "bicubic":
        left = xp.floor(at)
        distances = (at - left + 1, at - left, left + 1 - at, left + 2 - at)
        return [(_folded(left + i, size, padding_mode, align_corners), cubic(d)) for i, d in enumerate(distances, -1)]
    at = _folded(at, size, padding_mode, align_corners)
    if mode == "nearest":
        return [(xp.round(at), xp.ones_like(at))]
    left = xp.floor(at)
    right = left + 1
    return [(left, right - at), (right, at - left)]


def _offsets(at: Any, size: Any, border: int, gap: Any) -> Any:
    """How far whole coordinates lie into a flattened map. All that are outside it, or NaN, land on its border."""
    return xp.fmin(xp.fmax(stop_gradient(at) + border, 0), size + (2 * border - 1)).astype(np.int64) * gap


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
    (batch, channels, *sizes), border = input.shape, int(padding_mode == "zeros")
    maps = padded(input, 2, [(border, border)] * len(sizes))
    area = math.prod(maps.shape[2:])
    # NumPy's loops are long with the channels first, and XLA's gather moves whole pixels with them last.
    first = in_numpy()
    pixels = xp.moveaxis(maps, 1, 0 if first else -1).reshape(
        (channels, batch * area) if first else (batch * area, channels)
    )
    samples = []
    for dim, size in enumerate(sizes):
        extent, gap = namespace_for(size).asarray(size).astype(grid.dtype), math.prod(maps.shape[dim + 3 :])
        found = _samples(grid[..., -1 - dim], extent, mode, padding_mode, align_corners)
        samples.append([(_offsets(at, extent, border, gap), weight) for at, weight in found])
    starts = along(namespace_for(batch, area).arange(batch) * area, 0, grid.ndim - 1)
    samples[0] = [(starts + offset, weight) for offset, weight in samples[0]]
    total = None
    for corner in itertools.product(*samples):
        offsets, weights = zip(*corner, strict=True)
        seen = xp.take(pixels, functools.reduce(operator.add, offsets), int(first), mode="clip")
        term = seen * xp.expand_dims(functools.reduce(operator.mul, weights), 0 if first else -1)
        total = term if total is None else total + term
    return xp.moveaxis(total, 0 if first else -1, 1)
