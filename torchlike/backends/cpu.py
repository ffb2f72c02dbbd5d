"""What the processor can do."""

import numpy as np

from .._missing import missing_from as _missing_from

__getattr__ = _missing_from(__name__)


def get_cpu_capability() -> str:
    """The widest vector instructions: "AVX512", "AVX2" or "DEFAULT". Libraries choose how to resize bytes by it."""
    has = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return "AVX512" if has.get("AVX512_SKX") else "AVX2" if has.get("AVX2") else "DEFAULT"
