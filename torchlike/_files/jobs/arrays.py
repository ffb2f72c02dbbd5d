"""Storing a job's arrays with Orbax, which writes each device's shards from where they are."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from ..._engine.tape import read
from ..._engine.value import Value, aval_of
from ..._ops import dtypes
from ..._tensor.storage import Storage

# Arrays are stored in pieces of this size, and read back in batches of a few, so that buffers stay small.
_PIECE_BYTES = 4 << 20
_BATCH_BYTES = 16 << 20


class Slot(NamedTuple):
    """One storage in a checkpoint: its bytes if it is tiny, or else an Orbax folder and a key.

    Whether it is on the `host` decides between NumPy and XLA for ops on it, which round differently.
    """

    source: bytes | tuple[str, str]
    dtype: str
    shape: tuple[int, ...]
    host: bool
    weight: bool


def is_tiny(storage: Storage) -> bool:
    """Whether it is no more than a step count, and not worth an array of its own."""
    return storage.aval.size <= 1


def _data(value: Value) -> Any:
    return value.cell.data if isinstance(value.cell.data, jax.Array) else read(value)


class Writer:
    """Writes one folder of arrays in the background. It holds their values, so that no step reuses their memory."""

    def __init__(self, folder: Path, values: dict[str, Value]) -> None:
        import orbax.checkpoint as ocp

        self._values = values
        options = ocp.options.MultiprocessingOptions(barrier_sync_key_prefix=folder.name)
        handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=options)
        self._orbax = ocp.AsyncCheckpointer(
            handler,
            async_options=ocp.options.AsyncOptions(create_directories_asynchronously=False),
            multiprocessing_options=options,
        )
        pieces = dict.fromkeys(values, ocp.SaveArgs(chunk_byte_size=_PIECE_BYTES))
        with jax.enable_x64(True):
            arrays = {key: _data(value) for key, value in values.items()}
            self._orbax.save(folder, args=ocp.args.PyTreeSave(arrays, save_args=pieces))

    def finish(self) -> None:
        """Wait until the folder is written, and raise if it could not be."""
        try:
            self._orbax.close()
        finally:
            self._values = {}


def meet(name: str) -> None:
    """Wait for the other processes, without using any device. Any thread may do so."""
    if jax.process_count() > 1:
        import orbax.checkpoint as ocp

        ocp.multihost.get_barrier_sync_fn()(key=name, timeout_ms=ocp.options.AsyncOptions().timeout_secs * 1000)


def _batches(slots: Sequence[Slot]) -> Iterator[tuple[str, dict[str, Slot]]]:
    stored = sorted((*slot.source, slot) for slot in slots if not isinstance(slot.source, bytes))
    for folder, members in itertools.groupby(stored, lambda entry: entry[0]):
        batch, size = {}, 0
        for _, key, slot in members:
            batch[key] = slot
            size += math.prod(slot.shape) * dtypes.from_name(slot.dtype).itemsize
            if size >= _BATCH_BYTES:
                yield folder, batch
                batch, size = {}, 0
        if batch:
            yield folder, batch


def _storage(slot: Slot, array: Any) -> Storage:
    aval = aval_of(slot.shape, dtypes.from_name(slot.dtype)._numpy)
    if isinstance(array, bytes):
        array = np.frombuffer(array, aval.dtype).reshape(aval.shape).copy()
    value = Value(aval, array)
    value.cell.keep_on_device = not slot.host
    # With a value beside it, a host array is copied before it is written to, so storages may share one.
    storage = Storage(aval, value, array if slot.host else None)
    storage.host, storage.weight = slot.host, slot.weight
    return storage


def read_storages(root: Path, slots: Sequence[Slot]) -> list[Storage]:
    """A storage for each slot."""
    import orbax.checkpoint as ocp

    found: dict[Any, Any] = {}
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as orbax, jax.enable_x64(True):
        for folder, batch in _batches(slots):
            wanted = {key: ocp.RestoreArgs(restore_type=np.ndarray) for key in batch}
            request = ocp.args.PyTreeRestore(dict.fromkeys(batch, 0), wanted, partial_restore=True)
            found.update({(folder, key): array for key, array in orbax.restore(root / folder, args=request).items()})
    return [_storage(slot, found.get(slot.source, slot.source)) for slot in slots]
