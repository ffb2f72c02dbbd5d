"""Adam and its relatives."""

from __future__ import annotations

from typing import Any

from .._tensor.tensor import Tensor
from ._fused import FusedOptimizer, scalar_state, unless_zero
from .optimizer import Group, ParamsT

__all__ = ["Adam", "Adamax", "NAdam", "RAdam"]


def _shared_settings(group: Group) -> tuple[Any, ...]:
    beta1, beta2 = group["betas"]
    numbers = float(group["lr"]), float(beta1), float(beta2), float(group["eps"])
    return *numbers, unless_zero(group["weight_decay"]), group["maximize"]


class Adam(FusedOptimizer):
    """Steps by the running mean of the gradient over its running root mean square."""

    _transformation = "adam"
    _entries = ("step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        if not any(all(isinstance(beta, kind) for beta in betas) for kind in (float, Tensor)):
            raise ValueError("betas must be either both floats or both Tensors")
        super().__init__(
            params, lr=lr, betas=tuple(betas), eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize,
            foreach=foreach, capturable=capturable, differentiable=differentiable, fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )  # fmt: skip

    def _settings(self, group: Group) -> tuple[Any, ...]:
        return *_shared_settings(group), group["decoupled_weight_decay"], group["amsgrad"]

    def _slots(self, group: Group) -> tuple[str, ...]:
        return self._entries[1:] if group["amsgrad"] else self._entries[1:3]


class Adamax(FusedOptimizer):
    """Adam that divides by a decaying maximum of the gradient's size."""

    _transformation = "adamax"
    _entries = ("step", "exp_avg", "exp_inf")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, foreach=foreach, maximize=maximize,
            differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _settings(self, group: Group) -> tuple[Any, ...]:
        return _shared_settings(group)


class NAdam(FusedOptimizer):
    """Adam with Nesterov momentum, which warms up at the pace of `momentum_decay`."""

    _transformation = "nadam"
    _entries = ("step", "mu_product", "exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay,
            decoupled_weight_decay=decoupled_weight_decay, maximize=maximize, foreach=foreach, capturable=capturable,
            differentiable=differentiable,
        )  # fmt: skip

    def _settings(self, group: Group) -> tuple[Any, ...]:
        return *_shared_settings(group), group["decoupled_weight_decay"], float(group["momentum_decay"])

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor:
        return scalar_state(1) if name == "mu_product" else super()._initial(name, param, group)


class RAdam(FusedOptimizer):
    """Adam that adapts its steps only once it has seen enough gradients to estimate their variance."""

    _transformation = "radam"
    _entries = ("step", "exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize, foreach=foreach,
            capturable=capturable, decoupled_weight_decay=decoupled_weight_decay, differentiable=differentiable,
        )  # fmt: skip

    def _settings(self, group: Group) -> tuple[Any, ...]:
        return *_shared_settings(group), group["decoupled_weight_decay"]
