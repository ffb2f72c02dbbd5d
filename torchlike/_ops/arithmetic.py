"""The four operations."""

from __future__ import annotations

from typing import Any

from . import rules
from .define import Array, Operand, Raw, op
from .xp import xp


def _scaled(other: Any, alpha: Any) -> Any:
    if alpha is None:
        return other
    if alpha.dtype.kind == "f" and other.dtype.kind in "biu":
        raise RuntimeError("For integral input tensors, argument alpha must not be a floating point number.")
    return other * alpha.astype(other.dtype)


def no_bool_subtraction(name: str, operands: Any) -> Any:
    """Promotion, for ops that subtract."""
    if any(kind._numpy.kind == "b" for kind, _ in operands):
        raise RuntimeError(
            "Subtraction, the `-` operator, with a bool tensor is not supported. "
            "To invert a mask, use `~` or logical_not(); for the difference of two masks, `^`."
        )
    return rules.promoted(name, operands)


@op(inplace=True, pointwise=True)
def add(input: Operand, other: Operand, *, alpha: Raw | None = None) -> Array:
    """`input + alpha * other`."""
    return input + _scaled(other, alpha)


@op(dtype=no_bool_subtraction, inplace=True, pointwise=True, aliases=("subtract",))
def sub(input: Operand, other: Operand, *, alpha: Raw | None = None) -> Array:
    """`input - alpha * other`."""
    return input - _scaled(other, alpha)


@op(dtype=no_bool_subtraction, expose="function", pointwise=True, grad_name="RsubBackward1")
def rsub(input: Operand, other: Operand, *, alpha: Raw | None = None) -> Array:
    """`other - alpha * input`."""
    return other - _scaled(input, alpha)


@op(inplace=True, pointwise=True, aliases=("multiply",))
def mul(input: Operand, other: Operand) -> Array:
    """The elementwise product."""
    return input * other


@op(dtype=rules.to_float, inplace=True, pointwise=True, grad_name="DivBackward0")
def true_divide(input: Operand, other: Operand) -> Array:
    """The elementwise quotient, in floating point."""
    return input / other


@op(inplace=True, pointwise=True, aliases=("negative",))
def neg(input: Array) -> Array:
    """`-input`."""
    if input.dtype.kind == "b":
        raise RuntimeError("Negation, the `-` operator, on a bool tensor is not supported. To invert a mask, use `~`.")
    return xp.negative(input)
