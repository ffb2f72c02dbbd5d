"""PyTorch's ways of turning a generator's words into numbers. Each returns a flat array; callers hold `drawing`."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .._engine.system.aligned import aligned_empty
from .generator import Generator

# Large draws are worked out this many elements at a time, so that the temporaries stay in the cache.
_CHUNK = 1 << 15
# Normals are made in blocks of this size, if there are enough of them.
BLOCK = 16
# Python makes this many swaps sooner than NumPy resolves them all at once.
_FEW_SWAPS = 256
_F32, _F64 = np.dtype(np.float32), np.dtype(np.float64)
# NumPy takes a 0-d array sooner than a Python number.
_LOW_24_BITS, _STEP = np.array(2**24 - 1, np.int32), np.array(2.0**-24, np.float32)


def _words(generator: Generator, count: int) -> np.ndarray:
    return generator._bits.random_raw(count)


def _pairs(generator: Generator, count: int) -> np.ndarray:
    words = _words(generator, 2 * count)
    return (words[::2] << 32) | words[1::2]


def skip_units(generator: Generator, count: int, dtype: np.dtype) -> None:
    """Move past as many words as `units` would use."""
    generator._bits.random_raw(count * (2 if dtype == _F64 else 1), output=False)


def units(generator: Generator, count: int, dtype: np.dtype = _F64) -> np.ndarray:
    """Numbers in [0, 1): in float64 for that dtype, and otherwise in float32."""
    if dtype == _F64 and count < BLOCK // 2:
        words = _words(generator, 2 * count).tolist()
        return np.array([((words[at] << 32 | words[at + 1]) & (2**53 - 1)) * 2.0**-53 for at in range(0, 2 * count, 2)])
    if dtype == _F64:
        return (_pairs(generator, count) & (2**53 - 1)).view(np.int64) * 2.0**-53
    return (_words(generator, count).astype(np.int32) & _LOW_24_BITS).astype(np.float32) * _STEP


def _in_chunks(count: int, dtype: np.dtype, part: Callable[[int], np.ndarray]) -> np.ndarray:
    if count <= _CHUNK:
        return part(count).astype(dtype, copy=False)
    result = aligned_empty((count,), dtype)
    for start in range(0, count, _CHUNK):
        result[start : start + _CHUNK] = part(min(_CHUNK, count - start))
    return result


def uniform(generator: Generator, count: int, dtype: np.dtype, low: float = 0.0, high: float = 1.0) -> np.ndarray:
    """Numbers in [low, high)."""
    if (low, high) == (0, 1) and dtype.itemsize > 2 and count <= _CHUNK:
        return units(generator, count, dtype)
    working = dtype if dtype == _F64 else _F32
    start, end = working.type(low), working.type(high)

    def part(size: int) -> np.ndarray:
        values = units(generator, size, dtype)
        if (low, high) != (0, 1):
            # In float64, because PyTorch's multiply-add rounds only once.
            values = (values.astype(_F64) * float(end - start) + float(start)).astype(working)
        values = values.astype(dtype, copy=False)
        values[values == dtype.type(end)] = start
        return values

    return _in_chunks(count, dtype, part)


def _normal_blocks(generator: Generator, count: int, dtype: np.dtype, mean: float, std: float) -> np.ndarray:
    blocks = units(generator, count, dtype).reshape(-1, 2, BLOCK // 2)
    # NumPy is slow over rows this short, so each half of a block moves as one item.
    halves = blocks.view(f"V{blocks.itemsize * BLOCK // 2}").reshape(-1, 2).T
    first, second = halves.copy().view(blocks.dtype)
    radius, angle = np.sqrt(-2 * np.log(1 - first)), 2 * math.pi * second
    halves[0], halves[1] = (radius * np.cos(angle)).view(halves.dtype), (radius * np.sin(angle)).view(halves.dtype)
    return (blocks if (mean, std) == (0, 1) else blocks * std + mean).reshape(-1)


def _few_normals(generator: Generator, count: int, values: list[float]) -> list[float]:
    """The values, extended to `count` standard normals. For so few, Python is quicker than NumPy."""
    while len(values) < count:
        a, b, c, d = _words(generator, 4).tolist()
        angle = 2 * math.pi * (((a << 32 | b) & (2**53 - 1)) * 2.0**-53)
        radius = math.sqrt(-2 * math.log1p(-((c << 32 | d) & (2**53 - 1)) * 2.0**-53))
        values += radius * math.cos(angle), radius * math.sin(angle)
    generator._spare_normal = values.pop() if len(values) > count else None
    return values


def normal_in_twos(generator: Generator, count: int, mean: float = 0.0, std: float = 1.0) -> np.ndarray:
    """Normals in float64, as PyTorch makes them for a small tensor or one that is not contiguous."""
    spare = [] if generator._spare_normal is None else [generator._spare_normal]
    if count < BLOCK:
        return np.array([x * std + mean for x in _few_normals(generator, count, spare)], _F64)
    twos = units(generator, (count - len(spare) + 1) // 2 * 2).reshape(-1, 2)
    angle, radius = 2 * math.pi * twos[:, 0], np.sqrt(-2 * np.log1p(-twos[:, 1]))
    twos[:, 0], twos[:, 1] = radius * np.cos(angle), radius * np.sin(angle)
    values = np.concatenate([spare, twos.reshape(-1)])
    generator._spare_normal = float(values[-1]) if len(values) > count else None
    return values[:count] * std + mean


def _wasted(count: int, dtype: np.dtype) -> int:
    """The uniform numbers that are drawn for a last, partial block and not used. Half precision draws none."""
    return count % BLOCK if dtype.itemsize > 2 else 0


def units_for_normal(count: int, dtype: np.dtype) -> int:
    """How many uniform numbers `normal` takes for at least one block."""
    return -(-count // BLOCK) * BLOCK + _wasted(count, dtype)


def normal(generator: Generator, count: int, dtype: np.dtype, mean: float = 0.0, std: float = 1.0) -> np.ndarray:
    """Normals for a contiguous tensor."""
    if count < BLOCK:
        return normal_in_twos(generator, count, mean, std).astype(dtype)
    if not count % BLOCK:
        return _in_chunks(count, dtype, lambda size: _normal_blocks(generator, size, dtype, mean, std))
    result = aligned_empty((count,), dtype)
    result[: count - count % BLOCK] = normal(generator, count - count % BLOCK, dtype, mean, std)
    skip_units(generator, _wasted(count, dtype), dtype)
    result[-BLOCK:] = _normal_blocks(generator, BLOCK, dtype, mean, std)
    return result


def integers(generator: Generator, count: int, dtype: np.dtype, low: int, span: int, wide: bool) -> np.ndarray:
    """Integers in [low, low + span), each from two words if `wide`."""

    def part(size: int) -> np.ndarray:
        values = (_pairs if wide else _words)(generator, size)
        values = values % span if span < 2**64 else values
        return (values + low % 2**64 if low else values).view(np.int64)

    return _in_chunks(count, dtype, part)


def bernoulli(generator: Generator, count: int, p: float) -> np.ndarray:
    """Booleans that are true with probability `p`."""
    return _in_chunks(count, np.dtype(bool), lambda size: units(generator, size) < p)


def exponential(generator: Generator, count: int, rate: float = 1.0) -> np.ndarray:
    """Waiting times in float64."""
    return _in_chunks(count, _F64, lambda size: -np.log1p(-units(generator, size)) / rate)


def permutation(generator: Generator, count: int) -> np.ndarray:
    """The numbers below `count` after each place in turn has swapped with a random one from itself onwards."""
    if count <= _FEW_SWAPS:
        listed = list(range(count))
        for at, word in enumerate(_words(generator, max(count - 1, 0)).tolist()):
            partner = at + word % (count - at)
            listed[at], listed[partner] = listed[partner], listed[at]
        return np.array(listed, np.int64)
    places = np.arange(count)
    partners = places.copy()
    partners[:-1] += _words(generator, max(count - 1, 0)).view(np.int64) % (count - places[:-1])
    # All swaps are resolved at once. Group them by partner, each group in the order that they happen.
    partners, swaps = np.divmod(np.sort(partners * count + places), max(count, 1))
    # What a swap hands over is what the last swap with its place left there, and so on back to an untouched place.
    handed = places.copy()
    handed[partners] = swaps
    while not np.array_equal(earlier := handed[handed], handed):
        handed = earlier
    # A swap receives what the one before it in its group handed over. The first receives the partner's own number.
    order = np.empty(count, np.int64)
    order[swaps] = partners
    follows = partners[1:] == partners[:-1]
    order[swaps[1:][follows]] = handed[swaps[:-1][follows]]
    return order
