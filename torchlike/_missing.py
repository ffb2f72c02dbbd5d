"""The error for a name that PyTorch has and torchlike lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def missing_from(module: str) -> Callable[[str], Any]:
    """A module `__getattr__` that names the missing feature."""

    def refuse(name: str) -> Any:
        feature = f"torch{module.removeprefix('torchlike')}.{name}"
        raise AttributeError(f"module '{module}' has no attribute '{name}': torchlike does not implement {feature}")

    return refuse
