"""Symbolic sizes that keep a record of what was assumed about them.

JAX proves `<` and `>` on a symbolic size, or raises. But it answers `==` with False, and `bool()` with True, whenever
it cannot tell, and a set or dict simply does not find such a key. An op would then take one branch for all sizes. So
on our own sizes, each of those answers leaves a guard, and a look-up by hash is refused.
"""

from __future__ import annotations

import functools
import sys
from types import FrameType
from typing import Any

from jax import export

VARIABLES = ("a", "b", "c", "d", *(f"d{at}" for at in range(4, 4096)))
Ranges = tuple[tuple[int, int], ...]

# These are written for symbolic sizes: where they cannot tell that two are equal, they do what is right either way.
_AWARE = ("jax.", "weakref", f"{__name__.partition('.passes')[0]}.")


class Refusal(Exception):
    """Why a graph cannot be padded."""


class Symbols(export.SymbolicScope):
    """Variables within these ranges. What is traced with them is right only where none of the `guards` is zero.

    JAX's caches tell the sizes of two scopes apart, so no trace is reused without its guards.
    """

    def __init__(self, ranges: Ranges = ()) -> None:
        self.guards: set[str] = set()
        self._sizes: dict[str, Any] = {}
        pairs = zip(VARIABLES, ranges, strict=False)
        super().__init__([bound for name, (low, high) in pairs for bound in (f"{name} >= {low}", f"{name} <= {high}")])
        _watch_comparisons()

    def size(self, formula: str) -> Any:
        """The size for a formula: an integer if it has no variable."""
        if formula not in self._sizes:
            self._sizes[formula] = export.symbolic_shape(formula, scope=self)[0]
        return self._sizes[formula]


def surely_equal(first: Any, second: Any) -> bool:
    """Whether two sizes, or shapes, are equal at all values of the variables. It leaves no guard.

    This is for a shortcut: what follows from False must be right for equal sizes too.
    """
    return bool(first == second)


def _is_unaware(size: Any, caller: FrameType) -> bool:
    return type(size.scope) is Symbols and not caller.f_globals.get("__name__", "").startswith(_AWARE)


@functools.cache
def _watch_comparisons() -> None:
    """Arithmetic on sizes gives JAX's own class, never a subclass. Sizes of any other scope behave as before."""
    kind: Any = type(export.symbolic_shape("a")[0])
    equal, hashed = kind.__eq__, kind.__hash__

    def guarded_equal(size: Any, other: Any, caller: FrameType) -> bool:
        if equal(size, other):
            return True
        if _is_unaware(size, caller):
            other = int(other) if isinstance(other, float) and other.is_integer() else other
            if hasattr(other, "__index__") or (type(other) is kind and other.scope is size.scope):
                size.scope.guards.add(str(size - other))
        return False

    def refused_hash(size: Any) -> int:
        if _is_unaware(size, sys._getframe(1)):
            raise Refusal("it looks something up by a size that changes")
        return hashed(size)

    kind.__eq__ = lambda size, other: guarded_equal(size, other, sys._getframe(1))
    kind.__ne__ = lambda size, other: not guarded_equal(size, other, sys._getframe(1))
    kind.__bool__ = lambda size: not guarded_equal(size, 0, sys._getframe(1))
    kind.__hash__ = refused_hash
