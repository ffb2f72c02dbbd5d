"""What a forked process can read. It has none of JAX's threads and no card, so it never touches a device's array.

What was placed on a card is out of its reach, as in PyTorch. What was never placed says that it is on the CPU, so the
parent makes host copies before it forks. The engine lists such cells as it puts them on a device.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from ..ir.value import Cell
from ..passes.padding.stored import Padded
from ..passes.sharding import is_scattered, is_spreading
from ..system.accelerators import HOST, NOWHERE, device_at, machine
from .lockstep import fetch

# A dataset may look words up in a small table, but a loader must not copy a large model at each start.
MAX_WEIGHT_BYTES = 256 << 20

_unplaced: weakref.WeakValueDictionary[int, Cell] = weakref.WeakValueDictionary()
_inherited: list[Any] = []


def matter() -> bool:
    """Whether programs leave arrays where a forked process cannot read them."""
    return bool(machine().cards) or is_spreading()


def note(cells: Iterable[Cell]) -> None:
    """List the cells that are about to get a device's array. Host data that is no weight is its own copy."""
    is_spread = is_spreading()
    for cell in cells:
        if type(cell.data) is np.ndarray and not cell.is_weight:
            cell.copy = cell.data
        elif cell.site == NOWHERE or is_spread:
            _unplaced[id(cell)] = cell


def _array(cell: Cell) -> Any:
    return cell.data.array if type(cell.data) is Padded else cell.data


def is_readable(cell: Cell) -> bool:
    """Whether a forked process can read a computed cell."""
    if cell.copy is not None or not isinstance(array := _array(cell), jax.Array):
        return True
    return array.sharding.device_set == {device_at(HOST)}


def copy_to_host(gather: bool) -> None:
    """Copy what was never placed. Parts that other processes hold need their help, and are asked for with `gather`."""
    cells = list(_unplaced.values())
    room, spared = MAX_WEIGHT_BYTES, set()
    for cell in sorted([cell for cell in cells if cell.is_weight], key=lambda cell: cell.aval.nbytes):
        if (room := room - cell.aval.nbytes) < 0:
            spared.add(id(cell))
    for cell in cells:
        if id(cell) in spared or is_readable(cell) or _array(cell).is_deleted():
            continue
        if not is_scattered(_array(cell)) or (gather and not cell.is_weight):
            # A run that failed says so to whoever reads it.
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                cell.copy = fetch(cell)


def hold_arrays() -> None:
    """Keep every array alive, so that a child frees none."""
    _inherited[:] = jax.live_arrays()


def release_arrays() -> None:
    """Undo `hold_arrays`."""
    _inherited.clear()


def contents(cell: Cell) -> np.ndarray:
    """In a forked process, a computed cell's array."""
    if not is_readable(cell):
        raise RuntimeError(
            f"Cannot re-initialize CUDA in forked subprocess: a {cell.aval} tensor lies on the accelerator, which a "
            "forked DataLoader worker or other forked process cannot read. Give it the tensor's or the model's "
            ".cpu(), pass num_workers=0, or start the process with 'spawn'."
        )
    return np.asarray(cell.data) if cell.copy is None else cell.copy
