"""Choosing among PyTorch's attention kernels. They all compute the same, and torchlike has one."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

from .._missing import missing_from as _missing_from

__all__ = ["SDPBackend", "sdpa_kernel"]
__getattr__ = _missing_from(__name__)


class SDPBackend(enum.Enum):
    """PyTorch's kernels for `scaled_dot_product_attention`."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[None]:
    """A block in which attention runs as it always does: XLA picks the kernel."""
    if not all(isinstance(one, SDPBackend) for one in (backends if isinstance(backends, list) else [backends])):
        raise AssertionError("Backend must be an instance of SDPBackend or a list of SDPBackend instances")
    yield
