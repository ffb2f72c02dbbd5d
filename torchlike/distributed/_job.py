"""This process as a member of a job: how it reaches the others outside collectives, and finds who keeps it waiting.

Each process serves a small store of its own. The others leave notes there, and ask it how far it has come. So nothing
runs in the background while all goes well, and no rank depends on another that has finished.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from .._engine.location import cited, is_own
from ._addresses import LOOPBACK
from ._errors import DistBackendError, DistError
from ._stores import Table
from ._tcp_store import Client, Server

# How long a rank has to answer a question, and to end once it is told to.
ANSWER_SECONDS = 5.0
# How often a rank that waits for a note looks whether its writer is still there.
_LOOK_SECONDS = 0.5
_GONE, _SILENT = "gone", "silent"


def named(ranks: Sequence[int]) -> str:
    """Ranks as a message gives them."""
    return f"rank {ranks[0]}" if len(ranks) == 1 else f"ranks {', '.join(map(str, ranks))}"


def _main_line() -> str | None:
    """The innermost line of the user's own that the main thread is running."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    lines = [(one.f_code.co_filename, number) for one, number in (traceback.walk_stack(frame) if frame else ())]
    return next((cited(file, number) for file, number in lines if is_own(file)), None)


def _lateness(rank: int, status: dict[str, Any]) -> str:
    waiting, line = status["waiting"], status["line"]
    doing = (f", and waits in {waiting}" if waiting else line and ", and is") or ""
    return f"rank {rank} has not come to it{doing}{f' at {line}' if line else ''}"


class _Desk(Table):
    """The store of one rank, which also answers for the rank itself."""

    def __init__(self) -> None:
        super().__init__()
        # For each group, how many collectives this rank has entered.
        self.entered: dict[str, int] = {}
        # The call that each of its threads waits in.
        self.waiting: dict[int, str] = {}
        # For each group, what keeps its connections from timing out while this rank is late.
        self.stand_ins: dict[str, Callable[[int], None]] = {}
        # Those to rank 0's coordinator, which XLA does not let a process outlive.
        self.connections: list[Any] = []

    def on_disconnect(self) -> bool:
        with contextlib.suppress(IndexError):
            self.connections.pop().shutdown()
        return True

    def on_remind(self, group: str, rounds: int) -> bool:
        threading.Thread(target=self.stand_ins[group], args=(rounds,), daemon=True).start()
        return True

    def on_status(self) -> dict[str, Any]:
        waiting = self.waiting.copy()
        call = waiting.get(threading.main_thread().ident or 0) or next(iter(waiting.values()), None)
        return {"entered": dict(self.entered), "waiting": call, "line": _main_line()}

    def on_end(self, reason: str) -> bool:
        """The job has failed for want of this rank, and there may be no launcher to end it."""
        os.write(2, f"This process is being ended, because its job has failed. {reason}\n".encode())
        for delay, number in ((0, signal.SIGTERM), (ANSWER_SECONDS, signal.SIGKILL)):
            timer = threading.Timer(delay, os.kill, (os.getpid(), number))
            timer.daemon = True
            timer.start()
        return True


