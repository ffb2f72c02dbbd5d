"""The functions that only `torchlike.special` has."""

from __future__ import annotations

from . import rules
from .define import Array, Op, Operand, op
from .tangents import with_tangents
from .xp import special, xp


def _from_scipy(name: str, doc: str) -> Op:
    def function(input: Array) -> Array:
        return special(name)(input)

    function.__doc__ = doc
    return Op(function, rules.to_float, f"special_{name}", expose="none", pointwise=True)


entr = _from_scipy("entr", "`-input * log(input)`, and 0 at 0.")
i0e = _from_scipy("i0e", "The modified Bessel function of order 0, times `exp(-|input|)`.")
i1 = _from_scipy("i1", "The modified Bessel function of order 1.")
i1e = _from_scipy("i1e", "The modified Bessel function of order 1, times `exp(-|input|)`.")
log_ndtr = _from_scipy("log_ndtr", "The logarithm of the standard normal distribution function.")
ndtr = _from_scipy("ndtr", "The standard normal distribution function.")
ndtri = _from_scipy("ndtri", "The standard normal quantile function.")


@with_tangents(
    lambda t, _, x, y: t * xp.where((x == 0) & (y <= -1), 0, xp.log1p(y)), lambda t, _, x, y: t * (x / (1 + y))
)
def _x_log1p_y(x: Array, y: Array) -> Array:
    return xp.where((x == 0) & ~xp.isnan(y), 0, x * xp.log1p(y))


@op(dtype=rules.to_float, name="special_xlog1py", expose="none", pointwise=True)
def xlog1py(input: Operand, other: Operand) -> Array:
    """`input * log1p(other)`, and 0 where `input` is 0."""
    return _x_log1p_y(*xp.broadcast_arrays(input, other))
