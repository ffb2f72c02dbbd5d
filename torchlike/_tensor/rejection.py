"""Draws that take a varying number of words each: gamma, Poisson and binomial, by the methods that PyTorch uses."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from . import draws
from .generator import Generator, drawing

_BATCH = 256


class Stream:
    """A generator's float64 numbers one at a time. It reads ahead, and `close` gives back what was not used."""

    def __init__(self, generator: Generator) -> None:
        self._generator, self._start, self._used = generator, generator._bits.state, 0
        self._ahead = self._read()

    def _read(self) -> Iterator[float]:
        while True:
            yield from draws.units(self._generator, _BATCH).tolist()

    def unit(self) -> float:
        """A number in [0, 1)."""
        self._used += 1
        return next(self._ahead)

    def normal(self) -> float:
        """A standard normal number."""
        spare, self._generator._spare_normal = self._generator._spare_normal, None
        if spare is not None:
            return spare
        angle, radius = 2 * math.pi * self.unit(), math.sqrt(-2 * math.log1p(-self.unit()))
        self._generator._spare_normal = radius * math.sin(angle)
        return radius * math.cos(angle)

    def close(self) -> None:
        """Leave the generator just after the last number that was used."""
        self._generator._bits.state = self._start
        draws.skip_units(self._generator, self._used, np.dtype(np.float64))


def each(method: Callable[..., float], generator: Generator, *parameters: np.ndarray) -> np.ndarray:
    """One float64 draw for each element of arrays of one shape."""
    with drawing:
        stream = Stream(generator)
        try:
            values = [method(stream, *row) for row in zip(*[p.reshape(-1).tolist() for p in parameters], strict=True)]
        finally:
            stream.close()
    return np.array(values, np.float64).reshape(parameters[0].shape)


def _log(x: float) -> float:
    return math.log(x) if x > 0 else -math.inf


def gamma(stream: Stream, shape: float) -> float:
    """Marsaglia and Tsang's method, at rate 1."""
    if not 0 < shape < math.inf:
        return shape if shape >= 0 else math.nan
    if shape < 1:
        return (1 - stream.unit()) ** (1 / shape) * gamma(stream, shape + 1)
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x = stream.normal()
        v = (1 + c * x) ** 3
        if v > 0 and math.log(1 - stream.unit()) < x * x / 2 + d * (1 - v + math.log(v)):
            return d * v


def poisson(stream: Stream, rate: float) -> float:
    """A count of arrivals for small rates, and Hörmann's transformed rejection for the rest."""
    if rate in (0, math.inf):
        return rate
    if rate < 10:
        count, product, floor = 0, stream.unit(), math.exp(-rate)
        while product > floor:
            count, product = count + 1, product * stream.unit()
        return count
    b = 0.931 + 2.53 * math.sqrt(rate)
    a, scale, sure = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)
    while True:
        u, v = stream.unit() - 0.5, stream.unit()
        edge = 0.5 - abs(u)
        k = math.floor((2 * a / edge + b) * u + rate + 0.43)
        if edge >= 0.07 and v <= sure:
            return k
        if k >= 0 and _log(v * scale / (a / edge**2 + b)) <= k * math.log(rate) - rate - math.lgamma(k + 1):
            return k


def binomial(stream: Stream, count: float, chance: float) -> float:
    """A sum of geometric waits for small means, and Hörmann's transformed rejection for the rest."""
    if math.isnan(count + chance) or count == math.inf:
        return math.nan
    if count <= 0 or not 0 < chance < 1:
        return count if count > 0 and chance >= 1 else 0
    if chance > 0.5:
        return count - binomial(stream, count, 1 - chance)
    if count * chance < 10:
        successes, trials = -1, 0
        while trials <= count:
            successes += 1
            trials += math.ceil(min(_log(stream.unit()) / math.log1p(-chance), count + 1))
        return successes
    spread = math.sqrt(count * chance * (1 - chance))
    b = 1.15 + 2.53 * spread
    a, scale, sure = -0.0873 + 0.0248 * b + 0.01 * chance, (2.83 + 5.1 / b) * spread, 0.92 - 4.2 / b

    def log_mass(k: int) -> float:
        return k * math.log(chance / (1 - chance)) - math.lgamma(k + 1) - math.lgamma(count - k + 1)

    peak = log_mass(math.floor((count + 1) * chance))
    while True:
        u, v = stream.unit() - 0.5, stream.unit()
        edge = 0.5 - abs(u)
        k = math.floor((2 * a / edge + b) * u + count * chance + 0.5)
        if not 0 <= k <= count:
            continue
        if (edge >= 0.07 and v <= sure) or _log(v * scale / (a / edge**2 + b)) <= log_mass(k) - peak:
            return k
