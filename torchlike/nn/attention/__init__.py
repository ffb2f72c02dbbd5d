"""Choosing the kernel of `scaled_dot_product_attention`. There is one here, which XLA compiles for the device."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

from ..._missing import missing_from as _missing_from

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """PyTorch's attention kernels, which all compute the same function."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextlib.contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[None]:
    """A block that allows only these kernels. Whichever they are, attention runs as it does outside the block."""
    if not all(isinstance(one, SDPBackend) for one in (backends if isinstance(backends, list) else [backends])):
        raise AssertionError("Backend must be an instance of SDPBackend or a list of SDPBackend instances")
    yield


__getattr__ = _missing_from(__name__)
