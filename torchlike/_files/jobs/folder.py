"""A job's folder: which checkpoints in it are whole, and what may be removed.

A checkpoint is whole once its manifest exists. That is written last and removed first, and lists every file that the
checkpoint needs with its size and checksum.
"""

from __future__ import annotations

import json
import re
import shutil
import zlib
from pathlib import Path

from ..atomic import replacing, sync
from ..errors import HEAD, BadFileError, truncated, wrong_kind
from ..streams import CHUNK

FORMAT = "torchlike job checkpoint"
# Raise this when what is stored changes, and keep every earlier version readable.
VERSION = 1
_MANIFEST = "manifest.json"
# With whatever Orbax adds to the name of a folder that it has not finished.
_OURS = re.compile(r"(checkpoint|frozen)-(\d{8,})(\.orbax-checkpoint-tmp.*)?")

# The size and CRC-32 of each file, by its path within the job's folder.
Files = dict[str, list[int]]


def checkpoint_name(number: int) -> str:
    """The folder of one save."""
    return f"checkpoint-{number:08}"


def frozen_name(number: int) -> str:
    """The folder of the arrays that this save wrote for later ones to refer to."""
    return f"frozen-{number:08}"


def _ours(root: Path) -> list[Path]:
    return [path for path in root.iterdir() if _OURS.fullmatch(path.name)] if root.exists() else []


def whole_numbers(root: Path) -> list[int]:
    """The checkpoints that were finished, oldest first."""
    return sorted(int(path.name.partition("-")[2]) for path in _ours(root) if (path / _MANIFEST).exists())


def _checksum(path: Path) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def commit(root: Path, number: int, borrowed: Files) -> None:
    """Make a checkpoint whole, once all that was written for it is on the disk."""
    files = dict(borrowed)
    for folder in (root / checkpoint_name(number), root / frozen_name(number)):
        for path in [*sorted(folder.rglob("*")), folder] if folder.exists() else ():
            sync(path)
            if path.is_file():
                files[path.relative_to(root).as_posix()] = [path.stat().st_size, _checksum(path)]
    sync(root)
    with replacing(root / checkpoint_name(number) / _MANIFEST) as file:
        file.write(json.dumps({"format": FORMAT, "version": VERSION, "files": files}).encode())


def files_of(root: Path, number: int) -> Files:
    """What a checkpoint's manifest lists."""
    text = (root / checkpoint_name(number) / _MANIFEST).read_bytes()
    if not text.startswith(b"{"):
        raise wrong_kind(text[:HEAD], f"a {FORMAT}")
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError):
        raise BadFileError(f"its {_MANIFEST} is truncated or corrupt") from None
    match manifest:
        case {"version": int(version)} if version > VERSION:
            raise BadFileError(f"a later torchlike wrote it, in format version {version}. Upgrade to read it")
        case {"format": name, "version": int(), "files": dict(files)} if name == FORMAT and all(
            _is_listing(path, facts) for path, facts in files.items()
        ):
            return files
    raise BadFileError(f"its {_MANIFEST} is corrupt")


def _is_listing(path: str, facts: object) -> bool:
    top, *rest = path.split("/")
    numbers = isinstance(facts, list) and [type(fact) for fact in facts] == [int, int]
    return numbers and bool(_OURS.fullmatch(top)) and ".." not in rest


def verify(root: Path, files: Files, contents: bool = True) -> None:
    """Raise unless these files are as they were written. Sizes come first, since they cost nothing to test."""
    for name, (size, _) in files.items():
        if not (root / name).is_file():
            raise BadFileError(f"the file {name} is missing")
        if (found := (root / name).stat().st_size) != size:
            with open(root / name, "rb") as file:
                if (head := file.read(HEAD)).startswith(b"version https://"):
                    raise wrong_kind(head, f"whole, for {name} is not what was saved")
            raise truncated(name, size, found)
    for name, (_, checksum) in files.items() if contents else ():
        if _checksum(root / name) != checksum:
            raise BadFileError(f"the file {name} is corrupt: its checksum has changed")


def folders_in(files: Files) -> set[str]:
    """The top folders of these files."""
    return {name.partition("/")[0] for name in files}


def tidy(root: Path, keep: int | None) -> None:
    """Remove all but the last `keep` checkpoints, what unfinished saves left, and frozen arrays that none needs."""
    numbers = whole_numbers(root)
    kept = numbers[-keep:] if keep else numbers
    for number in set(numbers) - set(kept):
        (root / checkpoint_name(number) / _MANIFEST).unlink()
    needed = set(map(checkpoint_name, kept))
    for number in kept:
        try:
            needed |= folders_in(files_of(root, number))
        except BadFileError:
            # It may yet be repaired, and could need any frozen arrays up to its own.
            needed |= {path.name for path in _ours(root) if "frozen" <= path.name <= frozen_name(number)}
    for path in _ours(root):
        if path.name not in needed:
            # A write that has failed may still be touching it. The next save tries again.
            shutil.rmtree(path, ignore_errors=True)
