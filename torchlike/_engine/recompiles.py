"""Noticing a loop that keeps compiling, and saying why."""

from __future__ import annotations

from types import CodeType

from .graph import Graph
from .kernel import Kernel
from .location import Line, user_line, warn
from .stats import COUNTS

COMPILES_BEFORE_WARNING = 8
# Older compiles have paid for themselves, as when a sweep trains one model after another.
RECENT_EXECUTIONS = 400
# Graphs that share fewer of their kinds of op than this are different jobs through one line, and not a loop.
SHARED_OPS = 0.7

# For each line, the execution count at each of its recent compiles, and the kernels of the last one.
_last: dict[Line, tuple[list[int], list[Kernel]]] = {}
_warned: set[CodeType] = set()


class RecompileWarning(UserWarning):
    """One line of the program has needed many different compiled programs."""


def _cause(before: list[Kernel], now: list[Kernel]) -> str:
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
                "Pad or bucket the inputs so that a few shapes recur."
            )
        return f"a constant argument of `{new.name}` at {new.origin} changed. Pass it as a tensor if it must vary."
    if len(before) != len(now):
        return f"the number of ops changed from {len(before)} to {len(now)}."
    return "the same ops were connected differently, or different results were kept."


def note(graph: Graph) -> None:
    """Count a compile against the user's line, and warn once for each function whose lines compile too often."""
    line = user_line()
    kernels = [step[0] for step in graph.steps]
    earlier, before = _last.get(line, ([], kernels))
    names, old_names = {kernel.name for kernel in kernels}, {kernel.name for kernel in before}
    if len(names & old_names) < SHARED_OPS * len(names | old_names):
        earlier = []
    now = COUNTS["executions"]
    recent = [*(when for when in earlier if now - when < RECENT_EXECUTIONS), now]
    _last[line] = recent, kernels
    if len(recent) >= COMPILES_BEFORE_WARNING and line.code not in _warned:
        _warned.add(line.code)
        message = f"The loop at {line} keeps recompiling ({len(recent)} times lately), because "
        warn(message + _cause(before, kernels), RecompileWarning)
