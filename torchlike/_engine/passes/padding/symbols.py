"""The variables of a padded program, and the guards that comparing them leaves."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

from jax import export

from ...ir.symbols import Refusal as Refusal
from ...ir.symbols import Watched, is_aware

VARIABLES = ("a", "b", "c", "d", *(f"d{at}" for at in range(4, 4096)))
Ranges = tuple[tuple[int, int], ...]


class Symbols(Watched):
    """Variables within these ranges. What is traced with them is right only where none of the `guards` is zero."""

    def __init__(self, ranges: Ranges = ()) -> None:
        self.guards: set[str] = set()
        self._sizes: dict[str, Any] = {}
        pairs = zip(VARIABLES, ranges, strict=False)
        super().__init__([bound for name, (low, high) in pairs for bound in (f"{name} >= {low}", f"{name} <= {high}")])

    def size(self, formula: str) -> Any:
        """The size for a formula: an integer if it has no variable."""
        if formula not in self._sizes:
            self._sizes[formula] = export.symbolic_shape(formula, scope=self)[0]
        return self._sizes[formula]

    def are_equal(self, size: Any, other: Any, proven: Callable[[Any, Any], bool], caller: FrameType) -> bool:
        """Whether they always are. If not, code that takes them for different leaves a guard."""
        if proven(size, other):
            return True
        if not is_aware(caller):
            other = int(other) if isinstance(other, float) and other.is_integer() else other
            if other.scope is self if type(other) is type(size) else hasattr(other, "__index__"):
                self.guards.add(str(size - other))
        return False


def surely_equal(first: Any, second: Any) -> bool:
    """Whether two sizes, or shapes, are equal at all values of the variables. It leaves no guard.

    This is for a shortcut: what follows from False must be right for equal sizes too.
    """
    return bool(first == second)
