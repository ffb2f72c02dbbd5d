"""What optimizers and loaders tell the engine about a loop, without having to know how it runs."""

from __future__ import annotations

import contextlib
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._engine.ir.value import Value, constant
from .._engine.record.tape import current
from .._engine.stats import DATA, activity
from .._engine.system.interrupts import uninterrupted
from .._ops.core.define import Op
from .inplace import check_editable, fill, write_value
from .mode import mode
from .recording import record_without_history
from .shared_memory import segment_of
from .storage import replace_together
from .tensor import Tensor

# Marks a function whose time a profile counts as data work.
data_work = activity(DATA)
_ANY_ADDRESS = 1 << 12
_stepping = threading.RLock()


def _after_fork() -> None:
    """Renew the lock, which a thread that was left behind may hold."""
    global _stepping
    _stepping = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def batch_begins() -> None:
    """Run what earlier batches left pending, so that each batch is a graph of its own."""
    current.tape.flush()


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """A block that prepares data. Its ops run in NumPy if they can, so they cost no compile and join no graph."""
    outer, mode.loading = mode.loading, True
    try:
        yield
    finally:
        mode.loading = outer


def _footprint(tensor: Tensor) -> tuple[int, int, int, np.ndarray]:
    """Which memory the tensor is in, where it starts and ends there, and an array that overlaps others as it does."""
    root, size, layout = tensor._storage.root, tensor._dtype.itemsize, tensor._layout
    # Two storages may lie over one NumPy array.
    memory, start = (0, root.contents().ctypes.data) if root.is_shared() else (id(root), _ANY_ADDRESS)
    start += tensor._offset * size
    form = {"shape": layout.shape, "strides": tuple(size * step for step in layout.strides), "typestr": f"|V{size}"}
    never_read = np.asarray(SimpleNamespace(__array_interface__={**form, "data": (start, True), "version": 3}))
    return memory, start, start + layout.extent * size, never_read


def separate_writes(tensors: list[Tensor]) -> list[list[Tensor]]:
    """Split into rounds in which no memory appears twice. One op over two such tensors would keep only one update."""
    if len({tensor._storage for tensor in tensors if not tensor._storage.exposed}) == len(tensors):
        return [tensors]
    prints = list(map(_footprint, tensors))
    earlier: dict[int, list[int]] = defaultdict(list)
    reaching: list[int] = []
    for at in sorted(range(len(tensors)), key=lambda at: prints[at][:2]):
        memory, start, _, array = prints[at]
        reaching = [other for other in reaching if prints[other][0] == memory and prints[other][2] > start]
        for other in reaching:
            if np.shares_memory(array, prints[other][3]):
                earlier[max(at, other)].append(min(at, other))
        reaching.append(at)
    turns: list[int] = []
    for at in range(len(tensors)):
        turns.append(max((turns[other] + 1 for other in earlier[at]), default=0))
    return [[x for x, turn in zip(tensors, turns, strict=True) if turn == now] for now in range(max(turns) + 1)]


@contextlib.contextmanager
def stepping(parameters: Iterable[Tensor]) -> Iterator[None]:
    """A block in which no other thread's optimizer, nor another process, updates these parameters."""
    segments = {found for x in parameters if x._storage.exposed and (found := segment_of(x._storage)) is not None}
    if segments:
        # The others need not wait for the gradients.
        current.tape.flush()
    with _stepping, contextlib.ExitStack() as held:
        for segment in sorted(segments, key=lambda segment: segment.identity):
            held.enter_context(segment)
        yield


def step_ends(parameters: Iterable[Tensor]) -> None:
    """Note that plain tensor ops have just updated these parameters, so that their next use starts a new graph."""
    values = [parameter._storage.value for parameter in parameters]
    current.tape.set_mark([value for value in values if value is not None and value.cell.data is None])


def _is_whole(tensor: Tensor) -> bool:
    storage = tensor._storage
    return tensor._layout is storage.layout and not storage.exposed


def write_together(targets: Sequence[Tensor], values: Sequence[Value]) -> None:
    """`write_value` for many weights, gradients or buffers, most of which share one entry in the undo journal."""
    storages, whole = [], []
    for target, value in zip(targets, values, strict=True):
        value.cell.site = target._device._site
        if _is_whole(target) and target._counter is not None:
            storages.append(target._storage)
            whole.append(value)
            target._counter[0] += 1
        else:
            write_value(target, value)
    replace_together(storages, whole)


def _set_counts(counters: Sequence[Tensor], count: int) -> None:
    array = np.array(count, np.float32)
    value, storages = constant(array), []
    for counter in counters:
        if counter._storage.aval is value.aval and _is_whole(counter):
            storages.append(counter._storage)
        else:
            fill(counter, count, "FillBackward2")
    replace_together(storages, [value] * len(storages), array)


class Update:
    """An optimizer step: ops whose results replace the contents of tensors, all of them or none."""

    def __init__(self) -> None:
        self._targets: list[Tensor] = []
        self._values: list[Value] = []
        self._counts: list[tuple[Sequence[Tensor], int]] = []

    def add(self, op: Op, arguments: Sequence[Any], targets: Sequence[Tensor]) -> None:
        """Record an op with one result per target. Memory is reused if the targets are its first tensors, in order."""
        self.write(targets, record_without_history(op, arguments))

    def write(self, targets: Sequence[Tensor], values: Sequence[Value]) -> None:
        """Give each target a value that has been recorded already."""
        for target in targets:
            if target._counter is None:
                check_editable(target, tracked=False)
        self._values += values
        self._targets += targets

    def set_counts(self, counters: Sequence[Tensor], count: int) -> None:
        """Also write a number to tensors that stay on the host."""
        self._counts.append((counters, count))

    def commit(self, owner: object, finish: Callable[[], Any], undo: Callable[[Any, Any], None]) -> None:
        """Write the results, and call `finish()` for state that no tensor holds, with Ctrl-C held back.

        If the step turns out to have had a bad input, the writes are undone, and `undo(owner, state)` is called with
        what `finish` returned.
        """
        tape = current.tape
        with uninterrupted():
            tape.on_failure(owner, undo, finish())
            write_together(self._targets, self._values)
            for counters, count in self._counts:
                _set_counts(counters, count)
            tape.set_mark(self._values)
        self._targets, self._values, self._counts = [], [], []
