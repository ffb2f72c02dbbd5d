"""Reading and writing with index tensors."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from ..._engine.ir.forms import Pointwise, Selecting
from ..._engine.ir.value import Aval
from ..._engine.passes.tiled_loss.logits import TiledLogits
from ..core import forms, rules
from ..core.define import Array, Check, Condition, Operand, Raw, Raws, op
from ..core.shapes import broadcast, check_expands
from ..core.xp import on_host, stop_gradient, updated, xp


def _in_bounds(input: Any, indices: Any) -> list[Condition]:
    return [
        Condition(
            (index >= -size) & (index < size),
            IndexError,
            f"index {{}} is out of bounds for dimension {dim} with size {size}",
            index,
        )
        for dim, (index, size) in enumerate(zip(indices, input.shape, strict=False))
        if index is not None
    ]


def _selection(indices: Any) -> tuple[Any, ...]:
    shapes = [index.shape for index in indices if index is not None]
    try:
        broadcast(*shapes)
    except RuntimeError:
        listed = ", ".join(str(list(shape)) for shape in shapes)
        raise IndexError(
            f"shape mismatch: indexing tensors could not be broadcast together with shapes {listed}"
        ) from None
    return tuple(slice(None) if index is None else index for index in indices)


def _sizes_indexed(input: Aval, *others: Aval, indices: Any) -> list[int]:
    return [size for size, index in zip(input.shape, indices, strict=False) if index is not None]


_BOUNDS = Check(("indices",), _in_bounds, _sizes_indexed)


def _of_some_rows(input: Aval, indices: Any) -> Any:
    if len(indices) == len(input.shape):
        return None if None in indices else forms.along(input, -1)

    def pick(array: Any, *given: Any) -> Any:
        remaining = iter(given)
        return array[_selection([None if index is None else next(remaining) for index in indices])]

    return Selecting(len(indices), pick)


@op(expose="none", widen=False, check=_BOUNDS, complex_gradients=True, form=_of_some_rows)
def index(input: Array, indices: Raws) -> Array:
    """`input[indices]`, where None keeps a whole dimension."""
    if isinstance(input, TiledLogits):
        *rows, labels = xp.broadcast_arrays(*indices)
        return input.some(rows).picked(labels % input.shape[-1]).reshape(labels.shape)
    return input[_selection(indices)]


@op(dtype=rules.first, expose="none", widen=False, check=_BOUNDS, autocast={"cuda": "widest"})
def index_put(input: Array, indices: Raws, values: Array, accumulate: bool) -> Array:
    """`input` with `values` written, or added, at `indices`."""
    selection = _selection(indices)
    # A broadcast constant gives the shape of the selection without touching the data.
    shape = xp.broadcast_to(xp.zeros((), bool), input.shape)[selection].shape
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values[0]
    try:
        check_expands(values.shape, shape)
    except RuntimeError:
        raise RuntimeError(
            f"shape mismatch: value tensor of shape {list(values.shape)} cannot be broadcast to indexing result of "
            f"shape {list(shape)}"
        ) from None
    if accumulate:
        return updated(input, selection, values, "add")
    return overwritten(input, selection, values)


def has_tangent(x: Any) -> bool:
    """Whether JAX may differentiate with respect to this array."""
    return not on_host() and bool(jnp.issubdtype(x.dtype, jnp.floating))


def overwritten(input: Any, selection: Any, values: Any) -> Any:
    """`input` with `values` set at `selection`. Values that share a place all get its gradient, as in PyTorch."""
    result = updated(stop_gradient(input), selection, stop_gradient(values))
    if not has_tangent(input):
        return result
    return with_tangent_of(result, updated(updated(input, selection, 0), selection, values, "add"))


@jax.custom_jvp
def with_tangent_of(value: Any, carrier: Any) -> Any:
    """`value`, which is differentiated as if it were `carrier`."""
    return value


with_tangent_of.defjvps(None, lambda tangent, *_: tangent)


@op(dtype=rules.first, expose="none", widen=False, complex_gradients=True, form=lambda: Pointwise())
def masked_fill(input: Array, mask: Raw, value: Operand) -> Array:
    """`input` with `value` wherever `mask` is true."""
    if mask.dtype.kind != "b":
        raise RuntimeError(f"masked_fill only supports boolean masks, but got mask with dtype {mask.dtype}")
    if value.ndim:
        raise RuntimeError(
            f"masked_fill only supports a 0-dimensional value tensor, but got {value.ndim} dimension(s)."
        )
    broadcast(input.shape, mask.shape)
    return xp.where(mask, value, input)
