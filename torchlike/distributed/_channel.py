"""The collectives of one group, on flat arrays.

Each begins with the ranks gathering envelopes, which say what each has called. Gloo would abort or hang on calls that
differ, and this turns them into an error. An array that fits travels in the envelope, and needs no second exchange.
The envelopes' size follows from the calls that have been agreed on so far, and so is the same in all ranks.
"""

from __future__ import annotations

import struct
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._engine.system.aligned import aligned_copy, aligned_empty
from ._cards import Cards
from ._errors import DistBackendError
from ._job import Job, named
from ._programs import Program
from ._reductions import ON_THE_WIRE, ReduceOp, averaged, combined, reduction
from ._wires import HostWire

BYTE = np.dtype(np.uint8)
NOTHING = np.empty(0, BYTE)
# The call in words, the bytes of its array, the GPU that holds that or else -1, and whether the array follows.
_HEADER = struct.Struct("<112sqi?3x")
# What the envelopes of a group take together: usually, and at most when a loop has shown what comes next.
_USUAL_BYTES, _EXPECTED_BYTES = 1 << 13, 1 << 20
_MAX_EXPECTATIONS = 1024
_SMALLEST_ENVELOPE = 256
# A smaller array is padded to one of four sizes in each octave, so that changing sizes share programs.
_PADDED_BYTES = 1 << 18
_REMIND_SECONDS = 600

# A NumPy array, or a JAX array on a GPU.
Flat = Any


