"""Timing functions in turn, so that a change in the machine's speed meets them all alike."""

import statistics
import time
from collections.abc import Callable, Sequence

# A library's threads spin for a while after their work, and would slow the next function's first call.
BURST = 4


def median_milliseconds(functions: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The median time of each function, over short bursts of calls that go on for this long."""
    times: list[list[float]] = [[] for _ in functions]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for function, own in zip(functions, times, strict=True):
            function()
            for _ in range(BURST - 1):
                start = time.perf_counter()
                function()
                own.append(time.perf_counter() - start)
    return [1000 * statistics.median(own) for own in times]
