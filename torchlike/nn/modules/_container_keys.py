"""Reading the indices and entries that the containers are given."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import Any


def position(index: int, length: int) -> int:
    """An index as a non-negative one."""
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range")
    return index % length


def pairs(owner: object, given: Any) -> Iterator[tuple[str, Any]]:
    """The entries of a mapping, or of an iterable of pairs."""
    name = type(owner).__name__
    if hasattr(given, "items"):
        yield from given.items()
        return
    if not isinstance(given, Iterable):
        raise TypeError(
            f"{name}.update should be called with an iterable of key/value pairs, but got {type(given).__name__}"
        )
    for at, pair in enumerate(given):
        if not isinstance(pair, Iterable):
            raise TypeError(f"{name} update sequence element #{at} should be Iterable; is {type(pair).__name__}")
        items = tuple(pair)
        if len(items) != 2:
            raise ValueError(f"{name} update sequence element #{at} has length {len(items)}; 2 is required")
        yield items[0], items[1]
