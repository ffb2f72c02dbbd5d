"""An XLA executable for a structure, and the order of its arguments and results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .executables import executable
from .graph import Graph, Instruction, instructions
from .kernel import abstract
from .lowering import Evaluation
from .value import Aval, aval_of


def _donations(code: Sequence[Instruction], graph: Graph) -> dict[int, int]:
    """Pair outputs with the dead inputs whose memory they take over: those of the same step and type, in order."""
    pairs: dict[int, int] = {}
    free = set(graph.dead)
    for kernel, sources, _, first in reversed(code):
        waiting: dict[Aval, list[int]] = {}
        for slot in dict.fromkeys(sources):
            if ~slot in free:
                waiting.setdefault(graph.inputs[~slot].aval, []).append(~slot)
        for slot, aval in enumerate(kernel.outputs, first):
            if slot in graph.outputs and waiting.get(aval):
                pairs[slot] = waiting[aval].pop(0)
                free.remove(pairs[slot])
    return pairs


class Program:
    """An executable for one structure, one set of outputs and one set of donated inputs."""

    def __init__(self, graph: Graph) -> None:
        code = list(instructions(graph.structure))
        pairs = _donations(code, graph)
        self.dead = graph.dead
        self.donated = frozenset(pairs.values())
        # JAX gives each output the first unclaimed donated input of its type, so the pairs go first, in step.
        self.outputs = [*pairs, *(slot for slot in graph.outputs if slot not in pairs)]
        self.output_bytes = {slot: cell.aval.nbytes for slot, cell in graph.outputs.items()}
        self._order = [*pairs.values(), *(at for at in range(len(graph.inputs)) if at not in self.donated)]
        kinds = [kind for instruction in code for kind in instruction.kernel.numbers]
        # All numbers of one kind travel in one array, since every argument has a fixed cost.
        self._packs = [
            (np.dtype(kind), places)
            for kind in (float, int)
            if (places := [at for at, other in enumerate(kinds) if other is kind])
        ]
        input_avals = [cell.aval for cell in graph.inputs]
        avals = [input_avals[at] for at in self._order]
        avals += [aval_of((len(places),), dtype) for dtype, places in self._packs]

        def step(*arguments: Any) -> list[Any]:
            inputs = {~at: argument for at, argument in zip(self._order, arguments, strict=False)}
            packs = [(places, pack) for (_, places), pack in zip(self._packs, arguments[len(inputs) :], strict=True)]
            results = Evaluation(inputs, packs).run(code, input_avals, self.outputs)
            # The extra output is never donated, so it can be waited on to learn that the run has finished.
            return [*results, jnp.zeros((), bool)]

        recipes = [(instruction.kernel.recipe.key, instruction.sources) for instruction in code]
        key = (recipes, self.outputs, self._order, len(pairs)) if all(name for name, _ in recipes) else None
        self._executable = executable(
            key, lambda: jax.jit(step, donate_argnums=range(len(pairs))).lower(*abstract(avals))
        )

    def arguments(self, graph: Graph) -> list[Any]:
        """The graph's inputs and numbers, in the order that the executable takes them."""
        inputs, numbers = graph.inputs, graph.numbers
        arguments = [inputs[at].data for at in self._order]
        arguments += [np.array([numbers[at] for at in places], dtype) for dtype, places in self._packs]
        return arguments

    def memory_analysis(self) -> Any:
        """XLA's account of the bytes that a run needs."""
        return self._executable.memory_analysis()

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        """Start a run. Returns one array for each slot in `outputs`, and a token that is ready when they are."""
        return self._executable(*arguments)
