"""Making a tensor that shares another's storage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._ops.core.strided import Layout, contiguous
from .._ops.core.view_kernels import getter, splitter
from .._ops.math.complexes import recaster
from .cuts import carried
from .dynamic import follow_view
from .history import edge_of, keeps_history, link_linear, storage_edge, strided_edge
from .mode import mode
from .recast import Recast
from .tensor import Tensor, aval_like, new_tensor

# From a layout and some arguments to the view's layout, and how far its first element lies from the old one's.
Transform = Callable[..., tuple[Layout, int]]

_FROM_NO_GRAD = (
    "A view was created in no_grad mode and {} modified inplace with grad mode enabled. Whether that edit belongs "
    "to the graph is unclear: put the view and the edit both inside the no_grad block, or both outside it."
)
_FROM_INFERENCE = (
    "A view was created in inference mode and {} modified inplace in normal mode. Put the view and the edit both "
    "inside the inference_mode block, or both outside it."
)
_ONE_OF_MANY = (
    "This tensor is a view and {} modified inplace. This view is the output of a function that returns multiple "
    "views, such as split or unbind, whose history cannot be rewritten. Use the op's out-of-place form."
)


def bare_view(parent: Tensor, layout: Layout, offset: int) -> Tensor:
    """A view that has no history yet."""
    view = new_tensor(parent._storage, layout, offset, parent._dtype, parent._device)
    if mode.traced:
        follow_view(view)
    # Only an inference tensor is made without a counter.
    inference, grad = view._counter is None, mode.grad
    view._counter = counter = parent._counter
    view._cuts = carried((parent,)) if parent._requires_grad and not grad else parent._cuts
    if counter is not None:
        base = parent._base
        if base is None or (parent._requires_grad and parent._edge is None):
            view._base, taboo = parent, None
        else:
            view._base, taboo = base, parent._taboo
        view._seen = counter[0]
        view._taboo = _FROM_INFERENCE if inference else taboo if grad else _FROM_NO_GRAD
    return view


def make_view(parent: Tensor, grad_name: str, transform: Transform, *arguments: Any) -> Tensor:
    """The view that `transform(layout, *arguments)` describes. Nothing is recorded until it is used."""
    layout, shift = transform(parent._layout, *arguments)
    view = bare_view(parent, layout, parent._offset + shift)
    if keeps_history(parent):
        # The parent's gradient is contiguous, whatever the parent's own strides.
        plain = contiguous(parent._layout.shape)
        if plain is not parent._layout:
            layout, shift = transform(plain, *arguments)
        kernel, numbers = getter(aval_like(parent), layout, shift)
        node = link_linear(grad_name, kernel, numbers, (edge_of(parent),), parent._device)
        view._edge, view._requires_grad = (node, 0), True
    return view


def make_storage_view(parent: Tensor, layout: Layout, offset: int) -> Tensor:
    """A view whose strides and offset refer to the storage itself."""
    view = bare_view(parent, layout, offset)
    if keeps_history(parent):
        whole = storage_edge(parent, edge_of(parent))
        assert whole is not None
        view._edge, view._requires_grad = strided_edge(view, whole), True
    return view


def make_recast_view(parent: Tensor, grad_name: str, storage: Recast, layout: Layout, offset: int) -> Tensor:
    """A view of all the parent's elements, as they lie in a storage that is recast from its own."""
    view = bare_view(parent, layout, offset)
    view._storage, view._dtype = storage, storage.dtype
    if keeps_history(parent):
        kernel = recaster(aval_like(parent), aval_like(view))
        node = link_linear(grad_name, kernel, (), (edge_of(parent),), parent._device)
        view._edge, view._requires_grad = (node, 0), True
    return view


def make_parts(
    parent: Tensor, grad_name: str, parts: Sequence[tuple[Layout, int]], dim: int, squeeze: bool
) -> tuple[Tensor, ...]:
    """Views that together cover the parent along `dim`, under one node."""
    views = []
    for layout, shift in parts:
        views.append(view := bare_view(parent, layout, parent._offset + shift))
        if view._base is not None:
            view._taboo = view._taboo or _ONE_OF_MANY
    if views and keeps_history(parent):
        sizes = tuple([1 if squeeze else layout.shape[dim] for layout, _ in parts])
        kernel = splitter(aval_like(parent), sizes, dim, squeeze)
        node = link_linear(grad_name, kernel, (), (edge_of(parent),), parent._device)
        for index, view in enumerate(views):
            view._edge, view._requires_grad = (node, index), True
    return tuple(views)
