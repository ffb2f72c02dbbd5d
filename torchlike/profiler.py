"""Labels for PyTorch's profiler, which libraries leave in their code. The profiler itself is not implemented."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ._missing import missing_from as _missing_from

__getattr__ = _missing_from(__name__)


@contextlib.contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """A block or decorator that does nothing, as in PyTorch when no profiler is running."""
    yield
