"""`--profile`: where a script's time went, and which of its lines made programs run or compile.

Times come from sampling the call stack, so recording is hardly slower for being measured.
"""

from __future__ import annotations

import _thread
import itertools
import linecache
import os
import signal
import sys
import threading
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from types import FrameType

from .._engine import stats
from .._engine.location import PACKAGE_FOLDER, cited, is_own

IMPORTING, OTHER = "importing", "other Python"
_MEANINGS = {
    stats.RUNNING: "starting programs, and waiting for their results",
    stats.INTERPRETING: "graphs that have not earned one, in NumPy",
    stats.COMPILING: "tracing, and XLA's compiler",
    stats.LOADING: "from the disk cache",
    stats.RECORDING: "torchlike's Python: ops, backward and optimizers",
    stats.DATA: "DataLoaders, and ops that run in NumPy",
    IMPORTING: "",
    OTHER: "your code and other libraries",
}
_INTERVAL = 0.004
_SIGNAL = getattr(signal, "SIGPROF", signal.SIGABRT)
# The clock must not wait for the script to release the GIL, or all samples would land where it does.
_SWITCH_INTERVAL = 0.0001
_ROWS = 8
_LAUNCHER = os.path.join(PACKAGE_FOLDER, "_cli", "main.py")

Place = tuple[str, int]


def _stack(frame: FrameType | None) -> list[FrameType]:
    """The frames from the innermost out, as far as the launcher."""
    frames = (found for found, _ in traceback.walk_stack(frame))
    return list(itertools.takewhile(lambda found: found.f_code.co_filename != _LAUNCHER, frames))


def _activity(frames: Sequence[FrameType]) -> str:
    marks = [stats.ACTIVITIES.get(frame.f_code) for frame in frames]
    files = [frame.f_code.co_filename for frame in frames]
    if found := next((mark for mark in marks if mark and mark != stats.READING), None):
        return found
    if any(file.startswith("<frozen importlib") for file in files):
        return IMPORTING
    # Modules call back into the user's code and into libraries, and torchlike itself calls only these.
    for frame, file in zip(frames, files, strict=True):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in sys.stdlib_module_names and package not in ("numpy", "jax"):
            return stats.RECORDING if file.startswith(PACKAGE_FOLDER) else OTHER
    return OTHER


def _place(frames: Sequence[FrameType]) -> Place:
    """The innermost line of the user's own code, or else of a library."""
    lines = [(frame.f_code.co_filename, frame.f_lineno or 0) for frame in frames]
    outside = [line for line in lines if not line[0].startswith(PACKAGE_FOLDER)] or [("<the end of the script>", 0)]
    return next((line for line in outside if is_own(line[0])), outside[0])


def _shown(place: Place) -> str:
    file, number = place
    return f"{cited(file, number).removeprefix(os.getcwd() + os.sep)}  {linecache.getline(file, number).strip()[:70]}"


class Profile:
    """A block of the main thread that is profiled. The report goes to stderr when it ends, however it ends."""

    def __init__(self) -> None:
        self._seconds: defaultdict[str, defaultdict[Place, float]] = defaultdict(lambda: defaultdict(float))
        self._counts: defaultdict[str, Counter[Place]] = defaultdict(Counter)
        self._remarks: Counter[tuple[str, str]] = Counter()
        self._ended = threading.Event()

    def __enter__(self) -> None:
        self._process, self._switch_interval = os.getpid(), sys.getswitchinterval()
        self._last_sample = time.perf_counter()
        sys.setswitchinterval(_SWITCH_INTERVAL)
        stats.observers.append(self._count)
        stats.listeners.append(self._remark)
        self._handler = signal.signal(_SIGNAL, self._sample)
        self._clock = threading.Thread(target=self._tick, daemon=True)
        self._clock.start()

    def __exit__(self, *exception: object) -> None:
        # A child that the script forked has no clock.
        if os.getpid() != self._process:
            return
        self._ended.set()
        self._clock.join()
        signal.signal(_SIGNAL, self._handler)
        stats.observers.remove(self._count)
        stats.listeners.remove(self._remark)
        sys.setswitchinterval(self._switch_interval)
        print("\n".join(self._report()), file=sys.stderr)

    def _tick(self) -> None:
        # The main thread takes each sample itself: CPython can crash if another walks its frames.
        while not self._ended.wait(_INTERVAL):
            if signal.getsignal(_SIGNAL) == self._sample:
                _thread.interrupt_main(_SIGNAL)

    def _sample(self, _: int, frame: FrameType | None) -> None:
        frames = _stack(frame)
        earlier, self._last_sample = self._last_sample, time.perf_counter()
        self._seconds[_activity(frames)][_place(frames)] += self._last_sample - earlier

    def _count(self, name: str) -> None:
        frames = _stack(sys._getframe())
        self._counts[name][place := _place(frames)] += 1
        if name == "executions" and any(stats.ACTIVITIES.get(frame.f_code) == stats.READING for frame in frames):
            self._counts["reads"][place] += 1

    def _remark(self, name: str, text: str) -> None:
        self._remarks[name, text] += 1

    def _report(self) -> Iterator[str]:
        totals = {name: sum(self._seconds[name].values()) for name in _MEANINGS}
        whole, counts = sum(totals.values()), self._counts
        runs, compiles = counts["executions"], counts["compiles"]
        yield f"\ntorchlike profile: {whole:.1f} s. Programs: {compiles.total()}. Runs: {runs.total()}.\n"
        for name, meaning in _MEANINGS.items():
            yield f"  {name:17}{totals[name]:8.2f} s{totals[name] / (whole or 1):5.0%}  {meaning}".rstrip()
        if runs:
            yield "\nLines that ran programs. A read waits for all that is pending.\n     runs   reads  running"
            for place in self._costliest(runs, stats.RUNNING):
                seconds = self._seconds[stats.RUNNING][place]
                yield f"  {runs[place]:7} {counts['reads'][place]:7} {seconds:6.2f} s  {_shown(place)}"
        if compiles:
            yield "\nLines that needed new programs. More than a few means that a loop's graph keeps changing."
            yield " programs   making"
            for place in self._costliest(compiles, stats.COMPILING, stats.LOADING):
                seconds = self._spent(place, stats.COMPILING, stats.LOADING)
                yield f"  {compiles[place]:7} {seconds:6.2f} s  {_shown(place)}"
        if self._remarks:
            yield "\nRewrites, and large ops that got none.\n    times"
            for (name, text), times in sorted(self._remarks.most_common(2 * _ROWS)):
                yield f"  {times:7}  {name}: {text.replace(os.getcwd() + os.sep, '')}"

    def _spent(self, place: Place, *activities: str) -> float:
        return sum(self._seconds[name][place] for name in activities)

    def _costliest(self, counts: Counter[Place], *activities: str) -> list[Place]:
        return sorted(counts, key=lambda place: (-self._spent(place, *activities), -counts[place]))[:_ROWS]
