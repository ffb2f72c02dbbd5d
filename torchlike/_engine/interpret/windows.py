"""Reductions over sliding windows in NumPy. A box is separable, so they take one dimension at a time."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Pairs = Sequence[tuple[int, int]]

# Each tap of a window is a call of NumPy. With more than this, windows may be taken whole.
_FEW_TAPS = 24


class Walk(NamedTuple):
    """The `steps` windows along one dimension. The first starts `before` elements ahead of the array."""

    steps: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def span(self) -> int:
        """The stretch from the start of the first window to the end of the last."""
        return (self.steps - 1) * self.stride + (self.kernel - 1) * self.dilation + 1

    def part(self, start: int, stop: int) -> Walk:
        """The windows from `start` to `stop`."""
        return Walk(stop - start, self.kernel, self.stride, self.dilation, self.before - start * self.stride)

    def taps(self) -> list[slice]:
        """What each tap sees of the span."""
        starts = range(0, self.kernel * self.dilation, self.dilation)
        return [slice(at, at + (self.steps - 1) * self.stride + 1, self.stride) for at in starts]


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Halves compute in float32."""
    return np.dtype(np.float32) if dtype.kind in "fV" and dtype.itemsize < 4 else dtype


@functools.lru_cache(256)
def _overlap(shape: tuple[int, ...], walks: tuple[Walk, ...]) -> tuple[Any, Any, tuple[int, ...]]:
    """Where an array meets the spans over its last dimensions, as an index into it and one into them; their shape."""
    first, mine, theirs = len(shape) - len(walks), [], []
    for size, walk in zip(shape[first:], walks, strict=True):
        low = max(-walk.before, 0)
        high = max(min(size, walk.span - walk.before), low)
        mine.append(slice(low, high))
        theirs.append(slice(low + walk.before, high + walk.before))
    return (..., *mine), (..., *theirs), (*shape[:first], *[walk.span for walk in walks])


def extended(x: np.ndarray, walks: Sequence[Walk], fill: Any) -> np.ndarray:
    """`x` with its last dimensions padded or cropped to the spans of the walks."""
    mine, theirs, shape = _overlap(x.shape, tuple(walks))
    if (seen := x[mine]).shape == shape:
        return seen
    result = np.empty(shape, x.dtype)
    result[...] = fill
    result[theirs] = seen
    return result


def _neutral(combine: np.ufunc, dtype: np.dtype) -> Any:
    if combine is np.add:
        return 0
    limits: Any = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    return limits[combine is np.minimum]


def _spaced(x: np.ndarray, spacings: Sequence[int], fill: Any) -> np.ndarray:
    """`x` with its elements `spacings` apart."""
    if all(spacing == 1 for spacing in spacings):
        return x
    result = np.full([max((size - 1) * by + 1, 0) for size, by in zip(x.shape, spacings, strict=True)], fill, x.dtype)
    result[tuple([slice(None, None, by) for by in spacings])] = x
    return result


def _reduced_along(combine: np.ufunc, x: np.ndarray, dim: int, walk: Walk) -> np.ndarray:
    """One dimension reduced. It is already as long as the span."""
    if walk.kernel > max(walk.steps, _FEW_TAPS):
        windows = np.lib.stride_tricks.sliding_window_view(x, walk.span - (walk.steps - 1) * walk.stride, dim)
        return combine.reduce(
            windows[(*[slice(None)] * dim, slice(None, None, walk.stride))][..., :: walk.dilation], -1, x.dtype
        )
    first, *others = [x[(*[slice(None)] * dim, tap)] for tap in walk.taps()]
    total = combine(first, others[0]) if others else first
    for seen in others[1:]:
        combine(total, seen, out=total)
    return total


def reduced(combine: np.ufunc, x: np.ndarray, walks: Sequence[Walk]) -> np.ndarray:
    """The sum, maximum or minimum of each window over the last dimensions."""
    x = extended(x, walks, _neutral(combine, x.dtype))
    for dim, walk in enumerate(walks, x.ndim - len(walks)):
        if walk.span != walk.steps:
            x = _reduced_along(combine, x, dim, walk)
    return x


def _walks(steps: Sequence[int], kernel: Any, strides: Any, dilations: Any, padding: Pairs) -> list[Walk]:
    return list(map(Walk, steps, kernel, strides, dilations, [before for before, _ in padding]))


def _reduction(combine: np.ufunc) -> Callable[..., Callable[[np.ndarray], np.ndarray]]:
    def reduce_window(
        window_dimensions: Sequence[int],
        window_strides: Sequence[int],
        padding: Pairs,
        base_dilation: Sequence[int],
        window_dilation: Sequence[int],
        outputs: Sequence[Any],
    ) -> Callable[[np.ndarray], np.ndarray]:
        shape, dtype, working = outputs[0].shape, outputs[0].dtype, working_dtype(outputs[0].dtype)
        walks = _walks(shape, window_dimensions, window_strides, window_dilation, padding)

        def apply(x: np.ndarray) -> np.ndarray:
            if not all(shape):
                return np.zeros(shape, dtype)
            x = _spaced(x.astype(working, copy=False), base_dilation, _neutral(combine, working))
            return reduced(combine, x, walks).astype(dtype, copy=False)

        return apply

    return reduce_window


