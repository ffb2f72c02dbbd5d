"""Running a graph: as a compiled program, or a kernel at a time while it has not earned one."""

from __future__ import annotations

import gc
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from .. import stats
from ..compile.cache import Entry, entry_for, known_entry, program_for
from ..compile.program import Program
from ..interpret.scripts import host_form
from ..ir.graph import Graph, Step
from ..ir.probes import hand_out
from ..ir.value import Cell
from ..passes.interface import Pass, Plan
from ..passes.padding.stored import Padded, unpadded
from ..passes.pipeline import active
from ..passes.sharding import is_scattered, is_spreading, note_made, placement_of
from ..policy import executors
from ..policy import programs as policy
from ..policy.executors import Verdict
from ..settings import jax_settings
from ..stats import RUNNING, activity, count
from ..system import heap, memory
from ..system.rehearsal import rehearsal
from ..system.target import own_target, running
from . import forks, stepwise
from .lockstep import fetch

# The largest array, in elements, that a graph of light kernels may touch and still run on the host.
HOST_ELEMENTS = 1 << 16
# Each run in flight holds its own buffers, so recording may get only this far ahead of the device.
MAX_IN_FLIGHT = 2
_LARGE_UPLOAD = 1 << 20
# On the CPU, a program copies a smaller weight sooner than JAX moves it, and NumPy may be about to update it again.
_SMALL_WEIGHT = 1 << 18
_PARTS_OF_A_STEP = 3
_HOSTED = frozenset({np.ndarray, Padded})

_in_flight: deque[Any] = deque()
_in_flight_lock = threading.Lock()
_forked = False


def give_up_device() -> None:
    """Note that this process was forked, and so can run no program."""
    global _forked
    _forked = True
    _in_flight.clear()
    # The parent would copy every page of its working memory that this process still held.
    heap.release()


def is_forked() -> bool:
    """Whether this process can use no device."""
    return _forked


@activity(RUNNING)
def awaited(get: Callable[[Any], Any], item: Any) -> Any:
    """`get(item)`, which waits for a run. If that ran out of memory, so did those after it, and one error is enough."""
    try:
        return get(item)
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not memory.is_exhaustion(error):
            raise
        _in_flight.clear()
        raise memory.out_of_memory(error) from None


def contents(cell: Cell) -> np.ndarray:
    """A computed cell's array, on the host."""
    return forks.contents(cell) if _forked else awaited(fetch, cell)


def resident(cell: Cell) -> jax.Array:
    """A computed cell's array, on the device. Host data stays there from now on."""
    data = cell.data
    if isinstance(data, jax.Array) and not is_scattered(data):
        return data
    array = jax.device_put(contents(cell))
    # What is padded or split stays so, for the next program and for the other processes of a job.
    if not isinstance(data, (jax.Array, Padded)):
        if forks.matter():
            forks.note([cell])
        cell.data = array
    return array


def _suits_host(graph: Graph) -> bool:
    for kernel, sources, _, results in graph.steps:
        if kernel.host is None or any(cell.aval.size > HOST_ELEMENTS for cell in (*sources, *results)):
            return False
    return True


def _needing_jax(steps: Sequence[Step]) -> str | None:
    """The name of a kernel that NumPy cannot do."""
    return next((kernel.name for kernel, *_ in steps if host_form(kernel).obstacle), None)


def computed_after_fork(steps: Sequence[Step]) -> bool:
    """In a forked process, which can run no program, fill what is held of these steps' results in NumPy, if it can."""
    if is_possible := _forked and not _needing_jax(steps):
        stepwise.interpret(Graph(steps, (), None), contents)()
    return is_possible


def _upload(hosted: Sequence[Cell]) -> None:
    """Move weights, and other host data that keeps being used, to the device for good. A batch goes in as it is."""
    moving, least = [], _SMALL_WEIGHT if hosted and own_target() == "cpu" else 0
    for cell in hosted:
        cell.uses = getattr(cell, "uses", 0) + 1
        is_reused = cell.uses > (1 if cell.aval.nbytes >= _LARGE_UPLOAD else _PARTS_OF_A_STEP)
        if is_reused or (cell.is_weight and cell.aval.nbytes >= least):
            moving.append(cell)
    if moving:
        heap.make_room(0, [cell.aval.nbytes for cell in moving], wait)
    for cell in moving:
        with jax_settings():
            cell.data = jax.device_put(cell.data)
        # Until a copy is done, its host array cannot be freed, and a model would be held twice.
        if cell.aval.nbytes >= _LARGE_UPLOAD:
            cell.data.block_until_ready()


def wait(in_flight: int = 0) -> None:
    """Block until no more than this many runs are unfinished."""
    with _in_flight_lock:
        while len(_in_flight) > in_flight:
            awaited(lambda token: token.block_until_ready(), _in_flight.popleft())


def require_room(needed: int, site: int, devices: int = 1) -> None:
    """Raise unless that many bytes can be allocated, once the runs in flight have let go of theirs."""
    if rehearsal.cards is None and not memory.fits(needed, devices, site):
        wait()
        if not memory.fits(needed, devices, site):
            # Tracing leaves cycles, which can hold arrays that nothing else does.
            gc.collect()
        if not memory.fits(needed, devices, site):
            raise memory.out_of_memory(MemoryError(f"Tried to allocate {needed / 2**30:.2f} GiB."))


