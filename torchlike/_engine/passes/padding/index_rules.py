"""The padding rules of primitives that address elements by position. Positions are always the true ones."""

from __future__ import annotations

import itertools
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.export import is_symbolic_dim

from .arrays import Frame, Part, plain, window
from .rules import bound, result_shape, rule
from .symbols import Refusal


def _compact_but(frame: Frame, part: Part, shape: tuple[Any, ...]) -> Part:
    """The part, compact along the axes whose size is about to change."""
    for axis, size in enumerate(part.shape):
        if size != shape[axis]:
            part = frame.arranged(part, axis, (size,))
    return part


def _like(part: Part, array: Any, shape: tuple[Any, ...]) -> Part:
    pairs = zip(part.shape, shape, part.blocks, strict=True)
    return Part(array, shape, tuple(blocks if old == new else (new,) for old, new, blocks in pairs))


@rule("slice")
def _slice(frame: Frame, equation: Any, part: Part) -> Part:
    shape, starts = result_shape(equation), equation.params["start_indices"]
    part = _compact_but(frame, part, shape)
    array = part.array
    for axis, stride in enumerate(equation.params["strides"] or [1] * len(shape)):
        array = window(array, axis, frame.true(starts[axis]), (frame.top(shape[axis]) - 1) * stride + 1)
        array = lax.slice_in_dim(array, 0, None, stride, axis)
    return _like(part, array, shape)


@rule("split")
def _split(frame: Frame, equation: Any, part: Part) -> list[Part]:
    axis, sizes = equation.params["axis"], equation.params["sizes"]
    part = frame.arranged(part, axis, (part.shape[axis],))
    starts = itertools.accumulate(sizes, initial=0)
    return [
        _like(part, window(part.array, axis, frame.true(start), frame.top(size)), var.aval.shape)
        for start, size, var in zip(starts, sizes, equation.outvars, strict=False)
    ]


def _clamped(frame: Frame, start: Part, size: Any, whole: Any) -> Any:
    return jnp.clip(jnp.asarray(start.array).astype("int32"), 0, frame.true(whole - size))


@rule("dynamic_slice")
def _dynamic_slice(frame: Frame, equation: Any, part: Part, *starts: Part) -> Part:
    shape = result_shape(equation)
    part = _compact_but(frame, part, shape)
    array = part.array
    for axis, (size, whole) in enumerate(zip(shape, part.shape, strict=True)):
        if size != whole:
            start = _clamped(frame, starts[axis], size, whole)
            if is_symbolic_dim(size):
                array = window(array, axis, start, frame.top(size))
            else:
                array = lax.dynamic_slice_in_dim(array, start, size, axis, allow_negative_indices=False)
    return _like(part, array, shape)


@rule("dynamic_update_slice")
def _dynamic_update(frame: Frame, equation: Any, part: Part, update: Part, *starts: Part) -> Part:
    part = _compact_but(frame, part, update.shape)
    for axis, size in enumerate(update.shape):
        update = frame.arranged(update, axis, part.blocks[axis] if size == part.shape[axis] else (size,))
    firsts = [_clamped(frame, *given) for given in zip(starts, update.shape, part.shape, strict=True)]
    partial = [axis for axis, size in enumerate(update.shape) if size != part.shape[axis]]
    if not any(is_symbolic_dim(update.shape[axis]) for axis in partial):
        return _like(part, lax.dynamic_update_slice(part.array, update.array, firsts), part.shape)
    # The update's own padding must not be written.
    new, inside = update.array, True
    for axis in partial:
        new = window(new, axis, -firsts[axis], part.array.shape[axis])
        place = lax.broadcasted_iota("int32", part.array.shape, axis) - firsts[axis]
        inside = inside & (place >= 0) & (place < frame.true(update.shape[axis]))
    return _like(part, jnp.where(inside, new, part.array), part.shape)


@rule("pad")
def _pad(frame: Frame, equation: Any, part: Part, fill: Part) -> Part:
    shape, widths = result_shape(equation), equation.params["padding_config"]
    changed = [axis for axis, width in enumerate(widths) if tuple(width) != (0, 0, 0)]
    for axis in changed:
        part = frame.arranged(part, axis, (part.shape[axis],))
    array = lax.pad(frame.masked(part, changed, fill.array), fill.array, [(0, 0, gap) for _, _, gap in widths])
    for axis in changed:
        array = window(array, axis, -frame.true(widths[axis][0]), frame.top(shape[axis]), fill.array)
    return _like(part, array, shape)


