"""Optimizers and learning rate schedules."""

from typing import Any as _Any

from .._missing import missing_from as _missing_from
from . import lr_scheduler, swa_utils
from ._adaptive import Adadelta, Adagrad, RMSprop, Rprop
from ._matrix import Adafactor, Muon
from ._optax import Optax
from .adam import Adam, Adamax, NAdam, RAdam
from .adamw import AdamW
from .lbfgs import LBFGS
from .optimizer import Optimizer
from .sgd import ASGD, SGD

__getattr__ = _missing_from(__name__)
