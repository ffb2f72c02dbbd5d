"""The Tensor class: its state, and the few ways to make one and to get at its contents."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._engine.ir.value import Aval, Value, aval_of
from .._engine.record.tape import HOLLOW, Tape, current
from .._engine.system.accelerators import HOST
from .._engine.system.memory import out_of_memory
from .._engine.system.rehearsal import rehearsal
from .._ops.core import dtypes
from .._ops.core.strided import Layout, Size, host_view
from .._ops.core.view_kernels import getter
from . import dormant
from .device import CPU, PINNED, device
from .foreign import SeenByPyTorch, role_mark
from .held_back import held_back
from .mode import mode
from .storage import Storage

if TYPE_CHECKING:
    from .cuts import Cuts
    from .history import Edge
    from .methods import Methods
else:
    from .._compat.methods import LackingMethods as Methods

# Indices and masks on a card keep to the host up to this many elements.
INDEX_ELEMENTS = 1 << 18


class Tensor(Methods):
    """An array of numbers of one dtype, which can keep the history that `backward()` follows.

    Make one with `torch.tensor`, or a factory such as `torch.zeros` or `torch.randn`. An op on it is recorded, and runs
    when a value is needed, as at `item()` or `print`. Views share its memory, and methods that end in `_` write to it.

    Example:
        >>> x = torch.tensor([1.0, 2.0], requires_grad=True)
        >>> (x * x).sum().backward()
        >>> x.grad
        tensor([2., 4.])
    """

    # `registry` attaches the methods, one family to a file. `Methods` shows them to editors and type checkers.
    # The contents are `_storage` seen through `_layout` from `_offset`. `_counter` is the version that in-place edits
    # raise, shared with views and `detach()`, and None on an inference tensor. `_edge` is the history of a non-leaf.
    # A view also has `_base`, the version `_seen` when its history was made, and perhaps a `_taboo`: the reason why
    # that history cannot be rewritten. `_cuts` and `_bit` belong to `cuts`.
    __slots__ = (
        "__dict__", "__weakref__", "_base", "_bit", "_counter", "_cuts", "_device", "_dtype", "_edge", "_grad",
        "_hooks", "_layout", "_offset", "_requires_grad", "_seen", "_storage", "_taboo",
    )  # fmt: skip
    _storage: Storage
    _layout: Layout
    _offset: int
    _dtype: dtypes.dtype
    _device: device
    _counter: list[int] | None
    _requires_grad: bool
    _edge: Edge | None
    _grad: Tensor | None
    _hooks: Any
    _base: Tensor | None
    _seen: int
    _taboo: str | None
    _cuts: Cuts | None
    _bit: int

    # NumPy's operators give way to ours.
    __array_priority__ = 1000
    _is_param, _is_buffer = role_mark("_is_param"), role_mark("_is_buffer")
    __name__ = SeenByPyTorch()

    def __hash__(self) -> int:
        return id(self)

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return self._layout.size

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._layout.shape)

    @property
    def device(self) -> device:
        """Where the tensor lives."""
        return self._device

    if TYPE_CHECKING:

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


Tensor.__module__ = "torchlike"
_allocate = object.__new__


def new_tensor(
    storage: Storage, layout: Layout, offset: int, dtype: dtypes.dtype, place: device, kind: type[Tensor] = Tensor
) -> Tensor:
    """A leaf over this storage, with a version counter of its own."""
    tensor = _allocate(kind)
    tensor._storage = storage
    tensor._layout = layout
    tensor._offset = offset
    tensor._dtype = dtype
    tensor._device = place
    tensor._counter = None if mode.inference else [0]
    tensor._requires_grad = False
    tensor._edge = tensor._grad = tensor._hooks = tensor._base = tensor._cuts = None
    return tensor


def alias(tensor: Tensor, kind: type[Tensor] = Tensor) -> Tensor:
    """A leaf that shares the tensor's storage and version counter."""
    result = new_tensor(tensor._storage, tensor._layout, tensor._offset, tensor._dtype, tensor._device, kind)
    result._counter = tensor._counter
    return result


