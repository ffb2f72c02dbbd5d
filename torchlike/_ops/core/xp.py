"""The array namespace that ops are written against: `jax.numpy` in a program, and NumPy on the host."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ..._engine.interpret import error_function
from ..._engine.ir.rounding import may_fuse as may_fuse
from ..._engine.system.target import PLAIN, chosen, target
from ..._engine.system.target import on_accelerator as on_accelerator

T = TypeVar("T")


# JAX is the default, because it calls derivative rules long after the op itself has returned.
_backend: contextvars.ContextVar[Any] = contextvars.ContextVar("backend", default=jnp)
backend = _backend.get

# NumPy's error state is a context variable too. Entering a copy of a context costs a tenth of `np.errstate`.
HOST_CONTEXT = contextvars.Context()
HOST_CONTEXT.run(_backend.set, np)
HOST_CONTEXT.run(np.seterr, all="ignore")


class _Namespace:
    def __getattribute__(self, name: str) -> Any:
        return getattr(backend(), name)


xp: Any = _Namespace()


def on_numpy(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function with NumPy as `xp`, and with no warnings about overflows or NaNs."""
    return HOST_CONTEXT.copy().run(function, *arguments)


def converted(number: Any, dtype: np.dtype) -> np.ndarray:
    """A number as a 0-d NumPy array. One that does not fit wraps round, or becomes infinite."""
    return HOST_CONTEXT.copy().run(np.asarray(number).astype, dtype)


def on_host() -> bool:
    """Whether the op is running on NumPy arrays."""
    return backend() is np


def in_numpy() -> bool:
    """Whether the op is running on NumPy arrays, or being traced for the interpreter."""
    return on_host() or chosen.value == PLAIN


def on_cpu() -> bool:
    """Whether the op is being traced for XLA's CPU backend."""
    return not on_host() and target() == "cpu"


def stop_gradient(x: Any) -> Any:
    """The same values, as a constant for differentiation."""
    return x if on_host() else jax.lax.stop_gradient(x)


def special(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, or its JAX twin."""
    return functools.partial(_special_on_host, name) if on_host() else getattr(jax.scipy.special, name)


def _special_on_host(name: str, *arrays: Any) -> Any:
    if name in ("erf", "erfc") and arrays[0].dtype == np.float32:
        return getattr(error_function, name)(*arrays)
    import scipy.special  # Slow to import, and seldom needed.

    return getattr(scipy.special, name)(*arrays)


_HOST_UPDATES: dict[str, np.ufunc] = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


def updated(x: Any, index: Any, values: Any, how: str = "set") -> Any:
    """A copy of `x` with `values` set at `index`, or combined there by "add", "multiply", "min" or "max"."""
    if not on_host():
        return getattr(jnp.asarray(x).at[index], how)(values)
    result = np.array(x)
    if how == "set":
        result[index] = values
    else:
        _HOST_UPDATES[how].at(result, index, values)
    return result


def with_slope(slope: Callable[[Any, Any], Any]) -> Callable[[Callable[[Any], Any]], Callable[[Any], Any]]:
    """Give a pointwise function of one array the derivative `slope(x, result)`, where PyTorch's differs from JAX's."""

    def decorate(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        custom = jax.custom_jvp(function)
        custom.defjvps(lambda tangent, result, x: tangent * slope(x, result))
        return functools.wraps(function)(lambda x: function(x) if on_host() else custom(x))

    return decorate
