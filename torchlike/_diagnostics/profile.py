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
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType
from typing import TypeVar

from .._engine import stats
from .._engine.interpret import scripts
from .._engine.location import PACKAGE_FOLDER, cited, is_own
from .._engine.run import execute, stepwise
from .novelty import Cause, Novelty, alone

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
# A table lists its costliest lines, and then more of them until they hold this share of its time.
_ROWS, _MOST_ROWS, _LISTED_SHARE = 8, 24, 0.9
_CAUSES = 3
_MAKING = stats.COMPILING, stats.LOADING
# The modules of JAX that are on the stack whenever it traces, lowers or compiles, whoever asked it to.
_JAX_COMPILING = ("partial_eval", "mlir", "compiler")
_TRACING = Cause("tracing its ops, at sizes or with arguments that were new")
_TRANSLATING = Cause("turning new ops of its graph into NumPy calls")
_LAUNCHER = os.path.join(PACKAGE_FOLDER, "_cli", "main.py")

Place = tuple[str, int]
K = TypeVar("K")


def _stack(frame: FrameType | None) -> list[FrameType]:
    """The frames from the innermost out, as far as the launcher."""
    frames = (found for found, _ in traceback.walk_stack(frame))
    return list(itertools.takewhile(lambda found: found.f_code.co_filename != _LAUNCHER, frames))


def _module(frame: FrameType) -> list[str]:
    return str(frame.f_globals.get("__name__")).split(".")


def _activity(frames: Sequence[FrameType]) -> str:
    for frame in frames:
        if (mark := stats.ACTIVITIES.get(frame.f_code, stats.READING)) != stats.READING:
            return mark
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return IMPORTING
        if (module := _module(frame))[0] == "jax" and module[-1] in _JAX_COMPILING:
            return stats.COMPILING
    # Modules call back into the user's code and into libraries, and torchlike itself calls only these.
    for frame in filter(_has_source, frames):
        if (package := _module(frame)[0]) not in sys.stdlib_module_names and package not in ("numpy", "jax"):
            return stats.RECORDING if frame.f_code.co_filename.startswith(PACKAGE_FOLDER) else OTHER
    return OTHER


def _has_source(frame: FrameType) -> bool:
    """Generated code, such as a named tuple's or torchlike's own, counts as part of what called it."""
    return not frame.f_code.co_filename.startswith("<")


def _place(frames: Sequence[FrameType]) -> Place:
    """The innermost line of the user's own code, or else of a library."""
    lines = [(frame.f_code.co_filename, frame.f_lineno or 0) for frame in filter(_has_source, frames)]
    outside = [line for line in lines if not line[0].startswith(PACKAGE_FOLDER)] or [("<the end of the script>", 0)]
    return next((line for line in outside if is_own(line[0])), outside[0])


def _short(text: str) -> str:
    return text.replace(os.getcwd() + os.sep, "")


def _shown(place: Place) -> str:
    file, number = place
    return f"{_short(cited(file, number))}  {linecache.getline(file, number).strip()[:70]}"


def _ranked(seconds: Mapping[K, float], counts: Mapping[K, int]) -> list[K]:
    """All that took time or was counted, costliest first."""
    return sorted({**seconds, **counts}, key=lambda key: (-seconds.get(key, 0), -counts.get(key, 0)))


def _rows(seconds: Mapping[Place, float], *columns: Counter[Place]) -> Iterator[tuple[Place | None, str]]:
    """A table's rows, each with its place. The lines that are not listed share one, so that the rows add up."""

    def row(places: Sequence[Place], text: str) -> str:
        counts = "".join(f" {sum(column[place] for place in places):7}" for column in columns)
        return f" {counts} {sum(seconds.get(place, 0) for place in places):6.2f} s  {text}"

    places = _ranked(seconds, columns[0] if columns else {})
    totals = itertools.accumulate(seconds.get(place, 0) for place in places)
    enough = _LISTED_SHARE * sum(seconds.values())
    listed = min(max(_ROWS, 1 + sum(total < enough for total in totals)), _MOST_ROWS)
    listed += len(places) == listed + 1
    for place in places[:listed]:
        yield place, row([place], _shown(place))
    if rest := places[listed:]:
        yield None, row(rest, f"{len(rest)} other lines")
    yield None, row(places, "in all")


