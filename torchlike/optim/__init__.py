"""Optimizers and learning rate schedules."""

from typing import Any as _Any

from . import lr_scheduler, swa_utils
from ._adaptive import Adadelta, Adagrad, RMSprop, Rprop
from .adam import Adam, Adamax, NAdam, RAdam
from .adamw import AdamW
from .lbfgs import LBFGS
from .optimizer import Optimizer
from .sgd import ASGD, SGD


def __getattr__(name: str) -> _Any:
    raise AttributeError(
        f"module 'torchlike.optim' has no attribute '{name}': torchlike does not implement torch.optim.{name}"
    )
