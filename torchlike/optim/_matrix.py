"""Optimizers that treat a weight as a matrix, and not as so many separate numbers."""

from __future__ import annotations

from typing import Any

import ml_dtypes

from .._tensor.boundaries import Update
from .._tensor.tensor import Tensor
from ._fused import Created, FusedOptimizer, full_state, unless_zero
from .optimizer import Group, ParamsT

__all__ = ["Adafactor", "Muon"]


class Adafactor(FusedOptimizer):
    """Keeps the mean squared gradient of each row and column only, and steps in proportion to the weight's size."""

    _transformation = "adafactor"
    _entries = ("step", "row_var", "col_var", "variance")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        _check_signs(
            lr, {"Learning rate": lr, "epsilon1": eps[0] or 0, "epsilon2": eps[1], "weight_decay": weight_decay}
        )
        if not beta2_decay <= 0:
            raise ValueError(f"beta2_decay should be <= 0 but is: {beta2_decay}")
        if not d >= 1:
            raise ValueError(f"Clipping threshold d should be >= 1 but is: {d}")
        super().__init__(
            params, lr=lr, beta2_decay=beta2_decay, eps=eps, d=d, weight_decay=weight_decay, foreach=foreach,
            maximize=maximize,
        )  # fmt: skip

    def _record(self, update: Update, group: Group, params: list[Tensor], created: Created) -> None:
        # The state depends on a parameter's rank, and the default epsilon on its dtype.
        kinds: dict[tuple[bool, Any], list[Tensor]] = {}
        places, new = {id(param): at for at, param in enumerate(params)}, Created()
        for param in params:
            kinds.setdefault((param.ndim > 1, param._dtype), []).append(param)
        for (factored, dtype), alike in kinds.items():
            least, floor = group["eps"]
            least = ml_dtypes.finfo(dtype._numpy).eps if least is None else least
            super()._record(update, {**group, "eps": (least, floor), "factored": factored}, alike, new)
        created += sorted(new, key=lambda pair: places[id(pair[0])])

    def _settings(self, group: Group) -> tuple[Any, ...]:
        numbers = map(float, (group["lr"], group["beta2_decay"], *group["eps"], group["d"]))
        return *numbers, unless_zero(group["weight_decay"]), group["maximize"], group["factored"]

    def _slots(self, group: Group) -> tuple[str, ...]:
        return ("row_var", "col_var") if group["factored"] else ("variance",)

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor:
        if name in ("row_var", "col_var"):
            return full_state(param.detach().narrow(-1 if name == "row_var" else -2, 0, 1))
        return super()._initial(name, param, group)


class Muon(FusedOptimizer):
    """Momentum whose update is made nearly orthogonal, by Newton-Schulz steps in bfloat16. For matrices only."""

    _transformation = "muon"
    _entries = ("momentum_buffer",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        _check_signs(lr, {"Learning rate": lr, "momentum": momentum, "weight decay": weight_decay})
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"Adjust learning rate function {adjust_lr_fn} is not supported")
        super().__init__(
            params, lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov,
            ns_coefficients=ns_coefficients, eps=eps, ns_steps=ns_steps, adjust_lr_fn=adjust_lr_fn,
        )  # fmt: skip
        for group in self.param_groups:
            for shape in (param.shape for param in group["params"]):
                if len(shape) != 2:
                    raise ValueError(f"Muon only supports 2D parameters whereas we found one with size: {shape}")

    def _settings(self, group: Group) -> tuple[Any, ...]:
        numbers = map(float, (group["lr"], group["momentum"], group["eps"]))
        constants = [group[name] for name in ("nesterov", "ns_coefficients", "ns_steps", "adjust_lr_fn")]
        return *numbers, unless_zero(group["weight_decay"]), *constants

    def _slots(self, group: Group) -> tuple[str, ...]:
        return self._entries


def _check_signs(lr: float | Tensor, settings: dict[str, Any]) -> None:
    """These two optimizers word their errors in their own way."""
    if isinstance(lr, Tensor) and lr.numel() != 1:
        raise ValueError("Tensor lr must be 1-element")
    for label, value in settings.items():
        if not value >= 0:
            raise ValueError(f"{label} should be >= 0 but is: {value}")
