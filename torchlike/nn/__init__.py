"""Modules, layers and losses."""

from .._missing import missing_from as _missing_from
from . import functional, init, modules, parameter, utils
from .modules import *
from .parameter import *

__getattr__ = _missing_from(__name__)
