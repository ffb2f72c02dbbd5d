"""The few names of PyTorch's extension module that libraries call."""

from __future__ import annotations

from .._missing import missing_from as _missing_from
from .._tensor.device import CPU as _CPU
from .._tensor.device import device as _device
from .._tensor.generator import Generator
from ..accelerator import current_accelerator as _current_accelerator

__getattr__ = _missing_from(__name__)


def _get_accelerator() -> _device:
    return _current_accelerator() or _CPU


def _get_tracing_state() -> None:
    """None, since `torch.jit.trace` records nothing."""


def _log_api_usage_once(event: str) -> None:
    """Do nothing: torchlike collects no usage data."""
