"""The pass: steps that make only the rows that a slice takes, and only their share of its gradient."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax

from ... import stats
from ...ir.forms import Pullback, Strided
from ...ir.graph import Graph, Step, in_order, needed_by
from ...ir.kernel import Kernel
from ...ir.value import Aval, Cell, Value
from ..interface import Pass, Rewritten
from .matching import Match, primal, slices
from .narrowing import Narrowing
from .rows import row_operands

NAME = "early_slices"
MAX_SCRIPTS = 64
# Each look at a few rows of a deferred array reads the weights again. After this many, all of it is computed.
MAX_DEFERRALS = 3


class _Spared(tuple[Any, ...]):
    """A step that has been deferred so many `times`."""

    times: int


def _spared(step: Step) -> Any:
    (marked := _Spared(step)).times = getattr(step, "times", 0) + 1
    return marked


class _NumbersOf(tuple[Any, ...]):
    """The numbers of the step `at` a position, which may be others in the next run."""

    at: int


class _Script(NamedTuple):
    """What to run and what to defer, for any graph of one structure. A step that stays is given by its position.

    A new one has positions for cells: among the graph's inputs, then its results, then `fresh` cells of these types.
    """

    steps: list[int | tuple[Kernel, list[int], Sequence[Any], list[int]]]
    fresh: list[Aval]
    deferred: list[int]
    remarks: list[str]


def _rewritten(match: Match, outputs: Collection[Cell], witness: bool) -> tuple[list[Step], list[Step]]:
    """The new steps in order, and the old ones that would make those of the outputs that they leave out."""
    steps, new, dropped = match.steps, list[Step](), set(match.skipped)
    for chain in match.chains:
        new += Narrowing(match, chain, witness or bool(chain.backward)).steps
        dropped.update(chain.ends, chain.backward)
    spared = needed_by([steps[at] for at in sorted(match.skipped)], list(outputs))
    ordered = in_order(steps, new, {id(steps[at]) for at in dropped})
    return needed_by(ordered, [*outputs, *(cell for step in spared for cell in step[1])]), spared


def _remarks(match: Match) -> list[str]:
    texts = []
    for chain in match.chains:
        for name, positions, earliest in (("forward", chain.forward, min), ("backward", chain.backward, max)):
            if positions:
                line = primal(match.steps[earliest(positions)][0]).origin
                texts.append(f"{len(positions)} {name} ops, back to {line}, ran on only the rows that a slice takes")
    return list(dict.fromkeys(texts))


def _is_worth_deferring(match: Match) -> bool:
    """Weights that train are about to be replaced, and deferred steps would keep the old ones."""
    kept = 0
    for kernel in (match.steps[at][0] for chain in match.chains for at in chain.backward):
        if isinstance(form := kernel.form, Pullback):
            places, given = row_operands(primal(kernel)), enumerate(primal(kernel).inputs)
            kept += sum(aval.nbytes for at, aval in given if form.derivative.mask[at] and at not in places)
    return kept <= sum(match.steps[at][0].outputs[0].nbytes for at in match.skipped)


def _cells(graph: Graph) -> list[Cell]:
    return [*graph.inputs, *itertools.chain.from_iterable([step[3] for step in graph.steps])]


def _script(graph: Graph, whole: Collection[Cell]) -> _Script | None:
    steps: list[Step] = []
    for at, (kernel, sources, given, results) in enumerate(graph.steps):
        (numbers := _NumbersOf(given)).at = at
        steps.append((kernel, sources, numbers, results))
    outputs, candidates = list(graph.outputs.values()), slices(steps)
    match = Match(steps, candidates, whole)
    if not _is_worth_deferring(match):
        match = Match(steps, candidates, outputs)
    if not match.chains:
        return None
    ordered, spared = _rewritten(match, outputs, False)
    positions, cells = {id(step): at for at, step in enumerate(steps)}, _cells(graph)
    slots = dict(zip(cells, itertools.count()))
    fresh = [cell for step in ordered for cell in step[3] if cell not in slots]
    slots.update(zip(fresh, itertools.count(len(cells))))
    lines = [
        positions.get(id(step), (step[0], [slots[x] for x in step[1]], step[2], [slots[x] for x in step[3]]))
        for step in ordered
    ]
    return _Script(lines, [cell.aval for cell in fresh], [positions[id(step)] for step in spared], _remarks(match))


class _Plan:
    """A structure in which a slice can move. Its views are at these positions."""

    def __init__(self, views: Sequence[int]) -> None:
        self._views = views
        self._scripts: dict[Any, _Script | None] = {}

    def bind(self, graph: Graph) -> Rewritten | None:
        """See `Plan`."""
        old = graph.steps
        looks = max([step.times for step in old if type(step) is _Spared], default=0)
        # One process of a job could not compute a value later without the others.
        defers = graph.deferred is not None and looks < MAX_DEFERRALS and jax.process_count() == 1
        whole = {slot: cell for slot, cell in graph.outputs.items() if not defers or cell in graph.held}
        key = tuple(graph.outputs), tuple(whole), *[old[at][2][0] for at in self._views]
        if (script := self._scripts.get(key, ...)) is ...:
            if len(self._scripts) >= MAX_SCRIPTS:
                self._scripts.clear()
            script = self._scripts[key] = _script(graph, whole.values())
        if script is None:
            return None
        cells, steps = _cells(graph) + [Value(aval).cell for aval in script.fresh], list[Step]()
        for line in script.steps:
            if isinstance(line, int):
                steps.append(old[line])
            else:
                kernel, sources, numbers, results = line
                numbers = old[numbers.at][2] if isinstance(numbers, _NumbersOf) else numbers
                steps.append((kernel, [cells[at] for at in sources], numbers, [cells[at] for at in results]))
        deferred = [_spared(old[at]) for at in script.deferred]
        for text in script.remarks:
            stats.remark(NAME, text)
        if deferred:
            stats.remark("deferred_outputs", "arrays that are held were not computed, since only a slice was used")
        return Rewritten(graph.with_steps(steps, deferred), functools.partial(graph.defer, deferred))

    def give_up(self, error: Exception) -> None:
        """See `Plan`."""
        summary = str(error).strip().partition("\n")[0]
        stats.remark(NAME, f"a slice stayed in its place from here on: its program could not be made ({summary})")

    def obstacle(self) -> str:
        """See `Plan`."""
        return ""


def _plan(graph: Graph) -> _Plan | None:
    # A plan serves all offsets, and must not depend on those that came first.
    candidates = slices([(kernel, sources, (0,) * len(given), made) for kernel, sources, given, made in graph.steps])
    if not candidates or not Match(graph.steps, candidates, ()).chains:
        return None
    kernels = [primal(step[0]) for step in graph.steps]
    return _Plan([at for at, kernel in enumerate(kernels) if isinstance(kernel.form, Strided) and kernel.numbers])


def _nested(steps: Sequence[Step], outputs: Sequence[Cell]) -> Sequence[Step] | None:
    """JAX may take a derivative of the body, so a witness goes along."""
    candidates = slices(steps)
    if not candidates or not (match := Match(steps, candidates, outputs)).chains:
        return None
    for text in _remarks(match):
        stats.remark(NAME, text)
    return _rewritten(match, outputs, True)[0]


PASS = Pass(NAME, plan=_plan, nested=_nested, skips_values=True)
