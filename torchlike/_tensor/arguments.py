"""Splitting an op's arguments into its plan, its tensors and its numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._engine.ir.dynamic import DYNAMIC, SymFloat
from .._engine.system.target import chosen
from .._ops.core import dtypes
from .._ops.core.define import ARRAY, ARRAYS, SCALAR, STATIC, Op
from .._ops.core.plan import NumberSlot, Plan, SlotList, TensorSlot
from .dynamic import follow_arguments
from .mode import mode
from .tensor import Tensor, array_of, from_array
from .watching import watch

_MAX_HOST_PLANS = 1024

ATOMS = {int, bool, str, type(None), dtypes.dtype}
TENSOR_SLOTS = {kind: (TensorSlot(kind, False), TensorSlot(kind, True)) for kind in dtypes.BY_NAME.values()}
NUMBER_SLOTS = {kind: NumberSlot(kind) for kind in (bool, int, float)}


def _constant(op: Op, given: Any) -> Any:
    """A constant argument in hashable form."""
    if isinstance(given, (list, tuple)):
        return tuple([item if type(item) is int else _constant(op, item) for item in given])
    if isinstance(given, Tensor):
        if given._requires_grad and mode.grad:
            raise TypeError(f"{op.name}(): this argument must be a number, not a Tensor that requires grad")
        return _constant(op, array_of(given).tolist())
    if isinstance(given, (np.generic, np.ndarray)):
        return _constant(op, given.tolist())
    return math.nan if given != given else given


def _unusual(op: Op, at: int, given: Any) -> Any:
    """An argument that is not a tensor, a Python number or a permitted None, as one of the first two."""
    if op.kinds[at] != ARRAY:
        if isinstance(given, np.ndarray):
            return from_array(np.array(given, order="C"))
        if isinstance(given, np.generic):
            given = given.item()
        if isinstance(given, complex):
            return from_array(np.array(given, dtypes.of_number(complex)._numpy))
        for kind in (bool, int, float):
            if isinstance(given, kind):
                return kind(given)
    wanted = "Number" if op.kinds[at] == SCALAR else "Tensor"
    raise TypeError(f"{op.name}(): argument '{op.parameters[at]}' must be {wanted}, not {type(given).__name__}")


def _list_slots(op: Op, at: int, given: Any, tensors: list[Tensor]) -> SlotList:
    if not isinstance(given, (list, tuple)):
        found = type(given).__name__
        raise TypeError(f"{op.name}(): argument '{op.parameters[at]}' must be tuple of Tensors, not {found}")
    slots: list[TensorSlot | None] = []
    for index, item in enumerate(given):
        if isinstance(item, Tensor):
            tensors.append(item)
            slots.append(TENSOR_SLOTS[item._dtype][not item._layout.shape])
        elif item is None:
            slots.append(None)
        else:
            raise TypeError(f"expected Tensor as element {index} in argument {at}, but got {type(item).__name__}")
    return SlotList(slots)


def plan_for(op: Op, arguments: Sequence[Any]) -> tuple[Plan, list[Tensor], list[Any]]:
    """Split the arguments into structure, tensors and numbers."""
    # The template, then the types of its constants, since 2, 2.0 and True are equal as keys but not as arguments.
    key = [*arguments, chosen.value]
    tensors: list[Tensor] = []
    numbers: list[Any] = []
    at = 0
    for kind in op.kinds:
        given = key[at]
        if kind == STATIC:
            if type(given) not in ATOMS and not (type(given) is tuple and ATOMS.issuperset(map(type, given))):
                given = key[at] = _constant(op, given)
                if mode.traced:
                    follow_arguments(arguments)
            key.append(type(given))
        elif kind < ARRAYS and isinstance(given, Tensor):
            tensors.append(given)
            key[at] = TENSOR_SLOTS[given._dtype][not given._layout.shape]
        elif (given is None and op.optional[at]) or (kind == SCALAR and given is op.defaults[at]):
            pass
        elif kind >= ARRAYS:
            key[at] = _list_slots(op, at, given, tensors)
        elif kind != ARRAY and type(given) in NUMBER_SLOTS:
            if type(given) is int and not -(2**63) <= given < 2**63:
                raise OverflowError(f"{op.name}(): the int {given} does not fit in 64 bits")
            numbers.append(given)
            key[at] = NUMBER_SLOTS[type(given)]
        elif kind != ARRAY and isinstance(given, DYNAMIC):
            follow_arguments(arguments)
            numbers.append(given)
            key[at] = NUMBER_SLOTS[float if type(given) is SymFloat else int]
        else:
            return plan_for(op, [*arguments[:at], _unusual(op, at, given), *arguments[at + 1 :]])
        at += 1  # noqa: SIM113  Quicker than `enumerate`.
    plan = op.plans.get(tuple(key))
    if plan is None:
        if len(op.plans) > _MAX_HOST_PLANS:
            op.plans = {known: kept for known, kept in list(op.plans.items()) if kept.kernels}
        plan = op.plans.setdefault(tuple(key), Plan(op, key[: len(arguments)]))
    return plan, tensors, watch.labelled(op, tensors, numbers) if watch.on else numbers
