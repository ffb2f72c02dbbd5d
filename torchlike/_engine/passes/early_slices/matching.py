"""Finding the steps that only a few rows are wanted of.

A view wants few rows of what is made before it. Its pullback gives a gradient that is zero in all other rows, and the
row-wise pullbacks after that want the same few rows of what they saved. Each of the two works without the other.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ...ir.forms import Pointwise, Product, Pullback, RowWise
from ...ir.graph import Step
from ...ir.kernel import Kernel
from ...ir.value import Cell
from .rows import Rows, row_count, row_operands, slice_of

# In multiplications. Less takes no longer than moving the rows.
MIN_SAVING = 1 << 24
# Each slice of an array repeats the work for its rows, and reads the weights again.
MAX_SLICES, MAX_SHARE = 4, 1 / 2
_SUM = Pointwise(affine=True, adds=True)


@dataclass(eq=False)
class Chain:
    """The work for the `rows` that some views of one array take, or a view's pullback, or both.

    It has positions of steps: those `ends`, and the `forward` and `backward` ones to make again. `saving` is what it
    spares of products.
    """

    rows: Rows
    ends: list[int] = field(default_factory=list)
    forward: set[int] = field(default_factory=set)
    backward: list[int] = field(default_factory=list)
    saving: int = 0

    @property
    def count(self) -> int:
        """How many rows are wanted."""
        return math.prod(self.rows.counts)


def primal(kernel: Kernel) -> Kernel:
    """The kernel that this is the pullback of, or itself."""
    return kernel.form.derivative.kernel if isinstance(kernel.form, Pullback) else kernel


def operands(step: Step) -> dict[int, Cell]:
    """A step's operands by place. For a pullback, they are those of its primal that it saved."""
    form = step[0].form
    return dict(
        zip(form.derivative.needs if isinstance(form, Pullback) else range(len(step[1])), step[1], strict=False)
    )


def trained(form: Pullback) -> list[int]:
    """The place of the operand that each result of a pullback is the gradient of."""
    return [at for at, is_trained in enumerate(form.derivative.mask) if is_trained]


def _multiplications(kernel: Kernel) -> int:
    """Those of a product, for each row."""
    form, places = kernel.form, row_operands(kernel)
    matrices = [aval for at, aval in enumerate(kernel.inputs) if at not in places and len(aval.shape) == 2]
    return sum(aval.size for aval in matrices) if isinstance(form, Product | RowWise) else 0


def slices(steps: Sequence[Step]) -> dict[int, Rows]:
    """By position, the views that take few rows, and the pullbacks of such views."""
    found = {at: slice_of(primal(step[0]), step[2]) for at, step in enumerate(steps)}
    return {at: x.rows for at, x in found.items() if x and math.prod(x.rows.counts) <= MAX_SHARE * x.rows.total}


