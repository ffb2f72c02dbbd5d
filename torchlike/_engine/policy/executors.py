"""Whether a graph is worth a compile: what a program would save at each run, times the runs to come, against its price.

The figures are microseconds on a desktop's processor, from counts of the work. No clock is ever read.
"""

from __future__ import annotations

import contextlib
import enum
import itertools
import math
import operator
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..interpret.scripts import host_form, is_view
from ..ir.forms import OfWeight
from ..ir.graph import Graph
from ..ir.value import Cell
from ..system.target import chosen, own_target
from .histories import Histories, History, kernel_name, lock

# What the interpreter spends beyond a program, for each kernel, call of NumPy and element; and a program's own start.
_STEP, _CALL, _ELEMENT, _START = 2.0, 1.0, 0.0003, 200.0
# A compile, and each line of the jaxprs in it.
_COMPILE, _LINE = 100_000.0, 1_500.0
# Beyond this many lines of kernels that repeat, regions share their executables.
_REPEATED_LINES = 3000
# A kernel that NumPy cannot do is started as a program of its own.
_ALONE = 60.0
# Padded programs trace slowly, and several are needed.
_PADDING = 6
# The runs to expect of a graph that is new, and of a training step that has come back.
_NEW_RUNS, _TRAINING_RUNS = 5, 100
# Those to expect for each run so far: of a training step, and of an evaluation or of sizes that change.
_RUNS_PER_STEP, _RUNS_PER_RUN = 10, 2
# A graph may have returned by chance after more than this many others, or if it is less than this share of its family.
_PROMPT, _MOSTLY = 4, 0.8
# Heavier steps belong to longer jobs: each of these in the saving stands for as many training runs again.
_HEAVY = 25_000.0
# A job of several processes is taken to have this many times as many steps.
_JOBS_ARE_LONGER = 10
# After so many interpreted graphs in a row that kept no history, a script is picking through its results.
PICKING_AFTER = 3
# A size that comes this often in a row has stopped changing.
SETTLED = 32
# The interpreter fuses and donates nothing. So a graph is compiled if it writes one array of more than this size, or
# more than this in all, of which it holds more than this at once.
MAX_ARRAY_BYTES, MAX_WRITTEN_BYTES, MAX_HELD_BYTES = 1 << 26, 1 << 30, 1 << 29

EXECUTORS = ("auto", "compile", "interpret")


class _Setting:
    executor = "auto"
    # Whether other processes update copies of the same weights.
    has_replicas = False


class _PerThread(threading.local):
    needs_steady_bits = False


setting, _thread = _Setting(), _PerThread()


def set_executor(name: str) -> None:
    """Choose how recorded work runs from now on.

    Args:
        name: "auto", the default, compiles a graph once that pays. Wherever they can, "compile" does so at once, and
            "interpret" runs it in NumPy.

    Example:
        >>> torch.set_executor("interpret")
    """
    if name not in EXECUTORS:
        raise ValueError(f"set_executor() takes one of {', '.join(map(repr, EXECUTORS))}, not {name!r}")
    setting.executor = name


@contextlib.contextmanager
def steady_bits() -> Iterator[None]:
    """A block whose results are compared by their bits, and so must not change as their graph earns a program."""
    before, _thread.needs_steady_bits = _thread.needs_steady_bits, True
    try:
        yield
    finally:
        _thread.needs_steady_bits = before


class Verdict(enum.Enum):
    """What a graph has earned."""

    INTERPRETER = enum.auto()
    # One that it shares with graphs of other sizes, if there can be one.
    PADDED_PROGRAM = enum.auto()
    # Such a one, or else one of its own.
    ANY_PROGRAM = enum.auto()
    PROGRAM = enum.auto()


class Costs(NamedTuple):
    """What a program would save at each run, and its price. `alone` names the kernels that NumPy cannot do."""

    saving: float
    price: float
    trains: bool
    alone: tuple[str, ...]

    @property
    def patience(self) -> float:
        """How many runs it takes to earn a program. There is no waiting where each new size is a compile anyway."""
        return 0.0 if self.alone else self.price / (_RUNS_PER_RUN * self.saving)


