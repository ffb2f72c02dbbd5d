"""Optimizers that give each weight a step size of its own, without Adam's bias correction."""

from __future__ import annotations

from typing import Any

from .._tensor.tensor import Tensor
from ._fused import FusedOptimizer, full_state, unless_zero
from .optimizer import Group, ParamsT

__all__ = ["Adadelta", "Adagrad", "RMSprop", "Rprop"]


def _numbers(group: Group, pace: str) -> tuple[float | None, ...]:
    return float(group["lr"]), float(group[pace]), float(group["eps"]), unless_zero(group["weight_decay"])


class RMSprop(FusedOptimizer):
    """Divides the gradient by its running root mean square, or if `centered`, its running standard deviation."""

    _transformation = "rmsprop"
    _entries = ("step", "square_avg", "momentum_buffer", "grad_avg")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params, lr=lr, momentum=momentum, alpha=alpha, eps=eps, centered=centered, weight_decay=weight_decay,
            capturable=capturable, foreach=foreach, maximize=maximize, differentiable=differentiable,
        )  # fmt: skip

    def _settings(self, group: Group) -> tuple[Any, ...]:
        return *_numbers(group, "alpha"), unless_zero(group["momentum"]), group["centered"], group["maximize"]

    def _slots(self, group: Group) -> tuple[str, ...]:
        averages = ("grad_avg", "square_avg") if group["centered"] else ("square_avg",)
        return (*averages, "momentum_buffer") if group["momentum"] else averages


class Adagrad(FusedOptimizer):
    """Divides the gradient by the root of the sum of its squares so far. The state exists from the start."""

    _transformation = "adagrad"
    _entries = ("step", "sum")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params, lr=lr, lr_decay=lr_decay, eps=eps, weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value, foreach=foreach, maximize=maximize,
            differentiable=differentiable, fused=fused,
        )  # fmt: skip
        for group in self.param_groups:
            for param in group["params"]:
                self.state[param] = {name: self._initial(name, param, group) for name in self._entries}

    def _settings(self, group: Group) -> tuple[Any, ...]:
        return *_numbers(group, "lr_decay"), group["maximize"]

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor:
        if name == "sum":
            return full_state(param, self.defaults["initial_accumulator_value"])
        return super()._initial(name, param, group)


class Adadelta(FusedOptimizer):
    """Scales the gradient by the running size of past updates over that of past gradients."""

    _transformation = "adadelta"
    _entries = ("step", "square_avg", "acc_delta")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if rho > 1:
            raise ValueError(f"Invalid rho value: {rho}")
        super().__init__(
            params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize, capturable=capturable,
            foreach=foreach, differentiable=differentiable,
        )  # fmt: skip

    def _settings(self, group: Group) -> tuple[Any, ...]:
        return *_numbers(group, "rho"), group["maximize"]


class Rprop(FusedOptimizer):
    """Follows the gradient's sign. The distance starts at `lr`, and changes by `etas` within `step_sizes`."""

    _transformation = "rprop"
    _entries = ("step", "prev", "step_size")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Invalid eta values: {etas[0]}, {etas[1]}")
        super().__init__(
            params, lr=lr, etas=etas, step_sizes=step_sizes, foreach=foreach, maximize=maximize,
            differentiable=differentiable, capturable=capturable,
        )  # fmt: skip

    def _settings(self, group: Group) -> tuple[Any, ...]:
        return *map(float, (*group["etas"], *group["step_sizes"])), group["maximize"]

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor:
        return full_state(param, float(group["lr"])) if name == "step_size" else super()._initial(name, param, group)
