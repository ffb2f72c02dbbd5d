"""The `__torch_function__` protocol for subclasses of Tensor.

Plain tensors never test for it. A subclass gets its own copy of each method, and the functions of `torchlike` and its
namespaces are swapped for ones that look at their arguments only when the first such subclass is defined.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any

from .registry import FUNCTIONS
from .tensor import Tensor

NAMESPACES = ("torchlike.fft", "torchlike.linalg", "torchlike.nn.functional", "torchlike.special")
_TENSOR_PROPERTIES = ("T", "data", "mT")
# What PyTorch does not dispatch either, and the protocols by which Python makes, copies and shows an object.
_DIRECT = {
    "__copy__", "__deepcopy__", "__hash__", "__init__", "__iter__", "__reduce_ex__", "__repr__", "as_subclass",
    "as_tensor", "asarray", "compile", "is_tensor", "tensor", "typename",
}  # fmt: skip


class _State(threading.local):
    enabled = True


_state = _State()
_overriding: set[type] = set()


@contextlib.contextmanager
def without_overrides() -> Iterator[None]:
    """Treat every subclass as a plain tensor."""
    before, _state.enabled = _state.enabled, False
    try:
        yield
    finally:
        _state.enabled = before


def overriding_types(arguments: Iterable[Any]) -> list[type]:
    """The types among the arguments, and in their lists, that get a say: from left to right, subclasses first."""
    found: list[type] = []
    if _state.enabled:
        for argument in arguments:
            for item in argument if isinstance(argument, (list, tuple)) else (argument,):
                if (kind := type(item)) in _overriding and kind not in found:
                    found.insert(
                        next((at for at, seen in enumerate(found) if issubclass(kind, seen)), len(found)), kind
                    )
    return found


def dispatch(func: Callable[..., Any], types: list[type], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of the first type that takes the call."""
    for kind in types:
        result = kind.__torch_function__(func, tuple(types), args, kwargs)  # type: ignore[attr-defined]
        if result is not NotImplemented:
            return result
    if func.__name__.startswith("__"):
        return NotImplemented
    raise TypeError(
        f"no implementation found for '{func.__name__}' on types that implement __torch_function__: {types}"
    )


def _as(kind: type[Tensor], result: Any) -> Any:
    if isinstance(result, (list, tuple)):
        return getattr(type(result), "_make", type(result))([_as(kind, item) for item in result])
    return result.as_subclass(kind) if isinstance(result, Tensor) and not isinstance(result, kind) else result


def default(cls: type[Tensor], func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """`Tensor.__torch_function__`: call the function, and give its tensors the subclass."""
    if not all(issubclass(cls, kind) for kind in types):
        return NotImplemented
    with without_overrides():
        return _as(cls, func(*args, **kwargs or {}))


def disabled(func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """The `__torch_function__` of a subclass, such as Parameter, whose results are plain tensors."""
    with without_overrides():
        return func(*args, **kwargs or {})


class _Overridable:
    """A function that its arguments may take over. It equals the original, which may already be a key in a table."""

    __name__: str

    def __init__(self, function: Callable[..., Any], module: str, name: str) -> None:
        functools.update_wrapper(self, function)
        self._function, self.__module__, self.__qualname__ = function, module, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        types = overriding_types((*args, *kwargs.values()))
        return dispatch(self, types, args, kwargs) if types else self._function(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return self._function is getattr(other, "_function", other)

    def __hash__(self) -> int:
        return hash(self._function)

    def __reduce__(self) -> str:
        return self.__qualname__


def original(obj: Any) -> Any:
    """The function that `obj` was swapped in for, or else `obj`."""
    return obj._function if type(obj) is _Overridable else obj


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def method(*args: Any, **kwargs: Any) -> Any:
        types = overriding_types((*args, *kwargs.values()))
        return dispatch(function, types, args, kwargs) if types else function(*args, **kwargs)

    return method


@functools.cache
def _swap_functions() -> None:
    modules = {name: vars(importlib.import_module(name)) for name in NAMESPACES}
    for module, functions in {"torchlike": FUNCTIONS, **modules}.items():
        for name, function in list(functions.items()):
            if isinstance(function, FunctionType) and not name.startswith("_") and name not in _DIRECT:
                setattr(sys.modules[module], name, _Overridable(function, module, name))
                if function.__module__ == "torchlike":
                    function.__module__ = __name__


def __getattr__(name: str) -> Callable[..., Any]:
    """Where `pickle` finds a function that was imported before the swap. Stored files may name it."""
    if name not in FUNCTIONS:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return FUNCTIONS[name]


def adopt(kind: type[Tensor], **options: Any) -> None:
    """Route the methods of a new subclass through its `__torch_function__`."""
    super(Tensor, kind).__init_subclass__(**options)
    if "__torch_dispatch__" in vars(kind):
        raise NotImplementedError(f"torchlike does not implement __torch_dispatch__, which {kind.__name__} defines")
    if kind.__module__.partition(".")[0] == "torchlike":
        setattr(kind, "__torch_function__", staticmethod(disabled))  # noqa: B010
    if kind.__torch_function__ is disabled:  # type: ignore[attr-defined]
        return
    _overriding.add(kind)
    _swap_functions()
    for name, member in vars(Tensor).items():
        private = name.startswith("_") and not name.endswith("__")
        if getattr(kind, name) is member and not private and name not in _DIRECT:
            if isinstance(member, FunctionType):
                setattr(kind, name, _method(member))
            elif name in _TENSOR_PROPERTIES:
                setattr(kind, name, member.getter(_method(member.__get__)))


setattr(Tensor, "__torch_function__", classmethod(default))  # noqa: B010
setattr(Tensor, "__init_subclass__", classmethod(adopt))  # noqa: B010
