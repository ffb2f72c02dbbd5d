"""Helpers around training."""

from .._missing import missing_from as _missing_from
from . import checkpoint, data, hooks

__getattr__ = _missing_from(__name__)
