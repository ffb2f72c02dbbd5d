"""`Checkpointer`: saving all of a job in the background, and going on from where it stopped."""

from __future__ import annotations

import concurrent.futures.thread  # noqa: F401
import contextlib
import errno
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import jax

from ..._engine import lockstep
from ..._engine.tape import current
from ..._engine.value import Value
from ..._tensor.storage import Storage
from ..atomic import not_saved, replacing
from ..errors import BadFileError, naming
from . import arrays, folder, packing, state

_STATE = "state.pickle"
_ARRAYS = "arrays"
# Orbax passes on the system's errors as text.
_CAUSES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EIO)


def _explained(error: Exception, root: Path) -> Exception:
    for code in _CAUSES:
        if os.strerror(code) in str(error) or re.search(rf"\b{errno.errorcode[code]}\b", str(error)):
            explained = not_saved(code, root)
            explained.__cause__ = error
            return explained
    return error


class _Saving(threading.Thread):
    """The part of a save that runs in the background."""

    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__(name="torchlike checkpoint")
        self._work = work
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            self._work()
        except Exception as error:
            self.error = error
        finally:
            del self._work


# The save under way in each folder, or one whose failure nobody has been told of yet.
_SAVING: dict[Path, _Saving] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_SAVING.clear)


def _wait(root: Path) -> None:
    if saving := _SAVING.get(root):
        saving.join()
        del _SAVING[root]
        if saving.error is not None:
            raise _explained(saving.error, root)


def _wait_at_exit() -> None:
    for root in list(_SAVING):
        try:
            _wait(root)
        except Exception as error:
            print(f"torchlike: the last checkpoint was not saved: {error}", file=sys.stderr)


# Orbax needs thread pools, which shut down before `atexit` functions run. Hooks like this one run last first, so it
# comes before that of `concurrent.futures.thread`.
threading._register_atexit(_wait_at_exit)  # type: ignore[attr-defined]


