"""Hints for PyTorch's compiler. Python always runs as written here, so none of them has anything to change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ._functions.settings import _compile as compile
from ._missing import missing_from as _missing_from

__all__ = [
    "allow_in_graph", "assume_constant_result", "compile", "cudagraph_mark_step_begin", "disable", "is_compiling",
    "is_dynamo_compiling", "is_exporting", "reset",
]  # fmt: skip
__getattr__ = _missing_from(__name__)

_T = TypeVar("_T")


def is_compiling() -> bool:
    """False: no Python code is ever traced, and every value can be read."""
    return False


is_dynamo_compiling = is_exporting = is_compiling


def allow_in_graph(fn: _T) -> _T:
    """The function itself."""
    return fn


assume_constant_result = allow_in_graph


def disable(fn: Callable[..., Any] | None = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """The function itself, whose Python runs at every call. Also works as a decorator with options."""
    return allow_in_graph if fn is None else fn


def reset() -> None:
    """Do nothing: a compiled program never goes stale."""


def cudagraph_mark_step_begin() -> None:
    """Do nothing: one step never overwrites the results of another."""
