"""What optimizers and loaders tell the engine about a loop, without having to know how it runs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._engine.interrupts import uninterrupted
from .._engine.tape import current
from .._ops.define import Op
from .dispatch import record_without_history
from .inplace import check_editable, write_value
from .mode import mode
from .tensor import Tensor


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


class Update:
    """An optimizer step: ops whose results replace the contents of tensors, all of them or none."""

    def __init__(self) -> None:
        self._writes: list[tuple[Tensor, Any]] = []

    def add(self, op: Op, arguments: Sequence[Any], targets: Sequence[Tensor]) -> None:
        """Record an op with one result per target. Memory is reused if the targets are its first tensors, in order."""
        for target in targets:
            check_editable(target, tracked=False)
        self._writes += zip(targets, record_without_history(op, arguments), strict=True)

    def commit(self, owner: object, finish: Callable[[], Any], undo: Callable[[Any, Any], None]) -> None:
        """Write the results, and call `finish()` for state that lives on the host, with Ctrl-C held back.

        If the step turns out to have had a bad input, the writes are undone, and `undo(owner, state)` is called with
        what `finish` returned.
        """
        tape = current.tape
        with uninterrupted():
            tape.on_failure(owner, undo, finish())
            for target, value in self._writes:
                write_value(target, value)
            tape.set_mark([value for _, value in self._writes])
        self._writes = []
