"""Keeping a CPU program's working memory from one run to the next, under glibc.

XLA allocates it afresh for each run, and glibc maps so large a block anew each time, so every page of it faults. That
took a quarter of a fine-tuning step. glibc does reuse free space in its main heap, so a run is given room there.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import mmap
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# The parameters of `mallopt`.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8
_DEFAULT_MMAP_MAX = 65536
# The most that glibc would itself raise its threshold to. Smaller blocks always come from the heap.
_LARGE_BLOCK = 32 << 20
# Room for XLA's alignment, and for small blocks that are cut from the same space before the run starts.
_SLACK = 1 << 20
_MOSTLY = 0.75


def _glibc() -> Any:
    """The C library, unless it is another, the user has tuned its allocator, or an accelerator will do the work."""
    tuned = "malloc" in os.environ.get("GLIBC_TUNABLES", "") or any(name.startswith("MALLOC_") for name in os.environ)
    accelerated = os.environ.get("JAX_PLATFORMS") != "cpu" and any(
        map(importlib.util.find_spec, ("jax_plugins", "libtpu"))
    )
    with contextlib.suppress(OSError, ValueError, AttributeError):
        if os.confstr("CS_GNU_LIBC_VERSION") and not tuned and not accelerated:
            libc = ctypes.CDLL(None)
            libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
            libc.free.restype, libc.free.argtypes = None, [ctypes.c_void_p]
            libc.malloc_trim.argtypes = [ctypes.c_size_t]
            libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
            # Other arenas cannot hold a block above 64 MiB. A thread picks one as it starts, so this cannot wait.
            libc.mallopt(_ARENA_MAX, 1)
            return libc
    return None


_libc = _glibc()
is_kept = _libc is not None


@functools.lru_cache(maxsize=1)
def _keep_up_to(size: int) -> None:
    _libc.mallopt(_MMAP_THRESHOLD, _LARGE_BLOCK)
    _libc.mallopt(_TRIM_THRESHOLD, size if size < 2**31 else -1)


def _resident_bytes(start: int, size: int) -> int:
    pages = np.zeros(size // mmap.PAGESIZE, np.uint8)
    _libc.mincore(start - start % mmap.PAGESIZE, len(pages) * mmap.PAGESIZE, pages.ctypes.data)
    return np.count_nonzero(pages) * mmap.PAGESIZE


def make_room(total: int, outputs: Sequence[int], wait: Callable[[], None]) -> None:
    """Leave free space in the heap for a run that allocates `total` bytes: these outputs, and one block of scratch.

    `wait()` must let earlier runs finish, since they hold the same space.
    """
    _keep_up_to(max(2 * total, 4 * _LARGE_BLOCK))
    if total < _LARGE_BLOCK:
        return
    wait()
    scratch, large = max(total - sum(outputs), 0), [size for size in outputs if size >= _LARGE_BLOCK]
    _libc.mallopt(_MMAP_MAX, 0)
    starts = [_libc.malloc(size + _SLACK) for size in (scratch, *large, sum(outputs) - sum(large))]
    _libc.mallopt(_MMAP_MAX, _DEFAULT_MMAP_MAX)
    # If the space has moved, the pages that the last run used would stay in memory beside it.
    if starts[0] and _resident_bytes(starts[0], scratch) < _MOSTLY * scratch - _SLACK:
        release()
    for start in starts:
        _libc.free(start)


def release() -> None:
    """Give the heap's free pages back to the system."""
    if _libc is not None:
        _libc.malloc_trim(0)
