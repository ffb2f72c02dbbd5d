"""Following logits through a graph, from their heads to their uses.

Logits are described, never made: by what has been done to each, and by which of the head's rows lie where. A view of
them becomes the same view of the head's input. What else differs from row to row, as another head's input does,
becomes further columns of that input.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...ir.forms import (
    AlongClasses,
    Barrier,
    Joining,
    Normalizing,
    OrderedProduct,
    Pointwise,
    Product,
    RowWise,
    Selecting,
    Split,
    Strided,
)
from ...ir.graph import Step
from ...ir.kernel import Kernel
from ...ir.value import Aval, Cell, Value, aval_of
from .fusing import Stage, fused
from .rows import joiner, packer, selector, zeros

# The forms whose results are logits again.
PASSES_ON = Pointwise | Normalizing | Strided | Split | Selecting | Joining


class Obstacle(Exception):
    """Why a head must stay as it is."""


def needs_whole(kernel: Kernel, what: str = "logits") -> Obstacle:
    """The obstacle that a kernel is."""
    return Obstacle(f"`{kernel.name}` at {kernel.origin} needs the {what} whole")


@dataclass(eq=False)
class Link:
    """A stage with its shared operands and its numbers, and the stages that lead up to it."""

    stage: Stage
    operands: Sequence[Cell]
    numbers: Sequence[Any]
    earlier: tuple[Link, ...] = ()

    @property
    def chain(self) -> tuple[Link, ...]:
        """All the stages, each after those whose logits it takes."""
        return (*self.earlier, self)

    @property
    def since_normalizing(self) -> Sequence[Link] | None:
        """The stages after a log-softmax, if there is one."""
        at = next((at for at, link in enumerate(self.chain) if link.stage.normalizes), None)
        return None if at is None else self.chain[at + 1 :]


class Logits(NamedTuple):
    """`rows` has the number of a row of `source` at each place but along `axis`, which has the first `classes`.

    `hidden()` has those rows themselves, each of the type `row`.
    """

    link: Link
    source: Any
    rows: np.ndarray
    axis: int
    classes: int
    row: Aval
    hidden: Callable[[], Cell]

    @property
    def hidden_type(self) -> Aval:
        """The type of `hidden()`."""
        return aval_of((*self.rows.shape, *self.row.shape), self.row.dtype)

    def layout(self) -> tuple[Any, ...]:
        """Equal for logits that have the same rows in the same places."""
        return self.source, self.axis, self.classes, self.rows.shape, self.rows.tobytes()

    def key(self) -> tuple[Any, ...]:
        """Equal for the same logits."""
        return self.link, *self.layout()

    def values(self) -> tuple[Any, ...]:
        """Equal for logits that differ only in their derivatives."""
        links = [link for link in self.link.chain if link.operands or not getattr(link.stage.kernel.form, "copies", 0)]
        return *((link.stage, list(link.operands), list(link.numbers)) for link in links), *self.layout()


class Junction(NamedTuple):
    """A call whose `result` has other rows than its operands. `mover` makes them from the operands at `moved`."""

    kernel: Kernel
    numbers: Sequence[Any]
    operands: Sequence[Logits | Cell]
    result: Logits
    mover: Kernel
    moved: Sequence[int]


@dataclass
class Use:
    """The `op` as a fused call, the cells that it must fill, and its residuals under each mask that a pullback has."""

    op: Kernel
    link: Link
    kernel: Kernel
    sources: list[Cell]
    numbers: list[Any]
    results: list[Sequence[Cell]] = field(default_factory=list)
    residuals: dict[tuple[bool, ...], list[Cell]] = field(default_factory=dict)


def product_of(kernel: Kernel) -> OrderedProduct | None:
    """How the kernel multiplies rows by a matrix, if it does."""
    form = kernel.form
    if isinstance(form, Product):
        return OrderedProduct(form.axes, tuple(range(len(kernel.inputs))))
    return form.product if isinstance(form, RowWise) else form if isinstance(form, OrderedProduct) else None


def new_cells(avals: Sequence[Aval]) -> list[Cell]:
    """Cells for a new step to fill."""
    return [Value(aval).cell for aval in avals]


def rows_of(operand: Logits | Cell) -> Cell:
    """What a junction's mover takes for this operand."""
    return operand.hidden() if isinstance(operand, Logits) else operand


def _transposes(step: Step) -> bool:
    kernel, form = step[0], step[0].form
    if not isinstance(form, Strided) or kernel.numbers:
        return False
    shape = kernel.outputs[0].shape
    return (kernel.inputs[0].shape, form.strides) == (shape[::-1], (1, shape[0]))


