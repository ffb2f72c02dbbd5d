"""The switches of PyTorch's backends that scripts commonly set."""

from .._missing import missing_from as _missing_from
from . import cuda, cudnn, mps

__getattr__ = _missing_from(__name__)
