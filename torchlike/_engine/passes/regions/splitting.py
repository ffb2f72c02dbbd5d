"""Where to cut a graph. That follows from its structure alone, since XLA may round differently across a cut."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ...ir.forms import Nested, OfWeight, Pointwise, Pullback, Strided
from ...ir.graph import Instruction
from ...ir.kernel import Kernel
from ...ir.value import Aval
from ..interface import Pass
from ..loop_rolling import Loop, Outside, roll
from .crossing import Line, Region, line_of, with_handovers, with_own_views
from .repeats import best_repeat

# Costs are in units of what a pointwise op takes to compile, which is about 3 ms.
_HEAVY = 4
# A region has at least this much in it, so that calling it takes little beside recording it.
MIN_REGION = 32
# What one more executable costs.
_OVERHEAD = 32
# What it must save to cut the work on each weight apart, and to cut layers apart, across which XLA fuses nothing.
MIN_SAVING, MIN_SAVING_OF_LAYERS = 400, 1000
# XLA takes a megabyte for each update in an executable, so unlike updates are compiled this many at a time.
MAX_WEIGHTS = 128


def identity(kernel: Kernel) -> Any:
    """Equal for kernels that compute the same, whatever this process has cached."""
    return kernel.recipe.key or kernel


def _cost(kernel: Kernel) -> int:
    form = kernel.form
    if type(form) is Pullback:
        return _cost(form.derivative.kernel)
    if type(form) is Nested:
        return sum(map(_cost, form.kernels)) + 1
    return 1 if type(form) in (Pointwise, Strided) else _HEAVY


def _is_of_weight(line: Line) -> bool:
    return type(line.kernel.form) is OfWeight


def _feeds(line: Line, other: Line) -> bool:
    """Whether these are two stages of the work on one weight."""
    is_next = line.results[0] in other.sources and line.kernel.name != other.kernel.name
    return is_next and _is_of_weight(line) and _is_of_weight(other)


def _weight_by_weight(code: Sequence[Line]) -> list[Line]:
    """The code, with the clipping of each gradient just before its update, where XLA makes one loop of the two."""
    readers = defaultdict(list)
    for line in code:
        for slot in line.sources:
            readers[slot].append(line)
    waiting: dict[int, list[Line]] = defaultdict(list)
    ordered = []
    for line in code:
        group = [*waiting.pop(line.results[0], ()), line]
        after = [reader for slot in line.results for reader in readers[slot]] if _is_of_weight(line) else []
        if len(after) == 1 and _feeds(line, after[0]):
            waiting[after[0].results[0]] += group
        else:
            ordered += group
    return ordered


def _rolled_slots(code: Sequence[Instruction], inputs: Sequence[Aval]) -> set[int]:
    """The results of loops that will be rolled, and of all between two of them that pass a stack of results."""
    loops = [item for item in roll(code, inputs) if type(item) is Loop]
    spans = [range(loop.body[0].first_result, loop.body[0].first_result + loop.turns * loop.width) for loop in loops]
    slots: set[int] = set()
    for loop, span in zip(loops, spans, strict=True):
        stacked = [x.slots[1] for x in loop.sources if type(x) is Outside and len(set(x.slots)) > 1]
        feeding = [other for other in spans if any(slot in other for slot in stacked)]
        slots.update(range(min(other.start for other in (span, *feeding)), span.stop))
    return slots


class _Cutter:
    """Finds the positions in the code at which regions start. None is within a stretch that `is_whole`."""

    def __init__(self, code: Sequence[Line], is_whole: np.ndarray) -> None:
        numbered: dict[Any, int] = {}
        kernels = {instruction.kernel for instruction in code}
        names, costs = {kernel: identity(kernel) for kernel in kernels}, {kernel: _cost(kernel) for kernel in kernels}
        self._code = code
        self._items = np.array([numbered.setdefault(names[x.kernel], len(numbered)) for x in code])
        self._costs = np.array([costs[x.kernel] for x in code])
        self._of_weight = np.array([_is_of_weight(x) for x in code])
        # What equals nothing else is in no repeat.
        self._items[is_whole] = len(numbered) + np.flatnonzero(is_whole)

    def cuts(self, start: int, end: int) -> set[int]:
        """The cuts in this part of the code."""
        found: set[int] = set()
        parts = [(start, end)]
        while parts:
            start, end = parts.pop()
            if self._costs[start:end].sum() < 2 * MIN_REGION:
                continue
            if not (turns := self._turns(start, end)):
                found.update(self._between_weights(start, end))
                continue
            inner = [0, *(cut - turns[0] for cut in self.cuts(turns[0], turns[1]))]
            found.update([turns[-1], *(turn + offset for turn in turns[:-1] for offset in inner)])
            parts += [(start, turns[0]), (turns[-1], end)]
        return found

    def _turns(self, start: int, end: int) -> range | None:
        """The ends of the equal regions that the best repeat in this part makes, if they are worth having."""
        repeat = best_repeat(self._items[start:end], self._costs[start:end])
        if repeat is None:
            return None
        first, last, period = start + repeat.start, start + repeat.end, repeat.period
        cost = int(self._costs[first : first + period].sum())
        together = -(-MIN_REGION // cost)
        turns = range(first + self._narrowest(first, period), last + 1, together * period)
        return turns if (len(turns) - 2) * together * cost >= MIN_REGION + _OVERHEAD else None

    def _narrowest(self, start: int, period: int) -> int:
        """Where in a turn the fewest bytes are on their way to the next steps, as between two layers."""
        made: dict[int, tuple[int, int]] = {}
        last_use: dict[int, int] = {}
        for at, line in enumerate(self._code[start : start + 2 * period]):
            last_use.update((slot, at) for slot in line.sources if slot in made)
            sizes = zip(line.results, line.kernel.outputs, strict=True)
            made.update((slot, (at, aval.nbytes)) for slot, aval in sizes if at < period)
        changes = np.zeros(2 * period + 1, np.int64)
        for slot, until in last_use.items():
            at, size = made[slot]
            changes[at + 1] += size
            changes[until + 1] -= size
        return int(np.cumsum(changes)[:-1].reshape(2, period).sum(0).argmin())

    def _between_weights(self, start: int, end: int) -> list[int]:
        """Cuts where many weights come in no order: around each if most share their shape, or else now and then."""
        cuts: list[int] = []
        for is_of_weight, group in itertools.groupby(range(start, end), self._of_weight.__getitem__):
            run = list(group)
            if is_of_weight:
                firsts = [run[0], *(at for at in run[1:] if not _feeds(*self._code[at - 1 : at + 1]))]
                if len(run) * _HEAVY >= MIN_SAVING + len(set(self._items[run].tolist())) * _OVERHEAD:
                    cuts += [*firsts, run[-1] + 1]
                elif len(firsts) > MAX_WEIGHTS:
                    cuts += [*firsts[::MAX_WEIGHTS], run[-1] + 1]
        return cuts


def _saving(regions: Sequence[Region], counts: Callable[[Line], bool]) -> int:
    """How much less the lines that count cost to compile as regions, if those of equal kernels are wired alike."""
    costs = [sum(_cost(line.kernel) for line in region if counts(line)) for region in regions]
    distinct = {tuple([identity(x.kernel) for x in region]): cost for region, cost in zip(regions, costs, strict=True)}
    return sum(costs) - sum(_OVERHEAD + cost for cost in distinct.values() if cost)


def _regions(code: list[Line], is_whole: Sequence[bool]) -> list[Region]:
    cuts = sorted({0, len(code), *_Cutter(code, np.array(is_whole)).cuts(0, len(code))})
    return [code[start:end] for start, end in itertools.pairwise(cuts)]


def split(code: Sequence[Instruction], inputs: Sequence[Aval], outputs: Collection[int]) -> list[Region] | None:
    """The code as regions to run in turn, or None if it is best left whole."""
    if sum(_cost(instruction.kernel) for instruction in code) < MIN_SAVING:
        return None
    lines, rolled = _weight_by_weight(list(map(line_of, code))), _rolled_slots(code, inputs)
    regions = _regions(lines, [line.results[0] in rolled for line in lines])
    if _saving(regions, lambda line: not _is_of_weight(line)) < MIN_SAVING_OF_LAYERS:
        regions = _regions(lines, [not _is_of_weight(line) for line in lines])
        is_long = sum(map(_is_of_weight, lines)) > 3 * MAX_WEIGHTS
        if len(regions) == 1 or (_saving(regions, _is_of_weight) < MIN_SAVING and not is_long):
            return None
    return with_own_views(with_handovers(regions), outputs)


PASS = Pass("regions", split=split)
