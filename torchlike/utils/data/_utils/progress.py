"""How far a loader has got, so that a job can go on from the middle of an epoch.

A pass is begun again from the random state that it first began from, which gives the same order, and the batches
already handed out are skipped. Only loaders that a `Checkpointer` holds pay for this.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..dataset import IterableDataset
from .randomness import GLOBAL, Positions, Streams, move_all, positions, streams_of

# The seed of a set of workers, and each one's random state after the last of its batches that was handed out.
Workers = tuple[int, dict[int, Positions]]


@dataclass
class Pass:
    """One pass over a loader. A sampler may draw its order at `iter()`, or when first asked for an index."""

    at_iter: Positions
    # Persistent workers that were running before it began.
    inherited: Workers | None
    at_first_batch: Positions | None = None
    batches: int = 0


class Progress:
    """The passes of one loader. It is an attribute of that loader, which each method is therefore given."""

    def __init__(self) -> None:
        # Unfinished passes, with the one that moved last at the end.
        self._open: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
        self._resumed: dict[str, Any] | None = None
        self._inherited: Workers | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, ()

    def begin(self, iterator: Any) -> None:
        """Start an iterator: where the restored pass stopped if there is one, and otherwise at the beginning."""
        loader, resumed = iterator._loader, self._resumed
        streams = _streams(loader)
        if resumed is None:
            iterator._pass = Pass(positions(streams), self._running(loader))
            iterator._start(iterator._pass.inherited)
        else:
            iterator._pass = record = Pass(**resumed["pass"])
            with _from(streams, record.at_iter):
                iterator._resume(record, resumed["workers"], lambda: move_all(streams, record.at_first_batch or {}))
        self._resumed = self._inherited = None
        self._open[iterator] = None

    @contextlib.contextmanager
    def advancing(self, iterator: Any) -> Iterator[None]:
        """Count the batch that is fetched in this block."""
        if self._resumed is not None:
            self.begin(iterator)
        record = iterator._pass
        if record is None:
            raise RuntimeError("This iterator is older than the Checkpointer that holds its loader. Make that first.")
        if not record.batches:
            record.at_first_batch = positions(_streams(iterator._loader))
        record.batches += 1
        self._open.pop(iterator, None)
        self._open[iterator] = None
        try:
            yield
        except StopIteration:
            del self._open[iterator]
            raise

    def _running(self, loader: Any) -> Workers | None:
        pool = loader._pool
        return pool.workers() if pool is not None and pool.close.alive else self._inherited

    def state(self, loader: Any) -> dict[str, Any]:
        """Plain data from which `restore` can go on."""
        current = self._resumed
        if current is None and self._open:
            iterator = list(self._open)[-1]
            current = {"pass": vars(iterator._pass).copy(), "workers": iterator._workers()}
        own = positions(streams_of(loader))
        return {"current": current, "running": self._running(loader), "random": own, "shape": self.shape(loader)}

    @staticmethod
    def shape(loader: Any) -> dict[str, Any]:
        """What must stay the same for a position to mean the same."""
        if isinstance(loader.dataset, IterableDataset):
            return {"batch_size": loader.batch_size, "num_workers": loader.num_workers}
        return {"batch_size": loader.batch_size}

    def forget_passes(self) -> None:
        """Take no notice of the iterators that exist, unless they are used again."""
        self._open.clear()

    def restore(self, loader: Any, state: dict[str, Any]) -> None:
        """Make the next batch that the loader gives the one that would have followed `state`."""
        if loader._pool is not None:
            loader._pool.close()
        self.forget_passes()
        self._resumed, self._inherited = state["current"], state["running"]
        move_all(streams_of(loader), state["random"])


def _streams(loader: Any) -> Streams:
    return {**GLOBAL, **streams_of(loader)}


@contextlib.contextmanager
def _from(streams: Streams, start: Positions) -> Iterator[None]:
    """Draw from these positions within the block, and leave no trace of it."""
    now = positions(streams)
    move_all(streams, start)
    try:
        yield
    finally:
        move_all(streams, now)
