"""Modules, layers and losses."""

from .._missing import missing_from as _missing_from
from . import common_types, functional, init, modules, parallel, parameter, utils
from .modules import *
from .parallel import DataParallel
from .parameter import *

__getattr__ = _missing_from(__name__)
