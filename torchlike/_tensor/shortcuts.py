"""A call that keeps coming, written out as Python source for the types of its arguments.

Looping over the operands, and asking of each what it is, costs more than a small op does. A shortcut makes the choices
of `dispatch` for the usual cases, in straight lines, and returns None for the rest before it has changed anything. So
no result, graph or error tells whether a call took one.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

from .._engine.record.tape import current, may_stay_on_host
from .._engine.system.rehearsal import rehearsal
from .._engine.system.target import chosen
from .._ops.core.define import ARRAY, ARRAYS, SCALAR, STATIC, Op
from . import host_ops, recording
from .arguments import ATOMS, NUMBER_SLOTS, TENSOR_SLOTS
from .cuts import carried, dead_terms, merged
from .device import CPU, PINNED
from .history import edge_of
from .memory_order import follow_operands, keep_memory_order
from .mode import mode
from .storage import Storage
from .tensor import Tensor, array_of, value_of
from .watching import watch

Shortcut = Callable[..., Any]

# Writing one out costs as much as it saves in some hundred calls, though ops with like arguments share the source.
CALLS_BEFORE_WRITING = 128

# `<or|...>` stands for its text once for each tensor, with the argument's position for `#`, joined by `or`.
_SOURCE = """
def bind(op):
    host, heavy, differentiable, pointwise = op.host, op.heavy, op.differentiable, op.pointwise
    sums_losses, order, defaults = op.sums_losses, op.order, op.defaults

    def shortcut({parameters}):
        <;|l# = a#._layout; s# = a#._storage>
        place = {first}._device
        if watch.on or mode.traced or <or|type(s#) is not Storage or a#._device is not place>{too_large}:
            return None
        if place is not CPU and (place is PINNED or mode.loading or <or|s#.host>):
            return None
        try:
            plan = op.plans[{key}]
        except (KeyError, TypeError):
            return None
        tensors, numbers, edges, mask, results = [<,|a#>], [{numbers}], (), (), None
        cut = <or|a#._cuts is not None>
        tracked = <or|a#._requires_grad or (a#._base is not None and a#._base._requires_grad)>

        if tracked and differentiable and mode.grad and not mode.inference:
            <;|e# = a#._edge if a#._base is None and a#._edge is not None else edge_of(a#)>
            edges, mask = [<,|e#>], (<,|e# is not None>,)
        else:
            cut = cut or tracked
            on_host = host and <and|s#.host>
            if heavy:
                on_host = (
                    host and not (mode.grad or mode.counting or <and|s#.weight>)
                    and <and|(s#.host or s#.weight and s#.value.cell.copy is not None)>
                    and <and|(s#.aval.size <= SMALL_LAYER if s#.weight else l#.numel <= SMALL_HEAVY_OP)>
                    and may_stay_on_host()
                ) or heavy_op_stays(plan, tensors, on_host)
            elif host and not on_host:
                on_host = is_picked_from_results(tensors)
            if on_host or (host and mode.loading):
                if rehearsal.cards is None:
                    <;|x# = s#.array if s#.host or not s#.weight else s#.value.cell.copy>
                    arrays = [<,|x# if x# is not None and l# is s#.layout else array_of(a#)>]
                    results = computed_from(plan, arrays, numbers, place)
                else:
                    results = compute(plan, tensors, numbers, place)

        if results is None:
            tape = current.tape
            if tape.updated and (heavy or mask):
                cut_if_updated(tape, tensors)
            <;|v# = s#.value if l# is s#.layout and not s#.host else value_of(a#)>
            kernel = plan.kernels.get(avals := (<,|v#.aval>,)) or plan.kernel(avals)
            results = record_kernel(plan, tape, kernel, tensors, [<,|v#>], numbers, place, edges, mask)
            if place is not CPU:
                for result in results:
                    result._storage.value.cell.site = place._site
        if cut:
            cuts = merged(carried(tensors), dead_terms(tensors)) if sums_losses else carried(tensors)
            for result in results:
                result._cuts = cuts
        if order is not None:
            follow_operands(order, results, tensors)
        elif pointwise and not (<and|l#.contiguous> or plan.returns_many):
            keep_memory_order(results[0], tensors)
        return tuple(results) if plan.returns_many else results[0]

    return shortcut
"""
_EACH = re.compile(r"<(or|and|,|;)\|(.*?[\w#)])>")
_USED = (
    array_of, carried, dead_terms, edge_of, follow_operands, keep_memory_order, may_stay_on_host, merged, value_of,
    host_ops.compute, host_ops.computed_from, host_ops.heavy_op_stays, host_ops.is_picked_from_results,
    recording.cut_if_updated, recording.record_kernel, Storage,
)  # fmt: skip
_NAMES = {
    **{used.__name__: used for used in _USED},
    **{f"a_{kind.__name__}": slot for kind, slot in NUMBER_SLOTS.items()},
    **{"chosen": chosen, "current": current, "mode": mode, "rehearsal": rehearsal, "watch": watch},
    **{"CPU": CPU, "PINNED": PINNED, "SLOTS": TENSOR_SLOTS},
    **{"SMALL_HEAVY_OP": host_ops.SMALL_HEAVY_OP, "SMALL_LAYER": host_ops.SMALL_LAYER},
}


@functools.lru_cache(256)
def _binder(source: str) -> Callable[[Op], Shortcut]:
    names: dict[str, Any] = dict(_NAMES)
    # Frames from within the package's folder are passed over in the search for the user's line.
    exec(compile(source, f"{__file__}, written out", "exec"), names)
    return names["bind"]


def _source(op: Op, types: Sequence[type]) -> str | None:
    """The source for arguments of these types, whose key for a plan is that of `plan_for`. None if there is none."""
    tensors, key, constants, numbers, too_large = [], [], [], [], ""
    for at, (kind, given) in enumerate(zip(op.kinds, types, strict=False)):
        name = f"a{at}"
        if kind == STATIC and (given in ATOMS or given in (float, tuple)):
            key.append(name)
            constants.append(f"type({name})")
        elif kind != STATIC and given is type(None) and op.optional[at]:
            key.append(name)
        elif STATIC < kind < ARRAYS and issubclass(given, Tensor):
            key.append(f"SLOTS[{name}._dtype][not l{at}.shape]")
            tensors.append(str(at))
        elif ARRAY < kind < ARRAYS and given in NUMBER_SLOTS:
            slot, is_default = f"a_{given.__name__}", f"{name} is defaults[{at}]"
            may_be_default = kind == SCALAR and type(op.defaults[at]) is given
            key.append(f"{name} if {is_default} else {slot}" if may_be_default else slot)
            numbers.append(f"*(() if {is_default} else ({name},))" if may_be_default else name)
            too_large += f" or not -2**63 <= {name} < 2**63" if given is int else ""
        else:
            return None
    if not tensors or len(types) != len(op.kinds) or op.by_hand is not None:
        return None
    source = _EACH.sub(lambda each: f" {each[1]} ".join(each[2].replace("#", at) for at in tensors), _SOURCE)
    return source.format(
        parameters=", ".join(f"a{at}" for at in range(len(types))),
        first=f"a{tensors[0]}",
        key=", ".join([*key, "chosen.value", *constants]),
        numbers=", ".join(numbers),
        too_large=too_large,
    )


def _declined(*_: Any) -> None:
    return None


def new_shortcut(op: Op, types: tuple[type, ...]) -> Shortcut:
    """Give the op a shortcut for arguments of these types, which declines until it has been asked often enough."""
    calls = itertools.count(1)

    def counting(*_: Any) -> None:
        if next(calls) >= CALLS_BEFORE_WRITING:
            source = _source(op, types)
            op.shortcuts[types] = _declined if source is None else _binder(source)(op)

    return op.shortcuts.setdefault(types, counting)
