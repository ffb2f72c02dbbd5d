"""Writing a file so that its path holds either all of the old contents or all of the new."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

_FULL = (errno.ENOSPC, errno.EDQUOT)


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
    partial = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.partial")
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
