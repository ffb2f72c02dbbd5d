"""What tracing a kernel would tell, such as the types of its results, learnt once for a whole family of sizes.

The kernel is made again in its plain form, with `Hinted` sizes. What that trace tells is kept, in memory and on disk,
with its guards. It serves all sizes that pass them. A trace at any of those would be the same trace, so the answer does
not depend on which sizes came first.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..slowness import note_repeated
from ..stats import COMPILING, activity
from ..system import disk
from ..system.target import PLAIN, chosen, targeting
from .recipe import Recipe
from .symbols import FUNCTIONS, Hinted, formula_of, pattern_of
from .value import Aval, aval_of

T = TypeVar("T")

# An op that pins a size has a variant for each value of it.
MAX_VARIANTS = 24
_MAX_SCOPES = 256
TRACES_BEFORE_WARNING = 200


@functools.lru_cache(4096)
def function_of_sizes(expression: str, count: int) -> Callable[..., Any]:
    """An expression in the variables of `Hinted`, as a function of so many sizes."""
    return eval(f"lambda {', '.join(f's{at}' for at in range(count))}: {expression}", dict(FUNCTIONS))


def shape_text(shape: Sequence[Any]) -> str:
    """A shape as a Python expression."""
    return f"({''.join(f'{formula_of(size)}, ' for size in shape)})"


class Types(NamedTuple):
    """Some `Aval`s, with their shapes as an expression."""

    shapes: str
    dtypes: tuple[np.dtype, ...]

    @staticmethod
    def of(avals: Sequence[Aval]) -> Types:
        """The types, whose sizes may be symbolic."""
        return Types(f"[{', '.join(shape_text(aval.shape) for aval in avals)}]", tuple(aval.dtype for aval in avals))

    def at(self, sizes: Sequence[int]) -> tuple[Aval, ...]:
        """The types at these sizes."""
        return tuple(map(aval_of, function_of_sizes(self.shapes, len(sizes))(*sizes), self.dtypes))


class _Variant(NamedTuple):
    """A fact and where it holds. It is None if the kernel cannot be traced there with symbolic sizes."""

    condition: str
    fact: Any

    def holds(self, sizes: Sequence[int]) -> bool:
        return bool(function_of_sizes(self.condition, len(sizes))(*sizes))


_variants: dict[tuple[Any, ...], list[_Variant]] = {}
# The last scope of each family of ops, and the kernels made in it. A pullback reuses its forward pass's trace there.
_scopes: OrderedDict[Any, tuple[Hinted, list[Any]]] = OrderedDict()


def _condition(scope: Hinted) -> str:
    return " and ".join(scope.guards) or "True"


def _traced(recipe: Recipe, work_out: Callable[[Any], Any], scope: Hinted, made: list[Any]) -> _Variant:
    try:
        with scope.answering(), targeting(PLAIN):
            made.append(kernel := recipe.resized(scope.sizes, PLAIN).make())
            fact = work_out(kernel)
    except (MemoryError, RecursionError, Warning):
        raise
    except Exception:
        # Whether the op needs real sizes or the call is wrong, a trace with real ones will tell.
        fact = None
    return _Variant(_condition(scope), fact)


@activity(COMPILING)
def _learnt(recipe: Recipe, work_out: Callable[[Any], Any], pattern: Sequence[int]) -> _Variant:
    sizes, family = recipe.sizes, (recipe.root.family, pattern)
    scope, made = _scopes.pop(family, (None, []))
    variant = None
    if scope is not None and _Variant(_condition(scope), None).holds(sizes):
        variant = _traced(recipe, work_out, scope, made)
    if scope is None or variant is None or not variant.holds(sizes):
        scope, made = Hinted(sizes, pattern), []
        variant = _traced(recipe, work_out, scope, made)
    _scopes[family] = scope, made
    if len(_scopes) > _MAX_SCOPES:
        _scopes.popitem(last=False)
    return variant


def _note_trace(recipe: Recipe, topic: str) -> None:
    if topic == "results" and recipe.key and recipe.target != PLAIN:
        note_repeated(
            recipe.family, TRACES_BEFORE_WARNING, "is traced again for each size, since it needs their values"
        )


def general_fact(recipe: Recipe, topic: str, work_out: Callable[[Any], T]) -> T | None:
    """What `work_out(kernel)` gives for this recipe's kernel with symbolic sizes, or None if that cannot be traced.

    It must pickle, and give sizes as formulas.
    """
    # A kernel with no size above 1 is its own symbolic form.
    if not recipe.is_general or chosen.value == PLAIN:
        return None
    # Sizes are often equal by chance. But where JAX looks one up by its hash, equal ones must be one variable.
    apart = tuple(range(len(recipe.sizes)))
    fact = _fact(recipe, topic, work_out, apart)
    if fact is None and (pattern := pattern_of(recipe.sizes)) != apart:
        return _fact(recipe, topic, work_out, pattern)
    return fact


def _fact(recipe: Recipe, topic: str, work_out: Callable[[Any], T], pattern: Sequence[int]) -> T | None:
    variants = _variants.get(key := (recipe.family, topic, pattern))
    if variants is None:
        variants = _variants[key] = disk.load(disk.traced_name(key)) or []
    for variant in variants:
        if variant.holds(recipe.sizes):
            return variant.fact
    _note_trace(recipe, topic)
    variant = _learnt(recipe, work_out, pattern)
    _variants[key] = variants = [variant, *variants][:MAX_VARIANTS]
    disk.store(disk.traced_name(key), variants)
    return variant.fact


def exact_fact(recipe: Recipe, topic: str, work_out: Callable[[], T]) -> T:
    """What `work_out()` gives for this recipe's kernel at its own sizes, from the disk if it is there."""

    def noted() -> T:
        _note_trace(recipe, topic)
        return work_out()

    return disk.remembered(recipe.key and (recipe.key, topic), noted)
