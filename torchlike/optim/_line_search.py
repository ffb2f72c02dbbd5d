"""A line search for the strong Wolfe conditions (Nocedal and Wright, Numerical Optimization, section 3.5)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_DECREASE = 1e-4
_CURVATURE = 0.9
_NARROWEST = 1e-9


class Point(NamedTuple):
    """The objective at distance `at` along the line. `slope` is the gradient in the line's direction."""

    at: float
    loss: float
    slope: float
    gradient: np.ndarray


def _cubic_minimum(one: Point, other: Point, lowest: float, highest: float) -> float:
    """Where the cubic through two points is least, within bounds."""
    left, right = (one, other) if one.at <= other.at else (other, one)
    width = right.at - left.at
    skew = left.slope + right.slope - 3 * (right.loss - left.loss) / width
    square = skew * skew - left.slope * right.slope
    if not square >= 0 or not (divisor := right.slope - left.slope + 2 * math.sqrt(square)):
        return (lowest + highest) / 2
    return min(max(right.at - width * (right.slope + math.sqrt(square) - skew) / divisor, lowest), highest)


class WolfeSearch:
    """Looks from `start` with up to `budget` probes after the first. `reach` is the direction's largest element."""

    def __init__(self, probe: Callable[[float], Point], start: Point, reach: float, budget: int) -> None:
        self._probe = probe
        self._start = start
        self._reach = reach
        self._budget = budget
        self.retries = 0

    def _retry(self, at: float) -> Point:
        self.retries += 1
        return self._probe(at)

    def _too_high(self, point: Point) -> bool:
        return point.loss > self._start.loss + _DECREASE * point.at * self._start.slope

    def _flat_enough(self, point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * self._start.slope

    def run(self, guess: float) -> Point:
        """Go ever further until a good point is found or passed."""
        last, point = self._start, self._probe(guess)
        while self.retries < self._budget:
            if self._too_high(point) or (self.retries > 1 and point.loss >= last.loss):
                return self._narrow(last, point)
            if self._flat_enough(point):
                return point
            if point.slope >= 0:
                return self._narrow(last, point)
            further = _cubic_minimum(last, point, point.at + 0.01 * (point.at - last.at), 10 * point.at)
            last, point = point, self._retry(further)
        return self._narrow(self._start, point)

    def _narrow(self, one: Point, other: Point) -> Point:
        best, worst = (one, other) if one.loss <= other.loss else (other, one)
        stalled = False
        while self.retries < self._budget and abs(best.at - worst.at) * self._reach >= _NARROWEST:
            lowest, highest = sorted((best.at, worst.at))
            at, margin = _cubic_minimum(best, worst, lowest, highest), 0.1 * (highest - lowest)
            # One probe close to an end is allowed. A second in a row, or one on the end, is moved inwards.
            close = min(highest - at, at - lowest) < margin
            stalled = close and not stalled and lowest < at < highest
            if close and not stalled:
                at = min(max(at, lowest + margin), highest - margin)
            point = self._retry(at)
            if self._too_high(point) or point.loss >= best.loss:
                best, worst = (best, point) if best.loss <= point.loss else (point, best)
            elif self._flat_enough(point):
                return point
            else:
                best, worst = point, best if point.slope * (worst.at - best.at) >= 0 else worst
        return best
