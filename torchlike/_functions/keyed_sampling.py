"""Random numbers inside a transformed function, where a draw on the host would be the same at every call."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._engine.location import user_line
from .._engine.value import aval_of
from .._ops.masking import random_values
from .._tensor.dispatch import call
from .._tensor.mode import mode
from .._tensor.tensor import Tensor

# A key is two words of up to 31 bits.
KEY = aval_of((2,), np.dtype(np.int64))


class Keyed:
    """A value for `mode.noise`, under which each draw is made by the program from a key and a count."""

    def __init__(self, key: Tensor) -> None:
        self._key, self._counts = key, itertools.count()

    def next(self) -> tuple[Tensor, int]:
        """The key, and a count that no other draw has."""
        return self._key, next(self._counts)


class Refusing:
    """A value for `mode.noise`, under which a draw is an error."""

    def __init__(self, message: str) -> None:
        self._message = message

    def next(self) -> tuple[Tensor, int]:
        """Raise."""
        raise RuntimeError(f"{self._message} The draw is at {user_line()}.")


def keyed(distribution: str, shape: Sequence[int], *bounds: int, generator: Any = None) -> Tensor:
    """32-bit numbers from one of `jax.random`'s standard distributions."""
    key, count = mode.noise.next()
    if generator is not None:
        raise NotImplementedError("Under vmap and as_pure, random numbers come from a key. Leave out `generator`.")
    if any(abs(bound) >= 2**31 for bound in bounds):
        raise NotImplementedError("Under vmap and as_pure, the bounds of random integers must fit in 32 bits.")
    return call(random_values, (key, count, distribution, tuple(shape), bounds))