def bucket(length: int, dtype: np.dtype = BYTE) -> int:
    """How many elements travel for an array of so many."""
    step = 1 << max(length.bit_length() - 3, 0)
    return length if length * dtype.itemsize >= _PADDED_BYTES else -(-length // step) * step


def padded(data: Flat, length: int) -> Flat:
    """The array, lengthened with zeros."""
    if len(data) == length:
        return data
    if type(data) is not np.ndarray:
        return jnp.pad(data, (0, length - len(data)))
    result = aligned_empty((length,), data.dtype)
    result[: len(data)], result[len(data) :] = data, 0
    return result


def _lasting(data: Flat) -> Flat:
    """A rank's own array as a result, which later writes to its tensor must not reach."""
    return data.copy() if type(data) is np.ndarray and data.flags.writeable else data


class _Meeting(NamedTuple):
    """What the envelopes held: the bytes of each rank's array, and the arrays themselves if all fitted."""

    sizes: list[int]
    parts: list[np.ndarray] | None


class Channel:
    """Joins these ranks, in this order. Roots and the places of results count within it."""

    def __init__(self, job: Job, ranks: Sequence[int], name: str, call: str, seconds: float) -> None:
        self.job, self.ranks, self.name, self.seconds = job, list(ranks), name, seconds
        self.size, self.index = len(ranks), ranks.index(job.rank)
        self._usual = max(_USUAL_BYTES // self.size // 16 * 16, _SMALLEST_ENVELOPE)
        self._letters = aligned_copy(np.zeros(max(_EXPECTED_BYTES // self.size * 5 // 4, self._usual), BYTE))
        # The last two calls, and for each such pair how large an envelope the next call once needed.
        self._latest: tuple[bytes, ...] = ()
        self._expected: dict[tuple[bytes, ...], int] = {}
        self._expect(self._usual)
        self._wire = HostWire(job, ranks, name, call, seconds, self._envelopes) if self.size > 1 else None
        self._others = [rank for rank in ranks if rank != job.rank]
        self._call, self._failure, self._deadline = call, "", 0.0
        # How often the envelopes have been gathered, and when the others were last reminded of the present time.
        self._turn, self._rounds, self._reminded = threading.Lock(), 0, 0.0
        # With NCCL: the job's GPUs, the one that holds this rank's tensors in the present call, and those of all ranks.
        self.cards: Cards | None = None
        self.card: int | None = None
        self._card_ids: Sequence[int] | None = None
        job.desk.entered[name], job.desk.stand_ins[name] = 0, self._send_blank

    def _expect(self, length: int) -> None:
        self._envelopes, self._envelope = Program("all_to_all", length, BYTE), self._letters[:length]
        self._room = length - _HEADER.size

    def _learn(self, call: bytes, size: int) -> None:
        """Note that this call, with arrays of up to so many bytes, has followed the latest."""
        if len(self._expected) >= _MAX_EXPECTATIONS:
            self._expected.clear()
        length = _HEADER.size + -(-size // 16) * 16
        is_worth = self._usual < length <= _EXPECTED_BYTES // self.size
        self._expected[self._latest] = bucket(length) if is_worth else self._usual
        self._latest = (*self._latest[-1:], call)
        if (length := self._expected.get(self._latest, self._usual)) != len(self._envelope):
            self._expect(length)

    def close(self) -> None:
        """Drop the connections, so that a rank that goes on to a collective fails at once."""
        self._wire, self.cards, self._failure = None, None, "was destroyed."

    def _run(self, program: Program, data: np.ndarray) -> np.ndarray:
        """Run a part of the present call between the CPUs. If it fails, the group does, and the error says why."""
        if (wire := self._wire) is None:
            raise DistBackendError(f"{self._call} cannot run, because its group {self._failure}")
        job, waited, cause = self.job, None, None
        job.waits_in(self._call)
        # A collective that was interrupted may yet go on, so none can follow it.
        self._wire, self._failure = None, "was interrupted in an earlier collective."
        try:
            result = wire.run(program, data, self._deadline - time.monotonic(), self._remind)
            self._wire = wire
            return result
        except TimeoutError:
            waited = self.seconds
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            cause = RuntimeError(str(error))
        finally:
            job.waits_in(None)
        count = job.desk.entered[self.name]
        try:
            job.fail(
                self._call, self._others, waited, lambda status: status["entered"].get(self.name, 0) < count, cause
            )
        except DistBackendError as error:
            self._failure = f"has failed. {error}"
            raise

    def _remind(self) -> None:
        """Gloo gives up after half an hour, whatever the group's timeout. So late ranks send blank envelopes."""
        if time.monotonic() - self._reminded > _REMIND_SECONDS:
            self._reminded = time.monotonic()
            self.job.remind(self._others, self.name, self._rounds)

    def _send_blank(self, rounds: int) -> None:
        """Stand in for this rank in the round that another waits in, unless it has come to that by itself."""
        if self._turn.acquire(blocking=False):
            try:
                if self._rounds < rounds and (wire := self._wire) is not None:
                    self._rounds += 1
                    wire.run(self._envelopes, np.zeros_like(self._envelope), self.seconds)
            finally:
                self._turn.release()

    def _gather_envelopes(self) -> np.ndarray:
        with self._turn:
            while True:
                self._rounds, self._reminded = self._rounds + 1, time.monotonic()
                rows = self._run(self._envelopes, self._envelope).reshape(self.size, -1)
                if 0 not in rows[:, 0].tolist():
                    return rows

    def _meet(self, call: str, data: Flat = NOTHING) -> _Meeting:
        """Wait for all ranks, and make sure that they are in the same call. `data` is this one's array."""
        if self.size == 1:
            return _Meeting([data.nbytes], [_lasting(data).view(BYTE)])
        self._call, self._card_ids, self._deadline = call, None, time.monotonic() + self.seconds
        self.job.desk.entered[self.name] += 1
        envelope, start, size = self._envelope, _HEADER.size, data.nbytes
        # With NCCL an array stays on its GPU, since reading it would wait for all that is queued there.
        data = np.asarray(data) if self.cards is None else data
        if is_enclosed := size <= (self._room if type(data) is np.ndarray else 0):
            envelope[start : start + size] = data.view(BYTE)
        card = -1 if self.cards is None or self.card is None else self.cards.id_of(self.card)
        _HEADER.pack_into(envelope.data, 0, call.encode(), size, card, is_enclosed)
        rows = self._gather_envelopes()
        calls, sizes, cards, enclosed = zip(*[_HEADER.unpack_from(row.data) for row in rows], strict=True)
        if calls.count(calls[0]) != self.size:
            raise DistBackendError(self._disagreement(calls))
        self._card_ids = None if -1 in cards else cards
        self._learn(calls[0], max(sizes) if max(cards) < 0 else 0)
        if not all(enclosed):
            return _Meeting(list(sizes), None)
        return _Meeting(list(sizes), [row[start : start + size] for row, size in zip(rows, sizes, strict=True)])

    def _carry(self, program: Program, data: Flat) -> Flat:
        """Run a collective that the ranks have agreed on: between their GPUs if all have their tensors on one."""
        if self._card_ids is None:
            return self._run(program, np.asarray(data))
        assert self.cards is not None and self.card is not None
        return self.cards.run(program, data, self.card, self._card_ids)

    def _length(self, length: int, dtype: np.dtype = BYTE) -> int:
        # On a GPU, padding would need a program for each size too.
        return length if self._card_ids else bucket(length, dtype)

    def _disagreement(self, calls: Sequence[bytes]) -> str:
        callers: dict[str, list[int]] = {}
        for rank, call in zip(self.ranks, calls, strict=True):
            callers.setdefault(call.rstrip(b"\0").decode(errors="replace"), []).append(rank)
        listed = "; ".join(f"{named(ranks)} called {call}" for call, ranks in callers.items())
        return (
            f"Detected mismatch between collectives on ranks: {listed}. "
            "Every rank of a group must call the same collectives, in the same order."
        )

    def _permute(self, data: Flat, length: int, pairs: Sequence[tuple[int, int]]) -> Flat:
        """Send up to `length` bytes from the first of each pair to the second."""
        length = self._length(length)
        # What a rank that sends nothing passes is never read.
        if not len(data):
            data = jnp.zeros(length, BYTE) if self._card_ids else aligned_empty((length,), BYTE)
        return self._carry(Program("collective_permute", length, BYTE, tuple(pairs)), padded(data, length))

    def _gathered(self, data: Flat, meeting: _Meeting) -> list[Flat]:
        if meeting.parts is not None:
            return meeting.parts
        length = self._length(max(meeting.sizes))
        whole = self._carry(Program("all_gather", length, BYTE), padded(data.view(BYTE), length))
        return [whole[at * length : at * length + size] for at, size in enumerate(meeting.sizes)]

    def barrier(self, call: str, seconds: float) -> None:
        """Return once every rank has called this, which has a timeout of its own."""
        usual, self.seconds = self.seconds, seconds
        try:
            self._meet(call)
        finally:
            self.seconds = usual

    def all_gather(self, call: str, data: Flat) -> list[Flat]:
        """Every rank's bytes, of which each may have another number."""
        return self._gathered(data, self._meet(call, data))

    def broadcast(self, call: str, data: Flat, root: int) -> Flat:
        """The root's bytes. The others pass none."""
        sizes, parts = self._meet(call, data)
        if parts is not None:
            return parts[root]
        # Each round doubles the number of ranks that have it.
        place, reached = (self.index - root) % self.size, 1
        while reached < self.size:
            senders = range(root, root + min(reached, self.size - reached))
            got = self._permute(data, sizes[root], [(at % self.size, (at + reached) % self.size) for at in senders])
            data = got if reached <= place < 2 * reached else data
            reached *= 2
        return data[: sizes[root]]

    def exchange(self, call: str, outgoing: Sequence[Flat]) -> list[Flat]:
        """Give each rank its own bytes, and return those that each has for this one."""
        lengths = np.array([0 if at == self.index else len(part) for at, part in enumerate(outgoing)], np.int64)
        is_small = self.card is None and lengths.nbytes + lengths.sum() <= self._room
        enclosed = [part for at, part in enumerate(outgoing) if is_small and at != self.index]
        letters = list(map(np.asarray, self.all_gather(call, np.concatenate([lengths.view(BYTE), *enclosed]))))
        table = np.stack([letter[: lengths.nbytes].view(np.int64) for letter in letters])
        incoming = [NOTHING] * self.size
        incoming[self.index] = _lasting(outgoing[self.index])
        for sender, letter in enumerate(letters):
            if len(letter) > lengths.nbytes:
                if sender != self.index:
                    start = lengths.nbytes + table[sender, : self.index].sum()
                    incoming[sender] = letter[start : start + table[sender, self.index]]
                table[sender] = 0
        for shift in range(1, self.size):
            pairs = [(at, to) for at in range(self.size) if table[at, to := (at + shift) % self.size]]
            if pairs:
                sender, receiver = (self.index - shift) % self.size, (self.index + shift) % self.size
                data = outgoing[receiver] if table[self.index, receiver] else NOTHING
                got = self._permute(data, int(max(table[pair] for pair in pairs)), pairs)
                if length := table[sender, self.index]:
                    incoming[sender] = got[:length]
        return incoming

    def reduce(self, call: str, data: Flat, op: ReduceOp, scatter: bool = False) -> Flat:
        """The elementwise reduction of every rank's array, or with `scatter` this rank's equal share of that.

        Booleans come back as bytes, and complex numbers as their parts.
        """
        name, dtype = reduction(op, data.dtype)
        elements = data if data.dtype == dtype else data.view(dtype)
        if self.size == 1:
            return _lasting(elements)
        meeting, share = self._meet(call, data), len(elements) // self.size
        # The order of a sum depends on the size alone, so a job that is resumed gets the same bits.
        could_be_enclosed = self._card_ids is None and data.nbytes <= len(self._letters)
        if meeting.parts is not None or could_be_enclosed or name not in ON_THE_WIRE:
            total = combined(name, [np.asarray(part).view(dtype) for part in self._gathered(data, meeting)])
            total = total[self.index * share : (self.index + 1) * share] if scatter else total
        elif scatter:
            total = self._carry(Program("reduce_scatter", len(elements), dtype, name), elements)
        else:
            length = self._length(len(elements), dtype)
            total = self._carry(Program("all_reduce", length, dtype, name), padded(elements, length))[: len(elements)]
        is_mean = op is ReduceOp.AVG and data.dtype.kind != "b"
        return averaged(total, self.size) if is_mean else total