class Job:
    """The processes that have called `init_process_group` together, as one of them sees it."""

    def __init__(self, rank: int, size: int, address: str) -> None:
        self.rank, self.size, self.address = rank, size, address
        self.is_on_one_machine = address == LOOPBACK
        self.desk = _Desk()
        self._server = Server(self.desk, address)
        self.port = self._server.port
        self._peers: list[Client] = []
        # The ranks that this one has waited for in vain, each with what it was doing instead.
        self._late: dict[int, str] = {}
        self._silent: list[int] = []
        self.has_failed = False

    def introduce(self, places: Sequence[tuple[str, int]]) -> None:
        """Learn the address and port of every rank."""
        self._peers = [Client(*place) for place in places]

    def leave(self) -> None:
        """Stop answering."""
        self._server.close()

    def end_late_ranks(self, error: DistError) -> None:
        """End the ranks that this one has waited for in vain, now that it is ending with this error."""
        # A rank that has yet to look for them must not take them for dead.
        others = [rank for rank in self._listeners() if rank not in self._late]
        for rank, reason in self._late.items():
            self._ask_all(others, "set", f"ended/{rank}", reason)
        self._ask_all(sorted(self._late), "end", str(error))

    def _listeners(self) -> list[int]:
        return [rank for rank in range(self.size) if rank != self.rank and rank not in self._silent]

    def _told(self, topic: str) -> str | None:
        found = self.desk.answer("get", [[topic]])
        return None if found is None else found[0]

    def _ask_all(self, ranks: Sequence[int], request: str, *arguments: Any) -> dict[int, Any]:
        answers = dict.fromkeys(ranks, _SILENT)

        def ask(rank: int) -> None:
            try:
                answers[rank] = self._peers[rank].ask(request, *arguments, patience=ANSWER_SECONDS)
            except TimeoutError:
                pass
            except OSError:
                answers[rank] = _GONE

        threads = [threading.Thread(target=ask, args=(rank,), daemon=True) for rank in ranks]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return answers

    @contextlib.contextmanager
    def waiting_in(self, call: str) -> Iterator[None]:
        """A block during which this rank says, if it is asked, that it waits in this call."""
        outer = self.desk.waiting.get(threading.get_ident())
        self.waits_in(call)
        try:
            yield
        finally:
            self.waits_in(outer)

    def waits_in(self, call: str | None) -> None:
        """Say which call this thread waits in from now on, if any."""
        if call is None:
            self.desk.waiting.pop(threading.get_ident(), None)
        else:
            self.desk.waiting[threading.get_ident()] = call

    def tell(self, rank: int, topic: str, note: Any, call: str, seconds: float) -> None:
        """Leave a note for another rank."""
        try:
            self._peers[rank].ask("push", topic, json.dumps(note), patience=seconds)
        except OSError as error:
            self.fail(call, [rank], cause=error)

    def note(self, topic: str, seconds: float) -> Any:
        """The next note on a topic, or None if none comes in time."""
        found = self.desk.answer("pop", [topic], seconds)
        return None if found is None else json.loads(found)

    def remind(self, ranks: Sequence[int], group: str, rounds: int) -> None:
        """Tell these ranks that this one is still waiting in a group."""
        self._ask_all(ranks, "remind", group, rounds)

    def disconnect(self, ranks: Sequence[int]) -> None:
        """Have these ranks let go of this one's coordinator."""
        self._ask_all(ranks, "disconnect")

    def has_lost(self, ranks: Sequence[int]) -> bool:
        """Whether all these ranks have died or left."""
        return all(status == _GONE for status in self._ask_all(ranks, "status").values())

    def hear(self, rank: int, topic: str, call: str, seconds: float) -> Any:
        """The next note that a rank leaves on a topic. If it leaves none in time, raise an error that says why."""
        end, is_lost = time.monotonic() + seconds, False
        with self.waiting_in(call):
            while (note := self.note(topic, 0 if is_lost else min(_LOOK_SECONDS, end - time.monotonic()))) is None:
                if is_lost or time.monotonic() >= end:
                    self.fail(call, [rank], None if is_lost else seconds)
                is_lost = self.desk.is_closed or self.has_lost([rank])
        return note

    def fail(
        self,
        call: str,
        ranks: Sequence[int],
        waited: float | None = None,
        is_late: Callable[[dict[str, Any]], bool] = lambda status: True,
        cause: Exception | None = None,
    ) -> NoReturn:
        """Raise an error that says which of these ranks has made a call fail, or time out after so many seconds."""
        self.has_failed = True
        outcome = "failed" if waited is None else f"timed out after {waited:g} s"
        reasons = self._reasons(ranks, is_late)
        if not reasons:
            # A process that is dying may lose its connections one at a time.
            time.sleep(_LOOK_SECONDS)
            reasons = self._reasons(ranks, is_late) or [
                f"it broke off between {named(sorted([self.rank, *ranks]))}: {cause}"
            ]
        message = f"{call} {outcome} in rank {self.rank}: {'; '.join(reasons)}."
        # The others will soon miss this rank too, and must not blame it.
        self._ask_all(self._listeners(), "set", f"fault/{self.rank}", "; ".join(reasons))
        raise DistBackendError(message) from None

    def _reasons(self, ranks: Sequence[int], is_late: Callable[[dict[str, Any]], bool]) -> list[str]:
        statuses = self._ask_all(ranks, "status")
        ended = {rank: reason for rank in ranks if (reason := self._told(f"ended/{rank}"))}
        statuses = {rank: status for rank, status in statuses.items() if rank not in ended}
        gone = {rank: self._told(f"fault/{rank}") for rank, status in statuses.items() if status == _GONE}
        self._silent = [rank for rank, status in statuses.items() if status == _SILENT]
        late = {
            rank: _lateness(rank, status)
            for rank, status in statuses.items()
            if isinstance(status, dict) and is_late(status)
        }
        self._late.update(late)
        if dead := [rank for rank, last_words in gone.items() if last_words is None]:
            return [f"rank {rank} has died, or has left the job" for rank in dead]
        found = [f"rank {rank} does not answer, so it is stopped, frozen or cut off" for rank in self._silent]
        found += [*ended.values(), *late.values()]
        hearsay = [f"rank {rank} gave up, because {words}" for rank, words in gone.items() if words != "; ".join(found)]
        return hearsay[:1] + found
