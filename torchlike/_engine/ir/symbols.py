"""Symbolic sizes that keep a record of what was assumed about them.

JAX proves `<` and `>` on a symbolic size, or raises. But it answers `==` with False, and `bool()` with True, whenever
it cannot tell, and a set or dict simply does not find such a key. An op would then take one branch for all sizes. So
the sizes of our own scopes put these questions to their scope, and a look-up by hash is refused.
"""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

from jax import export

# These are written for symbolic sizes: where they cannot tell that two are equal, they do what is right either way.
_AWARE = ("jax.", "weakref", f"{__name__.partition('.ir')[0]}.")
# What a formula may call, as JAX prints it.
FUNCTIONS: dict[str, Any] = {"floordiv": operator.floordiv, "mod": operator.mod, "max": max, "min": min}
_ORDERS = {"__ge__": ">=", "__gt__": ">", "__le__": "<=", "__lt__": "<"}
# These look a shape up in a table that compares keys whose hashes only partly agree. A hint must not answer there, or
# a symbolic type would now and then be given out for a real one.
_INTERNING = ("ShapedArray.__new__", "ShapedArray.to_tangent_aval", "ShapedArray.to_ct_aval")

_converting = threading.RLock()


def _after_fork() -> None:
    global _converting
    _converting = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Refusal(Exception):
    """Why something cannot be done with symbolic sizes."""


def is_aware(caller: FrameType) -> bool:
    """Whether the code of this frame is right whatever a symbolic size answers to `==`."""
    return bool(caller.f_globals.get("__name__", "").startswith(_AWARE))


def formula_of(size: Any) -> str:
    """A size as a Python expression."""
    return str(size).replace("^", "**")


def pattern_of(sizes: Sequence[int]) -> tuple[int, ...]:
    """For each size, the position of the first that equals it."""
    first: dict[int, int] = {}
    return tuple([first.setdefault(size, at) for at, size in enumerate(sizes)])


class Watched(export.SymbolicScope):
    """A scope that is asked about its sizes. JAX's caches tell scopes apart, so no trace is reused without guards."""

    def __init__(self, constraints: Sequence[str] = ()) -> None:
        super().__init__(constraints)
        size_type()

    def are_equal(self, size: Any, other: Any, proven: Callable[[Any, Any], bool], caller: FrameType) -> bool:
        """The answer to `size == other`. `proven` gives JAX's."""
        raise NotImplementedError

    def are_ordered(self, size: Any, relation: str, other: Any, proven: Callable[[Any, Any], bool]) -> bool:
        """The answer to a question such as `size < other`. `proven` gives JAX's, or raises."""
        return proven(size, other)

    def check_hash(self, caller: FrameType) -> None:
        """Raise unless this code may look a size up by its hash."""
        if not is_aware(caller):
            raise Refusal("it looks something up by a size that changes")


class Hinted(Watched):
    """Variables for some real sizes, which answer every question about the variables.

    A trace then takes the branches that it would take for those sizes. The `pattern` gives each size the position of
    its variable, so `s3` is the size at position 3. The trace is right for all sizes that fit it and pass the `guards`.
    """

    def __init__(self, hints: Sequence[int], pattern: Sequence[int]) -> None:
        super().__init__()
        variables = {at: export.symbolic_shape(f"s{at}", scope=self)[0] for at in set(pattern)}
        self.sizes = [variables[at] for at in pattern]
        # In order, since one may keep a later one from dividing by zero.
        self.guards: dict[str, bool] = {}
        self._values: dict[str, Any] = {**FUNCTIONS, **{f"s{at}": hints[at] for at in variables}}
        self._answers: dict[str, bool] = {}
        self._tracer: int | None = None

    def decide(self, size: Any, relation: str, other: Any) -> bool:
        """Whether the relation holds for the hints. That becomes a guard."""
        question = f"{formula_of(size)} {relation} {formula_of(other)}"
        if (answer := self._answers.get(question)) is None:
            answer = self._answers[question] = eval(question, self._values)
            self.guards[question if answer else f"not {question}"] = True
        return answer

    def pin(self, size: Any, caller: FrameType) -> int:
        """The real value of a size, for code that needs one. The trace then serves no other."""
        value: int = eval(formula_of(size), self._values)
        self.decide(size, "==", value)
        return value

    def are_equal(self, size: Any, other: Any, proven: Callable[[Any, Any], bool], caller: FrameType) -> bool:
        """Whether they are for the hints."""
        # JAX's other caches keep our sizes after a trace, and may compare them with real ones in the same way.
        if self._tracer != threading.get_ident() or caller.f_code.co_qualname in _INTERNING:
            return proven(size, other)
        return size is other or (self.can_compare(other) and self.decide(size, "==", other))

    def can_compare(self, other: Any) -> bool:
        """Whether this is a finite number, or a size of this scope."""
        if type(other) is size_type():
            return other.scope is self
        return isinstance(other, numbers.Real) and math.isfinite(other)

    @contextlib.contextmanager
    def answering(self) -> Iterator[None]:
        """The block in which hints answer `==` and `range(size)`."""
        with as_numbers():
            self._tracer = threading.get_ident()
            try:
                yield
            finally:
                self._tracer = None


