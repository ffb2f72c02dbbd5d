"""Dropout."""

from __future__ import annotations

from ..._engine.location import warn
from ..._functions.dropout_masks import drop
from ..._tensor.tensor import Tensor

__all__ = ["alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout"]


def checked_probability(p: float) -> float:
    """`p`, if it is a probability."""
    if p < 0 or p > 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")
    return p


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the rest by `1 / (1 - p)`."""
    return drop(input, checked_probability(p), training, inplace)


def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout that keeps a mean of 0 and a variance of 1, for use after SELU."""
    return drop(input, checked_probability(p), training, inplace, alpha=True)


def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return drop(input, checked_probability(p), training, inplace, channels=True, alpha=True)


def _drop_channels(input: Tensor, p: float, training: bool, inplace: bool, batched: bool) -> Tensor:
    if batched:
        return drop(input, checked_probability(p), training, inplace, channels=True)
    result = drop(input.unsqueeze(0), checked_probability(p), training, inplace, channels=True)
    return input if inplace else result.squeeze(0)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of `(N, C, L)` or `(C, L)`."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: Expected 2D or 3D input, but received a {input.ndim}D input.")
    return _drop_channels(input, p, training, inplace, input.ndim == 3)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of `(N, C, H, W)`. Three dimensions are read as `(N, C, L)`."""
    if input.ndim != 4:
        warn(f"dropout2d: Received a {input.ndim}-D input, and takes its first two dimensions as batch and channel.")
    return _drop_channels(input, p, training, inplace, True)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of `(N, C, D, H, W)` or `(C, D, H, W)`."""
    if input.ndim not in (4, 5):
        warn(f"dropout3d: Received a {input.ndim}-D input, and takes its first dimension as the channel.")
    return _drop_channels(input, p, training, inplace, input.ndim == 5)
