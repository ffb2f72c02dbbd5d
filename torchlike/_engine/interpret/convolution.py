"""Convolution in NumPy, as matrix products over pieces that stay in cache.

Within this file an image is (batch, groups, channels, *sizes), a weight is (groups, filters, channels, *kernel), and a
result is (batch, groups, filters, *steps).
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .windows import Walk, extended, working_dtype

# The columns and products of one piece hold about this many elements.
PIECE_ELEMENTS = 1 << 18
# BLAS repacks the weight for each product, so a piece may grow until a product has this many columns.
MIN_PLACES = 512
MAX_PIECE_ELEMENTS = 1 << 23
# Up to this many places in a map, rows are too short to copy quickly unless the batch comes last.
SMALL_MAP = 100
# What it costs to add one shifted product, where copying an element into a column costs 1, and to start such a sum.
_SUM_COST, _CALL_COST = 1.5, 10_000


@functools.lru_cache(256)
def _layout(sizes: tuple[int, ...], walks: tuple[Walk, ...], dtype: np.dtype) -> tuple[Any, ...]:
    """The shape, dtype and strides that show the windows of a padded image, and the shape of its columns."""
    item = dtype.itemsize
    leading = [item * math.prod(sizes[dim + 1 :]) for dim in range(len(sizes))]
    gaps = leading[3:]
    shape = [*sizes[:3], *[walk.kernel for walk in walks]]
    strides = [*leading[:3], *[gap * walk.dilation for gap, walk in zip(gaps, walks, strict=True)]]
    merged = (*shape[:2], math.prod(shape[2:]), math.prod([walk.steps for walk in walks]))
    shape += [walk.steps for walk in walks]
    strides += [gap * walk.stride for gap, walk in zip(gaps, walks, strict=True)]
    # NumPy starts a loop for each row that it copies. A row that passes for one wide element needs none.
    while len(shape) > 1 and (strides[-1] == item or shape[-1] == 1):
        item *= shape.pop()
        strides.pop()
    return shape, dtype if item == dtype.itemsize else np.dtype((np.void, item)), strides, merged


def _columns(image: np.ndarray, walks: Sequence[Walk]) -> np.ndarray:
    """Every window as a column: (batch, groups, channels * taps, places)."""
    source = np.ascontiguousarray(extended(image, walks, 0))
    shape, kind, strides, merged = _layout(source.shape, tuple(walks), source.dtype)
    return np.ascontiguousarray(np.ndarray(shape, kind, source, 0, strides)).view(source.dtype).reshape(merged)


def _pieces(
    image: np.ndarray, walks: Sequence[Walk], depth: int
) -> Iterator[tuple[tuple[slice, ...], np.ndarray, Sequence[Walk]]]:
    """For each piece of a result that takes `depth` elements for a place: its index, its image and its walks."""
    room = max(min(max(PIECE_ELEMENTS, MIN_PLACES * depth), MAX_PIECE_ELEMENTS) // depth, 1)
    counts = [*image.shape[:2], *[walk.steps for walk in walks]]
    if math.prod(counts) <= room:
        yield (slice(None),) * 2, image, walks
        return
    cuts: list[list[slice]] = []
    for count in reversed(counts):
        length = -(-count // -(-count // room))
        cuts.insert(0, [slice(at, min(at + length, count)) for at in range(0, count, length)])
        room = max(room // count, 1)
    for samples, groups, *spans in itertools.product(*cuts):
        parts = [walk.part(span.start, span.stop) for walk, span in zip(walks, spans, strict=True)]
        yield (samples, groups, slice(None), *spans), image[samples, groups], parts


def _has_small_maps(image: np.ndarray, walks: Sequence[Walk]) -> bool:
    return len(image) > 1 and math.prod([walk.steps for walk in walks]) <= SMALL_MAP


def _batch_last(array: np.ndarray) -> np.ndarray:
    """A batch as one sample with a further spatial dimension."""
    return array.transpose(*range(1, array.ndim), 0)[None]


@functools.lru_cache(256)
def _shifted_dims(weight_shape: tuple[int, ...], walks: tuple[Walk, ...], maps: int) -> tuple[int, int]:
    """How many leading dimensions have taps that are cheaper as filters of their own, and the elements for a place.

    The taps of the others are copied into columns. So a 3x3 kernel copies its input 9 times, 3 times or not at all.
    """
    _, filters, channels, *kernel = weight_shape
    places, taps = maps * math.prod([walk.steps for walk in walks]), math.prod(kernel)
    best, least, shifts, growth = (0, channels * taps + filters), float(channels * taps), 1, 1.0
    for count, walk in enumerate(walks, 1):
        if walk.stride > 1:
            break
        shifts, growth = shifts * walk.kernel, growth * walk.span / walk.steps
        copies, products = channels * taps // shifts, filters * shifts
        # The last term is the arithmetic that is spent on the border.
        cost = growth * (copies + _SUM_COST * products) + (growth - 1) * filters * channels * taps / 16
        cost += _CALL_COST * shifts / places
        if cost < least:
            best, least = (count, copies + products), cost
    return best


def _shifted_sum(products: np.ndarray, shifted: Sequence[Walk], sizes: Sequence[int]) -> np.ndarray:
    """Add up the taps of (batch, groups, taps, filters, places), whose places have these sizes."""
    offsets = [0]
    for dim, walk in enumerate(shifted):
        gap = walk.dilation * math.prod(sizes[dim + 1 :])
        offsets = [offset + tap * gap for offset in offsets for tap in range(walk.kernel)]
    # On flattened maps each sum is one long loop. The places where a shift wraps around are cropped.
    flat = products.reshape(*products.shape[:3], -1)
    total = flat[:, :, 0]
    if len(offsets) > 1:
        length, total = flat.shape[3] - offsets[-1], np.empty_like(total)
        first, second, *others = [flat[:, :, tap, offset : offset + length] for tap, offset in enumerate(offsets)]
        inner = np.add(first, second, out=total[..., :length])
        for other in others:
            inner += other
    maps = total.reshape(*products.shape[:2], -1, *sizes)
    return maps[(*[slice(None)] * 3, *[slice(walk.steps) for walk in shifted])]


def _filter(image: np.ndarray, weight: np.ndarray, walks: Sequence[Walk], result: np.ndarray) -> None:
    """Write the convolution with a short kernel into `result`."""
    if _has_small_maps(image, walks):
        walks = [*walks, Walk(len(image))]
        image, weight, result = _batch_last(image), weight[..., None], _batch_last(result)
    groups, filters = weight.shape[:2]
    count, depth = _shifted_dims(weight.shape, tuple(walks), len(image) * groups)
    shifts = math.prod(weight.shape[3 : 3 + count])
    rows = weight.transpose(0, *range(3, 3 + count), 1, 2, *range(3 + count, weight.ndim))
    rows = np.ascontiguousarray(rows).reshape(groups, shifts * filters, -1)
    for index, piece, parts in _pieces(image, walks, depth):
        spread = [*[Walk(walk.span, before=walk.before) for walk in parts[:count]], *parts[count:]]
        columns, target = _columns(piece, spread), result[index]
        if not count and target.flags.c_contiguous:
            np.matmul(rows[index[1]], columns, out=target.reshape(*target.shape[:3], -1))
            continue
        products = (rows[index[1]] @ columns).reshape(*target.shape[:2], shifts, filters, -1)
        target[...] = _shifted_sum(products, parts[:count], [walk.steps for walk in spread])


def _correlate(image: np.ndarray, weight: np.ndarray, walks: Sequence[Walk], result: np.ndarray) -> None:
    """`_filter` for a weight's gradient, whose kernel is a whole map and whose channels are the samples."""
    image, maps = image.swapaxes(0, 2), weight.transpose(2, 0, 1, *range(3, weight.ndim))
    walks = [Walk(walk.kernel, walk.steps, walk.dilation, walk.stride, walk.before) for walk in walks]
    (groups, filters), taps = weight.shape[:2], math.prod(result.shape[3:])
    if _has_small_maps(image, walks):
        walks = [*walks, Walk(len(image))]
        image, maps = _batch_last(image), _batch_last(maps)
    total = np.zeros((groups, filters, len(result) * taps), result.dtype)
    for index, piece, parts in _pieces(image, walks, total.shape[2] + filters):
        rows = np.ascontiguousarray(maps[index])
        products = rows.reshape(*rows.shape[:3], -1) @ _columns(piece, parts).mT
        total[index[1]] += products[0] if len(products) == 1 else products.sum(0)
    result[...] = total.reshape(groups, filters, len(result), *result.shape[3:]).transpose(
        2, 0, 1, *range(3, result.ndim)
    )


