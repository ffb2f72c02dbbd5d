"""Noticing a loop that keeps compiling, and saying why. This changes no result, so it may go by line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType

from ..ir.graph import Graph
from ..ir.kernel import Kernel
from ..location import Line, user_line, warn
from ..policy.programs import are_alike
from ..slowness import RecompileWarning

# Time is counted in runs: the graphs that have been handed to the cache.
MISSES_BEFORE_WARNING = 8
# Older compiles have paid for themselves, as when a sweep trains one model after another.
RECENT_RUNS = 400


@dataclass
class _Misses:
    """When the graphs run from one line missed the cache, and the kernels of the last."""

    runs: list[int] = field(default_factory=list)
    last: list[Kernel] = field(default_factory=list)


_misses: dict[Line, _Misses] = {}
_warned: set[CodeType] = set()


def _cause(before: list[Kernel], now: list[Kernel], obstacle: str) -> str:
    for old, new in zip(before, now, strict=False):
        if old is new:
            continue
        if old.name != new.name:
            return f"the ops differ: `{new.name}` at {new.origin} ran where `{old.name}` had run before."
        if old.inputs != new.inputs or old.outputs != new.outputs:
            was, is_now = (old.inputs, new.inputs) if old.inputs != new.inputs else (old.outputs, new.outputs)
            first, second = next((pair for pair in zip(was, is_now, strict=False) if pair[0] is not pair[1]), (0, 0))
            change = f"from {first} to {second}" if first else f"from {len(was)} to {len(is_now)} tensors"
            return (
                f"a shape or dtype changed: `{new.name}` at {new.origin} went {change}. "
                f"{obstacle and obstacle + ' '}Pad or bucket the inputs so that a few shapes recur."
            )
        return f"a constant argument of `{new.name}` at {new.origin} changed. Pass it as a tensor if it must vary."
    if len(before) != len(now):
        return f"the number of ops changed from {len(before)} to {len(now)}."
    return "the same ops were connected differently, or different results were kept."


def note_miss(graph: Graph, run: int, obstacle: Callable[[], str]) -> None:
    """Count a miss against the user's line, and warn once for each function whose lines miss too often.

    `obstacle()` says why the graph was not padded.
    """
    line = user_line()
    kernels = [step[0] for step in graph.steps]
    misses = _misses.setdefault(line, _Misses())
    before, misses.last = misses.last, kernels
    same_job = are_alike({kernel.name for kernel in kernels}, {kernel.name for kernel in before})
    misses.runs = [*(when for when in misses.runs if same_job and run - when < RECENT_RUNS), run]
    if len(misses.runs) >= MISSES_BEFORE_WARNING and line.code not in _warned:
        _warned.add(line.code)
        message = f"The loop at {line} keeps recompiling ({len(misses.runs)} times lately), because "
        warn(message + _cause(before, kernels, obstacle()), RecompileWarning)
