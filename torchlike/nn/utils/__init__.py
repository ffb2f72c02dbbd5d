"""Helpers for modules and their gradients."""

from typing import Any as _Any

from . import parametrizations, parametrize, rnn
from ._norm_hooks import *
from .clip_grad import *
from .convert_parameters import *


def __getattr__(name: str) -> _Any:
    raise AttributeError(
        f"module 'torchlike.nn.utils' has no attribute '{name}': torchlike does not implement torch.nn.utils.{name}"
    )
