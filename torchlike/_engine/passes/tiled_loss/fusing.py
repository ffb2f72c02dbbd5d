"""One kernel for a head, all that is done to its logits, and one use of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from ...ir.kernel import Kernel
from ...ir.recipe import Recipe
from ...ir.value import Aval, aval_of
from .logits import TiledLogits


class Stage(NamedTuple):
    """A head or a kernel after it, and the places of its operands.

    At `places` it takes logits, of which a head takes none. Those `by_row` are columns of the rows: a head's input, or
    one number for each row. The rest are `shared` by all rows, and `axes` has the axis of classes of each, or None for
    one number. The first is a head's matrix. If that is `transposed`, it is given as it is stored.
    """

    kernel: Any
    places: tuple[int, ...]
    by_row: tuple[int, ...]
    shared: tuple[int, ...]
    axes: tuple[int | None, ...]
    transposed: bool = False
    normalizes: bool = False

    def operands(self) -> list[Aval]:
        """The types of the shared operands."""
        given = [self.kernel.inputs[at] for at in self.shared]
        return [aval_of(given[0].shape[::-1], given[0].dtype), *given[1:]] if self.transposed else given

    def widths(self) -> list[Any]:
        """How many columns of the rows each operand `by_row` takes."""
        return [1 if self.places else self.kernel.inputs[at].shape[-1] for at in self.by_row]


def _applied(stages: Sequence[Stage], columns: Sequence[Any], shared: Sequence[Any], stack: list[Any]) -> Any:
    """Each stage takes its logits off the stack, and leaves its own. `shared` has its operands, then its numbers."""
    remaining, parts = iter(shared), iter(columns)
    for stage in stages:
        kernel, given = stage.kernel, {at: stack.pop() for at in reversed(stage.places)}
        given |= {at: next(parts).astype(kernel.inputs[at].dtype) for at in stage.by_row}
        given |= {at: next(remaining) for at in stage.shared}
        numbers = [next(remaining) for _ in kernel.numbers]
        if stage.normalizes:
            stack.append(given[0].astype(kernel.outputs[0].dtype))
        elif stage.places:
            stack += kernel.function(*map(given.get, sorted(given)), *numbers)
        else:
            (rows,), matrix = stage.by_row, stage.shared[0]
            given[rows] = jnp.expand_dims(given[rows], range(len(kernel.inputs[rows].shape) - 2))
            given[matrix] = given[matrix].T if stage.transposed else given[matrix]
            (logits,) = kernel.function(*map(given.get, sorted(given)), *numbers)
            stack.append(logits.reshape(logits.shape[-2:]))
    return stack.pop()


def _shared(stages: Sequence[Stage], arrays: Any, numbers: Any, doubles: bool) -> tuple[list[Any], list[int | None]]:
    """The operands and numbers of the stages, taken from two iterators, and their axes of classes."""
    shared, axes = [], list[int | None]()
    for stage in stages:
        for at, axis in enumerate(stage.axes):
            array = next(arrays)
            is_matrix = at == 0 and not stage.places
            shared.append(array if is_matrix else array.reshape(() if axis is None else (-1,)))
            axes.append(axis if axis is None else axis ^ stage.transposed if is_matrix else 0)
        for kind in stage.kernel.numbers:
            shared.append(next(numbers).astype(np.dtype(kind) if doubles or kind is int else np.float32))
            axes.append(None)
    return shared, axes


@functools.lru_cache(1024)
def fused(stages: tuple[Stage, ...], use: Kernel, hidden: Aval, axis: int) -> Kernel:
    """The kernel that gives what `use` does. It takes the head's rows, the stages' operands, and those of `use`."""
    inputs = [hidden, *(aval for stage in stages for aval in stage.operands()), *use.inputs[1:]]
    kinds = [*(kind for stage in stages for kind in stage.kernel.numbers), *use.numbers]
    end = next((at + 1 for at, stage in enumerate(stages) if stage.normalizes), None)
    before, after = stages[:end], () if end is None else stages[end - 1 :]
    dtypes = {stage.kernel.outputs[0].dtype for stage in stages}
    doubles, narrow = np.dtype(np.float64) in dtypes, np.dtype(np.float16) in dtypes
    widths = [width for stage in stages for width in stage.widths()]

    def scores(rows: Any, shared: Sequence[Any]) -> Any:
        return _applied(before, lax.split(rows, widths, 1) if len(widths) > 1 else [rows], shared, [])

    def finished(shared: Sequence[Any], x: Any) -> Any:
        return _applied(after, (), shared, [x])

    def function(*given: Any) -> Sequence[Any]:
        arrays, numbers = iter(given[1 : len(inputs)]), iter(given[len(inputs) :])
        shared, axes = _shared(before, arrays, numbers, doubles)
        finish = functools.partial(finished, _shared(after, arrays, numbers, doubles)[0]) if after else None
        rows, seen = given[0].reshape(math.prod(hidden.shape[:-1]), hidden.shape[-1]), use.inputs[0]
        logits = TiledLogits(seen.shape, seen.dtype, axis, rows, shared, tuple(axes), scores, narrow, finish)
        return use.function(logits, *arrays, *numbers)

    parts = tuple(stage._replace(kernel=stage.kernel.recipe) for stage in stages)
    recipe = Recipe("tiled", _fused_again, parts, use.recipe, hidden, axis)
    kernel = Kernel(f"tiled_{use.name}", function, inputs, kinds, use.outputs, recipe=recipe)
    kernel.origin = use.origin
    return kernel


def _fused_again(stages: Sequence[Stage], use: Recipe, hidden: Aval, axis: int) -> Kernel:
    return fused(tuple(stage._replace(kernel=stage.kernel.make()) for stage in stages), use.make(), hidden, axis)