def prepare(graph: Graph, on_host: bool = False, exact: bool = False) -> Callable[[], None]:
    """Do all that is slow and changes no cell, such as compiling. The returned function fills the output cells.

    With `exact`, each kernel runs, for the sake of anomaly detection.
    """
    if _forked and (name := _needing_jax(graph.steps)):
        raise RuntimeError(
            f"{name}() needs JAX, which cannot run in a forked DataLoader worker or other forked process. "
            "Move it out of the dataset, pass num_workers=0, or start the process with 'spawn'."
        )
    if rehearsal.cards is not None and not _forked:
        return rehearsal.cards.prepare(graph, on_host or _suits_host(graph))
    if on_host or _forked or (_suits_host(graph) and not executors.must_match_replicas(graph)):
        executors.note_run(graph, True)
        return stepwise.interpret(graph, contents)
    if running.device is not None or is_spreading():
        forks.note([*[cell for cell in graph.inputs if type(cell.data) is np.ndarray], *graph.outputs.values()])
    passes = [one for one in active if not (exact and one.skips_values)]
    verdict, entry = _verdict(graph, passes)
    if stats.listeners:
        _describe(graph)
    graph.prefers_padding = verdict is not Verdict.PROGRAM
    if verdict is Verdict.PADDED_PROGRAM and entry and entry.costs:
        graph.patience = entry.costs.patience
    if verdict is Verdict.INTERPRETER or (found := _rewritten(graph, passes, verdict, entry)) is None:
        heap.keep_freed_blocks()
        count("interpretations")
        executors.note_run(graph, True)
        return stepwise.interpret(graph, contents)
    executors.note_run(graph, False)
    final, program, finishes = found
    run = _prepare_run(final, program)

    def commit() -> None:
        run()
        for finish in finishes:
            finish()

    return commit


def _verdict(graph: Graph, passes: Sequence[Pass]) -> tuple[Verdict, Entry | None]:
    """Which executor the graph has earned, and its structure's entry if that had to be found."""
    if not executors.can_interpret() or placement_of(graph) is not None or executors.must_match_replicas(graph):
        return Verdict.PROGRAM, None
    if executors.setting.executor == "interpret":
        return Verdict.INTERPRETER, None
    entry = known_entry(graph)
    costs = (entry and entry.costs) or executors.costs_of(graph)
    if (verdict := executors.plain_verdict(costs)) is Verdict.INTERPRETER:
        return verdict, entry
    entry = entry or entry_for(graph)
    entry.costs = costs
    is_lean = costs.trains and any(one.saves_memory and _plan_of(one, graph, entry) for one in passes)
    if verdict is Verdict.PROGRAM:
        executors.credit_family(entry.family(graph))
    if verdict is Verdict.PROGRAM or is_lean:
        return Verdict.PROGRAM, entry
    return executors.appraise(entry.name, lambda: entry.family(graph), costs, graph.has_history), entry


def _plan_of(one: Pass, graph: Graph, entry: Entry) -> Plan | None:
    """The pass's plan for this structure, unless it has none or is left out."""
    if one.plan is None:
        return None
    left_out = policy.has_given_up(one.name, entry.name)
    # A job may have gone back to before the plan failed.
    if one.name not in entry.plans or (one.name in entry.failed and not left_out):
        entry.plans[one.name] = one.plan(graph)
        entry.failed.discard(one.name)
    return None if left_out else entry.plans[one.name]


def _describe(graph: Graph) -> None:
    for kernel in dict.fromkeys(step[0] for step in graph.steps):
        if kernel.describe is not None and (text := kernel.describe()):
            stats.remark(f"`{kernel.name}` at {kernel.origin}", text)


def _rewritten(
    graph: Graph, passes: Sequence[Pass], verdict: Verdict = Verdict.PROGRAM, entry: Entry | None = None
) -> tuple[Graph, Program | None, list[Callable[[], None]]] | None:
    """The graph that the passes leave, its program, and what each has to do after the run, last pass first.

    It is None for a graph that had to be padded and was not.
    """
    entry = entry or entry_for(graph)
    for at, one in enumerate(passes):
        if (plan := _plan_of(one, graph, entry)) is None:
            continue
        try:
            if (rewritten := plan.bind(graph)) is not None:
                found = _rewritten(rewritten.graph, passes[at + 1 :], verdict)
                return found and (found[0], found[1], [*found[2], rewritten.finish])
        except Exception as error:
            # A pass is only a shortcut, so no fault in it may fail a valid graph.
            if isinstance(error, Warning) or memory.is_exhaustion(error):
                raise
            plan.give_up(error)
            entry.failed.add(one.name)
            policy.give_up(one.name, entry.name)
    if verdict is Verdict.PADDED_PROGRAM and not graph.is_padded:
        return None
    return graph, program_for(graph, entry, placement_of(graph)), []


@activity(RUNNING)
def _prepare_run(graph: Graph, program: Program | None) -> Callable[[], None]:
    hosted = [cell for cell in graph.inputs if type(cell.data) in _HOSTED]
    for cell in hosted:
        cell.data = unpadded(cell.data)
    if program is None or program.placement is None:
        _upload(hosted)
    if program is None:
        return stepwise.run_kernels(graph)
    for at in graph.dead:
        graph.inputs[at].copy = None
    arguments = program.arguments(graph)
    wait(MAX_IN_FLIGHT - 1)
    if program.bytes_needed >= memory.SMALL_RUN or memory.watched:
        require_room(program.bytes_needed, running.site, jax.local_device_count() if program.placement else 1)
        memory.note_run(program.bytes_needed, running.site)
    if program.placement is None:
        heap.make_room(program.scratch_bytes, program.fresh_bytes, wait)

    def commit() -> None:
        with jax_settings():
            results = program(arguments)
        count("executions")
        _in_flight.append(token := results.pop())
        if program.placement is not None:
            note_made(results)
        outputs = graph.outputs
        for slot, result in zip(program.outputs, results, strict=True):
            cell = outputs.get(slot)
            if cell is not None:
                cell.data = result
        if program.taps:
            hand_out(graph, program.taps, token)

    return commit
