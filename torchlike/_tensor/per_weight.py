"""Recording one op for each weight of a model, as optimizers and gradient clipping do.

Weights of one shape then share a kernel, and all shapes a recipe, so the work of tracing does not grow with the model.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from .._engine.ir.forms import OfWeight
from .._engine.ir.kernel import Kernel, is_single
from .._engine.ir.recipe import Recipe
from .._engine.ir.value import Aval, Value, aval_of
from .._engine.policy import executors
from .._engine.record.tape import current
from .._ops.core import rules
from .._ops.core.define import Op
from .arguments import plan_for
from .device import CPU
from .tensor import Tensor, from_value

_aval = operator.attrgetter("aval")


@functools.cache
def _packing(shape: tuple[int, ...], single: bool) -> Kernel:
    kind = np.float32 if single else float
    return Kernel(
        "numbers",
        lambda *numbers: [jnp.stack(numbers).reshape(shape)],
        (),
        [kind] * math.prod(shape),
        [aval_of(shape, np.dtype(kind))],
        lambda *numbers: [np.array(numbers, kind).reshape(shape)],
        Recipe("numbers", _packing, shape, single),
    )


def has_replicas() -> bool:
    """Whether other processes update the same weights, and must get the same bits."""
    return executors.setting.has_replicas


def shared_numbers(numbers: float | list[float], single: bool = False) -> Value:
    """Numbers as one operand for many steps, so that a program works out only once what follows from them."""
    shape, listed = ((len(numbers),), numbers) if isinstance(numbers, list) else ((), [numbers])
    return current.tape.record(_packing(shape, single), (), listed)[0]


def are_single(tensors: Sequence[Tensor]) -> bool:
    """Whether the numbers that these tensors share should be float32."""
    return all(is_single(tensor._dtype._numpy) for tensor in tensors)


def weight_op(function: Callable[..., Any], name: str) -> Op:
    """An op for `PerWeight` that is made on demand. The name must tell it from all others, in any process."""
    made = Op(function, rules.unchanged, name, expose="none", host=False, differentiable=False, form=OfWeight)
    made.label = name
    return made


class PerWeight:
    """A block in which to `record` the op `(operands, *constants)` many times, without history.

    The tape is not cut within it, since the old values are still held and could not give up their memory.
    """

    def __init__(self, op: Op, *constants: Any) -> None:
        self._op, self._constants, self._tape = op, constants, current.tape
        self._kernels: dict[tuple[Aval, ...], Kernel] = {}
        self._numbers: Sequence[Any] = ()

    def __enter__(self) -> PerWeight:
        self._had_history, self._tape.has_history = self._tape.has_history, True
        return self

    def __exit__(self, *_: object) -> None:
        self._tape.has_history = self._had_history

    def record(self, operands: list[Value]) -> list[Value]:
        """The op's results."""
        avals = tuple(map(_aval, operands))
        kernel = self._kernels.get(avals)
        if kernel is None:
            # One plan serves every weight of a dtype, so a step seldom looks for a second.
            tensors = [from_value(value, CPU) for value in operands]
            plan, _, self._numbers = plan_for(self._op, (tensors, *self._constants))
            self._kernels = plan.kernels
            kernel = plan.kernels.get(avals) or plan.kernel(avals)
        return self._tape.record(kernel, operands, self._numbers)
