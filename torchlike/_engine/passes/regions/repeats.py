"""Finding the stretches of a sequence that repeat back to back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

# How many periods are tried for each length of pattern.
_GUESSES = 6


class Repeat(NamedTuple):
    """From `start` up to `end`, each item equals the one a `period` later. The last turn may be incomplete."""

    start: int
    end: int
    period: int


def _likely_periods(items: np.ndarray) -> Iterator[int]:
    """The commonest distances at which patterns of 1, 2, 4 and more items come again."""
    patterns, length = items, 1
    while len(patterns) > length:
        order = np.argsort(patterns, kind="stable")
        is_same = np.diff(patterns[order]) == 0
        if not is_same.any():
            return
        distances, counts = np.unique(np.diff(order)[is_same], return_counts=True)
        yield from distances[np.argsort(-counts, kind="stable")[:_GUESSES]].tolist()
        ranks = np.empty(len(patterns), np.int64)
        ranks[order] = np.concatenate([[0], np.cumsum(~is_same)])
        patterns, length = ranks[:-length] * len(ranks) + ranks[length:], 2 * length


def best_repeat(items: np.ndarray, costs: np.ndarray) -> Repeat | None:
    """The repeat of two turns or more in which all but the first cost most."""
    totals = np.concatenate([[0], np.cumsum(costs)])
    best, most = None, 0
    for period in sorted(set(_likely_periods(items))):
        edges = np.flatnonzero(np.diff(items[period:] == items[:-period], prepend=False, append=False))
        starts, ends = edges[::2], edges[1::2]
        savings = (totals[ends] - totals[starts]) * (ends - starts >= period)
        if len(savings) and savings[at := savings.argmax()] > most:
            best, most = Repeat(int(starts[at]), int(ends[at]) + period, period), savings[at]
    return best
