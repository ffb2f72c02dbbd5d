"""Messages from one rank of a group to another, as bytes.

The sender leaves a note with the receiver. A small message is in the note. A large one follows on a wire that serves
that pair in that direction alone, so messages never wait for collectives, nor for those that go the other way.
"""

from __future__ import annotations

import base64
import collections
import concurrent.futures
import threading
import time
from typing import NamedTuple

import jax
import numpy as np

from .._engine.system.aligned import aligned_empty
from ._channel import BYTE, Channel, bucket, padded
from ._errors import DistBackendError
from ._programs import Program
from ._wires import HostWire
from ._work import Lane, Outcome, resolve

_NOTE_BYTES = 1 << 14
_LOOK_SECONDS = 0.5


class Message(NamedTuple):
    """What has come from a rank of the group. `label` says in words what the bytes hold."""

    source: int
    tag: int
    label: str
    data: np.ndarray


class _Wish(NamedTuple):
    """A receive that waits. A source of None stands for any."""

    source: int | None
    tag: int
    call: str
    since: float
    outcome: Outcome

    def takes(self, message: Message) -> bool:
        return self.tag == message.tag and self.source in (None, message.source)


def _transfer(length: int) -> Program:
    return Program("collective_permute", bucket(length), BYTE, ((0, 1),))


class Mailbox:
    """This rank's messages within one group."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._job, self._topic = channel, channel.job, f"{channel.name}/mail"
        self._lanes: collections.defaultdict[int, Lane] = collections.defaultdict(Lane)
        self._wires: dict[tuple[int, int], HostWire] = {}
        self._unread: list[Message] = []
        self._wishes: list[_Wish] = []
        self._lock, self._is_listening = threading.Lock(), False

    def close(self) -> None:
        """Drop the connections, and fail the receives that still wait."""
        self._wires.clear()
        self._fail_all(DistBackendError("recv() cannot go on, because its group was destroyed."))

    def _fail_all(self, error: Exception) -> None:
        with self._lock:
            failed, self._wishes = self._wishes, []
        for wish in failed:
            wish.outcome.set_exception(error)

    def _carry(self, source: int, target: int, data: np.ndarray, call: str) -> np.ndarray:
        ranks, seconds = [self._channel.ranks[source], self._channel.ranks[target]], self._channel.seconds
        program = _transfer(len(data))
        try:
            if (source, target) not in self._wires:
                name = f"{self._topic}/{source}>{target}"
                self._wires[source, target] = HostWire(self._job, ranks, name, call, seconds, _transfer(1))
            return self._wires[source, target].run(program, padded(data, program.length), seconds)[: len(data)]
        except (jax.errors.JaxRuntimeError, ValueError, TimeoutError) as error:
            self._job.fail(call, [rank for rank in ranks if rank != self._job.rank], cause=error)

    def send(self, target: int, tag: int, label: str, data: np.ndarray, call: str) -> Outcome:
        """Start to send bytes that nothing will write to, after those that were sent to that rank before."""
        channel, is_small = self._channel, len(data) <= _NOTE_BYTES

        def deliver() -> None:
            enclosed = base64.b64encode(data.tobytes()).decode() if is_small else len(data)
            note = [channel.index, tag, label, enclosed]
            self._job.tell(channel.ranks[target], self._topic, note, call, channel.seconds)
            if not is_small:
                self._job.hear(channel.ranks[target], f"{self._topic}/go/{target}", call, channel.seconds)
                self._carry(channel.index, target, data, call)

        return self._lanes[target].submit(deliver)

    def receive(self, source: int | None, tag: int, call: str) -> Outcome:
        """Start to wait for the first `Message` with this tag that is from this rank, or from any."""
        wish = _Wish(source, tag, call, time.monotonic(), concurrent.futures.Future())
        with self._lock:
            if (at := next((at for at, one in enumerate(self._unread) if wish.takes(one)), None)) is not None:
                wish.outcome.set_result(self._unread.pop(at))
                return wish.outcome
            self._wishes.append(wish)
            if not self._is_listening:
                self._is_listening = True
                threading.Thread(target=self._listen, daemon=True).start()
        return wish.outcome

    def _senders(self, wish: _Wish) -> list[int]:
        places = range(self._channel.size) if wish.source is None else [wish.source]
        return [self._channel.ranks[at] for at in places if at != self._channel.index]

    def _listen(self) -> None:
        """Take messages as they come, for as long as some receive waits."""
        lost: list[_Wish] = []
        while True:
            with self._lock:
                if not (wishes := list(self._wishes)):
                    self._is_listening = False
                    return self._job.waits_in(None)
            self._job.waits_in(wishes[0].call)
            if (note := self._job.note(self._topic, 0 if lost else _LOOK_SECONDS)) is not None:
                self._take(wishes[0].call, *note)
                continue
            # A rank may have left a note just before it ended, so one more look comes before giving up on it.
            seconds = self._channel.seconds
            for wish in wishes:
                if (is_lost := wish in lost) or time.monotonic() - wish.since >= seconds:
                    self._give_up(wish, None if is_lost else seconds)
            senders = {wish.source: self._senders(wish) for wish in wishes}
            gone = [source for source, ranks in senders.items() if self._job.has_lost(ranks)]
            lost = [wish for wish in wishes if wish.source in gone and not wish.outcome.done()]

    def _give_up(self, wish: _Wish, waited: float | None) -> None:
        with self._lock:
            if wish not in self._wishes:
                return
            self._wishes.remove(wish)
        resolve(wish.outcome, lambda: self._job.fail(wish.call, self._senders(wish), waited))

    def _take(self, call: str, source: int, tag: int, label: str, enclosed: str | int) -> None:
        channel = self._channel
        try:
            if isinstance(enclosed, str):
                data = np.frombuffer(base64.b64decode(enclosed), BYTE)
            else:
                self._job.tell(channel.ranks[source], f"{self._topic}/go/{channel.index}", True, call, channel.seconds)
                data = self._carry(source, channel.index, aligned_empty((enclosed,), BYTE), call)
        except (DistBackendError, MemoryError) as error:
            return self._fail_all(error)
        message = Message(source, tag, label, data)
        with self._lock:
            if (taker := next((wish for wish in self._wishes if wish.takes(message)), None)) is None:
                self._unread.append(message)
            else:
                self._wishes.remove(taker)
                taker.outcome.set_result(message)
