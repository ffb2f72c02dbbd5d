"""Helpers for functions that take part in the `__torch_function__` protocol of Tensor's subclasses."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ._missing import missing_from as _missing_from
from ._tensor import overriding as _overriding
from ._tensor.tensor import Tensor as _Tensor

__all__ = [
    "handle_torch_function", "has_torch_function", "has_torch_function_unary", "has_torch_function_variadic",
    "is_tensor_like",
]  # fmt: skip
__getattr__ = _missing_from(__name__)


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether any of the arguments would take over a call."""
    return bool(_overriding.overriding_types(relevant_args))


def has_torch_function_variadic(*args: Any) -> bool:
    """`has_torch_function`, with the arguments given one by one."""
    return has_torch_function(args)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Let the relevant arguments answer a call of `public_api`."""
    return _overriding.dispatch(public_api, _overriding.overriding_types(relevant_args), args, kwargs)


def is_tensor_like(inp: Any) -> bool:
    """Whether an object is a tensor, or defines `__torch_function__`."""
    return isinstance(inp, _Tensor) or hasattr(inp, "__torch_function__")