class Profile:
    """A block of the main thread that is profiled. The report goes to stderr when it ends, however it ends."""

    def __init__(self) -> None:
        self._seconds: defaultdict[str, defaultdict[Place, float]] = defaultdict(lambda: defaultdict(float))
        self._counts: defaultdict[str, Counter[Place]] = defaultdict(Counter)
        # For each line, the seconds of compiling and loading and the programs that each cause was behind.
        self._making: defaultdict[Place, defaultdict[Cause, float]] = defaultdict(lambda: defaultdict(float))
        self._made: defaultdict[Place, Counter[Cause]] = defaultdict(Counter)
        self._novelty = Novelty()
        self._is_busy = False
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
        # A handler can interrupt itself, or a count. The time then goes to the next sample.
        if self._is_busy:
            return
        self._is_busy = True
        try:
            frames = _stack(frame)
            earlier, self._last_sample = self._last_sample, time.perf_counter()
            activity, place, seconds = _activity(frames), _place(frames), self._last_sample - earlier
            self._seconds[activity][place] += seconds
            if activity in _MAKING:
                self._making[place][self._cause(frames, place)] += seconds
        finally:
            self._is_busy = False

    def _cause(self, frames: Sequence[FrameType], place: Place) -> Cause:
        """Why this stack is compiling. The graph is taken from its frame, so that runs pay nothing for a profile."""
        for frame in frames:
            if frame.f_code is scripts.host_form.__code__:
                return _TRANSLATING
            if frame.f_code is stepwise._compiled.__code__:
                return alone(frame.f_locals["kernel"])
            if frame.f_code is execute.prepare.__code__:
                return self._novelty.cause(frame.f_locals["graph"], place)
        return _TRACING

    def _count(self, name: str) -> None:
        frames = _stack(sys._getframe())
        self._counts[name][place := _place(frames)] += 1
        if name == "compiles":
            self._is_busy = True
            try:
                self._made[place][self._cause(frames, place)] += 1
            finally:
                self._is_busy = False
        if name == "executions" and any(stats.ACTIVITIES.get(frame.f_code) == stats.READING for frame in frames):
            self._counts["reads"][place] += 1

    def _remark(self, name: str, text: str) -> None:
        self._remarks[name, text] += 1

    def _report(self) -> Iterator[str]:
        totals = {name: sum(self._seconds[name].values()) for name in _MEANINGS}
        whole, counts = sum(totals.values()), self._counts
        runs, compiles = counts["executions"], counts["compiles"]
        yield f"\ntorchlike profile: {whole:.1f} s. Programs: {compiles.total()}. Runs: {runs.total()}.\n"
        width = max(map(len, _MEANINGS))
        for name, meaning in _MEANINGS.items():
            yield f"  {name:{width}}{totals[name]:8.2f} s{totals[name] / (whole or 1):5.0%}  {meaning}".rstrip()
        if runs:
            yield "\nLines that ran programs. A read waits for all that is pending.\n     runs   reads  running"
            yield from (row for _, row in _rows(self._seconds[stats.RUNNING], runs, counts["reads"]))
        if self._seconds[stats.INTERPRETING]:
            yield "\nLines that ran graphs without a compile."
            yield from (row for _, row in _rows(self._seconds[stats.INTERPRETING]))
        if compiles or self._making:
            yield "\nLines that caused compiling or loading, and why. Many programs mean that a graph keeps changing."
            yield " programs   making"
            for place, row in _rows({place: sum(own.values()) for place, own in self._making.items()}, compiles):
                yield row
                yield from self._causes(place) if place else ()
        if self._remarks:
            yield "\nRewrites, and large ops that got none.\n    times"
            for (name, text), times in sorted(self._remarks.most_common(2 * _ROWS)):
                yield f"  {times:7}  {name}: {_short(text)}"

    def _causes(self, place: Place) -> Iterator[str]:
        seconds, made = self._making[place], self._made[place]
        if (causes := _ranked(seconds, made)) == [_TRACING]:
            return
        listed = _CAUSES + (len(causes) == _CAUSES + 1)
        groups = [([cause], _short(str(cause))) for cause in causes[:listed]]
        groups += [(rest, f"{len(rest)} other causes")] if (rest := causes[listed:]) else []
        for group, text in groups:
            programs, spent = sum(made[cause] for cause in group), sum(seconds.get(cause, 0) for cause in group)
            yield f"{programs:23} {spent:6.2f} s  {text}"