@rule("concatenate")
def _concatenate(frame: Frame, equation: Any, *parts: Part) -> Any:
    axis, arrays = equation.params["dimension"], [frame.compact(part).array for part in parts]
    sizes = [part.shape[axis] for part in parts]
    if not any(map(is_symbolic_dim, sizes[:-1])):
        return bound(equation, *arrays)
    result = parts[0].roomy
    if result is None or result.shape != frame.tops(result_shape(equation)):
        result = window(arrays[0], axis, 0, frame.top(sum(sizes)))
    for array, start in zip(arrays[1:], itertools.accumulate(sizes), strict=False):
        result = lax.dynamic_update_slice_in_dim(result, array, frame.true(start), axis, allow_negative_indices=False)
    return result


@rule("rev")
def _reverse(frame: Frame, equation: Any, part: Part) -> Any:
    array = bound(equation, frame.compact(part).array)
    for axis in equation.params["dimensions"]:
        array = window(array, axis, array.shape[axis] - frame.true(part.shape[axis]), array.shape[axis])
    return array


def _addresses(frame: Frame, part: Part, indices: Part, axes: Any, widths: Any) -> tuple[Any, Any]:
    """The indices of windows along these axes, clamped to the true sizes, and which of them needed no clamping."""
    given = frame.compact(indices).array
    given = given.astype(jnp.promote_types(given.dtype, "int32"))
    lasts = jnp.asarray([frame.true(part.shape[axis] - widths[axis]) for axis in axes], given.dtype)
    clamped = jnp.clip(given, 0, lasts)
    return clamped, clamped == given


def _roomy(frame: Frame, part: Part, widths: Any) -> tuple[Any, list[int]]:
    """The array, lengthened so that a padded window fits wherever the true one does, and the axes that needed it."""
    array = frame.compact(part).array
    axes = [axis for axis, width in enumerate(widths) if is_symbolic_dim(width) and width != part.shape[axis]]
    for axis in axes:
        array = window(array, axis, 0, array.shape[axis] + frame.top(widths[axis]))
    return array, axes


@rule("gather")
def _gather(frame: Frame, equation: Any, part: Part, indices: Part) -> Any:
    given = equation.params
    widths = given["slice_sizes"]
    places, inside = _addresses(frame, part, indices, given["dimension_numbers"].start_index_map, widths)
    if given["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        places = jnp.where(inside, places, -1)
    changes = {"slice_sizes": frame.tops(widths), "unique_indices": False, "indices_are_sorted": False}
    return bound(equation, _roomy(frame, part, widths)[0], places, **changes)


@rule("scatter", *(f"scatter{dash}{how}" for how in ("add", "mul", "min", "max") for dash in "-_"))
def _scatter(frame: Frame, equation: Any, part: Part, indices: Part, updates: Part) -> Any:
    numbers = equation.params["dimension_numbers"]
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    spanned = [axis for axis in range(len(part.shape)) if axis not in single]
    windows = dict(zip(spanned, numbers.update_window_dims, strict=True))
    widths = [updates.shape[windows[axis]] if axis in windows else 1 for axis in range(len(part.shape))]
    array, partial = _roomy(frame, part, widths)
    if partial and not equation.primitive.name.endswith("add"):
        raise Refusal("it overwrites part of an axis whose size changes")
    values = frame.masked(frame.compact(updates), [windows[axis] for axis in partial], 0)
    places, inside = _addresses(frame, part, indices, numbers.scatter_dims_to_operand_dims, widths)
    if equation.params["mode"] != lax.GatherScatterMode.CLIP:
        places = jnp.where(inside, places, -1)
    # Updates that are padding are sent out of range, where they are dropped.
    places = frame.masked(plain(places, indices.shape), range(places.ndim), -1)
    changes = {"mode": lax.GatherScatterMode.FILL_OR_DROP, "unique_indices": False, "indices_are_sorted": False}
    return lax.slice(bound(equation, array, places, values, **changes), [0] * array.ndim, frame.tops(part.shape))
