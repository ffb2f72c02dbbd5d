"""From recorded steps to a structure: the part of a graph that decides which program runs it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .kernel import Kernel
from .value import Cell

# A kernel, its input cells, its numbers and its output cells.
Step = tuple[Kernel, Sequence[Cell], Sequence[Any], Sequence[Cell]]


class Instruction(NamedTuple):
    """One kernel call in a structure. Slot `~i` is the program's input `i`, and results count up from slot 0."""

    kernel: Kernel
    sources: tuple[int, ...]
    first_number: int
    first_result: int


class Graph:
    """The steps that something live depends on, with cells replaced by slots.

    `structure` lists each kernel followed by the slots of its inputs. `outputs` maps slots to the cells that must
    be filled. `dead` holds the positions of the inputs that nothing will read afterwards. Cells that
    are `wanted` count as live.
    """

    __slots__ = ("dead", "inputs", "numbers", "outputs", "steps", "structure")

    def __init__(self, steps: Sequence[Step], later: Sequence[Step], tape: object, wanted: Sequence[Cell] = ()) -> None:
        held = {id(cell) for step in later for cell in step[1]}
        held.update(map(id, wanted))
        needed = held.copy()
        kept = []
        for step in reversed(steps):
            for cell in step[3]:
                if id(cell) in needed or cell() is not None:
                    kept.append(step)
                    needed.update(map(id, step[1]))
                    break
        kept.reverse()

        slots: dict[int, int] = {}
        structure: list[Any] = []
        inputs: list[Cell] = []
        numbers: list[Any] = []
        outputs: dict[int, Cell] = {}
        count = 0
        for kernel, sources, values, results in kept:
            structure.append(kernel)
            for cell in sources:
                slot = slots.get(id(cell))
                if slot is None:
                    slot = slots[id(cell)] = ~len(inputs)
                    inputs.append(cell)
                structure.append(slot)
            numbers += values
            for cell in results:
                slots[id(cell)] = count
                if cell() is not None or id(cell) in held:
                    outputs[count] = cell
                count += 1

        self.steps = kept
        self.structure = tuple(structure)
        self.inputs = inputs
        self.numbers = numbers
        self.outputs = outputs
        self.dead = frozenset(
            [at for at, cell in enumerate(inputs) if cell() is None and cell.tape is tape and id(cell) not in held]
        )


def instructions(structure: tuple[Any, ...]) -> Iterator[Instruction]:
    """Unpack `Graph.structure`."""
    at = numbers = results = 0
    while at < len(structure):
        kernel = structure[at]
        end = at + 1 + len(kernel.inputs)
        yield Instruction(kernel, structure[at + 1 : end], numbers, results)
        at, numbers, results = end, numbers + len(kernel.numbers), results + len(kernel.outputs)