class Checkpointer:
    """Keeps the last `keep` checkpoints of a job in a folder, or all of them if that is None.

    Name every object that the job changes: modules, optimizers, DataLoaders, lone tensors, random generators, and
    anything else with `state_dict` and `load_state_dict`. Call `restore` just before the loop, and `save` within it.
    """

    def __init__(self, directory: Any, /, *, keep: int | None = 3, **objects: Any) -> None:
        if keep is not None and (type(keep) is not int or keep < 1):
            raise ValueError(f"keep must be a whole number of at least 1, or None to keep all, but got {keep!r}")
        if "://" in os.fsdecode(directory):
            raise ValueError(f"A Checkpointer needs a local or mounted folder, and cannot write to {directory}")
        self.directory, self.keep = Path(os.fsdecode(directory)).resolve(), keep
        if self.directory.exists() and not self.directory.is_dir():
            raise NotADirectoryError(f"{directory} is a file, and a Checkpointer needs a folder. Use torch.load.")
        self._objects = {name: obj for name, obj in objects.items() if obj is not None}
        state.enrol(self._objects)
        # Where each value of the last checkpoint was stored. Values never change, so one that is here need not be read.
        self._stored: weakref.WeakKeyDictionary[Value, tuple[str, str]] = weakref.WeakKeyDictionary()
        self._files: folder.Files = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait()

    def wait(self) -> None:
        """Block until the last `save` is on the disk. If it failed, raise its error."""
        _wait(self.directory)

    def numbers(self) -> list[int]:
        """The whole checkpoints in the folder, oldest first. Each `save` takes the next number."""
        self.wait()
        return folder.whole_numbers(self.directory)

    def save(self, **values: Any) -> int:
        """Start to save the objects as they are now, with any values that the loop needs, and return the number.

        Training may go on at once. An earlier save is waited for first, and its error, if any, is raised here.
        """
        number = max(self.numbers(), default=0) + 1
        # Pending work is part of the history that decides padding, and a state_dict() may record more.
        current.tape.flush()
        pickled, storages = packing.pack({**state.gather(self._objects), "values": values})
        current.tape.flush()
        lockstep.pass_by()
        reusable = self._reusable()
        slots, new = self._assign(storages, number, folder.folders_in(reusable))
        used = {slot.source[0] for slot in slots if not isinstance(slot.source, bytes)}
        borrowed = {name: facts for name, facts in reusable.items() if name.partition("/")[0] in used}
        contents, _ = packing.pack(([tuple(slot) for slot in slots], pickled))
        try:
            self._start(number, new, contents, borrowed)
        except Exception as error:
            if jax.process_index() == 0:
                folder.tidy(self.directory, None)
            raise _explained(error, self.directory) from error.__cause__
        return number

    def _reusable(self) -> folder.Files:
        """The files of frozen arrays that the last checkpoint used, if they are all still there."""
        frozen = {name: facts for name, facts in self._files.items() if name.startswith("frozen")}
        try:
            folder.verify(self.directory, frozen, contents=False)
        except BadFileError:
            return {}
        return frozen

    def _assign(
        self, storages: list[Storage], number: int, reusable: set[str]
    ) -> tuple[list[arrays.Slot], dict[str, dict[str, Value]]]:
        """Give each storage a slot, and list by folder the values that must be written.

        What is frozen, or turns out not to have changed since the last save, goes where later saves can refer to it.
        """
        frozen = state.frozen_storages(self._objects)
        before, now = self._stored, weakref.WeakKeyDictionary[Value, tuple[str, str]]()
        slots: list[arrays.Slot] = []
        new: dict[str, dict[str, Value]] = {}
        for index, storage in enumerate(storages):
            source: bytes | tuple[str, str]
            if arrays.is_tiny(storage):
                source = storage.contents().tobytes()
            elif (value := storage.pinned()) in now:
                source = now[value]
            elif value in before and before[value][0] in reusable:
                source = now[value] = before[value]
            else:
                unchanging = storage in frozen or value in before
                place = folder.frozen_name(number) if unchanging else f"{folder.checkpoint_name(number)}/{_ARRAYS}"
                source = now[value] = place, str(index)
                new.setdefault(place, {})[str(index)] = value
            slots.append(arrays.Slot.of(storage, source))
        self._stored = now
        return slots, new

    def _start(self, number: int, new: dict[str, dict[str, Value]], contents: bytes, borrowed: folder.Files) -> None:
        root, keep, leads = self.directory, self.keep, jax.process_index() == 0
        own = root / folder.checkpoint_name(number)
        if leads:
            folder.tidy(root, None)
            own.mkdir(parents=True)
        # Every writer is waited for even if one fails, so that none is at work when its folder is removed.
        with contextlib.ExitStack() as starting:
            for place, values in new.items():
                starting.callback(arrays.Writer(root / place, values).finish)
            writers = starting.pop_all()

        def finish() -> None:
            try:
                writers.close()
                if leads:
                    with replacing(own / _STATE) as file:
                        file.write(contents)
                    folder.commit(root, number, borrowed)
            finally:
                if leads:
                    folder.tidy(root, keep if number in folder.whole_numbers(root) else None)
                arrays.meet(f"{root} {number}")
            self._files = folder.files_of(root, number)

        saving = _SAVING[root] = _Saving(finish)
        saving.start()

    def restore(self, number: int | None = None, /, **defaults: Any) -> dict[str, Any]:
        """Put the objects back as they were at the last whole checkpoint, or at this one, and return its values.

        `defaults` stand in for values that it lacks. If there is no checkpoint yet, they are returned and nothing
        changes. Nothing changes either if the checkpoint is damaged or does not fit.
        """
        root, numbers = self.directory, self.numbers()
        if number is not None and number not in numbers:
            raise FileNotFoundError(f"There is no checkpoint {number!r} in {root}, which holds {numbers}.")
        if not numbers:
            state.start_afresh(self._objects)
            return defaults
        number = numbers[-1] if number is None else number
        own = root / folder.checkpoint_name(number)
        with naming(f"'{own}'"):
            try:
                files = folder.files_of(root, number)
                if f"{own.name}/{_STATE}" not in files:
                    raise BadFileError("its manifest is corrupt, or its folder was renamed")
                folder.verify(root, files)
            except BadFileError as error:
                earlier = [other for other in numbers if other < number]
                raise BadFileError(f"{error}. Try restore({earlier[-1]})" if earlier else error) from None
            rows, pickled = packing.unpack((own / _STATE).read_bytes())
            slots = [arrays.Slot(*row) for row in rows]
            storages = arrays.read_storages(root, slots)
            saved = packing.unpack(pickled, storages)
        if problems := state.problems(self._objects, saved):
            raise RuntimeError("\n\t".join([f"'{own}' does not fit this job, and nothing was restored:", *problems]))
        pairs = zip(storages, slots, strict=True)
        stored = {storage.pinned(): slot.source for storage, slot in pairs if not isinstance(slot.source, bytes)}
        self._stored, self._files = weakref.WeakKeyDictionary(stored), files
        state.apply(self._objects, saved)
        return {**defaults, **saved["values"]}


Checkpointer.__module__ = "torchlike"
