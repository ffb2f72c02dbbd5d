"""Sending many tensors in few messages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ... import distributed as dist
from ..._ops.nn import replicas
from ..._tensor.inplace import store_value
from ..._tensor.quantized import hold, make_whole, packed_of, read_back
from ..._tensor.recording import record_without_history
from ..._tensor.tensor import Tensor, Value, from_array, from_value

MEBIBYTE = 1 << 20


def in_buckets(tensors: Iterable[Tensor], caps: Sequence[float]) -> list[list[Tensor]]:
    """Groups of one dtype and device. Each is closed once it has reached its cap in bytes. The last cap repeats."""
    buckets: list[list[Tensor]] = []
    rooms: list[float] = []
    filling: dict[Any, int] = {}
    for tensor in tensors:
        at = filling.get(kind := (tensor._dtype, tensor._device))
        if at is None or rooms[at] <= 0:
            at = filling[kind] = len(buckets)
            buckets.append([])
            rooms.append(caps[min(at, len(caps) - 1)])
        buckets[at].append(tensor)
        rooms[at] -= tensor._layout.numel * tensor._dtype.itemsize
    return buckets


def packed(tensors: Sequence[Tensor], divisor: int = 1) -> Tensor:
    """One vector of all their elements."""
    return from_value(record_without_history(replicas.pack, (tensors, divisor))[0], tensors[0]._device)


def unpacked(vector: Tensor, tensors: Sequence[Tensor], divisor: int = 1) -> list[Value]:
    """The vector's parts, in the shapes of these tensors."""
    return record_without_history(replicas.unpack, (vector, tuple([x._layout.shape for x in tensors]), divisor))


def highest(numbers: Sequence[int], group: Any) -> list[int]:
    """The highest of all ranks' numbers at each place. They are bytes on the host, so no pending work has to run."""
    dist.all_reduce(found := from_array(np.array(numbers, np.uint8)), dist.ReduceOp.MAX, group)
    return found.tolist()


def broadcast(tensors: Iterable[Tensor], source: int, group: Any, cap: int = 64 * MEBIBYTE) -> None:
    """Give the tensors the contents that they have in this rank of the group.

    Their versions stay, since an earlier forward pass may yet be differentiated. Quantized weights go as their bytes.
    """
    source, whole = dist.get_global_rank(group, source), []
    for tensor in tensors:
        if (bits := packed_of(tensor)) is None:
            whole += [tensor] if tensor._layout.numel else []
            continue
        dist.broadcast(data := bits.as_tensor(tensor._device).clone(), source, group)
        received = read_back(data)
        received.is_shown, received.is_head = bits.is_shown, bits.is_head
        make_whole(tensor._storage)
        hold(tensor._storage, received)
    for bucket in in_buckets(whole, [cap]):
        dist.broadcast(vector := packed(bucket), source, group)
        for tensor, value in zip(bucket, unpacked(vector, bucket), strict=True):
            store_value(tensor, value)
