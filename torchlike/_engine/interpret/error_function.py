"""`erf` and `erfc`, which GELU needs and NumPy lacks. SciPy's are slow in float32, and slow to import.

The coefficients are minimax fits, lowest power first, with a relative error below 3e-7.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

# `atanh(erf(x)) / x` as a polynomial in `x * x`, for `x` up to 4. It only grows from there.
_ERF = (1.12837927, 0.102769052, -1.91816708e-4, -6.19802575e-4, 8.7646565e-5, -5.67046949e-6, 1.42000253e-7)
# `log(erfc(x) / t) + x * x` as a polynomial in `t = 2 / (2 + x)`, for `x` from 0 until the result underflows.
_ERFC = (
    *(-1.26521009, 0.993324861, 0.436451485, -0.223837966, 0.820505352),
    *(-1.73136289, 1.42734738, -0.530460963, 0.0732426042),
)


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


def erf(x: Any) -> Any:
    """The error function of float32 numbers."""
    return np.tanh(x * _polynomial(_ERF, x * x))


def erfc(x: Any) -> Any:
    """`1 - erf(x)` of float32 numbers, accurate in the tail too."""
    t = 2 / (2 + np.abs(x))
    tail = np.exp(_polynomial(_ERFC, t) - x * x)
    tail *= t
    return np.copysign(tail, x) + 2 * np.signbit(x).astype(np.float32)
