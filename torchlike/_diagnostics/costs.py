"""What XLA says a recorded graph would cost, without running it."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
from jax.extend import core
from jax.interpreters import partial_eval

from .._engine.compile.chain import program_of
from .._engine.ir.graph import Graph, instructions
from .._engine.ir.kernel import Kernel
from .._engine.passes.residuals import reusing
from .._engine.settings import jax_settings
from .._ops.nn import blockwise


class Cost(NamedTuple):
    """One forward and backward pass. `memory` is the sum of the three sizes before it, all in bytes."""

    trainable_parameters: int
    flops: int
    inputs: int
    outputs: int
    temporaries: int
    memory: int


def cost_of(graph: Graph, trainable_parameters: int) -> Cost:
    """Memory from the compiled program, and FLOPs from each op before XLA hands it to a library that reports none."""
    graph = reusing(graph)
    code = list(instructions(graph.structure))
    used, flops = {slot for one in code for slot in one.sources} | set(graph.outputs), 0.0
    with jax_settings():
        for kernel, _, _, first in code:
            flops += _kernel_flops(kernel, tuple(first + at in used for at in range(len(kernel.outputs))))
        sizes = program_of(graph).memory_analysis()
    parts = sizes.argument_size_in_bytes, sizes.output_size_in_bytes, sizes.temp_size_in_bytes
    return Cost(trainable_parameters, round(flops), *parts, sum(parts))


@functools.lru_cache(maxsize=4096)
def _kernel_flops(kernel: Kernel, wanted: tuple[bool, ...]) -> float:
    # A pullback starts again from its op's inputs, and most of that repeated work is dead code.
    return _flops(partial_eval.dce_jaxpr(kernel.trace().jaxpr, list(wanted))[0])


def _flops(jaxpr: core.Jaxpr) -> float:
    """XLA counts the body of a loop once, so the other turns are added here."""

    def evaluate(*values: Any) -> Any:
        split = len(jaxpr.constvars)
        return core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr, list(values[:split])))(*values[split:])

    types: list[Any] = [variable.aval for variable in (*jaxpr.constvars, *jaxpr.invars)]
    lowered = jax.jit(evaluate).lower(*[jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in types])
    # Some backends analyse only compiled programs.
    analysis: Any = lowered.cost_analysis() or lowered.compile().cost_analysis()
    once = max(analysis.get("flops", 0), 0) + max(analysis.get("transcendentals", 0), 0)
    return float(once + _repeats(jaxpr) + _in_blocks(jaxpr))


def _in_blocks(jaxpr: core.Jaxpr) -> float:
    """What blockwise attention costs, whose loops are not in the jaxpr."""
    return sum(map(blockwise.flops, jaxpr.eqns)) + sum(map(_in_blocks, core.subjaxprs(jaxpr)))


def _repeats(jaxpr: core.Jaxpr) -> float:
    """What the loops inside a jaxpr cost beyond their first turns."""
    return sum((turns - 1) * _flops(body) + _repeats(body) for turns, body in _scans(jaxpr))


def _scans(jaxpr: core.Jaxpr) -> Iterator[tuple[int, core.Jaxpr]]:
    """The outermost scans, as their lengths and bodies."""
    for equation in jaxpr.eqns:
        for inner in core.jaxprs_in_params(equation.params):
            if equation.primitive is core.primitives.scan_p:
                yield equation.params["length"], inner
            else:
                yield from _scans(inner)
