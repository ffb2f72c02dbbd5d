"""Keeping the processes of a job on the same programs.

Every process records the same steps, but a read in one of them cuts its tape alone, and garbage is collected at
different times. So they meet before each run, in one small all-gather, and run only what all have recorded alike, with
the outputs that any of them needs. A process that waits at a meeting also serves the others' reads of split arrays.

They start from the first one's histories, and the policy sees only the graphs that all run. So all choose alike.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import zlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..ir.graph import Step
from ..ir.value import Cell
from ..passes.padding.stored import Padded
from ..passes.pipeline import active
from ..passes.sharding import all_gather, choice, is_scattered
from ..policy import histories

Message = dict[str, Any]
# How many steps to run, the cells that must survive them, and whether they run in NumPy, in this process alone.
Turn = tuple[int, Sequence[Cell], bool]
# The position of the last step to use a cell that is needed after the tape.
_FOREVER = 1 << 62


def _is_scattered(data: Any) -> bool:
    return data.is_scattered if type(data) is Padded else is_scattered(data)


def _gathered(data: Any) -> np.ndarray:
    return np.asarray(data) if type(data) is Padded else all_gather(data)


def _disagree(marks: Sequence[Any]) -> bool:
    """Host data is compared by checksum and device data by name. One process may hold a host copy of the other's."""
    return any(len({mark for mark in marks if type(mark) is kind}) > 1 for kind in (int, str))


class Job:
    """This process's part in the meetings."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._capacity = 1 << 12
        # Cells have names that mean the same in every process, and are held here while any process may ask for them.
        self._counter = itertools.count()
        self._cells: dict[str, Cell] = {}
        self._names: dict[int, str] = {}
        self._copies: dict[int, np.ndarray] = {}
        self._has_run = False

    def is_member(self) -> bool:
        """False in a forked child."""
        return os.getpid() == self._process

    def exchange(self, message: Any) -> list[Any]:
        """What each process has to say, in their order. All must call this together."""
        text = json.dumps(message, separators=(",", ":")).encode()
        while True:
            frame = (len(text).to_bytes(8) + text)[: self._capacity].ljust(self._capacity)
            frames = [row.tobytes() for row in all_gather(np.frombuffer(frame, np.uint8), False)]
            longest = 8 + max(int.from_bytes(frame[:8]) for frame in frames)
            if longest <= self._capacity:
                return [json.loads(frame[8:]) for frame in frames]
            self._capacity = 1 << longest.bit_length()

    def _meet(self, message: Message) -> list[Message]:
        """Serve reads until there are none. Returns the others' messages, or nothing if this process's read is done."""
        while True:
            messages = self.exchange(message)
            name = next((other["read"] for other in messages if other.get("read")), None)
            if name is None:
                return messages
            cell = self._cells[name]
            copy = _gathered(cell.data)
            if message.get("read") == name:
                self._copies[id(cell)] = copy
                return []

    def fetch(self, cell: Cell) -> np.ndarray:
        """A computed cell's contents, with the parts that other processes hold."""
        data = cell.data
        if not _is_scattered(data):
            return np.asarray(data)
        if id(cell) in self._copies:
            return self._copies[id(cell)]
        if not self.is_member():
            raise RuntimeError("A DataLoader worker cannot read a tensor that is split over processes.")
        messages = self._meet({"read": self._names.get(id(cell))})
        if not messages:
            return self._copies[id(cell)]
        if not all("read" in other for other in messages):
            raise RuntimeError("This tensor is split over the processes of the job, and all must read it together.")
        return _gathered(data)

    def _mark(self, cell: Cell) -> int | str | None:
        if type(cell.data) is np.ndarray:
            return zlib.crc32(np.ascontiguousarray(cell.data).reshape(-1).view(np.uint8).data)
        return self._names.get(id(cell))

    def _offer(self, steps: Sequence[Step], count: int, tape: object) -> tuple[Message, list[Cell], list[int]]:
        """A description of the first `count` steps, their cells in order of appearance, and where each appears."""
        last_use = {id(cell): at for at, step in enumerate(steps) for cell in step[1]}
        places: dict[int, int] = {}
        cells: list[Cell] = []
        appears, digests = [], []
        for at, (kernel, sources, numbers, results) in enumerate(steps[:count]):
            for cell in (*sources, *results):
                if places.setdefault(id(cell), len(cells)) == len(cells):
                    cells.append(cell)
                    appears.append(at)
            wiring = [places[id(cell)] for cell in sources]
            digests.append(zlib.crc32(f"{kernel.recipe.key or kernel}{wiring}{list(numbers)}".encode()))
        message = {
            "steps": digests,
            "passes": [one.name for one in active],
            "marks": [self._mark(cell) for cell in cells],
            "needed": [last_use.get(id(c), -1) if c() is None and c.tape is tape else _FOREVER for c in cells],
            "light": next((at for at in range(count) if steps[at][0].host is None), count),
            "held": [name for key, name in self._names.items() if key in last_use or self._cells[name]() is not None],
        }
        return message, cells, appears

    def _rename(self, held: set[str], kept: Sequence[Cell]) -> None:
        self._cells = {name: cell for name, cell in self._cells.items() if name in held}
        self._names = {key: name for key, name in self._names.items() if name in held}
        self._copies = {key: copy for key, copy in self._copies.items() if key in self._names}
        for cell in kept:
            self._names[id(cell)] = name = str(next(self._counter))
            self._cells[name] = cell

    def _choose_alike(self, messages: Sequence[Message]) -> None:
        if len({tuple(other["passes"]) for other in messages}) > 1:
            raise RuntimeError(
                "the processes of the job have different passes switched on. Call set_padding() and set_pass() in all."
            )
        if not self._has_run:
            self._has_run = True
            # In a meeting of its own, since the frames of this job's would stay as large.
            histories.restore(Job().exchange(None if jax.process_index() else histories.saved())[0])

    def next_turn(self, steps: Sequence[Step], count: int, tape: object) -> Turn:
        """Agree on how many of the first `count` steps to run now."""
        offer, cells, appears = self._offer(steps, count, tape)
        while True:
            messages = self._meet(offer)
            columns = list(zip(*[other.get("steps", ()) for other in messages], strict=False))
            common = next((at for at, column in enumerate(columns) if len(set(column)) > 1), len(columns))
            marks = zip(appears, *[other.get("marks", ()) for other in messages], strict=False)
            common = min([common, *(at for at, *seen in marks if _disagree(seen))])
            if common:
                self._choose_alike(messages)
                uses = zip(cells, appears, *[other["needed"] for other in messages], strict=False)
                kept = [cell for cell, at, *needed in uses if at < common <= max(needed)]
                self._rename({name for other in messages for name in other["held"]}, kept)
                return common, kept, False
            # Light steps that only some processes have, such as a metric to print, are taken out of the way.
            if offer["light"]:
                return offer["light"], (), True
            if not any(other.get("light") or other.get("passing") for other in messages):
                raise RuntimeError(_divergence(messages, steps[0][0].name))

    def pass_by(self) -> None:
        """Stay until no other process is reading."""
        while any(other.get("light") for other in self._meet({"passing": True})):
            pass

    def finish(self) -> None:
        """Stay until every process has finished."""
        while not all(other.get("finished") for other in self._meet({"finished": True})):
            pass


