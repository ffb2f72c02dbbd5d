"""Tensors that a Module treats as its weights and buffers."""

from __future__ import annotations

from .._functions.copying import own_copy
from .._functions.creation import tensor
from .._functions.printing import tensor_text
from .._tensor.tensor import Tensor, alias

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A tensor that registers itself when assigned to a Module. It shares the storage of `data`."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        if data is None:
            data = tensor([])
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter() takes a Tensor, not {type(data).__name__}")
        parameter = alias(data, cls)
        parameter._storage.weight = True
        parameter.requires_grad = requires_grad
        return parameter  # type: ignore[return-value]

    def __repr__(self) -> str:
        text = tensor_text(self) if type(self) is Parameter else f"Parameter({tensor_text(self, type(self).__name__)})"
        return f"Parameter containing:\n{text}"

    def __deepcopy__(self, memo: dict[int, object]) -> Parameter:
        # As in PyTorch, neither `.grad` nor attributes come along.
        return type(self)(own_copy(self), self.requires_grad)


class _BufferType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and getattr(instance, "_is_buffer", False)


class Buffer(Tensor, metaclass=_BufferType):
    """Marks a plain tensor, so that it becomes a buffer when assigned to a Module."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Buffer:
        if data is None:
            data = tensor([])
        buffer = data.detach().requires_grad_(data.requires_grad)
        buffer.persistent, buffer._is_buffer = persistent, True
        return buffer
