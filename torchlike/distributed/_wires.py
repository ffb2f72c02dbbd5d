"""Running collectives among some processes, on an XLA backend that is theirs alone.

JAX's own backend never joins a job. So a group can be made and destroyed at any time, and a rank compiles, caches and
runs its steps as a single process does.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import os
import re
import tempfile
import threading
import time
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_compile_options

from .. import _private_api as xla
from .._engine.settings import jax_settings
from .._engine.system import heap
from ._addresses import joined, reserved_port
from ._job import Job
from ._programs import Program

_MAX_PROGRAMS = 256
# All processes are known to be there by the time that they connect, so this is for one that dies just then.
_CONNECT_SECONDS = 120
# A smaller result is copied, so that it does not keep its backend alive.
_WORTH_SHARING = 1 << 16
# A wait starts with no pauses, since the system lengthens short ones. Later, each adds little to the time so far.
_EAGER_SECONDS, _PAUSES, _LONGEST_PAUSE = 2e-4, 64, 0.01
_GREETING = re.compile(rb"\[Gloo\] Rank \d+ is connected to \d+ peer ranks\. Expected number of [\w ]+ : \d+\n?")


class _Hush:
    """While any thread is in this block, what is written to stdout is held back. Gloo's greetings are then dropped."""

    def __init__(self) -> None:
        self._lock, self._depth = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._held, self._stdout = tempfile.TemporaryFile(), os.dup(1)
                os.dup2(self._held.fileno(), 1)
            self._depth += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                os.dup2(self._stdout, 1)
                with self._held, open(self._stdout, "wb") as stdout:
                    self._held.seek(0)
                    stdout.write(_GREETING.sub(b"", self._held.read()))


_hush = _Hush()


def coordinated(job: Job, ranks: Sequence[int], name: str, call: str, seconds: float) -> tuple[Any, Any]:
    """A connection to a new coordinator of these ranks, and in the first of them the coordinator itself."""
    first, *others = ranks
    service = None
    if job.rank == first:
        for rank in others:
            job.hear(rank, f"{name}/ready/{rank}", call, seconds)
        with reserved_port(job.address) as port:
            service = xla.coordinator(address := joined(job.address, port), len(ranks))
        for rank in others:
            job.tell(rank, f"{name}/address", address, call, seconds)
    else:
        job.tell(first, f"{name}/ready/{job.rank}", True, call, seconds)
        address = job.hear(first, f"{name}/address", call, seconds)
    return xla.coordination(address, ranks.index(job.rank), _CONNECT_SECONDS), service


class Wire:
    """Compiles collectives for one device of each process, and keeps the latest."""

    def __init__(self, backend: Any, devices: Sequence[Any]) -> None:
        self._backend, self._devices = backend, devices
        self._executables: collections.OrderedDict[Program, Any] = collections.OrderedDict()

    def executable(self, program: Program) -> Any:
        """The program, compiled."""
        if (found := self._executables.pop(program, None)) is None:
            count, assignment = len(self._devices), np.array([[device.id] for device in self._devices])
            options = get_compile_options(count, 1, assignment)
            found = self._backend.compile_and_load(program.text(count), list(self._devices), options)
            if len(self._executables) >= _MAX_PROGRAMS:
                self._executables.popitem(last=False)
        self._executables[program] = found
        return found


@contextlib.contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """A block whose new threads, when they wake, never take a core from another.

    Gloo's thread spins on a lock. If it has pushed the holder off its core, it spins until the scheduler's next tick.
    """
    with contextlib.ExitStack() as restore:
        with contextlib.suppress(AttributeError, OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                restore.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def keep_for_ever(held: object) -> None:
    """See that something is never freed, not even as Python ends."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))


def await_ready(result: Any, seconds: float, idle: Callable[[], object] = int) -> None:
    """Wait by looking. XLA's own wait has no timeout for each call, and holds back signals such as Ctrl-C."""
    start = time.monotonic()
    while not result.is_ready():
        if (waited := time.monotonic() - start) >= seconds:
            raise TimeoutError
        if waited < _EAGER_SECONDS:
            os.sched_yield()
        else:
            time.sleep(min(waited / _PAUSES, _LONGEST_PAUSE))
            idle()


class HostWire(Wire):
    """Gloo between the CPUs of some ranks. All of them must make it together."""

    def __init__(self, job: Job, ranks: Sequence[int], name: str, call: str, seconds: float, first: Program) -> None:
        heap.claim()
        interface = os.environ.get("GLOO_SOCKET_IFNAME", "").partition(",")[0]
        # On one machine the job's address is the loopback, and no interface that is named for a cluster changes that.
        listening = {"interface": interface} if interface and not job.is_on_one_machine else {"hostname": job.address}
        connection, _service = coordinated(job, ranks, name, call, seconds)
        try:
            with _starting_patient_threads():
                gloo = xla.gloo(connection, **listening)
            backend = xla.cpu_backend(connection, ranks.index(job.rank), len(ranks), gloo)
            super().__init__(backend, sorted(backend.devices(), key=lambda device: device.process_index))
            self._device = backend.local_devices()[0]
            self._sharding = jax.sharding.make_single_device_sharding(self._device)
            # The first collective connects the processes, through the coordinator.
            self.executable(first)
            with _hush:
                self.run(first, np.zeros(first.length, first.dtype), _CONNECT_SECONDS)
        finally:
            # XLA would end a process that is still connected when the coordinator goes.
            connection.shutdown()

    def run(self, program: Program, data: np.ndarray, seconds: float, idle: Callable[[], object] = int) -> np.ndarray:
        """This process's result, for reading only. Aligned data is read where it lies.

        After so many seconds it raises TimeoutError, and the wire is of no more use. `idle` is called while it waits.
        """
        executable = self.executable(program)
        with jax_settings():
            result = xla.run_replica(executable, xla.borrowed(data, self._sharding, self._device))
            try:
                await_ready(result, seconds, idle)
            except BaseException:
                # Its backend could not be freed before the collective had ended.
                keep_for_ever((self, result))
                raise
            array = np.asarray(result)
        if array.nbytes < _WORTH_SHARING:
            return array.copy()
        # NumPy's view holds the buffer, but not the backend that must outlive it.
        holder = types.SimpleNamespace(__array_interface__=array.view(np.uint8).__array_interface__)
        holder.held = result, array
        return np.asarray(holder).view(array.dtype)
