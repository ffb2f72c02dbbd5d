"""Automatic differentiation: `backward`, `grad`, grad modes and custom functions."""

from .._missing import missing_from as _missing_from
from . import _flags, function, functional, grad_mode
from ._entry import Variable, backward, grad
from ._gradcheck import gradcheck
from .function import Function
from .grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = [
    "Function",
    "Variable",
    "backward",
    "enable_grad",
    "function",
    "functional",
    "grad",
    "grad_mode",
    "gradcheck",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
]

__getattr__ = _missing_from(__name__)
