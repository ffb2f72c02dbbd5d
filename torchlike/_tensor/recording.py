"""Applying an op as a step on the tape, with history if it is wanted."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._engine.ir.derivative import Mask, derivative, is_float
from .._engine.ir.dynamic import holds_dynamic
from .._engine.ir.kernel import Kernel
from .._engine.ir.value import Value
from .._engine.location import Line, user_line
from .._engine.passes.residuals import keeps_residuals
from .._engine.record.tape import Tape, current
from .._engine.system.target import chosen
from .._ops.core import dtypes
from .._ops.core.define import Op
from .._ops.core.plan import Errors, Plan
from .._ops.math.arithmetic import add
from .arguments import TENSOR_SLOTS, plan_for
from .device import device
from .history import Edge, KernelNode, edge_of, link, mask_of
from .mode import mode
from .quantized import on_bytes
from .reach import node_type_of
from .tensor import Tensor, array_of, from_value, value_of
from .watching import watch


def record_without_history(op: Op, arguments: Sequence[Any]) -> list[Value]:
    """Put an op on the tape, whatever its operands are, and return bare values."""
    plan, tensors, numbers = plan_for(op, arguments)
    values = [value_of(tensor) for tensor in tensors]
    avals = tuple([value.aval for value in values])
    results = current.tape.record(plan.kernels.get(avals) or plan.kernel(avals), values, numbers)
    if tensors:
        results[0].cell.site = tensors[0]._device._site
    return results


def record_sum(first: Value, second: Value) -> Value | None:
    """Record `add` for two values of one type without making tensors, if it has been recorded for that type before."""
    aval = first.aval
    slot = TENSOR_SLOTS[dtypes.from_numpy(aval.dtype)][not aval.shape]
    plan = None if watch.on or mode.loading else add.plans.get((slot, slot, None, chosen.value))
    kernel = None if plan is None else plan.kernels.get((aval, second.aval))
    return None if kernel is None else current.tape.record(kernel, (first, second))[0]


def record(plan: Plan, tensors: list[Tensor], numbers: list[Any], place: device, tracked: bool) -> list[Tensor]:
    """The op's results, which have yet to be computed."""
    op, tape = plan.op, current.tape
    edges = list(map(edge_of, tensors)) if tracked else []
    mask = mask_of(edges)
    if tape.updated and (op.heavy or tracked):
        cut_if_updated(tape, tensors)
    if op.heavy and (quantized := on_bytes(plan, tensors, mask)):
        kernel, values = quantized
    else:
        values = list(map(value_of, tensors))
        kernel = plan.kernels.get(key := tuple([value.aval for value in values])) or plan.kernel(key)
    return record_kernel(plan, tape, kernel, tensors, values, numbers, place, edges, mask)


def cut_if_updated(tape: Tape, tensors: list[Tensor]) -> None:
    """Run the last training step, if it updated one of these tensors."""
    tape.cut_if_updated([t._storage.value for t in tensors if t._storage.value is not None])


def record_kernel(
    plan: Plan,
    tape: Tape,
    kernel: Kernel,
    tensors: list[Tensor],
    values: list[Value],
    numbers: list[Any],
    place: device,
    edges: Sequence[Edge | None],
    mask: Mask,
) -> list[Tensor]:
    """`record`, given the kernel and its inputs. Without history, `edges` and their `mask` are empty."""
    op, uses = plan.op, None
    if op.heavy:
        for tensor in tensors:
            if tensor._storage.weight:
                uses = tape.cut_if_repeated((kernel, id(tensor._storage)))
                break
    if op.check is not None:
        _check(plan, tensors, values, numbers)
    if mask:
        use = (kernel, mask, keeps := op.residuals and keeps_residuals(kernel))
        form = plan.tracked.get(use) or plan.tracked.setdefault(use, _Tracked(plan, kernel, mask, keeps))
        if form.rule is not None:
            node = link(form.node_type, form.rule, edges, place, values, numbers)
            if uses is not None:
                uses.append(weakref.ref(node))
            return form.record(node, tape, tensors, values)
    if uses is not None:
        uses.append(None)
    results = []
    for value in tape.record(kernel, values, numbers):
        results.append(from_value(value, place))
    return results


class _Tracked:
    """How a kernel is recorded with history, under one trainable mask. `rule` is None if no result can have any."""

    def __init__(self, plan: Plan, kernel: Kernel, mask: Mask, residuals: bool) -> None:
        op = plan.op
        inexact = any(map(is_float, kernel.outputs))
        is_complex = any(aval.dtype.kind == "c" for aval in (*kernel.inputs, *kernel.outputs))
        if inexact and is_complex and not op.complex_gradients:
            raise NotImplementedError(f"{kernel.name}: torchlike has no autograd for complex tensors in this op")
        self.rule = derivative(kernel, mask, residuals) if inexact else None
        if self.rule is not None:
            self.rule.could_reuse = op.residuals and not residuals
            self.node_type = node_type_of(plan, kernel)
            self._guarded = [at for at in self.rule.needs if plan.guarded[at]]
            self._guards_results = op.saves != "inputs"
            # PyTorch saves the 2 of `x * 2` as a tensor, so that graph too is gone after one backward.
            self._saves_numbers = any(map(min, plan.operand_numbers, self.rule.needed_numbers))

    def record(self, node: KernelNode, tape: Tape, tensors: list[Tensor], values: list[Value]) -> list[Tensor]:
        """Record the forward pass, and give its results the node as their history."""
        rule, place = node._derivative, node._device
        node._guards = guards = []
        for at in self._guarded:
            counter = tensors[at]._counter
            if counter is None:
                raise RuntimeError(
                    "Inference tensors cannot be saved for backward. This one was made under inference_mode(): "
                    "use a .clone() of it, or make it under no_grad() instead."
                )
            guards.append((counter, counter[0], values[at].aval))
        outputs = tape.record(rule.forward, values, node._numbers)
        tape.has_history = True
        results: list[Tensor] = []
        for floating in rule.floats:
            index = len(results)
            results.append(result := from_value(outputs[index], place))
            if floating:
                result._edge, result._requires_grad = (node, index), True
                if self._guards_results and result._counter is not None:
                    guards.append((result._counter, 0, outputs[index].aval))
        if len(outputs) > len(results):
            node._residuals, node._frees = outputs[len(results) :], True
        elif guards or self._saves_numbers:
            node._frees = True
        if mode.saving is not None:
            mode.saving.take(node, tensors, results)
        return results


def _check(plan: Plan, tensors: list[Tensor], values: list[Value], numbers: list[Any]) -> None:
    arrays: list[Any] = [value.aval for value in values]
    if not (mode.traced and holds_dynamic([numbers, [aval.shape for aval in arrays]])):
        for at in plan.checked:
            if not tensors[at]._storage.host:
                break
            arrays[at] = array_of(tensors[at])
        else:
            return plan.check_on_host(arrays, numbers)
    kernel, errors = plan.check_kernel(tuple([value.aval for value in values]))
    verdict = functools.partial(_verdict, errors, user_line())
    current.tape.check(kernel, [values[at] for at in plan.checked], numbers, verdict)


def _verdict(errors: Callable[[], Errors], line: Line, results: Sequence[np.ndarray]) -> Exception | None:
    for at, holds in enumerate(results[::2]):
        if not holds:
            (kind, message), offender = errors()[at], results[2 * at + 1]
            return kind(
                f"{message.format(offender.item())}\nThe op was called at {line}. Its operand was computed on the "
                "device, so this shows only now. All writes to tensors since that call have been undone."
            )
    return None
