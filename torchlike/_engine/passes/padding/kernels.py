"""Kernels for padded arrays, made from the recipes of exact ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax.errors import InconclusiveDimensionOperation

from ...ir.kernel import Kernel
from ...ir.recipe import Recipe
from ...ir.value import Aval, aval_of
from . import index_rules, order_rules  # noqa: F401  (they register their rules)
from .arrays import Frame
from .formulas import calculator, renamed, value_of, variables_in
from .rules import evaluate
from .symbols import Ranges, Symbols

# Where there are more variables than this, each kernel knows only its own. Equal experts then share their kernels.
_SHARED_VARIABLES = 4


def sizes_aval(count: int) -> Aval:
    """The type of a padded kernel's last input."""
    return aval_of((count,), np.dtype("int32"))


def _padded_aval(aval: Aval, sizes: Iterator[int]) -> Aval:
    return aval_of(tuple([next(sizes) for _ in aval.shape]), aval.dtype)


class _Assuming(Symbols):
    """Variables whose order, where it cannot be proven, is taken to be that of their `hints`, if they have any.

    What is traced with them is right only where none of the `margins` is negative.
    """

    def __init__(self, ranges: Ranges, hints: tuple[int, ...]) -> None:
        self.hints = hints
        self.margins: set[str] = set()
        super().__init__(ranges)

    def are_ordered(self, size: Any, relation: str, other: Any, proven: Callable[[Any, Any], bool]) -> bool:
        try:
            return proven(size, other)
        except InconclusiveDimensionOperation:
            if not self.hints:
                raise
        margin = (size - other if ">" in relation else other - size) - int("=" not in relation)
        holds: bool = value_of(margin, self.hints) >= 0
        self.margins.add(str(margin if holds else -margin - 1))
        return holds


class _Scope:
    """Some variables, under the first names. Its kernels take their true values as a last input."""

    def __init__(self, ranges: Ranges, tops: tuple[int, ...], hints: tuple[int, ...]) -> None:
        self.ranges, self.tops = ranges, tops
        self.symbols = _Assuming(ranges, hints)
        # The sizes of the arrays within each padded kernel, once that has been traced.
        self.inner: dict[Kernel, set[str]] = {}
        self._made: dict[Any, Kernel] = {}

    def symbolic(self, kernel: Kernel, formulas: Sequence[str]) -> Kernel:
        if all(formula.isdigit() for formula in formulas):
            return kernel
        return kernel.recipe.resized([self.symbols.size(formula) for formula in formulas]).make()

    def padded(self, kernel: Kernel, formulas: tuple[str, ...], inputs: Sequence[Aval], outputs: list[Aval]) -> Kernel:
        key = kernel.recipe.family or kernel, formulas, tuple(inputs)
        if key in self._made:
            return self._made[key]

        def function(*arguments: Any) -> list[Any]:
            count = len(kernel.inputs)
            frame = Frame(self.tops, list(arguments[count]))
            traced = self.symbolic(kernel, formulas[: len(kernel.recipe.sizes)]).trace()
            given = [*arguments[:count], *arguments[count + 1 :]]
            parts = [frame.taken(array, aval.shape) for array, aval in zip(given, traced.in_avals, strict=True)]
            results = [frame.compact(part).array for part in evaluate(frame, traced, parts)]
            self.inner[made] = frame.seen
            return results

        recipe = Recipe("padded", self.padded, *key, self.ranges, self.tops, self.symbols.hints)
        made = Kernel(
            kernel.name, function, [*inputs, sizes_aval(len(self.tops))], kernel.numbers, outputs, recipe=recipe
        )
        made.batch_axis = kernel.batch_axis
        return self._made.setdefault(key, made)


class PaddedKernels:
    """The kernels of one cover. Their `formulas` are those of a recipe's sizes, then of the inputs and the results."""

    def __init__(self, ranges: Ranges, tops: tuple[int, ...], hints: tuple[int, ...]) -> None:
        self.ranges, self.tops, self.hints = ranges, tops, hints
        self._scopes: dict[Any, _Scope] = {}
        self._uses: dict[tuple[Kernel, tuple[int, ...]], _Scope] = {}

    def taken_by(self, formulas: Sequence[str]) -> tuple[int, ...]:
        """The positions of the variables whose true values a kernel takes."""
        return tuple(range(len(self.tops))) if len(self.tops) <= _SHARED_VARIABLES else variables_in(formulas) or (0,)

    def _scope(self, formulas: Sequence[str]) -> tuple[_Scope, tuple[int, ...], tuple[str, ...]]:
        """The scope for these formulas, the positions of its variables, and the formulas in its terms."""
        own = self.taken_by(formulas)
        key: Any = tuple(tuple(some[at] for at in own if some) for some in (self.ranges, self.tops, self.hints))
        if key not in self._scopes:
            self._scopes[key] = _Scope(*key)
        return self._scopes[key], own, renamed(formulas, own, range(len(own)))

    def symbolic(self, kernel: Kernel, formulas: Sequence[str]) -> tuple[Kernel, tuple[str, ...]]:
        """The kernel with symbolic sizes, given the formulas of its recipe alone, and the rest of its formulas."""
        scope, own, local = self._scope(formulas)
        made = scope.symbolic(kernel, local)
        sizes = [str(size) for aval in (*made.inputs, *made.outputs) for size in aval.shape]
        return made, renamed(sizes, range(len(own)), own)

    def avals(self, kernel: Kernel, formulas: tuple[str, ...]) -> tuple[list[Aval], list[Aval]]:
        """The padded types of a kernel's inputs and results."""
        sizes = iter(calculator(formulas)(*self.tops)[len(kernel.recipe.sizes) :])
        inputs = [_padded_aval(aval, sizes) for aval in kernel.inputs]
        return inputs, [_padded_aval(aval, sizes) for aval in kernel.outputs]

    def padded(self, kernel: Kernel, formulas: tuple[str, ...], taken: tuple[Aval, ...] = ()) -> Kernel:
        """The padded kernel, traced only when a program needs it. It may have `taken` inputs with other padding."""
        scope, own, local = self._scope(formulas)
        inputs, outputs = self.avals(kernel, formulas)
        made = scope.padded(kernel, local, taken or inputs, outputs)
        self._uses[made, own] = scope
        return made

    def conditions(self) -> tuple[tuple[str, ...], ...]:
        """The inner sizes, the guards and the margins of the kernels, which must all have been traced."""
        found: tuple[set[str], ...] = set(), set(), set()
        for (kernel, own), scope in self._uses.items():
            local = scope.inner[kernel], scope.symbols.guards, scope.symbols.margins
            for gathered, formulas in zip(found, local, strict=True):
                gathered.update(renamed(formulas, range(len(own)), own))
        return tuple(tuple(sorted(formulas)) for formulas in found)