def _places(counts: Sequence[int], gaps: Sequence[int]) -> np.ndarray:
    """The flat positions of a lattice, in row-major order."""
    places = np.zeros(1, np.intp)
    for count, gap in zip(counts, gaps, strict=True):
        places = np.add.outer(places, np.arange(0, count * gap, gap)).ravel() if count > 1 else places
    return places


def _winners(combine: np.ufunc, x: np.ndarray, walks: Sequence[Walk], spacings: Sequence[int]) -> np.ndarray:
    """Where each window's extreme lies in the flattened spans. As in PyTorch, the first wins, or else the last NaN."""
    fill = _neutral(combine, x.dtype)
    spans = np.ascontiguousarray(extended(_spaced(x, spacings, fill), walks, fill))
    gaps = [math.prod(spans.shape[dim + 1 :]) for dim in range(x.ndim)]
    starts = _places([w.steps for w in walks], [walk.stride * gap for walk, gap in zip(walks, gaps, strict=True)])
    offsets = _places([w.kernel for w in walks], [w.dilation * gap for w, gap in zip(walks, gaps, strict=True)])
    if len(offsets) > _FEW_TAPS and len(starts) * len(offsets) <= max(2 * spans.size, len(offsets) ** 2):
        seen = spans.take(starts[:, None] + offsets)
        taps = seen.argmax(1) if combine is np.maximum else seen.argmin(1)
        best = seen[np.arange(len(seen)), taps]
    else:
        best = reduced(combine, spans, [walk._replace(before=0) for walk in walks])
        searching, taps = np.ones(best.shape, bool), np.zeros(best.shape, np.min_scalar_type(len(offsets)))
        for tap in itertools.islice(itertools.product(*[walk.taps() for walk in walks]), len(offsets) - 1):
            searching &= spans[tap] != best
            taps += searching.view(np.uint8)
        taps = taps.ravel()
    # What is left is windows with a NaN, and those in which padding ties with the extreme.
    if len(unsure := np.flatnonzero(~(best > fill if combine is np.maximum else best < fill))):
        places = starts[unsure, None] + offsets
        seen = spans.take(places)
        real = extended(_spaced(np.ones(x.shape, bool), spacings, False), walks, False).take(places)
        missing, tied = seen != seen, real & (seen == best.take(unsure)[:, None])
        taps[unsure] = np.where(missing.any(1), len(offsets) - 1 - missing[:, ::-1].argmax(1), tied.argmax(1))
    return np.add(starts, offsets.take(taps), out=starts)


def _selection(select_prim: str) -> np.ufunc:
    return np.maximum if select_prim == "ge" else np.minimum


def select_and_scatter_add(
    select_prim: str,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    padding: Pairs,
    inputs: Sequence[Any],
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The gradient of a windowed extreme: each element of the source is added where its window's extreme lies."""
    (source, operand), ones = inputs, [1] * len(padding)
    shape, dtype, working = operand.shape, operand.dtype, working_dtype(operand.dtype)
    walks = _walks(source.shape, window_dimensions, window_strides, ones, padding)
    overlapping = any(walk.kernel > walk.stride and walk.steps > 1 for walk in walks)

    def apply(source: np.ndarray, x: np.ndarray) -> np.ndarray:
        if not source.size:
            return np.zeros(shape, dtype)
        places = _winners(_selection(select_prim), x.astype(working, copy=False), walks, ones)
        total = np.zeros([walk.span for walk in walks], working)
        if overlapping:
            np.add.at(total.ravel(), places, source.astype(working, copy=False).ravel())
        else:
            total.ravel()[places] = source.ravel()
        back = [Walk(size, before=-walk.before) for size, walk in zip(shape, walks, strict=True)]
        return extended(total, back, 0).astype(dtype, "C", copy=False)

    return apply


def select_and_gather_add(
    select_prim: str,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    padding: Pairs,
    base_dilation: Sequence[int],
    window_dilation: Sequence[int],
    outputs: Sequence[Any],
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The tangent of a windowed extreme: that of the element which wins each window."""
    shape, dtype = outputs[0].shape, outputs[0].dtype
    walks = _walks(shape, window_dimensions, window_strides, window_dilation, padding)

    def apply(tangents: np.ndarray, x: np.ndarray) -> np.ndarray:
        if not all(shape):
            return np.zeros(shape, dtype)
        places = _winners(_selection(select_prim), x.astype(working_dtype(dtype), copy=False), walks, base_dilation)
        return extended(_spaced(tangents, base_dilation, 0), walks, 0).take(places).reshape(shape)

    return apply


RULES: dict[str, Callable[..., Any]] = {
    "reduce_window_sum": _reduction(np.add),
    "reduce_window_max": _reduction(np.maximum),
    "reduce_window_min": _reduction(np.minimum),
    "select_and_scatter_add": select_and_scatter_add,
    "select_and_gather_add": select_and_gather_add,
}
