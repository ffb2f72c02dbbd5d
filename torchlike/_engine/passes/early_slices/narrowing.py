"""A chain's steps again, on its few rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...ir.derivative import derivative
from ...ir.forms import Pullback, Strided
from ...ir.graph import Step
from ...ir.kernel import Kernel
from ...ir.value import Cell, Value
from .matching import Chain, Match, operands, primal, rows_shape, trained
from .rows import locator, resized, row_major, row_operands, slice_of, spreader, taker, with_rows


class Narrowing:
    """`steps` make the results of the chain's ends, and of its backward steps.

    Give `witness` if a gradient will go through them: see `locator`.
    """

    def __init__(self, match: Match, chain: Chain, witness: bool) -> None:
        self.steps: list[Step] = []
        self._count = chain.count + witness
        self._few: dict[Cell, Cell] = {}
        sources, rows = list(dict.fromkeys(match.sources(chain))), chain.rows
        watched = [(cell, shape) for cell, shape in sources if witness and cell.aval.dtype.kind in "fV"]
        avals, shapes = tuple(cell.aval for cell, _ in watched), tuple(shape for _, shape in watched)
        locate = locator(rows.total, rows.counts, rows.strides, avals if witness else None, shapes)
        kept, *self._places = self._emit(locate, [cell for cell, _ in watched], (rows.first,))
        self._taken = {
            (cell, shape): self._emit(taker(cell.aval, shape, kept.aval), [cell, kept])[0] for cell, shape in sources
        }
        for at in sorted([*chain.forward, *chain.ends, *chain.backward]):
            step = match.steps[at]
            if at in chain.ends:
                self._view(step)
            elif isinstance(step[0].form, Pullback):
                self._pullback(step, step[0].form)
            elif at in chain.forward:
                kernel, numbers = self._narrowed(step[0], step[2])
                (self._few[step[3][0]],) = self._emit(kernel, list(self._operands(step).values()), numbers)
            else:
                kernel, numbers = self._narrowed(step[0], step[2])
                self._gradient(step[3][0], *self._emit(kernel, [self._few[cell] for cell in step[1]], numbers))

    def _emit(self, kernel: Kernel, sources: Sequence[Cell], numbers: Sequence[Any] = ()) -> list[Cell]:
        self.steps.append((kernel, sources, numbers, results := [Value(aval).cell for aval in kernel.outputs]))
        return results

    def _gradient(self, whole: Cell, few: Cell) -> None:
        """Note the rows of a gradient. The step that makes all of it is dropped if nothing needs that."""
        self._few[whole] = few
        self.steps.append((spreader(few.aval, whole.aval), [few, *self._places], (), [whole]))

    def _narrowed(self, kernel: Kernel, numbers: Sequence[Any]) -> tuple[Kernel, Sequence[Any]]:
        places = row_operands(kernel)
        inputs = tuple(with_rows(aval, self._count) if at in places else aval for at, aval in enumerate(kernel.inputs))
        if isinstance(kernel.form, Strided):
            shape = with_rows(kernel.outputs[0], self._count).shape
            return kernel.form.again(inputs[0], shape, row_major(shape), 0)
        return resized(kernel, inputs), numbers

    def _operands(self, step: Step) -> dict[int, Cell]:
        kernel, given = primal(step[0]), operands(step)
        for at in given.keys() & row_operands(kernel):
            given[at] = self._taken.get((given[at], rows_shape(given[at], kernel))) or self._few[given[at]]
        return given

    def _view(self, step: Step) -> None:
        part = slice_of(view := primal(step[0]), step[2])
        assert part is not None and isinstance(view.form, Strided)
        few = with_rows(view.inputs[0], self._count)
        kernel, numbers = view.form.again(few, view.outputs[0].shape, part.strides, part.offset)
        if view is step[0]:
            self.steps.append((kernel, [self._few[step[1][0]]], numbers, step[3]))
        else:
            pullback = derivative(kernel, (True,)).pullback((True,), False)
            self._gradient(step[3][0], *self._emit(pullback, step[1], numbers))

    def _pullback(self, step: Step, form: Pullback) -> None:
        kernel, numbers = self._narrowed(form.derivative.kernel, step[2])
        rule, saved = derivative(kernel, form.derivative.mask), self._operands(step)
        pullback, places = rule.pullback(form.present, False), row_operands(form.derivative.kernel)
        results = list(step[3])
        self.steps.append((pullback, [*(saved[at] for at in rule.needs), self._few[step[1][-1]]], numbers, results))
        for at, place in enumerate(trained(form)):
            if place in places:
                results[at] = Value(pullback.outputs[at]).cell
                self._gradient(step[3][at], results[at])
