"""Pointwise functions of one tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..core import dtypes, rules
from ..core.define import Array, Op, Scalar, op
from ..core.denormals import exponentials, inverse, logarithm, ratio, square_root, times
from ..core.tangents import with_tangents
from ..core.xp import on_host, special, with_slope, xp
from .arithmetic import over_number, quotient
from .powers import inverse_root
from .selection import larger


def no_bool(name: str, operands: Sequence[dtypes.Typed]) -> dtypes.dtype:
    """Promotion that must not end in bool."""
    result = rules.promoted(name, operands)
    if result is dtypes.bool:
        raise NotImplementedError(f"\"{name}\" not implemented for 'Bool': boolean tensors are not supported")
    return result


def _bool_to_long(name: str, operands: Sequence[dtypes.Typed]) -> dtypes.dtype:
    return dtypes.result_type([*operands, (dtypes.int64, dtypes.NUMBER)])


def _unary(name: str, doc: str, formula: Callable[[Any], Any] | None = None, alias: str = "", **options: Any) -> Op:
    """An op that applies `formula`, by default NumPy's function of the same name. Integers become floats."""

    def function(input: Array) -> Array:
        return (formula or getattr(xp, name))(input)

    function.__doc__ = doc
    options = {"dtype": rules.to_float, "inplace": True, "pointwise": True, **options}
    return Op(function, name=name, aliases=(alias,) if alias else (), **options)


def _rounding(name: str, doc: str, alias: str = "") -> Op:
    return _unary(name, doc, lambda x: x if x.dtype.kind in "iu" else getattr(xp, name)(x), alias, dtype=no_bool)


def _sign(x: Any) -> Any:
    # The sign of NaN is 0.
    return x if x.dtype.kind == "b" else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


def _sgn(x: Any) -> Any:
    return xp.sign(x) if x.dtype.kind == "c" else _sign(x)


@with_slope(lambda x, result: _sign(x))
def _real_magnitude(x: Any) -> Any:
    return xp.abs(x)


def magnitude(x: Any) -> Any:
    """`|x|`, with slope 0 at 0."""
    return xp.abs(x) if x.dtype.kind == "c" else _real_magnitude(x)


@with_slope(lambda x, result: result * (1 - result))
def logistic(x: Any) -> Any:
    """`1 / (1 + exp(-x))`."""
    return 1 / (1 + xp.exp(-x))


@with_tangents(lambda t, result, x: times(t, result))
def _exponential(x: Any) -> Any:
    return exponentials(x)


@with_tangents(lambda t, result, x: times(t, result) * (1 - result))
def _probability(x: Any) -> Any:
    return logistic(x) if x.dtype.kind == "c" else inverse(1 + xp.exp(-x))


@with_slope(lambda x, result: logistic(x))
def log1p_exp(x: Any) -> Any:
    """`log(1 + exp(x))`, without overflow."""
    return larger(x, 0) + xp.log1p(xp.exp(-xp.abs(x)))


@with_tangents(lambda t, result, x: xp.where(result <= 0, 0, t))
def _rectified(x: Any) -> Any:
    return larger(x, 0)


# Newer versions of JAX give NaN below -1.
@with_slope(lambda x, result: 1 / xp.sqrt(x * x - 1))
def _inverse_cosh(x: Any) -> Any:
    return xp.acosh(x)


def _sinc(x: Any) -> Any:
    # Newer versions of JAX give 0 at an infinity. The term is zero anywhere else.
    return xp.sinc(x) + xp.sin(xp.where(xp.isinf(x), x, 0))


def _special(name: str) -> Callable[[Any], Any]:
    return lambda x: special(name)(x)


def _logarithm(base: int) -> Callable[[Any], Any]:
    @with_slope(lambda x, result: 1 / (x * math.log(base)))
    def to_base(x: Any) -> Any:
        result = getattr(xp, f"log{base}")(x)
        # XLA scales the natural logarithm, which misses the whole numbers that `ceil` and `floor` depend on.
        return result if on_host() else xp.where(xp.power(base, xp.round(result)) == x, xp.round(result), result)

    return lambda x: logarithm(x, to_base, base)


def _trigamma(x: Any) -> Any:
    # JAX's is only right for positive arguments, so the rest are reflected.
    direct = special("polygamma")(1, xp.where(x < 0.5, 1 - x, x))
    return xp.where(x < 0.5, (math.pi / xp.sin(math.pi * x)) ** 2 - direct, direct)


@with_slope(lambda x, result: _trigamma(x))
def _digamma(x: Any) -> Any:
    return xp.where(x == 0, xp.copysign(xp.inf, -x), special("digamma")(x))


@with_slope(lambda x, result: _digamma(x))
def _log_gamma(x: Any) -> Any:
    return xp.where(xp.isinf(x), xp.inf, special("gammaln")(x))


@with_slope(lambda x, result: special("i1")(x))
def _bessel(x: Any) -> Any:
    return special("i0")(x)


