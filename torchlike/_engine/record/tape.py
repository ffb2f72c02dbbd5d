"""Each thread's list of pending steps, and the rules for when it is cut and run."""

from __future__ import annotations

import copy
import functools
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ir.graph import Graph, Step
from ..ir.kernel import Kernel
from ..ir.value import Aval, Cell, Value
from ..policy.executors import can_interpret
from ..run import execute, lockstep, sites, transfers
from ..stats import READING, RECORDING, RUNNING, activity
from ..system import memory
from ..system.interrupts import uninterrupted
from .deferred import Deferred

# With no read and no natural cut, the tape runs when it holds this many steps or this much captured host data.
# A cut through live history writes out all that backward will need, so a tape with history may grow longer.
MAX_STEPS = 2048
MAX_STEPS_WITH_HISTORY = 65536
MAX_CAPTURED_BYTES = 256 << 20
# One training step may well run a layer a few times without keeping history, as for a target or a GAN's fakes.
MAX_IDLE_USES = 3
# A longer loop with history is cut between turns, so that its pieces are alike and share their programs.
MAX_USES = 1024
# A value on the device keeps a copy on the host once it has been read, if it is no larger than this.
MAX_COPIED_BYTES = 1 << 14
# A view would keep a larger weight in memory twice if it moved.
MAX_VIEWED_BYTES = 1 << 21

# The owner of a cell that has failed, or that several threads use. Such a cell is never donated.
_NOBODY = object()
# The owner of a cell that has a shape and a dtype but will never have data.
HOLLOW = object()
_NO_DATA = NotImplementedError(
    "Cannot copy out of meta tensor; no data! Reading it, as item() does, cannot be called on meta tensors. "
    "Give the model memory with to_empty(device=...), or weights with load_state_dict(..., assign=True)."
)


def hollow(aval: Aval) -> Value:
    """A value that cannot be read. A step that takes one is not recorded, and has results of the same kind."""
    return Value(aval, _NO_DATA, HOLLOW)


class _Check(NamedTuple):
    """A test of values made on the device. The step at `position` is the one that it guards."""

    position: int
    tested: Sequence[Cell]
    results: Sequence[Value]
    verdict: Callable[[Sequence[np.ndarray]], Exception | None]


