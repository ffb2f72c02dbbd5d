"""What a module does when asked for a name that it does not define."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from . import _placeholders


def missing_from(module: str) -> Callable[[str], Any]:
    """A module `__getattr__`. It supplies a placeholder or imports a submodule, or else names the missing feature."""

    def find(name: str) -> Any:
        if name == "__path__" and _placeholders.has_submodules(module):
            return []
        if name.isidentifier() and not name.startswith("__"):
            if (placeholder := _placeholders.supply(module, name)) is not None:
                return placeholder
            if hasattr(sys.modules[module], "__path__") and importlib.util.find_spec(f"{module}.{name}"):
                return importlib.import_module(f"{module}.{name}")
        feature = f"torch{module.removeprefix('torchlike')}.{name}"
        raise AttributeError(f"module '{module}' has no attribute '{name}': torchlike does not implement {feature}")

    return find
