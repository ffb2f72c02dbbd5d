"""The padding rules of primitives that put elements in order. Padding is made to rank last, and it loses every tie."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax.export import is_symbolic_dim

from .arrays import Frame, Part, window
from .rules import bound, neutral, rule


def _last_in_order(dtype: Any) -> Any:
    if jnp.issubdtype(dtype, jnp.complexfloating):
        return complex(jnp.nan, jnp.nan)
    return jnp.nan if jnp.issubdtype(dtype, jnp.floating) else neutral("min", dtype)


@rule("sort")
def _sort(frame: Frame, equation: Any, *operands: Part) -> Any:
    axis, count = equation.params["dimension"], equation.params["num_keys"]
    parts = list(map(frame.compact, operands))
    keys = [frame.masked(part, [axis], _last_in_order(part.array.dtype)) for part in parts[:count]]
    is_stable = equation.params["is_stable"] or is_symbolic_dim(parts[0].shape[axis])
    return bound(equation, *keys, *[part.array for part in parts[count:]], is_stable=is_stable)


@rule("top_k")
def _top(frame: Frame, equation: Any, part: Part) -> Any:
    axis, k = equation.params.get("axis", -1) % len(part.shape), frame.top(equation.params["k"])
    part, dtype = frame.compact(part), part.array.dtype
    if not is_symbolic_dim(part.shape[axis]) and k <= part.shape[axis]:
        return bound(equation, part.array, k=k)
    lowest, array = neutral("max", dtype), part.array
    # A processor without half precision converts each result, which may turn a NaN's sign.
    if is_float := jnp.issubdtype(dtype, jnp.floating):
        array = array.astype(jnp.promote_types(dtype, "float32"))
    array = window(frame.masked(part._replace(array=array), [axis], lowest), axis, 0, max(k, array.shape[axis]), lowest)
    if is_float:
        # Only a negative NaN ranks below minus infinity. Rows without one are spared it, for the sake of GPU kernels.
        is_padding = jnp.indices(array.shape, "int32", sparse=True)[axis] >= frame.true(part.shape[axis])
        array = jnp.where(is_padding & jnp.isnan(array).any(axis, keepdims=True), -jnp.nan, array)
    values, indices = bound(equation, array, k=k)
    return values.astype(dtype), indices