class Tape:
    """Pending steps, in the order they were recorded."""

    # Counts the checks of all tapes, so that whoever notes it can tell later whether one has been made since.
    checks_made = 0
    # Under anomaly detection, this sees each graph after it has run.
    inspector: Any = None
    # While a run is watched, this is told of each graph before it runs, to add probes, and after, to read them.
    onlooker: Any = None
    # While a tape's runs are timed, this makes each of them, and names the dropped results that it must compute.
    meter: Any = None

    def __init__(self) -> None:
        self.lock = threading.RLock()
        _tapes.add(self)
        self.steps: list[Step] = []
        self.checks: list[_Check] = []
        self.deferred: list[Deferred] = []
        self._journal: list[tuple[int, weakref.ref[Any], Callable[..., None], Any]] = []
        self._start_over()

    def _start_over(self) -> None:
        self.mark = 0
        self.updated: set[Cell] = set()
        self.has_history = False
        self._uses: dict[Hashable, list[weakref.ref[Any] | None]] = {}
        self._captured_bytes = 0

    def record(self, kernel: Kernel, inputs: Sequence[Value], numbers: Sequence[Any] = ()) -> list[Value]:
        """Add a step and return its outputs. Computes nothing, unless the tape is full."""
        cells = []
        for value in inputs:
            cells.append(cell := value.cell)
            if cell.tape is not self:
                if cell.tape is HOLLOW:
                    return [hollow(aval) for aval in kernel.outputs]
                self._adopt(cell)
        if len(self.steps) >= MAX_STEPS or self._captured_bytes > MAX_CAPTURED_BYTES:
            self._make_room()
        outputs, results = [], []
        for aval in kernel.outputs:
            outputs.append(value := Value(aval, None, self))
            results.append(value.cell)
        with self.lock:
            # Only here, since a run after the inputs were adopted, by this thread or another, may defer one.
            for cell in cells if self.deferred else ():
                if type(cell.tape) is Deferred:
                    cell.tape.resume()
            self.steps.append((kernel, cells, numbers, results))
        return outputs

    def _make_room(self) -> None:
        limit = MAX_STEPS_WITH_HISTORY if self.has_history else MAX_STEPS
        if len(self.steps) >= limit or self._captured_bytes > MAX_CAPTURED_BYTES:
            self.flush(self.mark or None)

    def _adopt(self, cell: Cell) -> None:
        if cell.tape is None:
            cell.tape = self
            # Batches pile up. Weights are held by their model whether or not the tape runs.
            if self.steps and not cell.is_weight:
                self._captured_bytes += cell.aval.nbytes
        elif not (type(cell.tape) is Deferred and cell.tape.tape is self):
            settle(cell)
            cell.tape = _NOBODY

    def check(
        self,
        kernel: Kernel,
        inputs: Sequence[Value],
        numbers: Sequence[Any],
        verdict: Callable[[Sequence[np.ndarray]], Exception | None],
    ) -> None:
        """Guard the next step. If `verdict` finds an error in the kernel's results, the run that holds it raises."""
        results = self.record(kernel, inputs, numbers)
        if results[0].cell.tape is HOLLOW:
            return
        with self.lock:
            self.checks.append(_Check(len(self.steps), [value.cell for value in inputs], results, verdict))
            Tape.checks_made += 1

    def on_failure(self, owner: object, undo: Callable[[Any, Any], None], state: Any) -> None:
        """Arrange for `undo(owner, state)` if a step recorded so far fails while `owner` is still alive."""
        with self.lock:
            if self.steps:
                self._journal.append((len(self.steps), weakref.ref(owner), undo, state))

    def set_mark(self, updated: Sequence[Value] = ()) -> None:
        """Note that this is a good place to cut, and which values a next step would start from."""
        with self.lock:
            self.mark = len(self.steps)
            self.updated.update([value.cell for value in updated])

    def cut_at_mark(self) -> None:
        """Run the work up to the last mark, if other work has begun since."""
        if 0 < self.mark < len(self.steps):
            self.flush(self.mark)

    def cut_if_updated(self, inputs: Sequence[Value]) -> None:
        """Run the work up to the last mark, if these inputs show that the next training step has begun."""
        if not self.updated.isdisjoint([value.cell for value in inputs]):
            self.flush(self.mark)

    def cut_if_repeated(self, layer: Hashable) -> list[weakref.ref[Any] | None]:
        """Run everything if an inference loop has come round: this layer ran before, and no backward pass will follow.

        Returns the layer's uses, to which the caller adds a weak reference to its history, or None if it keeps none.
        """
        uses = self._uses.get(layer, ())
        idle = len(uses) >= MAX_IDLE_USES and ((earlier := uses[-MAX_IDLE_USES]) is None or earlier() is None)
        if idle or len(uses) >= MAX_USES or (uses and not self.has_history):
            self.flush()
            self._uses.clear()
        return self._uses.setdefault(layer, [])

    def flush(self, upto: int | None = None) -> None:
        """Run the first `upto` steps, or all of them, as one program, unless other processes cut them sooner."""
        with self.lock:
            count = len(self.steps) if upto is None else upto
            run = self._run if self.meter is None else self.meter.timing(self._run)
            while self.steps and (count := count - run(count)):
                pass

    @activity(RECORDING)
    def _run(self, count: int) -> int:
        """Run up to this many steps, and return how many did."""
        # An undo entry can hold an old value, which is only worth computing while its owner lives.
        if self._journal:
            self._journal = [entry for entry in self._journal if entry[1]() is not None]
        inspector, onlooker = self.inspector, Tape.onlooker
        error: Exception | None = None
        try:
            count, kept, alone = lockstep.next_turn(self.steps, count, self)
            site = None
            if sites.matter():
                count, site = sites.first_stretch(self.steps, count)
            later = self.steps[count:]
            if self.meter is not None:
                kept = [*kept, *self.meter.wanted(count)]
            if self.deferred:
                self.deferred = list(filter(Deferred.is_wanted, self.deferred))
                later += [step for group in self.deferred for step in group.steps]
            graph = Graph(self.steps[:count], later, self, kept)
            if site is not None:
                graph = sites.with_inputs_at(site, graph, later, self, kept)
            graph.deferred, graph.has_history, graph.updates = [], self.has_history, bool(self.updated)
            if inspector is not None:
                graph.dead = frozenset()
            if onlooker is not None:
                onlooker("before_run", graph)
            prepare = execute.prepare if site is None else functools.partial(sites.prepare, site)
            commit = prepare(graph, alone, inspector is not None)
        except Warning:
            raise
        except Exception as failure:
            error = _explained(failure)
        with uninterrupted():
            if error is None:
                try:
                    commit()
                    self.deferred += [Deferred(self, graph.deferred)] if graph.deferred else []
                    error = self._verify(count) if self.checks else None
                except Exception as failure:
                    error = _explained(failure)
                    self._fail(error, 0, range(count))
            else:
                self._fail(error, 0, range(count))
            self._drop(count)
        if error is not None:
            raise copy.copy(error) from error.__cause__
        if inspector is not None:
            inspector.inspect(graph, self.steps)
        if onlooker is not None:
            onlooker("after_run", graph, self.steps)
        return count

    @activity(RUNNING)
    def _verify(self, count: int) -> Exception | None:
        """Wait for the checks that just ran. Undo what followed the first that failed, and return its error."""
        failed = [
            (check, error)
            for check in self.checks
            if check.position <= count
            and (error := check.verdict([np.asarray(value.cell.data) for value in check.results]))
        ]
        if not failed:
            return None
        first, error = failed[0]
        # The guarded op's pullback starts from the same bad values, and not from the op's result.
        bad = {cell for check, _ in failed for cell in check.tested}
        steps = enumerate(self.steps[first.position :], first.position)
        self._fail(error, first.position, [at for at, step in steps if not bad.isdisjoint(step[1])])
        return error

    def _fail(self, error: Exception, start: int, positions: Sequence[int]) -> None:
        """Undo every write made after step `start`, and spoil all that depends on the steps at `positions`."""
        while self._journal and self._journal[-1][0] > start:
            _, reference, undo, state = self._journal.pop()
            if (owner := reference()) is not None:
                undo(owner, state)
        failed = set(positions)
        for position, (kernel, sources, numbers, results) in enumerate(self.steps):
            if position in failed or any(isinstance(cell.data, Exception) for cell in sources):
                for cell in results:
                    cell.data, cell.tape = error, _NOBODY
                self.steps[position] = (kernel, (), numbers, ())
        self.checks = [check for check in self.checks if not isinstance(check.results[0].cell.data, Exception)]

    def _drop(self, count: int) -> None:
        has_history = self.has_history
        self.steps = self.steps[count:]
        if self.checks or self._journal:
            self.checks = [c._replace(position=c.position - count) for c in self.checks if c.position > count]
            self._journal = [(entry[0] - count, *entry[1:]) for entry in self._journal if entry[0] > count]
        self._start_over()
        self.has_history = has_history and bool(self.steps)


