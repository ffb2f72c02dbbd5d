"""What passes from one region to another is written to memory. This keeps that to what one program would store."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...ir.forms import Strided
from ...ir.graph import Instruction


def results_of(instruction: Instruction) -> range:
    """The slots that an instruction fills."""
    return range(instruction.first_result, instruction.first_result + len(instruction.kernel.outputs))


def _is_free(instruction: Instruction) -> bool:
    """Whether XLA would make the result again for each reader: a reshape, a broadcast, or a view of an input."""
    kernel, form = instruction.kernel, instruction.kernel.form
    if type(form) is not Strided:
        return False
    (whole,), (view,) = kernel.inputs, kernel.outputs
    strides = [stride for stride, size in zip(form.strides, view.shape, strict=True) if size > 1]
    is_reshape = view.size == whole.size and strides == sorted(strides, reverse=True)
    return is_reshape or view.size > whole.size or instruction.sources[0] < 0


def with_own_views(regions: Sequence[Sequence[Instruction]], outputs: Collection[int]) -> list[list[Instruction]]:
    """The regions, each with its own copy of the free steps that it reads."""
    free = {x.first_result: x for region in regions for x in region if _is_free(x) and x.first_result not in outputs}
    completed = []
    for region in regions:
        code: list[Instruction] = []
        made: set[int] = set()
        for instruction in region:
            pending = [] if instruction.first_result in free else [instruction]
            while pending:
                if missing := [slot for slot in pending[-1].sources if slot in free and slot not in made]:
                    pending.append(free[missing[0]])
                else:
                    code.append(pending.pop())
                    made.add(code[-1].first_result)
        if code:
            completed.append(code)
    return completed
