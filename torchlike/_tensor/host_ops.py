"""Applying an op at once in NumPy, and the limits within which a heavy one is."""

from __future__ import annotations

import math
from typing import Any

from .._engine.policy.executors import is_picking
from .._engine.record.tape import current, is_at_hand, is_computed, may_stay_on_host
from .._engine.stats import DATA, activity
from .._engine.system.rehearsal import rehearsal
from .._ops.core.plan import Plan
from . import dormant
from .device import device
from .mode import mode
from .storage import Storage
from .tensor import Tensor, array_of, aval_like, from_array, from_draw, is_index
from .watching import watch

# A heavy op on host data that is not a weight stays on the host up to this many elements in all.
SMALL_HEAVY_OP = 1024
# Without gradients, an input of that size may meet weights and state of this one.
SMALL_LAYER = 1 << 18


def heavy_op_stays(plan: Plan, tensors: list[Tensor], on_host: bool) -> bool:
    """Whether a heavy op runs at once. `on_host` says whether a light one would."""
    # A FLOP counter sees only what is recorded.
    if mode.counting:
        return False
    if on_host:
        size, is_light = sum([math.inf if t._storage.weight else t._layout.numel for t in tensors]), plan.op.light_for
        if size <= SMALL_HEAVY_OP or (is_light is not None and size < math.inf and is_light(tensors[0]._layout.shape)):
            return True
    return not mode.grad and is_small_inference(plan, tensors)


def makes_indices(plan: Plan, tensors: list[Tensor]) -> bool:
    """Whether an op on a card only turns indices and masks into others, which may stay on the host as they have."""
    avals = tuple(map(aval_like, tensors))
    return all(map(is_index, avals)) and all(map(is_index, (plan.kernels.get(avals) or plan.kernel(avals)).outputs))


def _picks_now() -> bool:
    return not current.tape.steps and is_picking()


def is_picked_from_results(tensors: list[Tensor]) -> bool:
    """Whether a light op runs at once on small results, since nothing is pending and the script keeps reading."""
    if not _picks_now():
        return False
    for tensor in tensors:
        storage = tensor._storage
        if type(storage) is not Storage or storage.holds_weight():
            return False
        if not (storage.host or is_at_hand(storage.value)):  # type: ignore[arg-type]
            return False
    return may_stay_on_host()


def is_small_inference(plan: Plan, tensors: list[Tensor], computed: int = SMALL_HEAVY_OP) -> bool:
    """Whether a little host data meets a small layer, as when an agent acts: recording would cost more than that.

    Other results that take part may have so many `computed` elements. For a script that picks through its results,
    they need no host data beside them.
    """
    values: list[Any] = []
    has_host_data = False
    for tensor in tensors:
        storage = tensor._storage
        if storage.host and not storage.weight:
            # What follows the input is state, such as a cache of keys.
            if tensor._layout.numel > (SMALL_LAYER if has_host_data else SMALL_HEAVY_OP):
                return False
            has_host_data = True
        elif storage.aval.size > (SMALL_LAYER if storage.weight else computed) or type(storage) is not Storage:
            return False
        elif not storage.host:
            values.append(storage.value)
    if not (has_host_data or _picks_now()) or not may_stay_on_host():
        return False
    if current.tape.updated:
        current.tape.cut_if_updated(values)
    return all(map(is_computed, values)) and (plan.op.host or plan.has_script(tuple(map(aval_like, tensors))))


@activity(DATA)
def compute(plan: Plan, tensors: list[Tensor], numbers: list[Any], place: device) -> list[Tensor]:
    """The op's results, as new tensors on the host."""
    if rehearsal.cards is not None and (put_off := dormant.results_of(plan, tensors, numbers, array_of)):
        return [from_draw(aval, later, place) for aval, later in put_off]
    arrays = list(map(array_of, tensors))
    results = computed_from(plan, arrays, numbers, place)
    if watch.on:
        watch.tracer.inspect_host_op(plan.op.name, arrays[: len(tensors)], numbers, arrays[len(tensors) :])
    return results


@activity(DATA)
def computed_from(plan: Plan, arrays: list[Any], numbers: list[Any], place: device) -> list[Tensor]:
    """`compute`, given the operands' arrays. Those of the results are added to the list."""
    if plan.op.check is not None:
        plan.check_on_host(arrays, numbers)
    results = []
    for output in plan.run_on_host(*arrays, *numbers):
        shared = output.base is not None or not output.flags.c_contiguous
        for array in arrays:
            if array is output:
                shared = True
        arrays.append(output := output.copy() if shared else output)
        results.append(from_array(output, place))
    return results
