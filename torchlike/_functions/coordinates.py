"""From flat indices to coordinates."""

from __future__ import annotations

from collections.abc import Sequence

from .._tensor.registry import function
from .._tensor.tensor import Tensor


@function()
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Where each flat index falls in a tensor of this shape, with one result per dimension."""
    if indices.is_floating_point() or indices.is_complex():
        raise ValueError(f"expected 'indices' to be integer dtype, but got {indices.dtype}")
    coordinates, rest = [], indices.long()
    for size in reversed([shape] if isinstance(shape, int) else shape):
        coordinates.append(rest % size)
        rest = rest // size
    return tuple(reversed(coordinates))
