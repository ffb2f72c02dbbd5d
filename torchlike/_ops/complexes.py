"""The parts of complex numbers."""

from __future__ import annotations

import math

from . import rules
from .define import Array, op
from .xp import stop_gradient, xp

# The ops whose gradients are known to hold for complex operands. A derivative rule written for reals may not.
DIFFERENTIABLE_WHEN_COMPLEX = frozenset([
    "abs", "add", "angle", "bmm", "cast", "cat", "clone", "complex", "conjugate", "constant_pad_nd", "einsum", "exp",
    "flip", "fourier", "imaginary_part", "index", "log", "masked_fill", "matmul", "mean", "mm", "mul", "neg", "polar",
    "pow", "real_part", "repeat", "roll", "rsub", "stack", "sub", "sum", "true_divide", "where",
])  # fmt: skip


@op(expose="none", pointwise=True)
def real_part(input: Array) -> Array:
    """The real parts of a complex tensor."""
    return xp.real(input)


@op(expose="none", pointwise=True)
def imaginary_part(input: Array) -> Array:
    """The imaginary parts of a complex tensor."""
    return xp.imag(input)


@op(expose="none", pointwise=True)
def conjugate(input: Array) -> Array:
    """The conjugates of a complex tensor."""
    return xp.conj(input)


@op(dtype=rules.to_float, pointwise=True)
def angle(input: Array) -> Array:
    """The angle in the complex plane: pi for a negative real number."""
    if input.dtype.kind == "c":
        # The slope at 0 is 0, not NaN.
        return xp.where(input == 0, xp.angle(stop_gradient(input)), xp.angle(xp.where(input == 0, 1, input)))
    return xp.where(xp.isnan(input), xp.nan, (input < 0).astype(input.dtype) * math.pi)


@op(dtype=rules.same_float, expose="function", pointwise=True)
def complex(real: Array, imag: Array) -> Array:
    """Complex numbers from their parts."""
    return real + 1j * imag


@op(dtype=rules.same_float, expose="function", pointwise=True)
def polar(abs: Array, angle: Array) -> Array:
    """Complex numbers from their magnitudes and angles."""
    return complex(abs * xp.cos(angle), abs * xp.sin(angle))
