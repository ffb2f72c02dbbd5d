"""Views that keep every element: reshaping, reordering and broadcasting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .._ops.core.shapes import axes, axis, broadcast, check_expands, integers
from .._ops.core.strided import Layout, Size, contiguous, strided
from .._tensor.history import set_edge
from .._tensor.inplace import check_editable
from .._tensor.registry import attribute, both, function, method, publish
from .._tensor.tensor import Tensor
from .._tensor.views import make_storage_view, make_view

_remembered = functools.lru_cache(maxsize=4096)


def _unchanged(layout: Layout) -> tuple[Layout, int]:
    return layout, 0


@_remembered
def _resolved(shape: tuple[int, ...], numel: int) -> tuple[int, ...]:
    """The shape with its -1 worked out."""
    if shape.count(-1) > 1:
        raise RuntimeError("only one dimension can be inferred")
    if any(size < -1 for size in shape):
        raise RuntimeError(f"invalid shape dimension {min(shape)}")
    known = math.prod(size for size in shape if size != -1)
    if -1 in shape and known == numel == 0:
        raise RuntimeError(
            f"cannot reshape tensor of 0 elements into shape {list(shape)} because the unspecified dimension size -1 "
            "can be any value and is ambiguous"
        )
    result = tuple(numel // max(known, 1) if size == -1 else size for size in shape)
    if math.prod(result) != numel:
        raise RuntimeError(f"shape '{list(shape)}' is invalid for input of size {numel}")
    return result


@_remembered
def _reshaped(layout: Layout, shape: tuple[int, ...]) -> Layout | None:
    """Strides that give the same elements another shape, if there are any."""
    if layout.contiguous:
        return contiguous(shape)
    # Runs of dimensions that are adjacent in memory, innermost first. A new dimension must lie within one run.
    runs: list[list[int]] = []
    for size, stride in zip(reversed(layout.shape), reversed(layout.strides), strict=True):
        if size > 1 and runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= size
        elif size > 1:
            runs.append([size, stride])
    strides = []
    left, stride = runs.pop(0)
    for size in reversed(shape):
        if left == 1 and size > 1:
            left, stride = runs.pop(0)
        if left % size:
            return None
        strides.append(stride)
        left, stride = left // size, stride * size
    return strided(shape, strides[::-1])


def _viewed(layout: Layout, shape: tuple[int, ...]) -> tuple[Layout, int]:
    found = _reshaped(layout, shape)
    if found is None:
        raise RuntimeError(
            "view size is not compatible with input tensor's size and stride (at least one dimension spans across "
            "two contiguous subspaces). Use .reshape(...) instead."
        )
    return found, 0


@method()
def view(self: Tensor, *shape: Any, size: Any = None, dtype: Any = None) -> Tensor:
    """The same memory in another shape, or read as another dtype."""
    if dtype is not None or (len(shape) == 1 and type(shape[0]) is type(self._dtype)):
        return self._reinterpret(dtype or shape[0])
    wanted = _resolved(integers(shape if size is None else (size,)), self._layout.numel)
    return make_view(self, "ViewBackward0", _viewed, wanted)


@both()
def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """The same elements in another shape: a view if the strides allow one, or else a copy."""
    wanted = _resolved(integers(sizes if shape is None else (shape,)), input._layout.numel)
    if _reshaped(input._layout, wanted) is not None:
        return make_view(
            input, "ViewBackward0" if input._layout.contiguous else "ReshapeAliasBackward0", _viewed, wanted
        )
    result = make_view(input.contiguous(), "UnsafeViewBackward0", _viewed, wanted)
    result._base = None
    return result


@method()
def view_as(self: Tensor, other: Tensor) -> Tensor:
    """`view` in the shape of another tensor."""
    return view(self, other._layout.shape)


@method()
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of another tensor."""
    return reshape(self, other._layout.shape)


@both()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a range of dimensions into one."""
    shape = input._layout.shape
    start, end = axis(start_dim, len(shape)), axis(end_dim, len(shape))
    if start > end:
        raise RuntimeError("flatten() has invalid args: start_dim cannot come after end_dim")
    if start == end and shape:
        return input
    return reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


@both()
def ravel(input: Tensor) -> Tensor:
    """All the elements in one contiguous dimension."""
    return view(input.contiguous(), -1)


@both()
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    shape = input._layout.shape
    dim, sizes = axis(dim, len(shape)), integers((sizes,))
    try:
        sizes = _resolved(sizes, shape[dim])
    except RuntimeError:
        raise RuntimeError(
            f"unflatten: Provided sizes {list(sizes)} don't multiply up to the size of dim {dim} ({shape[dim]}) "
            "in the input tensor"
        ) from None
    return view(input, (*shape[:dim], *sizes, *shape[dim + 1 :]))


@_remembered
def _picked(layout: Layout, dims: tuple[int, ...]) -> tuple[Layout, int]:
    return strided([layout.shape[dim] for dim in dims], [layout.strides[dim] for dim in dims]), 0


@both()
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """The dimensions in another order."""
    ndim = len(input._layout.shape)
    wanted = tuple([axis(dim, ndim) for dim in integers(order if dims is None else (dims,))])
    if len(wanted) != ndim:
        raise RuntimeError(
            "permute(): number of dimensions in the tensor input does not match the length of the desired ordering "
            f"of dimensions i.e. input.dim() = {input.ndim} is not equal to len(dims) = {len(wanted)}"
        )
    if len(set(wanted)) != len(wanted):
        raise RuntimeError("permute(): duplicate dims are not allowed.")
    return make_view(input, "PermuteBackward0", _picked, wanted)


@both("transpose", "swapdims", "swapaxes")
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Two dimensions swapped."""
    order = list(range(len(input._layout.shape)))
    a, b = axis(dim0, len(order)), axis(dim1, len(order))
    if order:
        order[a], order[b] = b, a
    return make_view(input, "TransposeBackward0", _picked, tuple(order))


