"""Operators by namespace and name. There are only those that `torch.library.custom_op` has defined."""

from __future__ import annotations

from typing import Any, NoReturn


class _Namespace:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"'_OpNamespace' '{self.__name__}' object has no attribute '{name}': "
            f"torchlike does not implement torch.ops.{self.__name__}.{name}"
        )


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return globals().setdefault(name, _Namespace(name))


def _split(qualified: str) -> tuple[_Namespace, str]:
    namespace, separator, name = qualified.partition("::")
    if not (namespace and separator and name):
        raise ValueError(f"Expected an operator's name in the form 'namespace::name', but got {qualified!r}")
    return __getattr__(namespace), name


def _define(qualified: str, operator: object) -> None:
    setattr(*_split(qualified), operator)


def _find(qualified: str) -> object:
    return getattr(*_split(qualified), None)


def load_library(path: Any) -> NoReturn:
    """Refused with the error of a library that fails to load, which those with optional extensions expect."""
    raise OSError(f"Could not load this library: {path}. torchlike cannot run operators compiled for PyTorch.")
