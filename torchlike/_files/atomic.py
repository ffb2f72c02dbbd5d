"""Writing a file so that its path holds either all of the old contents or all of the new."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

_FULL = (errno.ENOSPC, errno.EDQUOT)
_ABANDONED_SECONDS = 3600
# Listing a folder at every save would slow a script that writes many small files.
_WORTH_SWEEPING_BYTES = 16 << 20


def sync(path: Path) -> None:
    """Wait until a file, or a directory's list of names, is on the disk. Some systems cannot do the latter."""
    is_directory = path.is_dir()
    with contextlib.suppress(OSError) if is_directory else contextlib.nullcontext():
        descriptor = os.open(path, os.O_RDONLY if is_directory else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def not_saved(code: int, path: Any) -> OSError:
    """The error for a save that the system refused with this error number."""
    cause = os.strerror(code) + (" (the disk is full)" if code in _FULL else "")
    return OSError(code, f"{cause}. Nothing was saved, and what was there before is untouched", os.fspath(path))


def _sweep(folder: Path, stem: str) -> None:
    """Remove what killed saves to the same path left behind. A recent one may still be in another process's hands."""
    with contextlib.suppress(OSError):
        for path in folder.glob(f"{glob.escape(stem)}{'[0-9a-f]' * 8}.partial"):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()


@contextlib.contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` when the block ends, unless it fails."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device, which must not be replaced.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(os.fsdecode(path)))
    if not target.parent.is_dir():
        raise RuntimeError(f"Parent directory {os.path.dirname(path) or target.parent} does not exist.")
    if target.exists() and not os.access(target, os.W_OK):
        raise not_saved(errno.EACCES, path)
    stem = f".{target.name[:48]}."
    partial = target.with_name(f"{stem}{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        if error.errno is None:
            raise
        raise not_saved(error.errno, path) from None
    finally:
        partial.unlink(missing_ok=True)
    sync(target.parent)
    if target.stat().st_size >= _WORTH_SWEEPING_BYTES:
        _sweep(target.parent, stem)
