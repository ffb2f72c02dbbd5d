"""Helpers for writing distributions."""

from __future__ import annotations

import numbers
import types
from collections.abc import Callable
from typing import Any

from .. import _functions  # noqa: F401
from .._tensor.registry import FUNCTIONS
from .._tensor.tensor import Tensor
from ..autograd.grad_mode import enable_grad

# The `torch.*` functions, which this package lies below.
_T: Any = types.SimpleNamespace(**FUNCTIONS)
euler_constant = 0.57721566490153286060


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and device of the first tensor."""
    if not all(isinstance(value, (Tensor, numbers.Number)) for value in values):
        raise ValueError("Input arguments must all be instances of Number or torch.Tensor.")
    model = next((value for value in values if isinstance(value, Tensor)), None)
    options = {"dtype": _T.get_default_dtype()} if model is None else {"dtype": model.dtype, "device": model.device}
    return _T.broadcast_tensors(*[v if isinstance(v, Tensor) else _T.tensor(v, **options) for v in values])


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """The sum over the last `dim` dimensions."""
    return value.flatten(-dim).sum(-1) if dim else value


def _standard_normal(shape: Any, dtype: Any, device: Any) -> Tensor:
    return _T.randn(tuple(shape), dtype=dtype, device=device)


def _uniform_like(model: Tensor, shape: Any) -> Tensor:
    return _T.rand(tuple(shape), dtype=model.dtype, device=model.device)


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept one epsilon away from 0 and 1."""
    eps = _T.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log odds, or from log probabilities along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Log odds, or log probabilities, that are always finite."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


class lazy_property:
    """An attribute that is worked out on first use, with gradients on, and then kept."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: Any, obj_type: Any = None) -> Any:
        if instance is None:
            return self
        with enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value
