"""What tracing a kernel would tell, such as the types of its results, without tracing it where that can be helped.

A fact comes from the disk, or from a kernel of the same family that was traced with symbolic sizes for padding.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from jax.export import is_symbolic_dim

from . import disk
from .padding.formulas import calculator, ranges_of, value_of
from .recipe import Recipe
from .value import Aval, aval_of

T = TypeVar("T")

_KEPT_PER_FAMILY = 64


class _General(NamedTuple):
    """A fact that holds for all sizes which follow the formulas, with their variables in range."""

    formulas: tuple[str, ...]
    ranges: tuple[tuple[int, int], ...]
    fact: Any

    def variables(self, sizes: Sequence[int]) -> list[int] | None:
        """The values that give these sizes, if each can be read off a size that depends on it alone."""
        at_values = calculator(self.formulas)
        values = [low for low, _ in self.ranges]
        base = at_values(*values)
        moved = [at_values(*[value + (at == which) for at, value in enumerate(values)]) for which in range(len(values))]
        for place, start in reversed(list(enumerate(base))):
            slopes = {which: after[place] - start for which, after in enumerate(moved) if after[place] != start}
            if len(slopes) == 1 and not set("^(") & set(self.formulas[place]):
                ((which, slope),) = slopes.items()
                values[which] = self.ranges[which][0] + (sizes[place] - start) // slope
        within = all(low <= value <= high for value, (low, high) in zip(values, self.ranges, strict=True))
        return values if within and at_values(*values) == tuple(sizes) else None

    def has_coincidence(self, sizes: Sequence[int]) -> bool:
        """Whether sizes with different formulas are equal. An op may then branch as its symbolic form did not."""
        return len(set(sizes)) < len(set(self.formulas))


_general: dict[str, deque[_General]] = {}


def forget_general_facts() -> None:
    """Deduce nothing more from the symbolic kernels so far, since one of them disagrees with its concrete form."""
    _general.clear()


def _at(fact: Any, values: Sequence[int]) -> Any:
    if type(fact) is Aval:
        return aval_of(tuple([value_of(size, values) for size in fact.shape]), fact.dtype)
    return type(fact)([_at(part, values) for part in fact]) if isinstance(fact, (tuple, list)) else fact


def fact_about(recipe: Recipe, work_out: Callable[[], T]) -> T:
    """What `work_out()` gives for the kernel of this recipe."""
    if recipe.family is None:
        return work_out()
    if recipe.key is None:
        ranges = ranges_of(next(filter(is_symbolic_dim, recipe.sizes)))
        found = _General(tuple(map(str, recipe.sizes)), ranges, work_out())
        _general.setdefault(recipe.family, deque(maxlen=_KEPT_PER_FAMILY)).appendleft(found)
        return found.fact

    def deduce() -> T:
        for general in tuple(_general.get(recipe.family or "", ())):
            if not general.has_coincidence(recipe.sizes) and (values := general.variables(recipe.sizes)) is not None:
                return _at(general.fact, values)
        return work_out()

    return disk.remembered(recipe.key, deduce)
