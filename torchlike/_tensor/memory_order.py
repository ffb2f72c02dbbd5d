"""The order in memory of an op's results. It decides what `view` accepts, and the order in which noise fills them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from .._ops.core.strided import Layout, channels_last, contiguous, strided
from .tensor import Tensor, new_tensor, snapshot


def store_as(result: Tensor, model: Layout) -> None:
    """Give a tensor that has no views yet the order of dimensions in memory that `model` has."""
    if model.order == result._layout.order or not model.numel:
        return
    shape, moving = model.shape, iter(model.order)
    order = [next(moving) if size > 1 else dim for dim, size in enumerate(shape)]
    stored_shape = tuple(shape[dim] for dim in order)
    turned = strided(stored_shape, [result._layout.strides[dim] for dim in order])
    result._storage = snapshot(new_tensor(result._storage, turned, 0, result._dtype, result._device))._storage
    strides = contiguous(stored_shape).strides
    result._layout = strided(shape, [strides[order.index(dim)] for dim in range(len(shape))])


def keep_memory_order(result: Tensor, operands: Sequence[Tensor]) -> None:
    """Lay a fresh result out like its first full-sized operand."""
    for operand in operands:
        if (model := operand._layout).shape == result._layout.shape and not model.broadcasts:
            return store_as(result, model)


@functools.lru_cache(1024)
def has_channels_last(layout: Layout) -> bool:
    """Whether the strides grow from the channels, over the map from its last dimension, to the batch."""
    shape, strides = layout.shape, layout.strides
    if len(shape) not in (4, 5) or not layout.numel or not strides[1]:
        return False
    reach = strides[1] * shape[1]
    for dim in reversed(range(2, len(shape))):
        if strides[dim] < reach:
            return False
        reach = strides[dim] * shape[dim]
    # One channel on a map of one point fits both formats, and counts as the usual one.
    return strides[0] >= reach > strides[1]


def follow_operands(rule: str, results: Sequence[Tensor], operands: Sequence[Tensor]) -> None:
    """Lay fresh results out by one of the rules that `Op.order` names."""
    if rule == "same":
        for result in results:
            keep_memory_order(result, operands)
    elif len(results[0]._layout.shape) < 4 and len(results) == 1:
        return
    elif (all if rule == "all channels" else any)([has_channels_last(x._layout) for x in operands]):
        for result in results:
            if len(result._layout.shape) in (4, 5) and result._layout.numel:
                store_as(result, wanted := channels_last(result._layout.shape))
                result._layout = wanted
