"""Losses over a dimension of classes: the second, or the only one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ..._engine.ir.value import Aval
from ..._engine.passes.tiled_loss.logits import TiledLogits
from ..core import dtypes, forms, rules
from ..core.define import Array, Check, Condition, Raw, Scalar
from ..core.xp import on_host, stop_gradient, xp
from .losses import loss_op, reduced


def _class_dim(input: Array) -> int:
    if not input.ndim:
        raise ValueError("Expected 1 or more dimensions (got 0)")
    return min(input.ndim - 1, 1)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _log_total(shifted: Array, dim: int) -> Array:
    return jnp.log(jnp.exp(shifted).sum(dim, keepdims=True))


@_log_total.defjvp
def _log_total_jvp(dim: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # Backward makes the softmax anew inside the loop that writes the gradient, so forward need not store it.
    total = _log_total(primals[0], dim)
    return total, (tangents[0] * jnp.exp(primals[0] - total)).sum(dim, keepdims=True)


def _normalizers(input: Array, dim: int) -> tuple[Array, Array]:
    """What log-softmax subtracts, in two parts: added up first, a large peak would swallow the other."""
    peak = stop_gradient(input).max(dim, keepdims=True, initial=-xp.inf)
    shifted = input - peak
    return peak, xp.log(xp.exp(shifted).sum(dim, keepdims=True)) if on_host() else _log_total(shifted, dim)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _gathered(input: Array, labels: Array, dim: int) -> Array:
    return jnp.take_along_axis(input, labels, dim, mode="clip")


@_gathered.defjvp
def _gathered_jvp(dim: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # A comparison fuses with the rest of the gradient, where a scatter needs a full-sized array of its own.
    input, labels = primals
    chosen = jax.lax.broadcasted_iota("int32", input.shape, dim) == labels.astype("int32")
    return _gathered(input, labels, dim), jnp.where(chosen, tangents[0], 0).sum(dim, keepdims=True)


def picked(input: Array, labels: Array, dim: int) -> Array:
    """The entry of each label. `labels` and the result have size 1 in `dim`."""
    return xp.take_along_axis(input, labels, dim) if on_host() else _gathered(input, labels, dim)


def _check_target(input: Array, target: Array) -> None:
    if input.ndim == 1:
        if target.ndim == 1 and target.size != 1:
            raise ValueError(f"For 1D input, 1D target must have size 1, but got target size: {target.size}")
    elif input.shape[0] != (batch := target.shape[0] if target.ndim else 0):
        raise ValueError(f"Expected input batch_size ({input.shape[0]}) to match target batch_size ({batch}).")
    wanted = [input.shape[0], *input.shape[2:]]
    if input.ndim <= 2 and target.ndim > 1:
        raise RuntimeError(
            f"0D or 1D target tensor expected, multi-target not supported: got {list(target.shape)}. "
            "Give one class index per sample, or probabilities in the shape of the input."
        )
    if input.ndim == 4 and target.ndim != 3:
        raise RuntimeError(
            f"only batches of spatial targets supported (3D tensors) but got targets of dimension: {target.ndim}"
        )
    if input.ndim > 2 and list(target.shape) != wanted:
        raise RuntimeError(f"size mismatch: Expected target size {wanted}, got {list(target.shape)}")
    if target.dtype.name not in ("int64", "uint8"):
        found = dtypes.from_numpy(target.dtype)._label
        raise RuntimeError(f"expected target dtype to be Long or Byte, but got {found}: use target.long()")


def _spread_weight(weight: Array, input: Array) -> Array:
    """Class weights in a shape that broadcasts against the input."""
    classes = input.shape[_class_dim(input)]
    if weight.shape != (classes,):
        raise RuntimeError(
            f"weight tensor should be defined either for all {classes} classes or no classes "
            f"but got weight tensor of shape: {list(weight.shape)}"
        )
    return weight.reshape(classes, *[1] * (input.ndim - 2))


class _Labels:
    """Class indices, with the weight of each and whether it counts. All keep the class dimension, at size 1."""

    def __init__(self, input: Array, target: Array, weight: Array | None, ignore_index: int) -> None:
        self.dim = dim = _class_dim(input)
        _check_target(input, target)
        target = target.astype("int64").reshape(*input.shape[:dim], 1, *input.shape[dim + 1 :])
        self.counted = target != ignore_index
        self.indices = xp.where(self.counted, target, 0)
        self.class_weights: Any = 1 if weight is None else _spread_weight(weight, input)
        self.weights: Any = 1 if weight is None else weight[self.indices]

    def reduce(self, losses: Array, reduction: str) -> Array:
        # Selected, not multiplied: with every label ignored the mean is NaN, and yet the gradients are zero.
        losses = xp.where(self.counted, losses, 0).squeeze(self.dim)
        if reduction != "mean":
            return reduced(losses, reduction)
        return losses.sum() / xp.where(self.counted, self.weights, 0).sum().astype(losses.dtype)


def _labels_in_range(input: Array, target: Array, ignore_index: int) -> list[Condition]:
    classes = input.shape[_class_dim(input)]
    _check_target(input, target)
    target = target.astype("int64")
    holds = ((target >= 0) & (target < classes)) | (target == ignore_index)
    return [Condition(holds, IndexError, f"Target {{}} is out of bounds. The input has {classes} classes.", target)]


def weight_like_input(name: str, operands: Sequence[dtypes.Typed]) -> dtypes.dtype:
    """A floating input, and class weights of the same dtype."""
    wanted, found = rules.same_float(name, operands[:1]), operands[-1][0]
    if found is not wanted:
        raise RuntimeError(f"expected scalar type {wanted._label} but found {found._label}: use weight.to({wanted})")
    return wanted


_LABELS_EXIST = Check(("target",), _labels_in_range, lambda input, *_: input.shape[len(input.shape) > 1])
_label_loss = functools.partial(loss_op, dtype=weight_like_input, grad_name="NllLossBackward0", check=_LABELS_EXIST)


def _along_classes(input: Aval, **options: bool) -> Any:
    return forms.along(input, min(len(input.shape) - 1, 1), **options)


@_label_loss(sizes=("ignore_index",), autocast="float", form=lambda input: _along_classes(input))
def nll_loss(input: Array, target: Raw, weight: Array | None, ignore_index: int, reduction: str) -> Array:
    """Minus the log-probability of each label."""
    labels = _Labels(input, target, weight, ignore_index)
    if isinstance(input, TiledLogits):
        return labels.reduce(-input.picked(labels.indices, labels.counted) * labels.weights, reduction)
    return labels.reduce(-picked(input, labels.indices, labels.dim) * labels.weights, reduction)


@_label_loss(
    unsaved=("input",),
    sizes=("ignore_index",),
    autocast="float",
    form=lambda input: _along_classes(input, normalized=False),
)
def cross_entropy(
    input: Array, target: Raw, weight: Array | None, ignore_index: int, smoothing: Scalar | None, reduction: str
) -> Array:
    """The cross-entropy of logits and class indices."""
    labels = _Labels(input, target, weight, ignore_index)
    if isinstance(input, TiledLogits):
        own, *mean = input.log_probabilities(labels.indices, labels.counted, smoothing is not None, weight)
        losses = -own * labels.weights
        return labels.reduce(losses if smoothing is None else (1 - smoothing) * losses - smoothing * mean[0], reduction)
    dim = labels.dim
    peak, total = _normalizers(input, dim)
    losses = (peak - picked(input, labels.indices, dim) + total) * labels.weights
    if smoothing is not None:
        uniform = ((peak - input + total) * labels.class_weights).mean(dim, keepdims=True)
        losses = (1 - smoothing) * losses + smoothing * uniform
    return labels.reduce(losses, reduction)


@loss_op(
    form=lambda input: _along_classes(input, tiles=False),
    grad_name="DivBackward1",
    unsaved=("input",),
    autocast="float",
)
def soft_cross_entropy(
    input: Array, target: Array, weight: Array | None, smoothing: Scalar | None, reduction: str
) -> Array:
    """The cross-entropy of logits and class probabilities."""
    dim = _class_dim(input)
    peak, total = _normalizers(input, dim)
    if smoothing is not None:
        target = target * (1 - smoothing) + smoothing / input.shape[dim]
    if weight is not None:
        target = target * _spread_weight(weight, input)
    return reduced(((peak - input + total) * target).sum(dim), reduction)
