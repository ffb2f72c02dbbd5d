"""Compiled programs, looked up by structure."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Any

from . import recompiles
from .graph import Graph
from .program import Program
from .stats import COUNTS

MAX_STRUCTURES = 512

# A program with spare outputs, or fewer donations, serves too while it wastes less than this many bytes or less
# than this share of what it writes. Reading the loss only now and then must not cost a second compile.
_SPARE_BYTES = 1 << 20
_SPARE_SHARE = 0.1

_programs: OrderedDict[tuple[Any, ...], dict[Any, Program]] = OrderedDict()
_lock = threading.Lock()
# Threads that run the same loop wait for one compile.
_compiling = threading.RLock()


def _serves(program: Program, graph: Graph) -> bool:
    written = program.output_bytes
    if not (program.donated <= graph.dead and written.keys() >= graph.outputs.keys()):
        return False
    waste = sum(size for slot, size in written.items() if slot not in graph.outputs)
    waste += sum(graph.inputs[at].aval.nbytes for at in graph.dead - program.dead)
    return waste <= max(_SPARE_BYTES, _SPARE_SHARE * sum(written.values()))


def program_for(graph: Graph) -> Program:
    """A program that computes the graph's outputs, compiled now if need be."""
    with _lock:
        variants = _programs.pop(graph.structure, {})
        _programs[graph.structure] = variants
        if len(_programs) > MAX_STRUCTURES:
            _programs.popitem(last=False)
    key = (tuple(graph.outputs), graph.dead)
    program = variants.get(key)
    if program is None:
        with _compiling:
            program = next((other for other in variants.values() if _serves(other, graph)), None)
            if program is None:
                recompiles.note(graph)
                program = Program(graph)
                COUNTS["compiles"] += 1
            variants[key] = program
    return program