@contextlib.contextmanager
def as_numbers() -> Iterator[None]:
    """A block in which a scope is asked to `pin` a size that is used as a number. Outside it, none must seem one."""
    kind = size_type()
    with _converting:
        is_outermost = "__index__" not in vars(kind)
        kind.__index__, kind.__float__ = _as_index, _as_float
        try:
            yield
        finally:
            if is_outermost:
                del kind.__index__, kind.__float__
                while _refused:
                    _refused.pop().__traceback__ = None


# JAX keeps each of these in a variable of the frame that caught it. Until a collection, that cycle would keep the whole
# stack alive, and with it tensors that would then be outputs of the program.
_refused: list[TypeError] = []


def _watcher(size: Any) -> Any:
    """Whatever is asked about a size: its scope, or the `watcher` that another's scope has been given."""
    return getattr(size.scope, "watcher", size.scope)


def _as_index(size: Any) -> int:
    # This is how JAX asks whether a size is symbolic.
    if not hasattr(scope := _watcher(size), "pin") or is_aware(caller := sys._getframe(1)):
        _refused.append(TypeError("a symbolic size cannot be interpreted as an integer"))
        raise _refused[-1]
    return scope.pin(size, caller)


def _as_float(size: Any) -> float:
    if not hasattr(scope := _watcher(size), "pin"):
        raise TypeError("a symbolic size is not a real number")
    return float(scope.pin(size, sys._getframe(1)))


@functools.cache
def size_type() -> Any:
    """JAX's class of sizes, changed to ask our scopes. Arithmetic gives that class, so a subclass would not do."""
    kind: Any = type(export.symbolic_shape("a")[0])
    proven, hashed, as_int, multiplied = kind.__eq__, kind.__hash__, kind.__int__, kind.__rmul__

    def equal(size: Any, other: Any) -> bool:
        if isinstance(scope := _watcher(size), Watched):
            return scope.are_equal(size, other, proven, sys._getframe(2))
        return proven(size, other)

    def checked_hash(size: Any) -> int:
        if isinstance(scope := _watcher(size), Watched):
            scope.check_hash(sys._getframe(1))
        return hashed(size)

    def ordered(own: Callable[[Any, Any], bool], relation: str) -> Callable[[Any, Any], bool]:
        def compare(size: Any, other: Any) -> bool:
            scope = _watcher(size)
            if type(other) is float and math.isinf(other) and isinstance(scope, Watched):
                return (other > 0) == relation.startswith("<")
            if type(scope) is Hinted and scope.can_compare(other):
                return scope.decide(size, relation, other)
            return scope.are_ordered(size, relation, other, own) if isinstance(scope, Watched) else own(size, other)

        return compare

    def times(size: Any, other: Any) -> Any:
        is_repeat = type(other) in (tuple, list) and hasattr(scope := _watcher(size), "pin")
        return other * scope.pin(size, sys._getframe(1)) if is_repeat else multiplied(size, other)

    def integer(size: Any) -> int:
        return scope.pin(size, sys._getframe(1)) if hasattr(scope := _watcher(size), "pin") else as_int(size)

    kind.__rmul__ = times
    kind.__eq__ = lambda size, other: equal(size, other)
    kind.__ne__ = lambda size, other: answer if (answer := equal(size, other)) is NotImplemented else not answer
    kind.__bool__ = lambda size: not equal(size, 0)
    kind.__hash__ = checked_hash
    kind.__int__ = integer
    for name, relation in _ORDERS.items():
        setattr(kind, name, ordered(getattr(kind, name), relation))
    return kind
