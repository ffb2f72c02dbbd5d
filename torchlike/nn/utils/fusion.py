"""Folding an eval-mode BatchNorm into the layer before it."""

from __future__ import annotations

import copy
from typing import TypeVar

from ..._tensor.tensor import Tensor
from ...autograd.grad_mode import no_grad
from ..modules.module import Module
from ..parameter import Parameter

__all__ = ["fuse_conv_bn_eval", "fuse_conv_bn_weights", "fuse_linear_bn_eval", "fuse_linear_bn_weights"]

M = TypeVar("M", bound=Module)


@no_grad()
def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of one convolution that does the work of both layers."""
    gain = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    weight = conv_w * gain.view(-1, *[1] * (conv_w.ndim - 1 - transpose))
    bias = ((0 if conv_b is None else conv_b) - bn_rm) * gain + (0 if bn_b is None else bn_b)
    return (
        Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
        Parameter(bias.to((conv_w if conv_b is None else conv_b).dtype), conv_b is not None and conv_b.requires_grad),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor, linear_b: Tensor | None, bn_rm: Tensor, bn_rv: Tensor, bn_eps: float, bn_w: Tensor, bn_b: Tensor
) -> tuple[Parameter, Parameter]:
    """The weight and bias of one linear layer that does the work of both layers."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: M, bn: Module, transpose: bool = False) -> M:
    """A copy of the convolution that also does the work of the BatchNorm. Both must be in eval mode."""
    if conv.training or bn.training:
        raise AssertionError("Fusion only for eval!")
    if bn.running_mean is None or bn.running_var is None:
        raise AssertionError("bn.running_mean and bn.running_var must not be None")
    fused, norm = copy.deepcopy(conv), (bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias)
    fused.weight, fused.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *norm, transpose)
    return fused


def fuse_linear_bn_eval(linear: M, bn: Module) -> M:
    """A copy of the linear layer that also does the work of the BatchNorm. Both must be in eval mode."""
    return fuse_conv_bn_eval(linear, bn)