def _phases(walk: Walk, size: int, spacing: int) -> list[tuple[slice, slice, Walk]]:
    """A walk over elements that lie `spacing` apart, as walks that skip the gaps, each with its steps and its taps.

    Taps that only ever see padding are left out, and so are the steps that have no others.
    """
    period, skip = spacing // math.gcd(spacing, walk.stride), spacing // math.gcd(spacing, walk.dilation)
    stride, dilation = walk.stride * period // spacing, walk.dilation * skip // spacing
    found = []
    for step, tap in itertools.product(range(min(period, walk.steps)), range(min(skip, walk.kernel))):
        start, gap = divmod(step * walk.stride + tap * walk.dilation - walk.before, spacing)
        steps = len(range(step, walk.steps, period))
        first = max(-((start + (steps - 1) * stride) // dilation), 0)
        end = min((size - 1 - start) // dilation + 1, len(range(tap, walk.kernel, skip)))
        if not gap and first < end:
            dense = Walk(steps, end - first, stride, dilation, -start - first * dilation)
            found.append((slice(step, None, period), slice(tap + first * skip, tap + end * skip, skip), dense))
    return found


@functools.lru_cache(256)
def _dense_parts(
    walks: tuple[Walk, ...], sizes: tuple[int, ...], spacings: tuple[int, ...]
) -> tuple[list[tuple[Any, Any, tuple[Walk, ...]]], bool]:
    """All dimensions' `_phases`, with indices into the result and the weight, and whether they fill the result."""
    parts = [tuple(zip(*phase, strict=True)) for phase in itertools.product(*map(_phases, walks, sizes, spacings))]
    covered = sum(math.prod([walk.steps for walk in dense]) for *_, dense in parts)
    indexed = [((..., *steps), (..., *taps), dense) for steps, taps, dense in parts]
    return indexed, covered == math.prod([walk.steps for walk in walks])


def _convolved(
    image: np.ndarray, weight: np.ndarray, walks: Sequence[Walk], spacings: Sequence[int], write: Callable[..., None]
) -> np.ndarray:
    parts, covered = _dense_parts(tuple(walks), image.shape[3:], tuple(spacings))
    shape = (len(image), *weight.shape[:2], *[walk.steps for walk in walks])
    result = (np.empty if covered else np.zeros)(shape, image.dtype)
    for steps, taps, dense in parts:
        write(image, weight[taps], dense, result[steps])
    return result


def convolved(image: np.ndarray, weight: np.ndarray, walks: Sequence[Walk], spacings: Sequence[int]) -> np.ndarray:
    """The convolution of an image whose elements lie `spacings` apart. Neither operand may be empty."""
    return _convolved(image, weight, walks, spacings, _filter)


def weight_gradient(
    image: np.ndarray, weight: np.ndarray, walks: Sequence[Walk], spacings: Sequence[int]
) -> np.ndarray:
    """`convolved`, for two operands that are both maps. The columns are copied from the smaller."""
    if weight.size < image.size * math.prod(spacings) and all(walk.dilation == 1 for walk in walks):
        back = [
            Walk(walk.steps, size, walk.stride, spacing, (walk.steps - 1) * walk.stride - walk.before)
            for walk, size, spacing in zip(walks, image.shape[3:], spacings, strict=True)
        ]
        result = _convolved(weight.swapaxes(0, 1), image.swapaxes(0, 1), back, [1] * len(walks), _correlate)
        # Padding is on the other operand now, where it would carry a NaN to windows that do not hold it.
        if np.isfinite(result).all():
            return np.flip(result.swapaxes(0, 2), tuple(range(3, result.ndim)))
    return _convolved(image, weight, walks, spacings, _correlate)


def _by_groups(
    image: np.ndarray,
    weight: np.ndarray,
    walks: Sequence[Walk],
    spacings: Sequence[int],
    feature_groups: int,
    batch_groups: int,
    is_weight_gradient: bool,
) -> np.ndarray:
    batch, (filters, channels, *kernel) = len(image) // batch_groups, weight.shape
    shape, groups = (batch, filters, *[walk.steps for walk in walks]), feature_groups * batch_groups
    if not (image.size and weight.size and all(shape)):
        return np.zeros(shape, image.dtype)
    if batch_groups > 1:
        image = image.reshape(groups, batch, *image.shape[1:]).swapaxes(0, 1)
    else:
        image = image.reshape(batch, groups, channels, *image.shape[2:])
    weight = weight.reshape(groups, filters // groups, channels, *kernel)
    if not walks:
        image, weight, walks, spacings = image[..., None], weight[..., None], [Walk(1)], [1]
    return (weight_gradient if is_weight_gradient else convolved)(image, weight, walks, spacings).reshape(shape)


def conv_general_dilated(
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The rule of every convolution, and of both its gradients."""
    image_axes, weight_axes, result_axes = dimension_numbers
    dtype, working = outputs[0].dtype, working_dtype(outputs[0].dtype)
    steps, kernel = [outputs[0].shape[at] for at in result_axes[2:]], [inputs[1].shape[at] for at in weight_axes[2:]]
    walks = list(map(Walk, steps, kernel, window_strides, rhs_dilation, [before for before, _ in padding]))
    order = sorted(range(len(result_axes)), key=result_axes.__getitem__)
    # JAX gets a weight's gradient by exchanging the batch and the channels.
    options = lhs_dilation, feature_group_count, batch_group_count, image_axes[0] > image_axes[1]

    def apply(image: np.ndarray, weight: np.ndarray) -> np.ndarray:
        image = image.astype(working, copy=False).transpose(image_axes)
        weight = weight.astype(working, copy=False).transpose(weight_axes)
        return _by_groups(image, weight, walks, *options).transpose(order).astype(dtype, "C", copy=False)

    return apply


RULES = {"conv_general_dilated": conv_general_dilated}