abs = _unary("abs", "The absolute value.", magnitude, "absolute", dtype=no_bool, complex_gradients=True)
sign = _unary("sign", "-1, 0 or 1.", _sign, dtype=rules.promoted)
sgn = _unary("sgn", "`sign`, extended to complex numbers.", _sgn, dtype=rules.promoted)
square = _unary(
    "square", "`input ** 2`.", lambda x: x**2, dtype=_bool_to_long, grad_name="PowBackward0", autocast={"cuda": "float"}
)
sqrt = _unary("sqrt", "The square root.", square_root, saves="result")
rsqrt = _unary("rsqrt", "`1 / sqrt(input)`.", inverse_root, saves="result", autocast={"cuda": "float"})
reciprocal = _unary(
    "reciprocal",
    "`1 / input`.",
    lambda x: ratio(xp.ones_like(x), x, quotient),
    saves="result",
    autocast={"cuda": "float"},
)

floor = _rounding("floor", "Round down.")
ceil = _rounding("ceil", "Round up.")
trunc = _rounding("trunc", "Round toward zero.", "fix")
frac = _unary("frac", "The fractional part, with its sign.", lambda x: x - xp.trunc(x), dtype=rules.promoted_float)

exp = _unary("exp", "`e ** input`.", _exponential, saves="result", autocast={"cuda": "float"}, complex_gradients=True)
exp2 = _unary("exp2", "`2 ** input`.", lambda x: xp.power(2, x), saves="result")
expm1 = _unary("expm1", "`exp(input) - 1`, accurate near 0.", saves="result", autocast={"cuda": "float"})
log = _unary("log", "The natural logarithm.", logarithm, autocast={"cuda": "float"}, complex_gradients=True)
log2 = _unary("log2", "The logarithm to base 2.", _logarithm(2), autocast={"cuda": "float"})
log10 = _unary("log10", "The logarithm to base 10.", _logarithm(10), autocast={"cuda": "float"})
log1p = _unary("log1p", "`log(1 + input)`, accurate near 0.", grad_name="Log1PBackward0", autocast={"cuda": "float"})

sin = _unary("sin", "The sine.")
cos = _unary("cos", "The cosine.")
tan = _unary("tan", "The tangent.", saves="result", autocast={"cuda": "float"})
asin = _unary("asin", "The inverse sine.", alias="arcsin", autocast={"cuda": "float"})
acos = _unary("acos", "The inverse cosine.", alias="arccos", autocast={"cuda": "float"})
atan = _unary("atan", "The inverse tangent.", alias="arctan")
sinh = _unary("sinh", "The hyperbolic sine.", autocast={"cuda": "float"})
cosh = _unary("cosh", "The hyperbolic cosine.", autocast={"cuda": "float"})
tanh = _unary("tanh", "The hyperbolic tangent.", saves="result")
asinh = _unary("asinh", "The inverse hyperbolic sine.", alias="arcsinh")
acosh = _unary("acosh", "The inverse hyperbolic cosine.", _inverse_cosh, alias="arccosh")
atanh = _unary("atanh", "The inverse hyperbolic tangent.", alias="arctanh")
sinc = _unary("sinc", "`sin(pi * input) / (pi * input)`, and 1 at 0.", _sinc)
deg2rad = _unary("deg2rad", "Degrees as radians.", lambda x: x * (math.pi / 180))
rad2deg = _unary("rad2deg", "Radians as degrees.", lambda x: x * (180 / math.pi))

sigmoid = _unary("sigmoid", "`1 / (1 + exp(-input))`.", _probability, saves="result")
relu = _unary("relu", "`max(input, 0)`.", _rectified, dtype=no_bool, saves="result", widen=False)
erf = _unary("erf", "The error function.", _special("erf"))
erfc = _unary("erfc", "`1 - erf(input)`, accurate for large inputs.", _special("erfc"))
erfinv = _unary("erfinv", "The inverse of `erf`.", _special("erfinv"), autocast={"cuda": "float"})
lgamma = _unary("lgamma", "The logarithm of the gamma function's magnitude.", _log_gamma)
digamma = _unary("digamma", "The derivative of `lgamma`.", _digamma)
i0 = _unary("i0", "The modified Bessel function of the first kind, of order 0.", _bessel)


@op(dtype=no_bool, inplace=True, pointwise=True)
def round(input: Array, *, decimals: int = 0) -> Array:
    """Round to `decimals` places. Halves go to the even neighbour."""
    if input.dtype.kind in "iu":
        if decimals:
            raise NotImplementedError('"round" with decimals is not implemented for integer tensors')
        return input
    if decimals < 0:
        return xp.round(over_number(input, 10.0**-decimals)) * 10.0**-decimals
    return over_number(xp.round(input * 10.0**decimals), 10.0**decimals) if decimals else xp.round(input)


@op(dtype=rules.to_float, inplace=True, pointwise=True)
def logit(input: Array, eps: Scalar | None = None) -> Array:
    """`log(input / (1 - input))`, with the input first clamped to `[eps, 1 - eps]`."""
    if eps is not None:
        input = xp.where(input < eps, eps, xp.where(input > 1 - eps, 1 - eps, input))
    return _log_odds(input)


@with_slope(lambda x, result: xp.where((x < 0) | (x > 1), xp.nan, 1 / (x * (1 - x))))
def _log_odds(x: Any) -> Any:
    return xp.log(x / (1 - x))
