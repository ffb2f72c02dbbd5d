"""Padded values for many sizes that change side by side, such as the numbers of tokens that each expert gets.

If each were padded to just above its last value, the next graph would hardly ever fit in all of them at once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...ir.graph import Instruction
from .cover import input_shapes
from .formulas import Column, varies

SMALLEST_CROWD = 3


def crowd_of(
    code: Sequence[Instruction], samples: Sequence[Sequence[int]], variables: Sequence[Column]
) -> list[Column]:
    """The variables that share no input with another size that changes, if they are many. Their padding adds up."""
    if len(variables) < SMALLEST_CROWD:
        return []
    shapes = (set(filter(varies, (tuple(x[at] for x in samples) for at in places))) for places in input_shapes(code))
    multiplied = {column for shape in shapes if len(shape) > 1 for column in shape}
    alone = [column for column in variables if column not in multiplied]
    return alone if len(alone) >= SMALLEST_CROWD else []


def likely_peaks(crowd: Sequence[Column]) -> dict[Column, int]:
    """For each size, a value that it will seldom pass while their total stays what it is now."""
    totals = list(map(sum, zip(*crowd, strict=True)))
    peaks = {}
    for column in crowd:
        scaled = [size * totals[-1] // total for size, total in zip(column, totals, strict=True)]
        most = max(scaled)
        # A count of independent choices has a standard deviation of at most its root. A few samples may hide that.
        peaks[column] = most + min(most - min(scaled), most // 4) + 2 * math.isqrt(most)
    return peaks
