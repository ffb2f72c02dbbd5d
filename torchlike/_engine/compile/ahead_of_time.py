"""Lowering and compiling a graph without running it. Its inputs need no data, and no cache of programs hears of it."""

from __future__ import annotations

from typing import Any

from ..ir.graph import Graph, instructions
from ..passes.pipeline import active
from ..passes.sharding import Placement, layouts_of, placement_of
from ..settings import jax_settings
from ..system.target import own_target, targeting
from .chain import program_of
from .program import Program, Signature


def _after_passes(graph: Graph, target: str) -> Graph:
    """The graph as it would first run."""
    for kernel, *_ in instructions(graph.structure):
        if kernel.target != target:
            raise ValueError(f"{kernel!r} was recorded for {kernel.target!r}, and cannot be lowered for {target!r}")
    # Padding goes by the sizes of the graphs that have run, and must not count this among them.
    for one in active:
        if one.plan is not None and one.name != "padding":
            plan = one.plan(graph)
            if plan is not None and (rewritten := plan.bind(graph)) is not None:
                graph = rewritten.graph
    return graph


def _placement(graph: Graph) -> Placement | None:
    placement = placement_of(graph)
    return placement and placement._replace(layouts=layouts_of(graph))


def lowered_for(graph: Graph, target: str, device: Any = None) -> Any:
    """The graph's program as a `jax.stages.Lowered`, for the kind of device that it was recorded for.

    This machine needs no such device. To compile the result for one that it lacks, give JAX's description of it, from
    `jax.experimental.topologies`, as `device`.
    """
    with targeting(target), jax_settings():
        graph = _after_passes(graph, target)
        placement = _placement(graph)
        if device is not None and placement is not None:
            raise NotImplementedError("After shard(), a program is lowered for all devices, and not for one `device`")
        return Signature(graph).lower(graph, placement, target, device)


def compiled_here(graph: Graph) -> Program:
    """The program that would run the graph on this machine. Its `memory_analysis()` says what that would take."""
    with targeting(own_target()), jax_settings():
        graph = _after_passes(graph, own_target())
        return program_of(graph, _placement(graph))
