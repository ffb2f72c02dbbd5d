"""Dividing a recorded graph into the steps that treat each sample alone, whose results can be stored, and the rest.

Which arrays hold samples is a guess from their shapes. What follows from it is proved, so a bad guess only saves less.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from ..._engine.ir.forms import Drawing
from ..._engine.ir.graph import Graph, Instruction, instructions
from ..._engine.ir.kernel import Kernel
from ..._engine.ir.value import Aval
from ..._ops.core.view_kernels import VIEW_LAYOUTS
from .steps import WHOLE, Place, Places, SampleStep, sample_step

_MAX_GUESSES = 200

# A slot of the graph, and where its samples lie. One that depends on no sample may be taken in several ways.
Operand = tuple[int, Place | None]


class Call(NamedTuple):
    """A kernel call to record again. Its numbers are fixed, or are a stretch of the graph's."""

    kernel: Kernel
    operands: Sequence[Operand]
    numbers: Sequence[Any] | slice
    results: Sequence[Operand]


def _results(instruction: Instruction) -> range:
    return range(instruction.first_result, instruction.first_result + len(instruction.kernel.outputs))


def _places_for(aval: Aval, size: int) -> list[Place]:
    """Where an array of this shape might hold samples, the likeliest first."""
    if not aval.size:
        return []
    if size == 1:
        return [WHOLE]
    exact = [Place(axis, 1) for axis, n in enumerate(aval.shape) if n == size]
    merged = [(axis, n // size) for axis, n in enumerate(aval.shape) if n % size == 0]
    return exact or [Place(axis, inner) for axis, count in merged for inner in (count, 1)]


class _Outline:
    """What is known of a graph before any guess. `changing` are the steps whose results would never be met again."""

    def __init__(self, graph: Graph, changing: Collection[int], constant: Collection[int]) -> None:
        self.steps, self.numbers, self.constant = list(instructions(graph.structure)), graph.numbers, constant
        self.changing = {*changing, *[at for at, step in enumerate(self.steps) if type(step.kernel.form) is Drawing]}
        self.avals = {~at: cell.aval for at, cell in enumerate(graph.inputs)}
        self.makers: dict[int, int] = {}
        for at, step in enumerate(self.steps):
            self.avals.update(zip(_results(step), step.kernel.outputs, strict=True))
            self.makers.update(dict.fromkeys(_results(step), at))

    def seeds(self, size: int) -> dict[int, Place]:
        """The first guess: data, or parts of data, whose shapes suit the batch."""
        data = [slot for slot in self.avals if slot < 0 and slot not in self.constant]
        found = {slot: places[0] for slot in data if (places := _places_for(self.avals[slot], size))}
        if size == 1:
            return found
        whole = [slot for slot in found if self.avals[slot].shape[0] == size]
        views = [step for step in self.steps if step.kernel in VIEW_LAYOUTS and step.sources[0] in data]
        parts = [
            s.first_result for s in views if s.sources[0] not in whole and s.kernel.outputs[0].shape[:1] == (size,)
        ]
        return dict.fromkeys([slot for slot in whole + parts if self.avals[slot].size], Place(0, 1)) or found


class _Sorting:
    """Under one guess, the steps that treat samples alone, and those that mix them. The others involve no sample."""

    def __init__(self, outline: _Outline, size: int, seeds: dict[int, Place]) -> None:
        self.size, self.seeds = size, seeds
        self.apart: dict[int, SampleStep] = {}
        self.mixing: list[int] = []
        self.places = dict(seeds)
        # The offsets of views on which this depends, by their positions among the graph's numbers.
        self.offsets: dict[int, int] = {}
        spoilt: set[int] = set()
        for at, step in enumerate(outline.steps):
            given = tuple(map(self.places.get, step.sources))
            if at in outline.changing or not spoilt.isdisjoint(step.sources):
                spoilt.update(_results(step))
                for slot in _results(step):
                    self.places.pop(slot, None)
            elif any(given):
                if found := self._prove(outline, step, given):
                    self.apart[at] = found
                    self.places.update(zip(_results(step), found.results, strict=True))
                else:
                    self.mixing.append(at)
                    spoilt.update(_results(step))
                    self.places.pop(step.first_result, None)
        self.worth = sum(step.kernel not in VIEW_LAYOUTS for step in self.apart.values())

    def _prove(self, outline: _Outline, step: Instruction, given: Places) -> SampleStep | None:
        offset = 0
        if step.kernel in VIEW_LAYOUTS and step.kernel.numbers:
            offset = self.offsets[step.first_number] = outline.numbers[step.first_number]
        guesses = itertools.islice(self._guesses(outline, step, given), _MAX_GUESSES)
        return next(filter(None, (sample_step(step.kernel, self.size, guess, offset) for guess in guesses)), None)

    def _guesses(self, outline: _Outline, step: Instruction, given: Places) -> Iterator[Places]:
        """An operand such as a first hidden state has a part for each sample, which then counts as that sample's."""
        yield given
        free = [at for at, slot in enumerate(step.sources) if not given[at] and slot not in outline.constant]
        options = {at: places for at in free if (places := _places_for(step.kernel.inputs[at], self.size))}
        for count in dict.fromkeys([1, 2, len(options)]):
            for chosen in itertools.combinations(options, count):
                for picked in itertools.product(*[options[at] for at in chosen]):
                    guess = dict(zip(chosen, picked, strict=True))
                    yield tuple([guess.get(at, place) for at, place in enumerate(given)])


def _best_sorting(outline: _Outline, size: int) -> _Sorting:
    best = _Sorting(outline, size, outline.seeds(size))
    for slot in list(best.seeds):
        others = {other: place for other, place in best.seeds.items() if other != slot}
        for place in (None, *_places_for(outline.avals[slot], size)):
            if best.mixing and place != best.seeds.get(slot):
                trial = _Sorting(outline, size, others if place is None else {**others, slot: place})
                best = trial if trial.worth > best.worth else best
    return best


def _chosen_sorting(outline: _Outline, sizes: Sequence[int]) -> _Sorting:
    best = _best_sorting(outline, sizes[0])
    for size in sizes[1:]:
        if best.mixing or not best.worth:
            best = max(best, _best_sorting(outline, size), key=lambda found: found.worth)
    # Where samples mix early, the batch is taken for one sample.
    whole = _Sorting(outline, 1, outline.seeds(1)) if best.mixing or not best.worth else best
    return whole if whole.worth > 2 * best.worth else best


class Division:
    """How to serve a graph of one structure, for the first of these batch `sizes` that suits it.

    For each sample, the `kept` values depend only on its part of the `sampled` ones, on the `fixed` inputs, on the
    numbers at `settings`, and on `meaning`. The `prelude` makes the sampled values that are no inputs, and `rest` lists
    the steps that must run even when the kept values are known. `constant` has the slots of weights and buffers.
    """

    def __init__(self, graph: Graph, sizes: Sequence[int], changing: Collection[int], constant: Collection[int]):
        outline = _Outline(graph, changing, constant)
        sorting = _chosen_sorting(outline, sizes)
        self.size, self.offsets, self.avals = sorting.size, sorting.offsets, outline.avals
        self._steps, self._makers = outline.steps, outline.makers
        self._apart = sorting.apart if sorting.worth else {}
        self._resized: dict[int, list[Call] | None] = {}

        self.rest = self._needed(graph.outputs, self._apart)
        wanted = {*graph.outputs, *[slot for at in self.rest for slot in self._steps[at].sources]}
        self.kept = [(slot, sorting.places[slot]) for slot in sorted(wanted) if self._makers.get(slot) in self._apart]
        self._body = self._body_of([slot for slot, _ in self.kept])
        self.body = [self._call(at) for at in self._body]
        made = {result for call in self.body for result in call.results}
        given = list(dict.fromkeys(x for call in self.body for x in call.operands if x not in made))
        self.sampled = [(slot, place) for slot, place in given if place is not None]
        self.fixed = [slot for slot, place in given if place is None]
        self.prelude = [self._call(at) for at in self._needed([slot for slot, _ in self.sampled], ())]
        self.settings = [n for call in self.body for n in range(len(graph.numbers))[self._setting_of(call)]]
        self.meaning = self._meaning(given)

    def _needed(self, slots: Collection[int], known: Collection[int]) -> list[int]:
        """The steps that these slots depend on, but for the `known` steps and what only they need."""
        wanted, found = set(slots), []
        for at in reversed(range(len(self._steps))):
            if at not in known and not wanted.isdisjoint(_results(self._steps[at])):
                wanted.update(self._steps[at].sources)
                found.append(at)
        return found[::-1]

    def _body_of(self, slots: Collection[int]) -> list[int]:
        """The steps that lead to these slots from the sampled values and the fixed inputs."""
        wanted, found = set(slots), []
        for at in reversed(range(len(self._steps))):
            if not wanted.isdisjoint(_results(self._steps[at])):
                operands = self._call(at).operands
                wanted.update(slot for slot, place in operands if not place or self._makers.get(slot) in self._apart)
                found.append(at)
        return found[::-1]

    def _call(self, at: int) -> Call:
        step, apart = self._steps[at], self._apart.get(at)
        operands = zip(step.sources, apart.operands if apart else itertools.repeat(None), strict=False)
        results = zip(_results(step), apart.results if apart else itertools.repeat(None), strict=False)
        numbers = slice(step.first_number, step.first_number + len(step.kernel.numbers))
        return Call(step.kernel, list(operands), numbers, list(results))

    def _setting_of(self, call: Call) -> Any:
        # Where a view of the samples starts depends on the batch size, and is part of its meaning instead.
        return slice(0) if self.size > 1 and call.kernel in VIEW_LAYOUTS and call.results[0][1] else call.numbers

    def _meaning(self, given: Sequence[Operand]) -> Hashable:
        names = {x: at for at, x in enumerate([*given, *[result for call in self.body for result in call.results]])}
        steps = [
            (self._apart[at].meaning() if at in self._apart else call.kernel, *[names[x] for x in call.operands])
            for at, call in zip(self._body, self.body, strict=True)
        ]
        return *steps, *[names[x] for x in self.kept]

    def body_for(self, size: int) -> list[Call] | None:
        """The steps that make the kept values for another number of samples, if they can be had."""
        if size != self.size and size not in self._resized:
            self._resized[size] = self._resize(size)
        return self._resized.get(size, self.body)

    def _resize(self, size: int) -> list[Call] | None:
        calls = []
        for at, call in zip(self._body, self.body, strict=True):
            if at in self._apart:
                if (found := self._apart[at].resized(size)) is None:
                    return None
                call = call._replace(kernel=found[0], numbers=call.numbers if found[1] is None else found[1])
            calls.append(call)
        return calls
