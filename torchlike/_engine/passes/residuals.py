"""Letting a pullback reuse its forward pass, where a small op was recorded without residuals.

A small scan is recorded so, because its residuals are known only from a trace at its very sizes, and the
interpreter should need none. In one program, the pair that shares them is the cheaper.
"""

from __future__ import annotations

import copy
from typing import Any

from ..interpret.scripts import host_form
from ..ir.derivative import Derivative, Mask, derivative
from ..ir.forms import Pullback
from ..ir.graph import Graph, Instruction, instructions
from ..ir.kernel import Kernel
from .interface import Pass, Rewritten

# An op is small if its operands have fewer elements than this, and its work in NumPy touches fewer than that.
MAX_ELEMENTS, MAX_WORK = 1 << 19, 1 << 24


def derivative_to_record(kernel: Kernel, mask: Mask, asks_for_residuals: bool) -> Derivative:
    """The derivative to record an op with."""
    is_small = asks_for_residuals and kernel.target == "cpu" and sum(x.size for x in kernel.inputs) < MAX_ELEMENTS
    is_small = is_small and not (form := host_form(kernel)).obstacle and form.elements < MAX_WORK
    found = derivative(kernel, mask, asks_for_residuals and not is_small)
    found.could_reuse = is_small
    return found


def _numbers(instruction: Instruction) -> slice:
    return slice(instruction.first_number, instruction.first_number + len(instruction.kernel.numbers))


def _pairs(code: list[Instruction]) -> dict[Instruction, Instruction]:
    """For each pullback that could use residuals, the forward step that has the same operands."""
    wanted = [one for one in code if type(one.kernel.form) is Pullback and one.kernel.form.derivative.could_reuse]
    rules = {one.kernel.form.derivative for one in wanted}  # type: ignore[union-attr]
    forwards: dict[Any, Instruction] = {}
    for one in code if rules else ():
        for rule in rules.intersection(one.kernel.derivatives.values()):
            forwards.setdefault((rule, *[one.sources[at] for at in rule.needs]), one)
    pairs: dict[Instruction, Instruction] = {}
    users: dict[Instruction, Any] = {}
    for one in wanted:
        rule = one.kernel.form.derivative  # type: ignore[union-attr]
        forward = forwards.get((rule, *one.sources[: len(rule.needs)]))
        if forward and forward.first_result < one.first_result and users.setdefault(forward, rule) is rule:
            pairs[one] = forward
    return pairs


class _Plan:
    def __init__(self, code: list[Instruction], pairs: dict[Instruction, Instruction]) -> None:
        forms: dict[Instruction, Any] = {one: one.kernel.form for one in pairs}
        rules = {forward: forms[one].derivative.reusing() for one, forward in pairs.items()}
        self._same_numbers = [(_numbers(one), _numbers(forward)) for one, forward in pairs.items()]
        self._slots: dict[int, int] = {}
        residuals: dict[Instruction, range] = {}
        structure: list[Any] = []
        made = 0
        for one in code:
            kernel, sources = one.kernel, [self._slots.get(slot, slot) for slot in one.sources]
            if one in rules:
                kernel = rules[one].forward
                residuals[one] = range(made + len(one.kernel.outputs), made + len(kernel.outputs))
            elif (forward := pairs.get(one)) is not None:
                rule, cotangents = rules[forward], sources[len(forms[one].derivative.needs) :]
                saved = [self._slots.get(slot := forward.sources[at], slot) for at in rule.needs]
                kernel, sources = rule.pullback(forms[one].present, True), [*saved, *residuals[forward], *cotangents]
            structure += [kernel, *sources]
            self._slots.update((one.first_result + at, made + at) for at in range(len(one.kernel.outputs)))
            made += len(kernel.outputs)
        self._structure = tuple(structure)

    def bind(self, graph: Graph) -> Rewritten | None:
        """See `Plan`."""
        if any(graph.numbers[first] != graph.numbers[second] for first, second in self._same_numbers):
            return None
        other = copy.copy(graph)
        other.structure = self._structure
        other.outputs = {self._slots[slot]: cell for slot, cell in graph.outputs.items()}
        return Rewritten(other, lambda: None)

    def give_up(self, error: Exception) -> None:
        """See `Plan`."""

    def obstacle(self) -> str:
        """See `Plan`."""
        return ""


def _plan(graph: Graph) -> _Plan | None:
    code = list(instructions(graph.structure))
    return _Plan(code, pairs) if (pairs := _pairs(code)) else None


def reusing(graph: Graph) -> Graph:
    """The graph as this pass leaves it."""
    rewritten = (plan := _plan(graph)) and plan.bind(graph)
    return rewritten.graph if rewritten else graph


PASS = Pass("residuals", plan=_plan)
