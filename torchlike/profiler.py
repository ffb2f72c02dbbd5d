"""Labels for PyTorch's profiler, which libraries leave in their code. The profiler itself is not implemented."""

from ._missing import missing_from as _missing_from
from .autograd.profiler import record_function

__all__ = ["record_function"]
__getattr__ = _missing_from(__name__)
