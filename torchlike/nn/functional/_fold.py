"""Sliding windows as columns, and back."""

from ..._ops import fold as _ops
from ..._tensor.registry import lift

__all__ = ["fold", "unfold"]

fold = lift(_ops.fold)
unfold = lift(_ops.unfold)
