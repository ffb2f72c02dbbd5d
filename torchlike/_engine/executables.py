"""Getting an XLA executable: from the disk if it is there, and otherwise by compiling."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import serialize_executable

from . import disk

# Without this analysis, XLA copies each weight that backward reads and the optimizer then overwrites.
COMPILER_OPTIONS: dict[str, Any] = {"xla_cpu_copy_insertion_use_region_analysis": True}
# On the CPU, XLA drops barriers early, and then merges what `jax.checkpoint` repeats with the forward pass again.
_KEEP_BARRIERS = {"xla_disable_hlo_passes": "cse_barrier_expander"}
# It would also gather all the parts of split weights at the start, and hold every gradient whole until the end.
_LAYER_BY_LAYER = {"xla_disable_hlo_passes": "cse_barrier_expander,cpu-all-reduce-combiner"}
# The settings of JAX that change what a program traces or compiles to.
_JAX_SETTINGS = ("jax_default_device", "jax_default_matmul_precision", "jax_disable_most_optimizations")


def _loaded(name: str | None) -> Any:
    stored = name and disk.load(name)
    if stored:
        with contextlib.suppress(Exception):
            data, takes, gives, ids = stored
            devices = {device.id: device for device in jax.devices()}
            return serialize_executable.deserialize_and_load(data, takes, gives, None, [devices[at] for at in ids])
    return None


def _store(name: str, compiled: Any) -> None:
    # Not every executable can be serialized, on every backend.
    with contextlib.suppress(Exception):
        ids = [device.id for device in compiled.runtime_executable().local_devices()]
        disk.store(name, (*serialize_executable.serialize(compiled), ids))


def executable(key: Any, lower: Callable[[], Any], recomputes: bool = False, gathers: bool = False) -> Any:
    """What `lower().compile()` gives. A `key` that determines the program lets a later process skip `lower` too.

    Executables are stored under the text of their program, so one outlives a change of torchlike that leaves it alone.
    """
    options = COMPILER_OPTIONS
    if (recomputes or gathers) and jax.default_backend() == "cpu":
        options = options | (_LAYER_BY_LAYER if gathers else _KEEP_BARRIERS)
    # Processes that share a job must all compile alike, and may not share a disk.
    if disk.cache.folder is None or jax.process_count() > 1:
        return lower().compile(options)
    target = disk.machine(), [jax.config.values.get(name) for name in _JAX_SETTINGS]
    shortcut = key and disk.traced_name(key, options, target)
    found = _loaded(shortcut and disk.load(shortcut))
    if found is None:
        lowered = lower()
        text = lowered.as_text()
        # A callback is an address in this process.
        if "callback" in text:
            return lowered.compile(options)
        name = disk.digest(text, options, target)
        found = _loaded(name)
        if found is None:
            _store(name, found := lowered.compile(options))
        # JAX sets up libraries such as LAPACK as it lowers a call to them, and running one before that is a crash.
        if shortcut and not any(mark in text for mark in ("_ffi", "lapack_", "blas_")):
            disk.store(shortcut, name)
    return found
