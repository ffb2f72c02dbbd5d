"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from .._tensor.tensor import Tensor
from ._fused import FusedOptimizer, scalar_state, unless_zero
from .optimizer import Group, ParamsT

__all__ = ["ASGD", "SGD"]


class SGD(FusedOptimizer):
    """Gradient descent, with optional momentum. The rate scales the whole momentum buffer."""

    _transformation = "sgd"
    _entries = ("momentum_buffer",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        super().__init__(
            params, lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay, nesterov=nesterov,
            maximize=maximize, foreach=foreach, differentiable=differentiable, fused=fused,
        )  # fmt: skip

    def _settings(self, group: Group) -> tuple[Any, ...]:
        terms = [unless_zero(group[name]) for name in ("momentum", "dampening", "weight_decay")]
        return float(group["lr"]), *terms, group["nesterov"], group["maximize"]

    def _slots(self, group: Group) -> tuple[str, ...]:
        return self._entries if group["momentum"] else ()


class ASGD(FusedOptimizer):
    """Gradient descent at a falling rate. From step `t0`, the state `ax` holds the average of the weights."""

    _transformation = "asgd"
    _entries = ("step", "eta", "mu", "ax")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay, foreach=foreach,
            maximize=maximize, differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _settings(self, group: Group) -> tuple[Any, ...]:
        numbers = [float(group[name]) for name in ("lr", "lambd", "alpha", "t0")]
        return *numbers, unless_zero(group["weight_decay"]), group["maximize"]

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor:
        if name in ("eta", "mu"):
            return scalar_state(float(group["lr"]) if name == "eta" else 1)
        return super()._initial(name, param, group)
