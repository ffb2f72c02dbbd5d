"""Explaining every size in a graph as a formula of a few variables, such as a batch size and a length."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import export

from .symbols import VARIABLES, Refusal, Symbols

# One size, as it was in each of several graphs.
Column = tuple[int, ...]

# Products are sought among this many of the smallest sizes known.
_FACTORS = 8
_ON_INTEGERS = {"floordiv": lambda x, y: x // y, "mod": lambda x, y: x % y, "max": max, "min": min}
_ON_ARRAYS = {**_ON_INTEGERS, "max": jnp.maximum, "min": jnp.minimum}
_FORMULA = re.compile(r"(?:floordiv|mod|max|min|[a-d0-9 +*^(),-])+")
_VARIABLE = re.compile(r"\b[a-d]\d*\b")
_POSITIONS = {name: at for at, name in enumerate(VARIABLES)}


class Unexplained(Exception):
    """A size that no formula of the present variables gives."""


def variables_in(formulas: Iterable[str]) -> tuple[int, ...]:
    """The positions of the variables that these formulas use, in order."""
    return tuple(sorted({_POSITIONS[name] for name in _VARIABLE.findall(" ".join(formulas))}))


def renamed(formulas: Iterable[str], old: Iterable[int], new: Iterable[int]) -> tuple[str, ...]:
    """The formulas with other variables in place of those at some positions."""
    names = {VARIABLES[before]: VARIABLES[after] for before, after in zip(old, new, strict=True)}
    return tuple(x if x.isdigit() else _VARIABLE.sub(lambda found: names[found[0]], x) for x in formulas)


@functools.cache
def calculator(formulas: tuple[str, ...], traced: bool = False) -> Callable[..., tuple[Any, ...]]:
    """A function from the variables to the values of formulas, which are written as JAX prints symbolic sizes."""
    # Formulas are also read from checkpoints, which must not be able to run code.
    if not all(map(_FORMULA.fullmatch, formulas)):
        raise Refusal("its sizes are not formulas")
    body = "".join(f"{formula.replace('^', '**')}, " for formula in formulas)
    parameters = ", ".join([*VARIABLES[: max(variables_in(formulas), default=-1) + 1], "*_"])
    return eval(f"lambda {parameters}: ({body})", {"__builtins__": {}, **(_ON_ARRAYS if traced else _ON_INTEGERS)})


def value_of(size: Any, variables: Sequence[Any], traced: bool = False) -> Any:
    """A size, which may be symbolic, at these values of the variables."""
    return calculator((str(size),), traced)(*variables)[0] if export.is_symbolic_dim(size) else size


def varies(column: Column) -> bool:
    """Whether the size differed between the graphs."""
    return min(column) != max(column)


class Sizes:
    """The formulas known so far, by their columns. Only if they `may_shrink` does one fall as a variable grows."""

    def __init__(self, may_shrink: bool = True) -> None:
        self.known: dict[Column, Any] = {}
        self.symbols, self._may_shrink = Symbols(), may_shrink

    def explain(self, column: Column) -> Any:
        """The simplest formula that fits. A wrong guess is harmless: every graph is checked against the formulas."""
        if not varies(column):
            return column[0]
        if column not in self.known:
            self.known[column] = self._guess(column)
        return self.known[column]

    def _guess(self, column: Column) -> Any:
        smallest = sorted(self.known, key=sum)[:_FACTORS]
        plain = {factor: self.known[factor] for factor in smallest}
        if (found := _product(column, plain)) is not None:
            return found
        for first, second in itertools.combinations(smallest, 2):
            if column == tuple(map(sum, zip(first, second, strict=True))):
                return self.known[first] + self.known[second]
        for other, formula in self.known.items():
            low, high = other.index(min(other)), other.index(max(other))
            slope = (column[high] - column[low]) // (other[high] - other[low])
            shift = column[low] - slope * other[low]
            if (slope > 0 or self._may_shrink) and column == tuple(slope * size + shift for size in other):
                return slope * formula + shift
        # As in the flattened targets of a language model, which lack one position of each row.
        shifted = {tuple(size + by for size in other): plain[other] + by for other in smallest[:4] for by in (-1, 1)}
        if (found := _product(column, plain | shifted)) is not None:
            return found
        raise Unexplained(column)


def _product(column: Column, known: dict[Column, Any]) -> Any:
    """The column as a whole multiple of a product of up to three known ones, or None."""
    for count in (1, 2, 3):
        for factors in itertools.combinations_with_replacement(known, count):
            product = [math.prod(row) for row in zip(*factors, strict=True)]
            scale = column[0] // max(product[0], 1)
            if column == tuple(scale * size for size in product):
                return scale * math.prod(known[factor] for factor in factors)
    return None


def independent(columns: Sequence[Column]) -> list[Column]:
    """Those of the columns that the smaller ones do not explain."""
    # The rows that a mask keeps and those that it drops each need their own padding.
    sizes = Sizes(may_shrink=False)
    chosen: list[Column] = []
    for column in sorted(set(columns), key=lambda column: (sum(column), column)):
        try:
            sizes.explain(column)
        except Unexplained:
            if len(chosen) == len(VARIABLES):
                raise Refusal(f"more than {len(VARIABLES)} sizes change independently") from None
            sizes.known[column] = sizes.symbols.size(VARIABLES[len(chosen)])
            chosen.append(column)
    return chosen
