"""The spellings of layers that live in `torchlike` itself, with their own order of arguments.

`cudnn_enabled` chooses a kernel, and so changes nothing here.
"""

from __future__ import annotations

from ..._tensor.registry import function
from ..._tensor.tensor import Tensor
from . import _embedding, _normalization, _resizing

__all__: list[str] = []

Maybe = Tensor | None


@function()
def batch_norm(
    input: Tensor, weight: Maybe, bias: Maybe, running_mean: Maybe, running_var: Maybe, training: bool,
    momentum: float, eps: float, cudnn_enabled: bool,
) -> Tensor:  # fmt: skip
    """See `nn.functional.batch_norm`."""
    return _normalization.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


@function()
def instance_norm(
    input: Tensor, weight: Maybe, bias: Maybe, running_mean: Maybe, running_var: Maybe, use_input_stats: bool,
    momentum: float, eps: float, cudnn_enabled: bool,
) -> Tensor:  # fmt: skip
    """See `nn.functional.instance_norm`."""
    return _normalization.instance_norm(input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps)


@function()
def embedding(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Tensor:
    """See `nn.functional.embedding`. Here a negative `padding_idx` means none."""
    padding = None if padding_idx < 0 else padding_idx
    return _embedding.embedding(indices, weight, padding, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)


@function("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with its modes as numbers."""
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    return _resizing.grid_sample(input, grid, mode, ("zeros", "border", "reflection")[padding_mode], align_corners)
