"""Small kernels that do to a head's rows what a script did to its logits, and others for their gradients."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from ...ir.kernel import Kernel
from ...ir.recipe import Recipe
from ...ir.value import Aval, aval_of


@functools.lru_cache(1024)
def packer(rows: tuple[Aval, ...], numbers: tuple[Aval, ...], axis: int, dtype: np.dtype) -> Kernel:
    """The kernel that puts rows side by side, and then numbers that broadcast against logits with this class `axis`."""
    shape = rows[0].shape[:-1]

    def column(x: Any) -> Any:
        x = jnp.moveaxis(jnp.expand_dims(x, range(len(shape) + 1 - x.ndim)), axis, -1)
        return jnp.broadcast_to(x, (*shape, 1))

    def pack(*given: Any) -> list[Any]:
        parts = [*given[: len(rows)], *map(column, given[len(rows) :])]
        return [jnp.concatenate([part.astype(dtype) for part in parts], -1)]

    packed = aval_of((*shape, sum(x.shape[-1] for x in rows) + len(numbers)), dtype)
    recipe = Recipe("pack_rows", packer, rows, numbers, axis, dtype)
    return Kernel("pack_rows", pack, [*rows, *numbers], (), [packed], recipe=recipe)


@functools.lru_cache(1024)
def selector(kernel: Kernel, rows: Aval) -> Kernel:
    """The kernel that picks the rows of those logits that a `Selecting` kernel picks."""
    form: Any = kernel.form
    picked = aval_of((*kernel.outputs[0].shape[:-1], rows.shape[-1]), rows.dtype)
    recipe = Recipe("select_rows", _selector_again, kernel.recipe, rows)
    return Kernel("select_rows", lambda *x: [form.pick(*x)], [rows, *kernel.inputs[1:]], (), [picked], recipe=recipe)


def _selector_again(recipe: Recipe, rows: Aval) -> Kernel:
    return selector(recipe.make(), rows)


@functools.lru_cache(1024)
def joiner(parts: Sequence[Aval], axis: int) -> Kernel:
    """The kernel that puts rows end to end."""
    shape = parts[0].shape
    whole = aval_of((*shape[:axis], sum(x.shape[axis] for x in parts), *shape[axis + 1 :]), parts[0].dtype)
    recipe = Recipe("join_rows", joiner, parts, axis)
    return Kernel("join_rows", lambda *given: [jnp.concatenate(given, axis)], parts, (), [whole], recipe=recipe)


@functools.lru_cache(1024)
def zeros(aval: Aval) -> Kernel:
    """The kernel that stands in for an operand on which no gradient depends."""
    recipe = Recipe("unneeded_operand", zeros, aval)
    return Kernel("zeros", lambda: [jnp.zeros(aval.shape, aval.dtype)], (), (), [aval], recipe=recipe)


@functools.cache
def summer(aval: Aval, count: int) -> Kernel:
    """The kernel that adds up some gradients, or passes one on."""
    recipe = Recipe("sum_of_gradients", summer, aval, count)
    return Kernel("add", lambda first, *rest: [sum(rest, first)], [aval] * count, (), [aval], recipe=recipe)