def _numbered(shape: Sequence[int]) -> np.ndarray:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def _in_rows(logits: Logits, kernel: Kernel, form: Strided, offset: int) -> tuple[int, Any, Any, int]:
    """A view's axis of classes, and its shape, strides and offset without them. Its rows must start at class 0."""
    inner = math.prod(logits.rows.shape[logits.axis :])
    block, dims = inner * logits.classes, list(zip(kernel.outputs[0].shape, form.strides, strict=True))
    classes = max([size for size, stride in dims if stride == inner], default=0)
    least = 2 if logits.link.since_normalizing is None else logits.classes
    if not least <= classes <= logits.classes or not kernel.outputs[0].size:
        raise needs_whole(kernel)
    del dims[axis := dims.index((classes, inner))]
    if offset % block + sum((size - 1) * (stride % block) for size, stride in dims) >= inner:
        raise needs_whole(kernel)
    *strides, offset = (step // block * inner + step % block for step in (*(x for _, x in dims), offset))
    return axis, tuple(size for size, _ in dims), tuple(strides), offset


class Follower:
    """`new` are the steps to add. `flips` has, for a head's link, the step that transposed its matrix."""

    def __init__(self, makers: Mapping[Cell, Step]) -> None:
        self._makers = makers
        self.new: list[Step] = []
        self.logits: dict[Cell, Logits] = {}
        self.flips: dict[Link, Step] = {}
        self.uses: dict[Any, Use] = {}
        self._links: list[Link] = []
        self._junctions: list[Junction] = []

    def _emit(self, kernel: Kernel, sources: Sequence[Cell], numbers: Sequence[Any] = ()) -> list[Cell]:
        self.new.append((kernel, sources, numbers, results := new_cells(kernel.outputs)))
        return results

    def _plain(self, cell: Cell) -> Cell:
        """The cell that this one is a barrier's copy of, or itself."""
        maker = self._makers.get(cell)
        is_copy = maker is not None and type(maker[0].form) is Barrier
        return self._plain(maker[1][maker[3].index(cell)]) if maker and is_copy else cell

    def _begin(self, head: Step) -> None:
        kernel, sources, numbers, (result,) = head
        product = product_of(kernel)
        assert product is not None
        order = product.order
        hidden, matrix, *others = (sources[at] for at in order)
        view = self._makers.get(matrix)
        flip = view if view is not None and _transposes(view) else None
        stage = Stage(kernel, (), order[:1], order[1:], product.axes, flip is not None)
        link = Link(stage, [flip[1][0] if flip else matrix, *others], numbers)
        if flip:
            self.flips[link] = flip
        (*shape, classes), row = result.aval.shape, aval_of(hidden.aval.shape[-1:], hidden.aval.dtype)
        self.logits[result] = Logits(link, hidden, _numbered(shape), len(shape), classes, row, lambda: hidden)

    def _moved(self, logits: Logits, kernel: Kernel, numbers: Sequence[Any]) -> tuple[list[Logits], Kernel, Any]:
        """The results of a view or a split, and the kernel and numbers that do the same to the head's rows."""
        form, whole, (width,) = kernel.form, logits.hidden_type, logits.row.shape
        if isinstance(form, Split):
            if form.axis == logits.axis:
                raise needs_whole(kernel)
            along = form.axis - (form.axis > logits.axis)
            mover, numbers, squeezes = form.again(whole, along), (), len(kernel.outputs[0].shape) == logits.rows.ndim
            sizes = [1 if squeezes else aval.shape[form.axis] for aval in kernel.outputs]
            parts = np.split(logits.rows, np.cumsum(sizes)[:-1], along)
            parts = [part.squeeze(along) for part in parts] if squeezes else parts
            axis = logits.axis - (squeezes and form.axis < logits.axis)
        else:
            assert isinstance(form, Strided)
            axis, shape, strides, offset = _in_rows(logits, kernel, form, numbers[0] if numbers else 0)
            flat = np.ascontiguousarray(logits.rows).reshape(-1)[offset:]
            parts = [np.lib.stride_tricks.as_strided(flat, shape, [stride * flat.itemsize for stride in strides])]
            wide = (*(stride * width for stride in strides), 1)
            mover, numbers = form.again(whole, (*shape, width), wide, offset * width)
        made = functools.cache(lambda: self._emit(mover, [logits.hidden()], numbers))
        logits = logits._replace(axis=axis, classes=kernel.outputs[0].shape[axis])
        found = [logits._replace(rows=part, hidden=lambda at=at: made()[at]) for at, part in enumerate(parts)]  # type: ignore[misc]
        return found, mover, numbers

    def _stage(self, kernel: Kernel, operands: Mapping[int, Logits | Cell]) -> Stage:
        """How a pointwise kernel or a log-softmax takes its operands."""
        parts = {at: x for at, x in sorted(operands.items()) if isinstance(x, Logits)}
        first, result = next(iter(parts.values())), kernel.outputs[0]
        is_normalized = any(x.link.since_normalizing is not None for x in parts.values())
        normalizes, links = isinstance(kernel.form, Normalizing), [one for x in parts.values() for one in x.link.chain]
        by_row, axes = list[int](), dict[int, int | None]()
        for at, aval in enumerate(kernel.inputs):
            shape = (1,) * (len(result.shape) - len(aval.shape)) + aval.shape
            if at in parts:
                fits = aval.shape == result.shape and parts[at].axis == first.axis
            elif aval.size == 1:
                fits, axes[at] = True, None
            elif shape[first.axis] == 1:
                fits, by_row = not is_normalized, [*by_row, at]
            else:
                fits, axes[at] = not is_normalized and aval.size == shape[first.axis], 0
            if not fits:
                raise needs_whole(kernel)
        if (
            len(kernel.outputs) > 1
            or result.dtype.kind not in "fV"
            or len(set(links)) < len(links)
            or (is_normalized and (normalizes or len(parts) > 1))
            or (normalizes and kernel.form != (first.axis,))
        ):
            raise needs_whole(kernel)
        return Stage(kernel, tuple(parts), tuple(by_row), tuple(axes), tuple(axes.values()), normalizes=normalizes)

    def _is_same(self, one: Logits | Cell, other: Logits | Cell) -> bool:
        if isinstance(one, Logits) or isinstance(other, Logits):
            return isinstance(one, Logits) and isinstance(other, Logits) and one.key() == other.key()
        return self._plain(one) is self._plain(other)

    def _after(self, kernel: Kernel, given: Mapping[int, Logits | Cell], numbers: Sequence[Any]) -> Logits | Junction:
        """What comes of a call that is not a view. A pullback may not have been `given` all its operands."""
        met = [
            one
            for one in self._junctions
            if (one.kernel, list(one.numbers)) == (kernel, list(numbers))
            and all(self._is_same(x, one.operands[at]) for at, x in given.items())
        ]
        if len(met) > 1:
            raise needs_whole(kernel)
        if met:
            return met[0]
        if isinstance(kernel.form, Pointwise | Normalizing):
            stage = self._stage(kernel, given)
            if len(stage.places) == 1 and not stage.by_row:
                return self._linked(stage, given, numbers)
            # The call itself is not in the graph, so nothing that follows it has saved a value for its pullback.
            absent = {at: self._emit(zeros(kernel.inputs[at]), ())[0] for at in stage.by_row if at not in given}
            given = {**given, **absent}
        if len(given) < len(kernel.inputs):
            raise needs_whole(kernel)
        operands: list[Any] = [given[at] for at in sorted(given)]
        if isinstance(kernel.form, Selecting):
            like, mover, moved = self._selected(kernel, kernel.form, operands)
        elif isinstance(kernel.form, Joining):
            like, mover, moved = self._joined(kernel, kernel.form, operands)
        else:
            like, mover, moved = self._packed(stage, operands, numbers)
        taken, (made,) = [operands[at] for at in moved], mover.outputs
        result = like._replace(
            source=(mover, *(x.layout() if isinstance(x, Logits) else self._plain(x) for x in taken)),
            rows=_numbered(made.shape[:-1]),
            row=aval_of(made.shape[-1:], made.dtype),
            hidden=functools.cache(lambda: self._emit(mover, list(map(rows_of, taken)))[0]),
        )
        self._junctions.append(Junction(kernel, numbers, operands, result, mover, moved))
        return self._junctions[-1]

    def _linked(self, stage: Stage, given: Mapping[int, Any], numbers: Sequence[Any]) -> Logits:
        """The result of a stage that does the same to every row."""
        logits = given[stage.places[0]]
        alike = [
            link
            for link in self._links
            if (link.earlier, link.stage, list(link.numbers)) == (logits.link.chain, stage, list(numbers))
            and all(self._is_same(given.get(at, x), x) for at, x in zip(stage.shared, link.operands, strict=True))
        ]
        if not alike and given.keys() >= set(stage.shared):
            alike = [Link(stage, [given[at] for at in stage.shared], numbers, logits.link.chain)]
            self._links += alike
        if len(alike) != 1:
            raise needs_whole(stage.kernel)
        return logits._replace(link=alike[0])

    @staticmethod
    def _packed(stage: Stage, operands: Sequence[Any], numbers: Sequence[Any]) -> tuple[Logits, Kernel, Sequence[int]]:
        parts = [operands[at] for at in stage.places]
        earlier = tuple(link for part in parts for link in part.link.chain)
        link = Link(stage, [operands[at] for at in stage.shared], numbers, earlier)
        rows, by_row = tuple(x.hidden_type for x in parts), tuple(operands[at].aval for at in stage.by_row)
        doubles = any(x.dtype == np.float64 for x in (*rows, *by_row, *stage.kernel.outputs))
        mover = packer(rows, by_row, parts[0].axis, np.dtype(np.float64 if doubles else np.float32))
        return parts[0]._replace(link=link), mover, (*stage.places, *stage.by_row)

    @staticmethod
    def _selected(kernel: Kernel, form: Selecting, operands: Sequence[Any]) -> tuple[Logits, Kernel, Sequence[int]]:
        logits, result = operands[0], kernel.outputs[0]
        if not (isinstance(logits, Logits) and form.span <= logits.axis == logits.rows.ndim and result.size):
            raise needs_whole(kernel)
        return logits._replace(axis=len(result.shape) - 1), selector(kernel, logits.hidden_type), range(len(operands))

    def _joined(self, kernel: Kernel, form: Joining, parts: Sequence[Any]) -> tuple[Logits, Kernel, Sequence[int]]:
        """The parts may come from several calls of one head. The first call then stands for all."""

        def treatment(x: Logits) -> list[Any]:
            links = [
                (one.stage._replace(kernel=one.stage.kernel.function), [*map(self._plain, one.operands), *one.numbers])
                for one in x.link.chain
            ]
            return [x.axis, x.row, links]

        first = parts[0]
        if not all(isinstance(x, Logits) and treatment(x) == treatment(first) for x in parts) or form == (first.axis,):
            raise needs_whole(kernel)
        mover = joiner(tuple(x.hidden_type for x in parts), form.axis - (form.axis > first.axis))
        return first, mover, range(len(parts))

    def _use(self, logits: Logits, kernel: Kernel, others: Sequence[Cell], numbers: Sequence[Any]) -> Use:
        form, since = kernel.form, logits.link.since_normalizing
        assert isinstance(form, AlongClasses)
        is_affine = all(link.stage.kernel.form.affine for link in since or ())
        fits = since is None or (form.normalized and (is_affine or not form.averages))
        if not (fits and form.tiles) or form.axis != logits.axis or len(others) + 1 != len(kernel.inputs):
            raise needs_whole(kernel)
        if form.averages and since is None and any(x.stage.places and x.stage.by_row for x in logits.link.chain):
            # A softmax by hand, whose maximum, total and gradient would each go over the logits again.
            raise Obstacle(f"`{kernel.name}` at {kernel.origin} would be slower in tiles, unlike `logsumexp`")
        key = (logits.key(), kernel, *map(self._plain, others), *numbers)
        if key not in self.uses:
            chain = logits.link.chain
            made = fused(tuple(link.stage for link in chain), kernel, logits.hidden_type, logits.axis)
            sources = [logits.hidden(), *(cell for link in chain for cell in link.operands), *others]
            every = [*(x for link in chain for x in link.numbers), *numbers]
            self.uses[key] = Use(kernel, logits.link, made, sources, every)
        return self.uses[key]

    def _forward(self, step: Step) -> None:
        kernel, sources, numbers, results = step
        places = [at for at, cell in enumerate(sources) if cell in self.logits]
        logits, form = self.logits[sources[places[0]]], kernel.form
        if isinstance(form, Barrier):
            self.logits.update({results[at]: self.logits[sources[at]] for at in places})
            if rest := [at for at in range(len(sources)) if at not in places]:
                barrier = form.again(tuple(sources[at].aval for at in rest))
                self.new.append((barrier, [sources[at] for at in rest], (), [results[at] for at in rest]))
        elif isinstance(form, Pointwise) and form.copies and len(places) > 1:
            if logits.values() != (other := self.logits[sources[-1]]).values():
                raise needs_whole(kernel)
            self.logits[results[0]] = other
        elif isinstance(form, Strided | Split):
            self.logits.update(zip(results, self._moved(logits, kernel, numbers)[0], strict=True))
        elif isinstance(form, PASSES_ON):
            after = self._after(kernel, {at: self.logits.get(cell, cell) for at, cell in enumerate(sources)}, numbers)
            self.logits[results[0]] = after.result if isinstance(after, Junction) else after
        elif isinstance(form, AlongClasses) and places == [0]:
            self._use(logits, kernel, sources[1:], numbers).results.append(results)
        else:
            raise needs_whole(kernel)
