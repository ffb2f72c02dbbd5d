"""Views as strides over flat storage."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from ..._engine.ir.dynamic import Pinned, size_of


class Size(tuple[int, ...]):
    """The shape of a tensor."""

    __slots__ = ()

    def __new__(cls, sizes: Iterable[SupportsIndex] = ()) -> Size:
        try:
            return sizes if type(sizes) is cls else tuple.__new__(cls, map(operator.index, sizes))
        except Pinned:
            if not isinstance(sizes, Sequence):
                raise
            return tuple.__new__(cls, map(size_of, sizes))

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Size: ...
    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return Size(found) if type(index) is slice else found

    def __add__(self, other: Any) -> Size:  # type: ignore[override]
        return Size(tuple(self) + other)

    def __radd__(self, other: Any) -> Size:
        return Size(other + tuple(self))

    def __mul__(self, count: SupportsIndex) -> Size:
        return Size(tuple(self) * count)

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Layout:
    """A shape with strides, in elements. Instances are interned, so identity is equality."""

    __slots__ = (
        "broadcasts", "byte_strides", "contiguous", "derived", "levels", "numel", "order", "overlaps", "shape", "size",
        "strides",
    )  # fmt: skip

    def __init__(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        self.shape = shape
        self.size = Size(shape)
        self.strides = strides
        self.numel = math.prod(shape)
        # Layouts that views have made from this one.
        self.derived: dict[Any, Any] = {}
        # The strides as NumPy takes them, by the size of an element.
        self.byte_strides: dict[int, tuple[int, ...]] = {}
        # The dimensions that move through memory, outermost first.
        self.order = sorted((d for d, n in enumerate(shape) if n > 1 and strides[d]), key=lambda d: -strides[d])
        # Runs of those that are adjacent in memory: (count, stride, extent of what lies inside one step).
        self.levels: list[tuple[int, int, int]] = []
        extent = 1
        for dim in reversed(self.order):
            count, stride = shape[dim], strides[dim]
            if self.levels and stride == self.levels[0][0] * self.levels[0][1]:
                self.levels[0] = (count * self.levels[0][0], *self.levels[0][1:])
            else:
                self.levels.insert(0, (count, stride, extent))
            extent += (count - 1) * stride
        self.overlaps = any(inner > stride for _, stride, inner in self.levels)
        # Whether some dimension repeats one element.
        self.broadcasts = any(n > 1 and not stride for n, stride in zip(shape, strides, strict=True))
        wanted = _contiguous_strides(shape)
        self.contiguous = not self.numel or all(
            n == 1 or a == b for n, a, b in zip(shape, strides, wanted, strict=True)
        )

    @property
    def extent(self) -> int:
        """How many elements of storage lie between the first element and the last, both included."""
        return self.numel and 1 + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def dense(self) -> bool:
        """Whether the elements fill a stretch of storage, each exactly once."""
        if self.contiguous and self.numel:
            return True
        return self.extent == self.numel and not (self.overlaps or self.broadcasts)


def _contiguous_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= max(size, 1)
    return tuple(reversed(strides))


_LAYOUTS: dict[tuple[tuple[int, ...], tuple[int, ...]], Layout] = {}


def strided(shape: Sequence[int], strides: Sequence[int]) -> Layout:
    """The one `Layout` with this shape and these strides."""
    key = (tuple(shape), tuple(strides))
    return _LAYOUTS.get(key) or _LAYOUTS.setdefault(key, Layout(*key))


@functools.cache
def contiguous(shape: tuple[int, ...]) -> Layout:
    """The row-major layout of a shape."""
    return strided(shape, _contiguous_strides(shape))


def channels_last(shape: tuple[int, ...]) -> Layout:
    """The dense layout of `(batch, channels, *sizes)` in which the channels are innermost."""
    batch, *spatial, channels = contiguous((shape[0], *shape[2:], shape[1])).strides
    return strided(shape, (batch, channels, *spatial))


def host_view(root: np.ndarray, layout: Layout, offset: int) -> np.ndarray:
    """The NumPy view of contiguous storage through a layout."""
    if not layout.numel:
        return np.empty(layout.shape, root.dtype)
    width = root.itemsize
    if (strides := layout.byte_strides.get(width)) is None:
        strides = layout.byte_strides[width] = tuple([stride * width for stride in layout.strides])
    return np.ndarray(layout.shape, root.dtype, root, offset * width, strides)
