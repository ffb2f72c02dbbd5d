"""An XLA executable for a structure, and the order of its arguments and results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import make_single_device_sharding

from ..ir.graph import Graph, Instruction, instructions, result_avals
from ..ir.kernel import NUMBER_AVALS, abstract, packed
from ..ir.probes import SAMPLE, Tap, traced_reading
from ..ir.rounding import rounded_once
from ..ir.value import Aval, aval_of
from ..passes.interface import Target
from ..passes.pipeline import lowering_passes
from ..passes.sharding import Placement, put, whole
from ..settings import jax_settings
from ..stats import COMPILING, RUNNING, activity
from ..system import memory
from ..system.rehearsal import rehearsal
from ..system.target import own_target
from .bfloat16_products import with_native_products
from .executables import executable, keeps_barriers
from .lowering import Evaluation
from .scatter_indices import narrowed


def donations(code: Sequence[Instruction], graph: Graph) -> dict[int, int]:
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


def _harmful_passes(placement: Placement | None) -> list[str]:
    """The passes of XLA's CPU compiler that would undo a saving of memory or time."""
    # It drops barriers early. Fusion then computes an array again at each read, and merges what `jax.checkpoint`
    # repeats with the forward pass.
    passes = ["cse_barrier_expander"]
    # It compiles a small loop as one function, and fails if that holds a barrier.
    passes.append("small-while-loop-hoisting")
    if placement is not None and placement.strategy == "fsdp":
        # It would hold every gradient whole until the end.
        passes.append("cpu-all-reduce-combiner")
    return passes


class Signature:
    """The order of a program's arguments and results. It holds no cell of the graph that it was made for.

    The last result is a token, which holds the readings of any `taps`.
    """

    def __init__(self, graph: Graph, is_region: bool = False, taps: Sequence[Tap] = ()) -> None:
        code = list(instructions(graph.structure))
        pairs = donations(code, graph)
        self.dead, self.taps = graph.dead, taps
        # Most outputs of a region are activations, which its own products read too.
        self._stored = sorted(graph.outputs) if is_region else []
        self.donated = frozenset(pairs.values())
        # JAX gives each output the first unclaimed donated input of its type, so the pairs go first, in step.
        self.outputs = [*pairs, *(slot for slot in graph.outputs if slot not in pairs)]
        self.output_bytes = {slot: cell.aval.nbytes for slot, cell in graph.outputs.items()}
        self.order = [*pairs.values(), *(at for at in range(len(graph.inputs)) if at not in self.donated)]
        kinds = [kind for instruction in code for kind in instruction.kernel.numbers]
        # All numbers of one kind travel in one array, since every argument has a fixed cost.
        self.packs = [
            (np.dtype(kind), places)
            for kind in NUMBER_AVALS
            if (places := [at for at, other in enumerate(kinds) if other is kind])
        ]

    def lower(self, graph: Graph, placement: Placement | None, target: str, device: Any = None) -> Any:
        """The graph as a `jax.stages.Lowered` for a kind of device, or for one `device` of that kind."""
        code, input_avals = list(instructions(graph.structure)), [cell.aval for cell in graph.inputs]
        avals = [input_avals[at] for at in self.order]
        avals += [aval_of((len(places),), dtype) for dtype, places in self.packs]
        types = abstract(avals)
        if placement is not None:
            layouts = [placement.of_input(at, graph.inputs[at]) for at in self.order] + [whole()] * len(self.packs)
            types = [x.update(sharding=layout) for x, layout in zip(types, layouts, strict=True)]
        elif device is not None:
            types = [x.update(sharding=make_single_device_sharding(device)) for x in types]

        def step(*arguments: Any) -> list[Any]:
            inputs = {~at: argument for at, argument in zip(self.order, arguments, strict=False)}
            packs = [(places, pack) for (_, places), pack in zip(self.packs, arguments[len(inputs) :], strict=True)]
            evaluation = Evaluation(inputs, packs)
            slots = list(dict.fromkeys([*self.outputs, *(tap.slot for tap in self.taps)]))
            found = evaluation.run(code, Target(input_avals, placement), slots, set(self._stored))
            values, readings = dict(zip(slots, found, strict=True)), []
            for slot, kind, _ in self.taps:
                # XLA would compute a sample of an update again, from inputs that it has to copy first.
                if kind == SAMPLE:
                    values[slot] = jax.lax.optimization_barrier(values[slot])
                readings.append(traced_reading(values[slot], kind))
            results = [values[slot] for slot in self.outputs]
            # The extra output is never donated, so it can be waited on to learn that the run has finished.
            token = jnp.concatenate(readings) if readings else jnp.zeros((), bool)
            return [*results, jax.lax.with_sharding_constraint(token, whole()) if placement else token]

        exact = rounded_once(
            step, barriers=keeps_barriers(_harmful_passes(placement), target), accelerator=target != "cpu"
        )
        # The text names the program on disk, so it must show the unused arguments too.
        traced = jax.jit(exact, donate_argnums=range(len(self.donated)), keep_unused=True).trace(*types)
        lowered = traced.lower(lowering_platforms=None if target == own_target() else (target,))
        if placement is None and keeps_barriers(_harmful_passes(placement), target):
            return with_native_products(lowered)
        return narrowed(lowered) if placement else lowered


class Program(Signature):
    """An executable for one structure, one set of outputs and one set of donated inputs."""

    @activity(COMPILING)
    def __init__(
        self, graph: Graph, placement: Placement | None = None, is_region: bool = False, taps: Sequence[Tap] = ()
    ) -> None:
        super().__init__(graph, is_region, taps)
        self.placement, self.passes = placement, lowering_passes()
        recipes = [
            (instruction.kernel.recipe.key, instruction.sources) for instruction in instructions(graph.structure)
        ]
        key = recipes, self.outputs, self.order, len(self.donated), self._stored, self.passes, list(map(tuple, taps))
        # Which inputs are split is not in the key, so a spread program is found on disk by its text alone.
        is_named = placement is None and all(name for name, _ in recipes)
        if rehearsal.cards is not None:
            self._executable = rehearsal.cards.executable(self, graph, placement)
        else:
            self._executable = executable(
                key if is_named else None,
                lambda: self.lower(graph, placement, own_target()),
                _harmful_passes(placement),
                sum(aval.nbytes for aval in result_avals(graph.structure)),
            )
        self.bytes_needed = memory.bytes_needed(self._executable)
        self.fresh_bytes = [self.output_bytes[slot] for slot in self.outputs[len(self.donated) :]]
        self.scratch_bytes = max(self.bytes_needed - sum(self.fresh_bytes), 0)
        self._layouts = placement and self._executable.input_shardings[0]

    def arguments(self, graph: Graph) -> list[Any]:
        """The graph's inputs and numbers, in the order that the executable takes them."""
        inputs, numbers = graph.inputs, graph.numbers
        arguments = [inputs[at].data for at in self.order]
        arguments += [packed([numbers[at] for at in places], dtype) for dtype, places in self.packs]
        if self._layouts:
            with jax_settings():
                arguments = list(map(put if rehearsal.cards is None else rehearsal.cards.put, arguments, self._layouts))
            for at, argument in zip(self.order, arguments, strict=False):
                inputs[at].data = argument
        return arguments

    def memory_analysis(self) -> Any:
        """XLA's account of the bytes that a run needs."""
        return self._executable.memory_analysis()

    @activity(RUNNING)
    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        """Start a run. Returns one array for each slot in `outputs`, and a token that is ready when they are."""
        return self._executable(*arguments)
