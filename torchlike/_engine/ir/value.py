"""Immutable arrays that may not have been computed yet."""

from __future__ import annotations

import functools
import math
import operator
import weakref
from typing import Any

import numpy as np

from ..system.accelerators import NOWHERE

# NumPy takes microseconds to spell one.
name_of_dtype = functools.cache(operator.attrgetter("name"))


class Aval:
    """A shape and a dtype. Instances are interned, so identity is equality. `memo` is for the layers above."""

    __slots__ = ("dtype", "memo", "nbytes", "shape", "size")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape = shape
        self.dtype = dtype
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        self.memo: Any = None

    def __repr__(self) -> str:
        return f"{name_of_dtype(self.dtype)}{list(self.shape)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return aval_of, (self.shape, self.dtype)


_AVALS: dict[tuple[tuple[int, ...], np.dtype], Aval] = {}


def aval_of(shape: tuple[int, ...], dtype: np.dtype) -> Aval:
    """The one `Aval` with this shape and dtype."""
    return _AVALS.get((shape, dtype)) or _AVALS.setdefault((shape, dtype), Aval(tuple(shape), dtype))


class Cell(weakref.ref):  # type: ignore[type-arg]
    """The graph's side of a `Value`. Calling it tells whether anything outside the graph still holds that value.

    `data` is None while pending, then a NumPy or JAX array, or the exception that prevented the computation.
    `tape` is the only tape that may use the cell without a second look, and so the only one that may donate it.
    `is_weight` says that it is a parameter, its gradient or its optimizer state. Only `_tensor/storage.py` sets that,
    and the engine draws its own conclusions, such as where to keep it. `site` is the card or the host that it was
    placed on, as `run/sites.py` describes.
    """

    __slots__ = ("__weakref__", "aval", "copy", "data", "is_weight", "site", "tape", "uses")
    aval: Aval
    data: Any
    is_weight: bool
    site: int
    tape: Any
    # For `execute`: how many programs have taken the cell's host data. Unset until one has.
    uses: int
    # For `read`: an array of the device's as NumPy's, if it is small and has been read, or a fork may need it.
    # A weight's may be a view, which must go before its buffer is donated.
    copy: np.ndarray | None
    # A plain weak reference cannot be hashed once its value is gone.
    __hash__ = object.__hash__


class Value:
    """A handle on an immutable array. Only values whose handle is alive become outputs of a program."""

    __slots__ = ("__weakref__", "aval", "cell")

    def __init__(self, aval: Aval, data: Any = None, tape: Any = None) -> None:
        self.aval = aval
        self.cell = cell = Cell(self)
        cell.aval = aval
        cell.copy = None
        cell.data = data
        cell.is_weight = False
        cell.site = NOWHERE
        cell.tape = tape


def constant(array: Any) -> Value:
    """Wrap an array that nobody will write to again."""
    return Value(aval_of(array.shape, array.dtype), array)
