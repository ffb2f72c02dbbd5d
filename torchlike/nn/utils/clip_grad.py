"""Limiting the size of gradients, in place and without reading them."""

from __future__ import annotations

import math
import types
from collections.abc import Iterable
from typing import Any

from ..._engine.location import warn
from ..._functions.creation import tensor
from ..._ops.core.define import Op
from ..._ops.nn import clipping
from ..._tensor.boundaries import separate_writes, write_together
from ..._tensor.foreign import refuse_pytorch
from ..._tensor.inplace import check_editable
from ..._tensor.per_weight import PerWeight, are_single, shared_numbers
from ..._tensor.recording import record_without_history
from ..._tensor.tensor import Tensor, from_value, value_of
from ..._tensor.watching import watch
from ...autograd._sparse import SparseRows

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]


def _listed(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if listed and not isinstance(listed[0], Tensor):
        refuse_pytorch("gradient clipping", listed)
    for item in listed:
        if not isinstance(item, Tensor):
            raise TypeError(f"gradient clipping takes Tensors, but got {type(item).__name__}")
    return listed


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    gradients = [parameter._grad for parameter in _listed(parameters) if parameter._grad is not None]
    if SparseRows.exist and any(gradient.is_sparse for gradient in gradients):
        raise NotImplementedError(
            "Gradients from the 'SparseCPU' backend cannot be clipped. Leave out the tables that have sparse=True."
        )
    return gradients


def _rewrite(op: Op, gradients: list[Tensor], setting: Any) -> None:
    """Replace each gradient by what the op makes of it and the setting."""
    for gradient in gradients:
        if gradient._counter is None:
            check_editable(gradient, tracked=False)
    with PerWeight(op) as step:
        write_together(gradients, [step.record([value_of(gradient), setting])[0] for gradient in gradients])


def _get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors together, as if they were one vector."""
    tensors = _listed(tensors)
    if not tensors:
        return tensor(0.0)
    order, place = float(norm_type), tensors[0]._device
    with PerWeight(clipping.tally_norm, order) as step:
        tally = shared_numbers(clipping.empty_tally(order), are_single(tensors))
        for one in tensors:
            (tally,) = step.record([value_of(one), tally])
            tally.cell.site = one._device._site
        dtypes = tuple(sorted(dtype._numpy.name for dtype in {one._dtype for one in tensors}))
        (value,) = record_without_history(clipping.total_norm, (from_value(tally, place), order, dtypes))
    norm = from_value(value, place)
    if error_if_nonfinite and not math.isfinite(norm.item()):
        raise RuntimeError(
            f"The total norm of order {float(norm_type)} for gradients from `parameters` is non-finite, so it cannot "
            "be clipped. To scale by it anyway, pass error_if_nonfinite=False."
        )
    return norm


def _clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients by `max_norm / (total_norm + 1e-6)`, if that is below 1."""
    _scale(_gradients(parameters), max_norm, total_norm)


def _announced(limit: float, gradients: list[Tensor]) -> float:
    """The limit as a float, once a watched run has heard of it."""
    watch.tell("clip", limit := float(limit), gradients)
    return limit


def _scale(gradients: list[Tensor], max_norm: float, norm: Tensor) -> None:
    if gradients:
        (factor,) = record_without_history(clipping.clipping_factor, (norm, _announced(max_norm, gradients)))
        for apart in separate_writes(gradients):
            _rewrite(clipping.scale_gradient, apart, factor)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients down to a joint norm of at most `max_norm`, and return the norm that they had."""
    listed = _listed(parameters)
    if not listed and isinstance(parameters, types.GeneratorType):
        warn("`parameters` is an empty generator, no gradient clipping will occur.")
    gradients = _gradients(listed)
    norm = _get_total_norm(gradients, norm_type, error_if_nonfinite)
    _scale(gradients, max_norm, norm)
    return norm


def clip_grad_norm(*args: Any, **kwargs: Any) -> Tensor:
    """The old name of `clip_grad_norm_`."""
    warn("`torch.nn.utils.clip_grad_norm` is now deprecated in favor of `clip_grad_norm_`.", FutureWarning)
    return clip_grad_norm_(*args, **kwargs)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamp every element of the gradients to `[-clip_value, clip_value]`."""
    gradients = _gradients(parameters)
    bound = shared_numbers(_announced(clip_value, gradients), are_single(gradients))
    for apart in separate_writes(gradients):
        _rewrite(clipping.clip_to_value, apart, bound)


# PyTorch defines and pickles these two under their private names.
clip_grads_with_norm_, get_total_norm = _clip_grads_with_norm_, _get_total_norm
