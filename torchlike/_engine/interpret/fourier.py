"""Fourier transforms over the last axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .pointwise import Function


def _fft(fft_type: Any, fft_lengths: Sequence[int], outputs: Sequence[Any]) -> Function:
    (shape, dtype), transform = outputs[0], getattr(np.fft, f"{fft_type.name.lower()}n")
    if not fft_lengths:
        return lambda x: x.astype(dtype)
    if 0 in (*shape, *fft_lengths):
        return lambda x: np.zeros(shape, dtype)
    return lambda x: transform(x, fft_lengths, range(-len(fft_lengths), 0)).astype(dtype, copy=False)


RULES: dict[str, Function] = {"fft": _fft}
