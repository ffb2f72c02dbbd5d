"""Automatic differentiation: `backward`, `grad`, grad modes and custom functions."""

from . import _flags, function, grad_mode
from ._entry import Variable, backward, grad
from .function import Function
from .grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = [
    "Function",
    "Variable",
    "backward",
    "enable_grad",
    "function",
    "grad",
    "grad_mode",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
]