def can_interpret() -> bool:
    """Whether heavy work may run in NumPy. An accelerator's belongs on it."""
    is_allowed = setting.executor != "compile" and not _thread.needs_steady_bits
    return is_allowed and chosen.value is None and own_target() == "cpu"


def must_match_replicas(graph: Graph) -> bool:
    """Whether the graph updates weights that other processes update too, and so needs a program.

    Each process has a history of its own, and one that used NumPy would round differently and drift from the others.
    """
    return setting.has_replicas and (graph.updates or any(type(step[0].form) is OfWeight for step in graph.steps))


def _most_held(graph: Graph) -> int:
    """The most bytes of results that the interpreter would hold at once. A view holds all that it is taken from."""
    owners: dict[Cell, Cell] = {}
    ends: dict[Cell, int] = {}
    for at, (kernel, sources, _, results) in enumerate(graph.steps):
        ends.update((owners[cell], at) for cell in sources if cell in owners)
        if not is_view(kernel):
            owners.update(zip(results, results, strict=True))
            ends.update(dict.fromkeys(results, at))
        elif sources[0] in owners:
            owners.update(dict.fromkeys(results, owners[sources[0]]))
    ends.update((owners[cell], len(graph.steps)) for cell in graph.outputs.values() if cell in owners)
    changes = [0] * (len(graph.steps) + 2)
    for at, (_, _, _, results) in enumerate(graph.steps):
        for cell in filter(ends.__contains__, results):
            changes[at] += cell.aval.nbytes
            changes[ends[cell] + 1] -= cell.aval.nbytes
    return max(itertools.accumulate(changes))


def costs_of(graph: Graph) -> Costs:
    """The costs of a graph. If it is too large to interpret, a program saves without limit."""
    uses, written, largest = Counter(map(operator.itemgetter(0), graph.steps)), 0, 0
    for kernel, count in uses.items():
        for aval in () if is_view(kernel) else kernel.outputs:
            written += count * aval.nbytes
            if aval.nbytes > largest:
                largest = aval.nbytes
    if largest > MAX_ARRAY_BYTES or (written > MAX_WRITTEN_BYTES and _most_held(graph) > MAX_HELD_BYTES):
        return Costs(math.inf, 0.0, False, ())
    calls = elements = lines = distinct = 0.0
    trains, alone = False, {}
    for kernel, count in uses.items():
        form = kernel.host_form or host_form(kernel)
        calls += count * form.calls
        elements += count * form.elements
        lines += count * form.lines
        distinct += form.lines
        trains = trains or kernel.role == "pullback"
        if form.obstacle:
            calls += count * _ALONE
            alone[kernel_name(kernel)] = True
    saving = _STEP * len(graph.steps) + _CALL * calls + _ELEMENT * elements - _START
    return Costs(saving, _COMPILE + _LINE * min(lines, distinct + _REPEATED_LINES), trains, tuple(alone))


class _Structure(History):
    """How often a structure has come, whether it has earned a program, and whether that is to be its own."""

    def __init__(self) -> None:
        self.runs, self.last_run, self.has_earned, self.is_settled = 0, 0, False, False


class _Family(History):
    """The runs of structures that differ only in their sizes, and how often the `last` one has come in a row."""

    def __init__(self) -> None:
        self.runs, self.has_earned, self.last, self.streak = 0, False, "", 0


class _Clock(History):
    """How many graphs have been appraised, and whether the last backward pass was one that keeps coming back."""

    def __init__(self) -> None:
        self.runs, self.steps_repeat = 0, True


class _Looks(History):
    """How many graphs in a row were interpreted and kept no history."""

    def __init__(self) -> None:
        self.count = 0


