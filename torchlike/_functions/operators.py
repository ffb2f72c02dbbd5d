"""Python's operators on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._ops.arithmetic import rsub
from .._tensor.dispatch import call
from .._tensor.registry import method
from .._tensor.tensor import Tensor

_OPERANDS = (Tensor, float, int, complex, np.generic, np.ndarray)

# The name of each operator, and the method that it stands for.
_ARITHMETIC = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "true_divide", "floordiv": "floor_divide", "mod": "remainder",
    "pow": "pow", "matmul": "matmul", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
}  # fmt: skip
_UNARY = {"neg": "neg", "pos": "positive", "abs": "abs", "invert": "bitwise_not"}


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Any]:
    def apply(self: Tensor, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return getattr(Tensor, name)(other, self) if reflected else getattr(Tensor, name)(self, other)

    return apply


for _symbol, _name in _ARITHMETIC.items():
    method(f"__{_symbol}__")(_operator(_name))
    if _symbol not in ("sub", "truediv"):
        method(f"__r{_symbol}__")(_operator(_name, reflected=_symbol not in ("add", "mul")))
    if _symbol != "matmul":
        method(f"__i{_symbol}__")(_operator(_name + "_"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    method(f"__{_name}__")(_operator(_name))
for _symbol, _name in _UNARY.items():
    method(f"__{_symbol}__")(lambda self, name=_name: getattr(Tensor, name)(self))


@method("__rsub__")
def _subtracted_from(self: Tensor, other: Any) -> Any:
    return call(rsub, (self, other, None)) if isinstance(other, _OPERANDS) else NotImplemented


@method("__rtruediv__")
def _divided_into(self: Tensor, other: Any) -> Any:
    # PyTorch rounds twice here, and its backward needs only the reciprocal.
    return self.reciprocal().mul(other) if isinstance(other, _OPERANDS) else NotImplemented


@method("__contains__")
def _contains(self: Tensor, element: Any) -> bool:
    if not isinstance(element, _OPERANDS):
        raise RuntimeError(f"Tensor.__contains__ only supports Tensor or scalar, but you passed in a {type(element)}.")
    return bool(self.eq(element).any())


@method("__reversed__")
def _reversed(self: Tensor) -> Tensor:
    return self.flip(0) if self.ndim else self
