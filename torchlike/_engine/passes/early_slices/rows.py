"""The rows that views and kernels work on, and kernels that take a few out of an array or put them back."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...ir.forms import AlongClasses, Normalizing, Pointwise, Product, RowWise, Strided
from ...ir.kernel import Kernel
from ...ir.recipe import Recipe, Sized
from ...ir.value import Aval, aval_of

_INDEX = np.dtype(np.int32)
# Minus infinity may be a mask, so NaN and plus infinity count as this many of those.
_GRAVE = float(1 << 20)
_CACHED_KERNELS = 1024


def row_count(aval: Aval) -> int:
    """How many rows an array has."""
    return math.prod(aval.shape[:-1])


def with_rows(aval: Aval, count: int) -> Aval:
    """The type of some rows of an array. It keeps its rank, and so broadcasts as it did."""
    return aval_of((*[1] * (len(aval.shape) - 2), count, aval.shape[-1]), aval.dtype)


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides of a contiguous array."""
    return tuple(math.prod(shape[at + 1 :]) for at in range(len(shape)))


def row_operands(kernel: Kernel) -> tuple[int, ...]:
    """The operands whose rows give the result's, each its own or by broadcasting. Empty if the kernel mixes rows."""
    form = kernel.form
    if len(kernel.outputs) != 1 or len(shape := kernel.outputs[0].shape) < 2 or not kernel.inputs:
        return ()
    if isinstance(form, Pointwise):
        return tuple(at for at, aval in enumerate(kernel.inputs) if row_count(aval) > 1)
    if isinstance(form, Product | RowWise):
        return (form.operand if isinstance(form, RowWise) else 0,)
    given = kernel.inputs[0].shape
    if isinstance(form, Normalizing | AlongClasses):
        return (0,) if len(kernel.inputs) == 1 and form.axis == len(given) - 1 and shape[:-1] == given[:-1] else ()
    if isinstance(form, Strided) and not kernel.numbers and len(given) > 1 and shape[-1] == given[-1]:
        steps = zip(shape, form.strides, row_major(shape), strict=True)
        return (0,) if all(size == 1 or stride == plain for size, stride, plain in steps) else ()
    return ()


class Rows(NamedTuple):
    """Some of `total` rows: from the `first`, a grid with these `counts` and `strides`, outermost first."""

    total: int
    counts: tuple[int, ...]
    strides: tuple[int, ...]
    first: int


class Slice(NamedTuple):
    """A view as its `rows`, and as `strides` and an `offset` over an array of those rows alone."""

    rows: Rows
    strides: tuple[int, ...]
    offset: int


