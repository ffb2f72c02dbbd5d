"""Finding the Python loops in a recorded graph, so that each is compiled once and not once per turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..ir.forms import OfWeight
from ..ir.graph import Instruction
from ..ir.value import Aval
from .interface import Pass

MIN_TURNS = 16
MAX_BODY = 256
# Inputs that differ from turn to turn have to be stacked, which copies them. This keeps a deep network's weights out.
MAX_STACKED_INPUT_BYTES = 256 << 10


class Local(NamedTuple):
    """A result of the same turn, counted from the turn's first."""

    result: int


class Carried(NamedTuple):
    """A result of the turn before, or on the first turn a slot outside the loop."""

    result: int
    initial: int


class Outside(NamedTuple):
    """For each turn, a slot outside the loop."""

    slots: tuple[int, ...]


Source = Local | Carried | Outside


class Loop(NamedTuple):
    """`turns` repeats of `body`, the first turn's instructions. `sources` describes their inputs, in order."""

    body: Sequence[Instruction]
    turns: int
    sources: list[Source]

    @property
    def width(self) -> int:
        """The number of results in one turn."""
        return sum(len(instruction.kernel.outputs) for instruction in self.body)


def _column(slots: Sequence[int], first: int, width: int) -> tuple[int, Source]:
    """Classify one input of the body from its slot in each turn, and say for how many turns that holds."""

    def lasts(start: int, holds: Iterator[bool]) -> int:
        return next((turn for turn, fine in enumerate(holds, start) if not fine), len(slots))

    if slots[1] < first:
        return lasts(0, (slot < first for slot in slots)), Outside(tuple(slots))
    offset = slots[1] - first - width
    turns = lasts(1, (slot == slots[1] + turn * width for turn, slot in enumerate(slots[1:])))
    if offset >= 0:
        return turns if slots[0] == first + offset else 0, Local(offset)
    return turns if slots[0] < first else 0, Carried(offset + width, slots[0])


def _loop_at(code: Sequence[Instruction], kernels: Sequence[object], start: int, length: int) -> Loop | None:
    end = start + length
    while end < len(code) and kernels[end] is kernels[end - length]:
        end += 1
    turns = (end - start) // length
    if turns < MIN_TURNS:
        return None
    first = code[start].first_result
    width = code[start + length].first_result - first
    sources = []
    for at in range(start, start + length):
        for slots in zip(*[code[at + turn * length].sources for turn in range(turns)], strict=True):
            holds_for, source = _column(slots, first, width)
            turns = min(turns, holds_for)
            if turns < MIN_TURNS:
                return None
            sources.append(source)
    sources = [Outside(source.slots[:turns]) if type(source) is Outside else source for source in sources]
    return Loop(code[start : start + length], turns, sources)


def _stacked_bytes(loop: Loop, inputs: Sequence[Aval]) -> int:
    varying = {source.slots[1] for source in loop.sources if type(source) is Outside and len(set(source.slots)) > 1}
    return sum(inputs[~slot].nbytes for slot in varying if slot < 0)


def roll(code: Sequence[Instruction], inputs: Sequence[Aval]) -> list[Instruction | Loop]:
    """The same code with each long run of repeats as one `Loop`."""
    kernels = [object() if type(step.kernel.form) is OfWeight else step.kernel for step in code]
    # For a length of body, the end of a run that would stack too much. It is not tried again from each of its steps.
    too_large: dict[int, int] = {}

    def loop_from(at: int) -> Loop | None:
        kernel = kernels[at]
        for length in range(1, min(MAX_BODY, (len(code) - at) // MIN_TURNS) + 1):
            is_likely = kernels[at + length] is kernel and kernels[at + length * (MIN_TURNS - 1)] is kernel
            if is_likely and at >= too_large.get(length, 0) and (loop := _loop_at(code, kernels, at, length)):
                if _stacked_bytes(loop, inputs) <= MAX_STACKED_INPUT_BYTES:
                    return loop
                too_large[length] = at + length * loop.turns
        return None

    rolled: list[Instruction | Loop] = []
    at = 0
    while at < len(code):
        loop = loop_from(at)
        rolled.append(loop or code[at])
        at += len(loop.body) * loop.turns if loop else 1
    return rolled


PASS = Pass("loop_rolling", lower=lambda code, target: list(roll(code, target.inputs)))
