"""Looking up rows of a table, and one-hot vectors."""

from __future__ import annotations

import jax

from . import dtypes, rules
from .define import Array, Check, Condition, Raw, op
from .xp import on_host, stop_gradient, updated, xp


def _check_lookup(input: Array, weight: Array) -> None:
    if input.dtype.name not in ("int64", "int32"):
        raise RuntimeError(
            "Expected tensor for argument #1 'indices' to have one of the following scalar types: Long, Int; "
            f"but got torch.{dtypes.from_numpy(input.dtype)._label}Tensor instead. Convert it with .long()."
        )
    if weight.ndim != 2:
        raise RuntimeError("'weight' must be 2-D")


def _rows_exist(input: Array, weight: Array) -> list[Condition]:
    _check_lookup(input, weight)
    count = weight.shape[0]
    message = f"index out of range in self: got {{}} for a table of {count} rows"
    return [Condition((input >= 0) & (input < count), IndexError, message, input)]


@jax.custom_jvp
def _with_gradient_scaled(x: Array, factor: Array) -> Array:
    return x


_with_gradient_scaled.defjvps(lambda tangent, _, x, factor: tangent * factor, None)


@op(expose="none", heavy=True, widen=False, check=Check(("input",), _rows_exist))
def embedding(input: Raw, weight: Array, padding_idx: int | None, scale_grad_by_freq: bool) -> Array:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient."""
    _check_lookup(input, weight)
    rows = xp.take(weight, input, 0, mode="clip")
    if on_host():
        return rows
    if scale_grad_by_freq:
        counts = updated(xp.zeros(len(weight), "int32"), input, 1, "add")
        rows = _with_gradient_scaled(rows, (1 / counts[input, None]).astype(rows.dtype))
    if padding_idx is not None:
        rows = xp.where(input[..., None] == padding_idx, stop_gradient(rows), rows)
    return rows


def _are_classes(tensor: Array, num_classes: int) -> list[Condition]:
    return [
        Condition(tensor >= 0, RuntimeError, "Class values must be non-negative. Got {}.", tensor),
        Condition(tensor < num_classes, RuntimeError, "Class values must be smaller than num_classes. Got {}.", tensor),
    ]


@op(dtype=rules.unchanged, expose="none", check=Check(("tensor",), _are_classes))
def one_hot(tensor: Array, num_classes: int) -> Array:
    """A new last dimension that is 1 at each index and 0 elsewhere."""
    return (tensor[..., None] == xp.arange(num_classes, dtype="int64")).astype("int64")
