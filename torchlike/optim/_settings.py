"""Checking the settings that an optimizer is built with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._tensor.tensor import Tensor

# The settings that cannot be negative, and what PyTorch's errors call them.
_NON_NEGATIVE = {"lr": "learning rate", "eps": "epsilon value"} | {
    name: f"{name} value"
    for name in ("momentum", "weight_decay", "alpha", "rho", "lr_decay", "initial_accumulator_value", "momentum_decay")
}


def check_settings(optimizer: str, settings: dict[str, Any]) -> None:
    """Raise for values out of range, and for modes that torchlike does not have."""
    if isinstance(settings["lr"], Tensor) and settings["lr"].numel() != 1:
        raise ValueError("Tensor lr must be 1-element")
    for name, label in _NON_NEGATIVE.items():
        if not isinstance(settings.get(name, ()), Sequence) and not settings[name] >= 0:
            raise ValueError(f"Invalid {label}: {settings[name]}")
    for index, beta in enumerate(settings.get("betas", ())):
        if not 0 <= beta < 1:
            raise ValueError(f"Invalid beta parameter at index {index}: {beta}")
    if settings.get("fused") and settings.get("foreach"):
        raise RuntimeError("`fused` and `foreach` cannot be `True` together.")
    for name in ("differentiable", "capturable"):
        if settings.get(name):
            raise NotImplementedError(f"torchlike does not implement {optimizer}({name}=True)")
