"""Views as strides over flat storage, and the kernels that read and write through them."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, overload

import jax.numpy as jnp
import numpy as np
from jax import lax

from .._engine.kernel import Kernel
from .._engine.value import Aval, aval_of


class Size(tuple[int, ...]):
    """The shape of a tensor."""

    __slots__ = ()

    def __new__(cls, sizes: Iterable[SupportsIndex] = ()) -> Size:
        return super().__new__(cls, map(operator.index, sizes))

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

    __slots__ = ("contiguous", "derived", "levels", "numel", "order", "overlaps", "shape", "size", "strides")

    def __init__(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        self.shape = shape
        self.size = Size(shape)
        self.strides = strides
        self.numel = math.prod(shape)
        # Layouts that views have made from this one.
        self.derived: dict[Any, Any] = {}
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
        wanted = _contiguous_strides(shape)
        self.contiguous = not self.numel or all(
            n == 1 or a == b for n, a, b in zip(shape, strides, wanted, strict=True)
        )

    @property
    def broadcasts(self) -> bool:
        """Whether some dimension repeats one element."""
        return any(n > 1 and not stride for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def extent(self) -> int:
        """How many elements of storage lie between the first element and the last, both included."""
        return self.numel and 1 + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def dense(self) -> bool:
        """Whether the elements fill a stretch of storage, each exactly once."""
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


def host_view(root: np.ndarray, layout: Layout, offset: int) -> np.ndarray:
    """The NumPy view of contiguous storage through a layout."""
    if not layout.numel:
        return np.empty(layout.shape, root.dtype)
    width = root.itemsize
    return np.ndarray(layout.shape, root.dtype, root, offset * width, [stride * width for stride in layout.strides])


def _route(size: int, layout: Layout, offset: int) -> tuple[tuple[bool, ...], list[int]]:
    """How to reach a view by reshaping and slicing, one level at a time, and where each slice starts.

    A level is aligned if the current block splits into whole rows of its stride with the view inside them. The
    first part is structure. The starts, which follow the offset itself, are inputs of the program.
    """
    aligned, starts, block = [], [offset], size
    for _, stride, inner in () if layout.overlaps else layout.levels:
        aligned.append(block % stride == 0 and offset % stride + inner <= stride)
        start, offset = divmod(offset, stride) if aligned[-1] else (offset, 0)
        starts.append(start)
        block = stride
    return tuple(aligned), [*starts, offset]


def _take(x: Any, start: Any, count: int, axis: int) -> Any:
    return (
        x if count == x.shape[axis] else lax.dynamic_slice_in_dim(x, start, count, axis, allow_negative_indices=False)
    )


def _place(x: Any, part: Any, start: Any, axis: int) -> Any:
    if part.shape == x.shape:
        return part
    return lax.dynamic_update_slice_in_dim(x, part, start, x.ndim + axis, allow_negative_indices=False)


def _descend(root: Any, layout: Layout, aligned: Sequence[bool], starts: Sequence[Any]) -> list[Any]:
    """The root, then what is left of it after each level. The last axis is the block still to be divided."""
    blocks = [root.reshape(-1)]
    for (count, stride, inner), whole_rows, start in zip(layout.levels, aligned, starts[1:], strict=False):
        x = blocks[-1]
        lead = x.shape[:-1]
        if whole_rows:
            blocks.append(_take(x.reshape(*lead, -1, stride), start, count, -2))
        else:
            x = _take(x, start, (count - 1) * stride + inner, -1)
            blocks.append(jnp.pad(x, [(0, 0)] * len(lead) + [(0, stride - inner)]).reshape(*lead, count, stride))
    return blocks


def _addresses(layout: Layout, offset: Any) -> Any:
    grids = jnp.indices(layout.shape, sparse=True)
    return offset + sum(grid * stride for grid, stride in zip(grids, layout.strides, strict=True))


def _get(root: Any, layout: Layout, aligned: Sequence[bool], starts: Sequence[Any]) -> Any:
    if not layout.numel:
        return jnp.zeros(layout.shape, root.dtype)
    if layout.overlaps:
        return root.reshape(-1)[_addresses(layout, starts[0])]
    x = _take(_descend(root, layout, aligned, starts)[-1], starts[-1], 1, -1)
    order = layout.order
    x = x.reshape([layout.shape[dim] for dim in order]).transpose([order.index(dim) for dim in sorted(order)])
    return lax.broadcast_in_dim(x, layout.shape, sorted(order))


def _put(root: Any, new: Any, layout: Layout, aligned: Sequence[bool], starts: Sequence[Any]) -> Any:
    if not layout.numel:
        return root
    if layout.overlaps:
        return root.reshape(-1).at[_addresses(layout, starts[0])].set(new).reshape(root.shape)
    order = layout.order
    new = new[tuple(slice(None) if dim in order else 0 for dim in range(new.ndim))]
    new = new.transpose([sorted(order).index(dim) for dim in order])
    blocks = _descend(root, layout, aligned, starts)
    new = _place(blocks[-1], new.reshape(*blocks[-1].shape[:-1], 1), starts[-1], -1)
    for at, (count, stride, inner) in reversed(list(enumerate(layout.levels))):
        x, start = blocks[at], starts[at + 1]
        lead = x.shape[:-1]
        if aligned[at]:
            new = _place(x.reshape(*lead, -1, stride), new, start, -2).reshape(x.shape)
        else:
            new = _place(x, new.reshape(*lead, -1)[..., : (count - 1) * stride + inner], start, -1)
    return new.reshape(root.shape)


@functools.cache
def _get_kernel(root: Aval, layout: Layout, aligned: tuple[bool, ...]) -> Kernel:
    whole = layout.dense and layout.numel == root.size
    fixed = _route(root.size, layout, 0)[1]
    return Kernel(
        "view",
        lambda x, *starts: [_get(x, layout, aligned, starts or fixed)],
        [root],
        [] if whole else [int] * len(fixed),
        [aval_of(layout.shape, root.dtype)],
        host=lambda x, offset=0, *_: [host_view(np.asarray(x, order="C"), layout, offset)],
    )


@functools.cache
def _put_kernel(root: Aval, layout: Layout, aligned: tuple[bool, ...]) -> Kernel:
    def on_host(x: np.ndarray, new: np.ndarray, offset: int, *_: int) -> list[np.ndarray]:
        result = np.array(x, order="C")
        host_view(result, layout, offset)[...] = new
        return [result]

    return Kernel(
        "write_view",
        lambda x, new, *starts: [_put(x, new, layout, aligned, starts)],
        [root, aval_of(layout.shape, root.dtype)],
        [int] * (len(aligned) + 2),
        [root],
        host=on_host,
    )


def getter(root: Aval, layout: Layout, offset: int) -> tuple[Kernel, Sequence[int]]:
    """The kernel from storage to a view of it, and its numbers."""
    aligned, starts = _route(root.size, layout, offset)
    kernel = _get_kernel(root, layout, aligned)
    return kernel, starts if kernel.numbers else ()


def putter(root: Aval, layout: Layout, offset: int) -> tuple[Kernel, Sequence[int]]:
    """The kernel from storage and a view's new contents to the new storage, and its numbers."""
    aligned, starts = _route(root.size, layout, offset)
    return _put_kernel(root, layout, aligned), starts


@functools.cache
def filler(aval: Aval) -> Kernel:
    """The kernel that makes an array out of one number."""
    kind = float if aval.dtype.kind in "fVc" else int
    return Kernel(
        "fill",
        lambda number: [jnp.full(aval.shape, number.astype(aval.dtype))],
        [],
        [kind],
        [aval],
        host=lambda number: [np.full(aval.shape, np.asarray(number).astype(aval.dtype))],
    )


@functools.cache
def splitter(whole: Aval, sizes: tuple[int, ...], axis: int, squeeze: bool) -> Kernel:
    """The kernel that cuts an array into parts. Its pullback joins their gradients in one go."""

    def split(x: Any) -> Sequence[Any]:
        parts = lax.split(x, sizes, axis)
        return [part.squeeze(axis) for part in parts] if squeeze else parts

    return Kernel("split", split, [whole])