def _divergence(messages: Sequence[Message], kernel: str) -> str:
    for process, message in enumerate(messages):
        if message.get("finished"):
            return f"process {process} has finished, but this one still has `{kernel}` to run. All must run the model."
    return (
        f"the processes of the job disagree about `{kernel}` or its inputs. All must run the same model on the same "
        "data: seed every source of randomness alike, and do not pick data by rank."
    )


@functools.cache
def _job() -> Job | None:
    return Job() if jax.process_count() > 1 else None


def job() -> Job | None:
    """The job, if programs are spread over several processes."""
    return None if choice.strategy is None else _job()


def next_turn(steps: Sequence[Step], count: int, tape: object) -> Turn:
    """What to run now, of the first `count` steps."""
    joint = job()
    return (
        joint.next_turn(steps, count, tape) if joint is not None and joint.is_member() and count else (count, (), False)
    )


def pass_by() -> None:
    """Let the other processes finish their reads, before this one goes on to wait for them in some other way."""
    if (joint := job()) is not None and joint.is_member():
        joint.pass_by()


def fetch(cell: Cell) -> np.ndarray:
    """A computed cell's contents on the host."""
    joint = job()
    if joint is None and jax.transfer_guard_device_to_host.value in (None, "allow"):  # type: ignore[attr-defined]
        return np.asarray(cell.data)
    with jax.transfer_guard_device_to_host("allow"):
        return np.asarray(cell.data) if joint is None else joint.fetch(cell)
