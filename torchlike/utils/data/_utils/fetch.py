"""Making one batch, in whichever process that happens."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._tensor.tensor import Tensor, array_of, from_array
from ..dataset import IterableDataset, Subset, TensorDataset, samples_at
from .collate import default_collate

Fetch = Callable[[Any], Any]


def _behaves_as(dataset: Any, kind: type) -> bool:
    return all(
        getattr(type(dataset), name, None) is getattr(kind, name, None) for name in ("__getitem__", "__getitems__")
    )


def _taken(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    # `take` is the quicker, but it first copies an array that is not contiguous.
    return array.take(rows, 0) if array.flags.c_contiguous else array[rows]


def _rows(dataset: Any, indices: Any) -> list[Tensor] | None:
    """The batch as one NumPy lookup per tensor, if that is sure to equal collating the samples one by one."""
    while _behaves_as(dataset, Subset):
        chosen = array_of(dataset.indices) if isinstance(dataset.indices, Tensor) else dataset.indices
        dataset, indices = dataset.dataset, [chosen[index] for index in indices]
    if not _behaves_as(dataset, TensorDataset):
        return None
    if any(not isinstance(tensor, Tensor) or tensor.requires_grad for tensor in dataset.tensors):
        return None
    rows = np.asarray(indices)
    if rows.ndim != 1 or rows.dtype.kind != "i":
        return None
    return [
        from_array(np.ascontiguousarray(_taken(array_of(tensor), rows)), tensor.device) for tensor in dataset.tensors
    ]


@dataclass
class Source:
    """A dataset and how to make batches of it. If not `batched`, each sample is converted by itself."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    batched: bool
    drop_last: bool

    def open(self) -> Fetch:
        """Start an epoch. The result maps what the sampler yields to a batch, and raises StopIteration at the end."""
        if not isinstance(self.dataset, IterableDataset):
            return self._look_up
        # A dataset may be its own iterator. Wrapped like this, it is neither restarted nor asked again after its end.
        samples = itertools.chain(map(next, itertools.repeat(iter(self.dataset))))
        return lambda slots: self._take(samples, slots)

    def _look_up(self, indices: Any) -> Any:
        if not self.batched:
            return self.collate_fn(self.dataset[indices])
        if self.collate_fn is default_collate and type(indices) is list and (batch := _rows(self.dataset, indices)):
            return batch
        return self.collate_fn(samples_at(self.dataset, indices))

    def _take(self, samples: Iterator[Any], slots: Any) -> Any:
        if not self.batched:
            return self.collate_fn(next(samples))
        batch = list(itertools.islice(samples, len(slots)))
        if not batch or (self.drop_last and len(batch) < len(slots)):
            raise StopIteration
        return self.collate_fn(batch)