def _explained(failure: Exception) -> Exception:
    summary = str(failure).strip().partition("\n")[0]
    error = RuntimeError(f"The recorded operations could not be run, and their writes were undone: {summary}")
    if memory.is_exhaustion(failure):
        error = memory.out_of_memory(failure)
        error.add_note("The recorded operations were dropped, and their writes were undone.")
    error.__cause__ = failure.with_traceback(None)
    return error


_tapes: weakref.WeakSet[Tape] = weakref.WeakSet()


def _renew_locks() -> None:
    """A thread that a fork left behind may have held one."""
    for tape in _tapes:
        tape.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.tape = Tape()


current = _PerThread()


@activity(READING)
def settle(cell: Cell) -> None:
    """Run what the cell waits for, and raise the error that spoiled it, if any did."""
    if cell.data is None:
        cell.tape.flush()
    if cell.data is None and type(cell.tape) is Deferred:
        cell.tape.flush()
    if isinstance(cell.data, Exception):
        raise copy.copy(cell.data)


def read(value: Value) -> np.ndarray:
    """The value as a NumPy array that must not be written to. If it is pending, all that is pending runs."""
    cell = value.cell
    if cell.data is None or isinstance(cell.data, Exception):
        settle(cell)
    if type(cell.data) is np.ndarray:
        return cell.data
    if (array := cell.copy) is None:
        array = execute.contents(cell)
        # An agent reads its weights at each move, and on the CPU a view of them costs no memory.
        if cell.is_weight and cell.aval.nbytes <= MAX_VIEWED_BYTES and type(array.base) is memoryview:
            cell.copy = array
        # A loop may read it an element at a time. The storage may keep the array, so it is no view.
        elif cell.aval.nbytes <= MAX_COPIED_BYTES and getattr(cell.data, "is_fully_addressable", False):
            cell.copy = array = array.copy()
            array.flags.writeable = False
    return array


def is_computed(value: Value) -> bool:
    """Whether the value can be read without running anything."""
    data = value.cell.data
    return data is not None and not isinstance(data, Exception)


def may_stay_on_host() -> bool:
    """Whether work on small values that have been computed may go on in NumPy, without the tape."""
    return can_interpret() and may_skip_tape()


def is_at_hand(value: Value) -> bool:
    """Whether the value is small and has been computed, on a machine where work may stay in NumPy."""
    return is_computed(value) and value.aval.size <= execute.HOST_ELEMENTS and may_stay_on_host()


def may_skip_tape() -> bool:
    """Whether ops on a value that has been read may run on the host.

    A transform must see every op. The processes of a job must record alike, whichever of them reads.
    """
    return type(current.tape) is Tape and lockstep.job() is None


def raise_pending_faults() -> None:
    """Run this thread's pending work if it holds a check that nothing has waited for yet."""
    if current.tape.checks:
        current.tape.flush()


@activity(READING)
def synchronize() -> None:
    """Run all that this thread has recorded, and wait for it."""
    current.tape.flush()
    execute.wait()
    transfers.wait()
    lockstep.pass_by()
