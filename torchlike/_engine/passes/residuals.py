"""Letting a pullback reuse its forward pass, where an op was recorded without the residuals that it asks for.

Residuals are known only from a trace at the op's very sizes. So a small scan or attention whose sizes keep changing is
recorded without them, and the interpreter needs no such trace. In one program, the pair that shares them is cheaper.
"""

from __future__ import annotations

from typing import Any

from ..interpret.scripts import host_form
from ..ir.forms import Pullback
from ..ir.graph import Graph, Instruction, instructions
from ..ir.kernel import Kernel
from ..ir.value import Value
from ..policy.histories import Histories, History, lock
from .interface import Pass, Rewritten

# An op is small if its operands have fewer elements than this, and its work in NumPy touches fewer than that.
MAX_ELEMENTS, MAX_WORK = 1 << 19, 1 << 24
# So many sizes of an op keep their residuals however small they are. Each costs a trace of its own.
STEADY_SIZES = 1


class _FirstSizes(History):
    def __init__(self) -> None:
        self.sizes: list[list[int]] = []


_first_sizes = Histories("sizes with residuals", _FirstSizes)


def keeps_residuals(kernel: Kernel) -> bool:
    """Whether to record this use of an op with the residuals that it asks for."""
    recipe = kernel.recipe
    if recipe.family is None or kernel.target != "cpu" or sum(x.size for x in kernel.inputs) >= MAX_ELEMENTS:
        return True
    with lock:
        first, sizes = _first_sizes[recipe.family].sizes, list(recipe.sizes)
        if sizes not in first and len(first) < STEADY_SIZES:
            first.append(sizes)
    return sizes in first or bool((form := host_form(kernel)).obstacle) or form.elements >= MAX_WORK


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
    """For the position of each such pullback, that of its forward step."""

    def __init__(self, places: dict[int, int]) -> None:
        self._places = places

    def bind(self, graph: Graph) -> Rewritten:
        """See `Plan`."""
        steps = list(graph.steps)
        for at, earlier in self._places.items():
            (kernel, sources, numbers, results), (_, inputs, its_numbers, made) = steps[at], steps[earlier]
            if list(numbers) != list(its_numbers):
                continue
            form: Any = kernel.form
            rule, own = form.derivative.reusing(), len(form.present)
            made = [*made, *(Value(aval).cell for aval in rule.forward.outputs[len(made) :])]
            saved = [*(inputs[place] for place in rule.needs), *made[own:]]
            cotangents = sources[len(form.derivative.needs) :]
            steps[earlier] = rule.forward, inputs, its_numbers, made
            steps[at] = rule.pullback(form.present, True), [*saved, *cotangents], numbers, results
        return Rewritten(graph.with_steps(steps, ()), lambda: None)

    def give_up(self, error: Exception) -> None:
        """See `Plan`."""

    def obstacle(self) -> str:
        """See `Plan`."""
        return ""


def _plan(graph: Graph) -> _Plan | None:
    code = list(instructions(graph.structure))
    places = {one: at for at, one in enumerate(code)}
    return _Plan({places[one]: places[forward] for one, forward in pairs.items()}) if (pairs := _pairs(code)) else None


def reusing(graph: Graph) -> Graph:
    """The graph as this pass leaves it."""
    return graph if (plan := _plan(graph)) is None else plan.bind(graph).graph


PASS = Pass("residuals", plan=_plan)
