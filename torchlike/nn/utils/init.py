"""Making a layer without drawing its weights."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from ..modules.module import Module

__all__ = ["skip_init"]

M = TypeVar("M", bound=Module)


def skip_init(module_cls: type[M], *args: Any, device: Any = "cpu", **kwargs: Any) -> M:
    """The layer with weights of unspecified values, and no random numbers drawn. It must take a `device`."""
    if not issubclass(module_cls, Module):
        raise RuntimeError(f"Expected a Module; got {module_cls}")
    if not {"device", "kwargs"} & inspect.signature(module_cls).parameters.keys():
        raise RuntimeError("Module must support a 'device' arg to skip initialization")
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)