def from_value(value: Value, place: device = CPU) -> Tensor:
    """A new tensor that holds a value of the graph."""
    storage = Storage(value.aval, value)
    return new_tensor(storage, storage.layout, 0, storage.dtype, place)


def from_array(array: np.ndarray, place: device = CPU) -> Tensor:
    """A new tensor on the host. It takes over the array, which must be C-contiguous and held by nobody else."""
    storage = Storage(aval_of(array.shape, array.dtype), None, array)
    return new_tensor(storage, storage.layout, 0, storage.dtype, place)


def from_draw(aval: Aval, draw: Callable[[], np.ndarray], place: device = CPU) -> Tensor:
    """A new tensor on the host, whose array is made when it is first needed."""
    storage = Storage(aval)
    storage.draw = draw
    return new_tensor(storage, storage.layout, 0, storage.dtype, place)


def aval_like(tensor: Tensor) -> Aval:
    """The tensor's shape and dtype."""
    return aval_of(tensor._layout.shape, tensor._dtype._numpy)


def array_of(tensor: Tensor) -> np.ndarray:
    """The contents, for reading at once and no more. Runs pending work if it must."""
    storage = tensor._storage
    if (root := storage.array) is None:
        root = storage.contents()
    return root if tensor._layout is storage.layout else host_view(root, tensor._layout, tensor._offset)


def _host_copy(tensor: Tensor) -> np.ndarray:
    try:
        return np.array(array_of(tensor), order="C")
    except MemoryError as error:
        raise out_of_memory(error) from None


def value_of(tensor: Tensor) -> Value:
    """The contents as a value of the graph. A view is recorded anew at each use, so it can never be stale."""
    storage = tensor._storage
    if tensor._layout is storage.layout:
        return storage.capture() if storage.host else storage.value  # type: ignore[return-value]
    if storage.host and not storage.weight:
        return Value(aval_like(tensor), (rehearsal.cards and dormant.of(tensor)) or _host_copy(tensor))
    kernel, numbers = getter(storage.aval, tensor._layout, tensor._offset)
    value = current.tape.record(kernel, (storage.capture(),), numbers)[0]
    value.cell.site = tensor._device._site
    return value


def _is_on_card(storage: Storage) -> bool:
    """Whether a pinned tensor's storage is that of a weight which was never placed."""
    value = storage.value
    if not storage.weight or value is None or value.cell.site == HOST:
        return False
    return type(current.tape) is Tape and value.cell.tape is not HOLLOW


def snapshot(tensor: Tensor, place: device | None = None) -> Tensor:
    """A contiguous copy without history. It stays on the host if the original is there."""
    if rehearsal.cards is not None and (later := dormant.of(tensor)) is not None:
        return from_draw(aval_like(tensor), later, place or tensor._device)
    if tensor._storage.host or mode.loading or (tensor._device is PINNED and _is_on_card(tensor._storage)):
        return from_array(_host_copy(tensor), place or tensor._device)
    return from_value(value_of(tensor), place or tensor._device)


def is_index(aval: Aval) -> bool:
    """Whether such an array on a card stays in host memory, until a program takes it.

    Labels and indices can then be checked at the line that uses them, and masks read, without waiting for the card.
    """
    return aval.size <= INDEX_ELEMENTS and (
        aval.dtype.kind == "b" or (aval.dtype.kind == "i" and aval.dtype.itemsize > 2)
    )


def placed(tensor: Tensor, place: device) -> Tensor:
    """Give a device to a tensor whose contents were just made. If that is a card, they leave the host."""
    tensor._device = place
    if place._site >= 0:
        storage = tensor._storage
        if (
            storage.host
            and type(storage) is Storage
            and not (is_index(storage.aval) or held_back(storage.aval) or mode.loading or storage.exposed)
        ):
            storage.settle_on_card(place._site)
    return tensor