@both()
def t(input: Tensor) -> Tensor:
    """A matrix transposed. A vector or a scalar is unchanged."""
    if input.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, but self is {input.ndim}D")
    return make_view(input, "TBackward0", _picked, tuple(range(input.ndim))[::-1])


@attribute(name="T")
def _reversed_dimensions(self: Tensor) -> Tensor:
    """The dimensions in reverse order."""
    return make_view(self, "PermuteBackward0", _picked, tuple(range(self.ndim))[::-1])


@attribute(name="mT")
def _matrices_transposed(self: Tensor) -> Tensor:
    """The last two dimensions swapped."""
    if self.ndim == 1:
        raise RuntimeError("tensor.mT is only supported on matrices or batches of matrices. Got 1-D tensor.")
    return transpose(self, -2, -1) if self.ndim else self


@both("movedim", "moveaxis")
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Some dimensions moved to new places, and the others in their old order."""
    origins, places = ([axis(dim, input.ndim) for dim in integers((given,))] for given in (source, destination))
    if len(origins) != len(places):
        raise RuntimeError("movedim: Invalid source or destination dims: both should contain the same number of dims")
    if len(set(origins)) != len(origins) or len(set(places)) != len(places):
        raise RuntimeError("movedim: repeated dim in `source` or `destination`")
    moved = dict(zip(places, origins, strict=True))
    others = (dim for dim in range(input.ndim) if dim not in origins)
    return permute(input, [moved[place] if place in moved else next(others) for place in range(input.ndim)])


@both()
def squeeze(input: Tensor, dim: Any = None, *more: int) -> Tensor:
    """Without the dimensions of size 1, or without those of them that are named."""
    shape = input._layout.shape
    named = () if dim in ((), []) else axes((dim, *more) if more else dim, len(shape))
    kept = tuple([at for at, size in enumerate(shape) if size != 1 or at not in named])
    name = f"SqueezeBackward{0 if dim is None else 2 if more or isinstance(dim, (tuple, list)) else 1}"
    return make_view(input, name, _picked, kept)


@_remembered
def unsqueezed(layout: Layout, dim: int) -> tuple[Layout, int]:
    """A new dimension of size 1."""
    shape, strides = layout.shape, layout.strides
    stride = shape[dim] * strides[dim] if dim < len(shape) else 1
    return strided((*shape[:dim], 1, *shape[dim:]), (*strides[:dim], stride, *strides[dim:])), 0


@both()
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """With a new dimension of size 1."""
    return make_view(input, "UnsqueezeBackward0", unsqueezed, axis(dim, input.ndim + 1))


@_remembered
def _expanded(layout: Layout, sizes: tuple[int, ...]) -> tuple[Layout, int]:
    new = max(len(sizes) - len(layout.shape), 0)
    if any(size < 0 for size in sizes[:new]) or any(size < -1 for size in sizes):
        raise RuntimeError(
            f"expand: the sizes {list(sizes)} hold a negative one that is not -1 on an existing dimension"
        )
    shape = (*sizes[:new], *(old if size == -1 else size for size, old in zip(sizes[new:], layout.shape, strict=False)))
    check_expands(layout.shape, shape)
    kept = (
        stride if old == size else 0
        for old, size, stride in zip(layout.shape, shape[new:], layout.strides, strict=True)
    )
    return strided(shape, (*[0] * new, *kept)), 0


@method()
@both("broadcast_to")
def expand(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """Dimensions of size 1 repeated, without copying. A size of -1 is left as it is."""
    return make_view(input, "ExpandBackward0", _expanded, integers(sizes if size is None else (size,)))


@method()
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of another tensor."""
    return expand(self, other._layout.shape)


@function()
def broadcast_shapes(*shapes: Any) -> Size:
    """The shape that these shapes broadcast to."""
    return Size(broadcast((), *(integers((shape,)) for shape in shapes)))


@function()
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors expanded to one shape."""
    shape = broadcast((), *(tensor._layout.shape for tensor in tensors))
    return tuple(tensor if tensor._layout.shape == shape else expand(tensor, shape) for tensor in tensors)


@both()
def as_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    """A view of the tensor's storage with any strides."""
    shape, strides = integers((size,)), integers((stride,))
    offset = input._offset if storage_offset is None else storage_offset
    if len(shape) != len(strides):
        raise RuntimeError("mismatch in length of strides and shape")
    if min((offset, *shape, *strides)) < 0:
        raise RuntimeError("as_strided: Negative strides, sizes and offsets are not supported")
    layout = strided(shape, strides)
    if layout.numel and offset + layout.extent > input._storage.aval.size:
        raise RuntimeError(
            f"sizes {list(shape)}, strides {list(strides)} and storage offset {offset} are out of bounds "
            f"for storage of {input._storage.aval.size} elements"
        )
    return make_storage_view(input, layout, offset)


def _in_place(view_function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def edit(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = view_function(self, *args, **kwargs)
        check_editable(self, result._edge is not None)
        self._layout = result._layout
        if result._edge is not None:
            set_edge(self, result._edge)
        if self._counter is not None:
            self._counter[0] += 1
        return self

    edit.__doc__ = f"`{view_function.__name__}`, applied to this tensor's own shape."
    return edit


for _function in (squeeze, unsqueeze, transpose, t):
    publish(f"{_function.__name__}_", _in_place(_function), as_function=False)
