"""A classifier's last layer and its loss as one function."""

from __future__ import annotations

from typing import Any

from ..._tensor.tensor import Tensor
from ._linear import linear
from ._loss import cross_entropy

__all__ = ["linear_cross_entropy"]


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """`cross_entropy` of the logits that a weight of shape `(classes, *positions, features)` gives."""
    if options is not None:
        raise NotImplementedError("torchlike does not implement linear_cross_entropy(options=...), the chunked form")
    outputs = linear_weight.shape[:-1]
    if input.ndim not in (1, 2) or not outputs or (len(outputs) > 1 and input.ndim == 1):
        raise RuntimeError(
            "expected input with dimensionality 1 or 2 (2 for a K-dimensional loss) and linear_weight with at least "
            f"2, got {input.ndim} and {linear_weight.ndim}"
        )
    if linear_bias is not None and linear_bias.shape != outputs:
        raise RuntimeError(f"expected linear_bias shape {tuple(outputs)}, got {tuple(linear_bias.shape)}")
    logits = linear(input, linear_weight.flatten(0, -2), None if linear_bias is None else linear_bias.flatten())
    logits = logits.unflatten(-1, outputs)
    if target.shape == logits.shape and ignore_index is not None:
        raise RuntimeError("ignore_index cannot be specified when target contains probabilities")
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(
        logits, target, weight, ignore_index=ignored, reduction=reduction, label_smoothing=label_smoothing
    )
