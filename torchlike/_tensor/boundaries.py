"""What optimizers and loaders tell the engine about a loop, without having to know how it runs."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._engine.interrupts import uninterrupted
from .._engine.stats import DATA, activity
from .._engine.tape import current
from .._engine.value import Value, constant
from .._ops.define import Op
from .dispatch import record_without_history
from .inplace import check_editable, fill, write_value
from .mode import mode
from .storage import Storage, replace_together
from .tensor import Tensor

# Marks a function whose time a profile counts as data work.
data_work = activity(DATA)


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


def separate_writes(tensors: list[Tensor]) -> list[list[Tensor]]:
    """Split into rounds in which no memory appears twice. One op over a tied tensor would apply only one update."""
    if len({tensor._storage for tensor in tensors}) == len(tensors):
        return [tensors]
    seen: Counter[tuple[Storage, int]] = Counter()
    rounds: dict[int, list[Tensor]] = {}
    for tensor in tensors:
        place = (tensor._storage, tensor._offset)
        rounds.setdefault(seen[place], []).append(tensor)
        seen[place] += 1
    return list(rounds.values())


def step_ends(parameters: Iterable[Tensor]) -> None:
    """Note that plain tensor ops have just updated these parameters, so that their next use starts a new graph."""
    values = [parameter._storage.value for parameter in parameters]
    current.tape.set_mark([value for value in values if value is not None and value.cell.data is None])


def _is_whole(tensor: Tensor) -> bool:
    storage = tensor._storage
    return tensor._layout is storage.layout and not storage.exposed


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
        for target in targets:
            if target._counter is None:
                check_editable(target, tracked=False)
        self._values += record_without_history(op, arguments)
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
            storages, values = [], []
            for target, value in zip(self._targets, self._values, strict=True):
                if _is_whole(target) and target._counter is not None:
                    storages.append(target._storage)
                    values.append(value)
                    target._counter[0] += 1
                else:
                    write_value(target, value)
            replace_together(storages, values)
            for counters, count in self._counts:
                _set_counts(counters, count)
            tape.set_mark(self._values)
        self._targets, self._values, self._counts = [], [], []
