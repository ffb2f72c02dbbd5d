"""Applying an op to tensors: choosing its device, and whether it runs at once on the host or goes on the tape."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from .._engine.system.target import chosen
from .._ops.core.define import STATIC, Op
from .arguments import plan_for
from .autocast import chosen_op, without_autocast
from .cuts import carried, dead_terms, merged
from .device import CPU, PINNED, device
from .held_back import held_back
from .host_ops import SMALL_LAYER, compute, heavy_op_stays, is_picked_from_results, is_small_inference, makes_indices
from .memory_order import follow_operands, keep_memory_order
from .mode import mode
from .placement import meeting_place, must_move, transferred
from .recording import record
from .shortcuts import new_shortcut
from .tensor import Tensor


def call(op: Op, arguments: Sequence[Any]) -> Any:
    """Apply an op to one argument per parameter. Returns a tensor, or a tuple of them."""
    if mode.autocast:
        op = chosen_op(op, arguments)
    shortcut = op.shortcuts.get(types := tuple(map(type, arguments))) or new_shortcut(op, types)
    result = shortcut(*arguments)
    return _call(op, arguments) if result is None else result


def _call(op: Op, arguments: Sequence[Any]) -> Any:
    """`call` for any arguments, in any mode. `shortcuts` must make the same choices."""
    plan, tensors, numbers = plan_for(op, arguments)
    place, on_host, tracked, regular, cut = CPU, op.host, False, True, False
    for tensor in tensors:
        if not tensor._storage.host:
            on_host = False
        if tensor._requires_grad or (tensor._base is not None and tensor._base._requires_grad):
            tracked = True
        if tensor._device is not CPU:
            place = tensor._device
        if not tensor._layout.contiguous:
            regular = False
        if tensor._cuts is not None:
            cut = True
    if place is not CPU:
        place, is_ready = _meeting(place, tensors)
        if not is_ready:
            return _call_at(place, op, arguments)
        if on_host and place._site >= 0 and not mode.loading:
            on_host = makes_indices(plan, tensors) or any(held_back(x._storage.aval) for x in tensors)
    if op.heavy:
        on_host = heavy_op_stays(plan, tensors, on_host)
    elif not on_host:
        on_host = op.host and is_picked_from_results(tensors)
        if op.by_hand is not None and not (on_host or mode.grad):
            # A cache that was begun on the tape would otherwise keep every later turn there.
            on_host = is_small_inference(plan, tensors, SMALL_LAYER)

    if tracked and op.differentiable and mode.grad and not mode.inference:
        results = record(plan, tensors, numbers, place, True)
    elif on_host or (op.host and mode.loading):
        results, cut = compute(plan, tensors, numbers, place), cut or tracked
    else:
        results, cut = record(plan, tensors, numbers, place, False), cut or tracked
    if place is not CPU:
        for result in results:
            if (value := result._storage.value) is not None:
                value.cell.site = place._site
    if cut:
        cuts = merged(carried(tensors), dead_terms(tensors)) if op.sums_losses else carried(tensors)
        for result in results:
            result._cuts = cuts

    if op.order is not None:
        follow_operands(op.order, results, tensors)
    elif op.pointwise and not regular and not plan.returns_many:
        keep_memory_order(results[0], tensors)
    return tuple(results) if plan.returns_many else results[0]


def _meeting(place: device, tensors: list[Tensor]) -> tuple[device, bool]:
    """Where an op runs, given one operand's device, and whether it can be applied as it is."""
    for tensor in tensors:
        if place is PINNED or (tensor._device is not place and tensor._device is not CPU):
            place = meeting_place(tensors)
            needs_lowerings = place is PINNED and chosen.value is None
            break
    else:
        return place, True
    return place, not (needs_lowerings or any(map(must_move, tensors, repeat(place))))


def _call_at(place: device, op: Op, arguments: Sequence[Any]) -> Any:
    """`call`, with copies of the operands that lie elsewhere, and the lowerings of the CPU if it runs there."""

    def brought(given: Any) -> Any:
        if isinstance(given, (list, tuple)):
            return list(map(brought, given))
        return transferred(given, place) if isinstance(given, Tensor) and must_move(given, place) else given

    moved = [given if kind == STATIC else brought(given) for kind, given in zip(op.kinds, arguments, strict=True)]
    with chosen("cpu" if place is PINNED and chosen.value is None else chosen.value):
        return without_autocast(call, op, moved)
