"""Helpers for modules and their gradients."""

from typing import Any as _Any

from ..._missing import missing_from as _missing_from
from . import parametrizations, parametrize, rnn
from ._norm_hooks import *
from .clip_grad import *
from .convert_parameters import *
from .fusion import *
from .init import *

__getattr__ = _missing_from(__name__)