def slice_of(view: Kernel, numbers: Sequence[Any]) -> Slice | None:
    """What a view takes, if it leaves some rows out and has no axis that runs on from one row into the next."""
    if not isinstance(view.form, Strided) or not numbers or not view.outputs[0].size:
        return None
    whole, shape, strides = view.inputs[0], view.outputs[0].shape, list(view.form.strides)
    if len(whole.shape) < 2 or row_count(whole) > np.iinfo(_INDEX).max:
        return None
    width = whole.shape[-1]
    first, offset = divmod(numbers[0], width)
    moving = sorted((at for at, size in enumerate(shape) if size > 1 and strides[at]), key=lambda at: -strides[at])
    across = [at for at in moving if strides[at] % width == 0]
    if offset + sum((shape[at] - 1) * strides[at] for at in moving if at not in across) >= width:
        return None
    rows = Rows(
        row_count(whole), tuple(shape[at] for at in across), tuple(strides[at] // width for at in across), first
    )
    extent = 1
    for count, stride in zip(rows.counts[::-1], rows.strides[::-1], strict=True):
        if stride < extent:
            return None
        extent += (count - 1) * stride
    for at, stride in zip(across, row_major(rows.counts), strict=True):
        strides[at] = stride * width
    return Slice(rows, tuple(0 if size == 1 else x for size, x in zip(shape, strides, strict=True)), offset)


@functools.lru_cache(_CACHED_KERNELS)
def resized(kernel: Kernel, inputs: tuple[Aval, ...]) -> Kernel:
    """The same op for inputs with other rows. Its recipe has no trace of the old ones, so all lengths share it."""
    recipe = kernel.recipe
    if recipe.family is None or kernel.inputs not in recipe.arguments:
        made = Kernel(kernel.name, kernel.function, inputs, kernel.numbers, form=kernel.form)
    else:
        arguments = [inputs if part == kernel.inputs else part for part in recipe.arguments]
        made = Recipe(recipe.label, recipe.build, *arguments, target=recipe.target).make()
    made.origin = kernel.origin
    return made


def _size(size: Any) -> Any:
    return jnp.asarray(size).astype(_INDEX)


def _faults(x: Any, leading: tuple[int, ...]) -> Any:
    """For each row, how far it is from finite."""
    faults = jnp.where(jnp.isfinite(x), np.float32(0), jnp.where(x < 0, np.float32(1), np.float32(_GRAVE))).sum(-1)
    return jnp.broadcast_to(faults, leading).reshape(math.prod(leading))


@functools.lru_cache(_CACHED_KERNELS)
def locator(
    total: int,
    counts: tuple[int, ...],
    strides: tuple[int, ...],
    watched: tuple[Aval, ...] | None,
    leadings: tuple[tuple[int, ...], ...],
) -> Kernel:
    """The kernel from the first row's number to the numbers of all the rows to keep.

    A row that is left out has a zero gradient, and zero times NaN is NaN. So for a backward pass, arrays are `watched`,
    whose rows broadcast to the `leadings`, and the least finite of the other rows is kept too, as a witness. A second
    result then gives each row the place of its gradient. Rows with a NaN share the witness's, and the rest lie past it.
    """
    count = math.prod(counts)

    def locate(*given: Any) -> Sequence[Any]:
        *arrays, first = given
        grids = [lax.broadcasted_iota(_INDEX, counts, at) * _size(stride) for at, stride in enumerate(strides)]
        kept = sum(grids, first.astype(_INDEX)).reshape(count)
        if watched is None:
            return [kept]
        places = jnp.full(total, _size(count + 1)).at[kept].set(lax.iota(_INDEX, count), mode="clip")
        is_out = places > _size(count)
        faults = jnp.where(is_out, sum(map(_faults, arrays, leadings), np.float32(0)), -1)
        witness = lax.argmax(faults, 0, _INDEX)
        places = jnp.where((faults >= _GRAVE) | (lax.iota(_INDEX, total) == witness), _size(count), places)
        return lax.optimization_barrier([jnp.concatenate([kept, witness[None]]), places])

    sizes = [count] if watched is None else [count + 1, total]
    recipe = Recipe("locate_rows", locator, Sized(total), Sized(counts), Sized(strides), watched, Sized(leadings))
    outputs = [aval_of((size,), _INDEX) for size in sizes]
    return Kernel("locate_rows", locate, watched or (), [int], outputs, recipe=recipe)


@functools.lru_cache(_CACHED_KERNELS)
def taker(whole: Aval, leading: tuple[int, ...], kept: Aval) -> Kernel:
    """The kernel that takes the rows to keep from an array whose own broadcast to `leading`."""
    width, few = whole.shape[-1], with_rows(whole, kept.shape[0])

    def take(x: Any, numbers: Any) -> list[Any]:
        rows = jnp.broadcast_to(x, (*leading, width)).reshape(math.prod(leading), width)
        return [jnp.take(rows, numbers, axis=0, mode="clip").reshape(few.shape)]

    recipe = Recipe("take_rows", taker, whole, Sized(leading), kept)
    return Kernel("take_rows", take, [whole, kept], (), [few], recipe=recipe)


@functools.lru_cache(_CACHED_KERNELS)
def spreader(few: Aval, whole: Aval) -> Kernel:
    """The kernel from the gradient of the rows that were kept, and each row's place in it, to the whole gradient."""

    def spread(x: Any, places: Any) -> list[Any]:
        rows = jnp.pad(x.reshape(few.shape[-2:]), [(0, 1), (0, 0)])
        return [jnp.take(rows, places, axis=0, mode="clip").reshape(whole.shape)]

    inputs = [few, aval_of((row_count(whole),), _INDEX)]
    return Kernel("spread_rows", spread, inputs, (), [whole], recipe=Recipe("spread_rows", spreader, few, whole))