class Match:
    """The `chains` that save enough, if the `whole` cells must be made. The `skipped` steps then need not run."""

    def __init__(self, steps: Sequence[Step], candidates: dict[int, Rows], whole: Collection[Cell]) -> None:
        self.steps = steps
        self._makers = {cell: at for at, step in enumerate(steps) for cell in step[3]}
        # A chain looks at all its sources before it starts, so they may depend only on chains that start earlier.
        self._latest_end: dict[Cell, int] = {}
        for at, (_, sources, _, results) in enumerate(steps):
            latest = at if at in candidates else max([self._latest_end.get(x, -1) for x in sources], default=-1)
            self._latest_end.update(dict.fromkeys(results, latest))
        while True:
            # A view is recorded at each use, and the uses share a chain.
            found: dict[tuple[int | Cell, Rows], Chain] = {}
            for at, rows in candidates.items():
                key = steps[at][1][0] if steps[at][0].role == "forward" else at
                found.setdefault((key, rows), Chain(rows)).ends.append(at)
            self.chains, self.skipped = list(found.values()), set[int]()
            self._ends = {at: chain for chain in self.chains for at in chain.ends}
            self._follow_wants(self._follow_gradients(), set(whole))
            candidates = {at: chain.rows for at, chain in self._ends.items() if chain.saving >= MIN_SAVING}
            if len(candidates) == len(self._ends):
                break
        for chain in [chain for chain in self.chains if chain.backward]:
            self._share(chain)

    def sources(self, chain: Chain) -> Iterator[tuple[Cell, tuple[int, ...]]]:
        """Each whole array that a chain takes rows from, with the shape that its rows broadcast to."""
        for at in sorted([*chain.forward, *chain.backward]):
            kernel, given = primal(self.steps[at][0]), operands(self.steps[at])
            if at in chain.forward or kernel is not self.steps[at][0]:
                for cell in (given[place] for place in row_operands(kernel) if place in given):
                    if self._makers.get(cell) not in chain.forward:
                        yield cell, rows_shape(cell, kernel)

    def _follow_gradients(self) -> dict[int, Chain]:
        """The chain of each step whose gradient is zero but in its rows."""
        sparse: dict[Cell, Chain] = {}
        owners: dict[int, Chain] = {}
        for at, step in enumerate(self.steps):
            kernel, sources, _, results = step
            if isinstance(form := kernel.form, Pullback) and at in self._ends:
                sparse[results[0]] = self._ends[at]
            elif sources and (chain := sparse.get(sources[-1])) is not None:
                if isinstance(form, Pullback) and self._pulls_by_rows(step, form, chain):
                    places = row_operands(primal(kernel))
                    sparse.update(
                        (x, chain) for x, place in zip(results, trained(form), strict=True) if place in places
                    )
                    chain.saving += _multiplications(primal(kernel)) * (chain.rows.total - chain.count)
                elif form == _SUM and kernel.inputs == kernel.outputs * 2 and sparse.get(sources[0]) is chain:
                    sparse[results[0]] = chain
                else:
                    continue
                chain.backward.append(at)
                owners[at] = chain
        return owners

    def _pulls_by_rows(self, step: Step, form: Pullback, chain: Chain) -> bool:
        kernel, saved = form.derivative.kernel, operands(step)
        places = row_operands(kernel)
        return (
            bool(places)
            and len(step[1]) == len(saved) + 1
            # The gradient of an operand that broadcasts is a sum over rows.
            and all(row_count(kernel.inputs[at]) == chain.rows.total for at in trained(form) if at in places)
            and all(self._latest_end.get(cell, -1) < chain.ends[0] for at, cell in saved.items() if at in places)
        )

    def _follow_wants(self, owners: dict[int, Chain], whole: set[Cell]) -> None:
        """Go back from the last step, and skip each that is row-wise and wanted by nothing but a few chains."""
        wants: dict[Cell, set[Chain]] = {}
        for at in reversed(range(len(self.steps))):
            kernel, sources, _, results = step = self.steps[at]
            if at in self._ends and kernel.role == "forward":
                wants.setdefault(sources[0], set()).add(self._ends[at])
                continue
            chains = {owners[at]} if at in owners else set()
            if not chains and results and results[0] in wants and results[0] not in whole and row_operands(kernel):
                chains = self._skip(at, wants[results[0]])
            places, count = (row_operands(primal(kernel)), row_count(primal(kernel).outputs[0])) if chains else ((), 0)
            for place, cell in operands(step).items() if chains else enumerate(sources):
                if place in places and row_count(cell.aval) == count:
                    wants.setdefault(cell, set()).update(chains)
                else:
                    whole.add(cell)

    def _skip(self, at: int, chains: set[Chain]) -> set[Chain]:
        """The chains that take over a step, which is all or none of those that want it."""
        kernel = self.steps[at][0]
        total, counts = row_count(kernel.outputs[0]), {chain.rows: chain.count for chain in chains}
        if len(chains) > MAX_SLICES or sum(counts.values()) > MAX_SHARE * total:
            return set()
        self.skipped.add(at)
        for chain in chains:
            chain.forward.add(at)
            chain.saving += _multiplications(kernel) * (total - chain.count)
        return chains

    def _share(self, chain: Chain) -> None:
        """Let a pullback's chain serve the views too, unless it takes rows from something that depends on them."""
        last = max((self._latest_end.get(cell, -1) for cell, _ in self.sources(chain)), default=-1)
        for views in self.chains:
            is_alike = not views.backward and views.rows == chain.rows and not views.forward.isdisjoint(chain.forward)
            if is_alike and last < views.ends[0] < chain.ends[0]:
                chain.ends += views.ends
                chain.forward |= views.forward
                self.chains.remove(views)
                return


def rows_shape(operand: Cell, kernel: Kernel) -> tuple[int, ...]:
    """The shape that an operand's rows have in a kernel, once they are broadcast."""
    result = kernel.outputs[0]
    return (operand.aval if row_count(operand.aval) == row_count(result) else result).shape[:-1]
