"""What made a graph new, for a profile: how it differs from the most similar one that was compiled before it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from .._engine.ir.graph import Graph
from .._engine.ir.kernel import Kernel


class Cause(NamedTuple):
    """A kind of change, with the op at which it first showed and that op's line."""

    change: str
    op: str = ""
    origin: str = ""

    def __str__(self) -> str:
        return f"{self.change} `{self.op}` at {self.origin}" if self.op else self.change


FIRST = Cause("the first program at this line")
FEWER = Cause("fewer ops than before")
SAME = Cause("the same ops, connected in another way or with other results kept")


def _at(change: str, kernel: Kernel) -> Cause:
    return Cause(change, kernel.name, str(kernel.origin))


def alone(kernel: Kernel) -> Cause:
    """The cause of a program that holds one kernel."""
    return _at("a program of its own for", kernel)


def _among_the_same_ops(before: list[Kernel], now: list[Kernel]) -> Cause:
    for old, new in zip(before, now, strict=True):
        if old is not new:
            pairs = list(zip((*old.inputs, *old.outputs), (*new.inputs, *new.outputs), strict=False))
            if any(one.shape != other.shape for one, other in pairs):
                return _at("new sizes, first in", new)
            if any(one.dtype != other.dtype for one, other in pairs):
                return _at("another dtype, first in", new)
            return _at("another argument, first in", new)
    return SAME


class Novelty:
    """Remembers the last graph that needed compiling with each sequence of ops, and at each line."""

    def __init__(self) -> None:
        self._by_ops: dict[int, list[Kernel]] = {}
        self._by_line: dict[Hashable, list[Kernel]] = {}
        # A graph's `structure` is an object of its own, and holds none of its memory.
        self._last: tuple[Any, Cause] = None, FIRST

    def cause(self, graph: Graph, line: Hashable) -> Cause:
        """Why the graph that a line runs needs compiling. Asking again during that run gives the same answer."""
        if self._last[0] is not graph.structure:
            self._last = graph.structure, self._compared([step[0] for step in graph.steps], line)
        return self._last[1]

    def _compared(self, kernels: list[Kernel], line: Hashable) -> Cause:
        ops = hash(tuple(kernel.name for kernel in kernels))
        alike, before = self._by_ops.get(ops), self._by_line.get(line)
        self._by_ops[ops] = self._by_line[line] = kernels
        if before is None:
            return FIRST
        if alike is not None:
            return _among_the_same_ops(alike, kernels)
        others = (new for at, new in enumerate(kernels) if at >= len(before) or before[at].name != new.name)
        return next((_at("other ops, from", kernel) for kernel in others), FEWER)
