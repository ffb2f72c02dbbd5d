"""Addresses for storages. A storage's real memory moves when it is written to, so we give out that of a copy."""

from __future__ import annotations

import contextlib
import mmap
import weakref

import numpy as np

from .storage import Storage

# From this size on, the system may take back the pages of a copy that nobody is reading.
_LARGE_BYTES = 1 << 20


class Mirror:
    """A range of addresses as long as a storage. It takes no memory until it is refreshed."""

    def __init__(self, nbytes: int) -> None:
        releasable = nbytes >= _LARGE_BYTES and hasattr(mmap, "MADV_FREE")
        self._pages = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE) if releasable else None
        self._bytes = np.empty(nbytes, np.uint8) if self._pages is None else np.frombuffer(self._pages, np.uint8)
        self._readers: dict[int, weakref.ref[object]] = {}
        self.address: int = self._bytes.ctypes.data

    def refresh(self, contents: np.ndarray, part: slice, reader: object) -> None:
        """Copy a range of bytes, which stay readable for as long as `reader` lives."""
        key = id(reader)
        if self._pages is not None:
            self._readers[key] = weakref.ref(reader, lambda _: self._release(key))
        self._bytes[part] = contents.reshape(-1).view(np.uint8)[part]

    def _release(self, key: int) -> None:
        del self._readers[key]
        if self._pages is not None and not self._readers:
            with contextlib.suppress(OSError):
                self._pages.madvise(mmap.MADV_FREE)


_MIRRORS: weakref.WeakKeyDictionary[Storage, Mirror] = weakref.WeakKeyDictionary()


def mirror_of(storage: Storage) -> Mirror:
    """The one mirror that a storage has during its life."""
    return _MIRRORS.get(storage) or _MIRRORS.setdefault(storage, Mirror(storage.aval.nbytes))