_clock = Histories("appraisals", _Clock)
_looks = Histories("looks", _Looks)
_structures = Histories("structure accounts", _Structure, limit=2048)
_families = Histories("family accounts", _Family, limit=1024)
_lone_kernels = Histories("lone kernels", History, limit=2048)


def note_run(graph: Graph, is_interpreted: bool) -> None:
    """Count a graph towards `is_picking`."""
    if is_interpreted and not (graph.has_history or graph.updates):
        (_looks.peek("") or _looks[""]).count += 1
    elif (looks := _looks.peek("")) is not None:
        looks.count = 0


def is_picking() -> bool:
    """Whether the script reads so often that recording a small op costs more than computing it.

    Replicas may differ in what they read, and must round alike.
    """
    looks = _looks.peek("")
    return looks is not None and looks.count >= PICKING_AFTER and not setting.has_replicas


def plain_verdict(costs: Costs) -> Verdict | None:
    """The verdict, if it needs no account of the runs so far."""
    if costs.saving == math.inf:
        return Verdict.PROGRAM
    return Verdict.INTERPRETER if costs.saving <= 0 and not costs.alone else None


def credit_family(name: str) -> None:
    """Note that one size of a family must be compiled. Its other sizes may as well share a padded program with it."""
    with lock:
        _families[name].has_earned = True


def appraise(name: str, family_name: Callable[[], str], costs: Costs, has_history: bool = False) -> Verdict:
    """Count a run of the structure of this name. Those of one family differ only in their sizes.

    One that `has_history` and no backward pass is the first part of a step, if a script reads between the two. It is
    taken for a step while the other parts repeat. If those are interpreted, its own program would save little.
    """
    with lock:
        own, clock = _structures[name], _clock[""]
        if own.is_settled:
            clock.steps_repeat |= costs.trains
            return Verdict.PROGRAM
        family = _families[family_name()]
        if costs.trains:
            clock.steps_repeat = own.runs >= _MOSTLY * family.runs or family.has_earned
        elif has_history and clock.steps_repeat:
            costs = costs._replace(trains=True)
        clock.runs += 1
        is_prompt, own.last_run = clock.runs - own.last_run <= _PROMPT, clock.runs
        own.runs += 1
        family.runs += 1
        family.streak, family.last = family.streak + 1 if family.last == name else 1, name
        share = 1.0 if family.streak >= SETTLED else min(own.runs / family.runs, 1.0)
        # Without a program, each of these is a compile of its own.
        new = [kernel for kernel in costs.alone if _lone_kernels.peek(kernel) is None]
        once, least = _COMPILE * len(new), _TRAINING_RUNS * (1 + costs.saving / _HEAVY) if costs.trains else 0
        least *= _JOBS_ARE_LONGER if setting.has_replicas else 1
        # Such compiles would be thrown away at the second step, so a first one is taken for the step as well.
        is_step = costs.trains and share >= _MOSTLY and (is_prompt if own.runs > 1 else bool(new))
        per_run = _RUNS_PER_RUN + (_RUNS_PER_STEP - _RUNS_PER_RUN) * share * costs.trains
        # After a long pause, only the returns say that it will come again.
        evidence = own.runs if is_prompt and own.runs > 1 else own.runs - 1
        expected = max(share * _NEW_RUNS, least * is_step, per_run * evidence)
        own.has_earned = own.has_earned or expected * costs.saving + once >= costs.price
        if own.runs < family.runs and not family.has_earned:
            expected = max(least, _RUNS_PER_RUN * family.runs)
            family.has_earned = expected * (costs.saving + once) >= _PADDING * costs.price
        if own.has_earned:
            # A size that returns now and then is served by the padded program, if there is one.
            own.is_settled = share > 0.5 or not family.has_earned
            return Verdict.PROGRAM if own.is_settled else Verdict.ANY_PROGRAM
        for kernel in new:
            _lone_kernels[kernel]
        return Verdict.PADDED_PROGRAM if family.has_earned else Verdict.INTERPRETER
