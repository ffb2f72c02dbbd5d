"""The pass: for each wide head, steps that never make its logits, if every use of them allows that."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence

import jax

from ... import stats
from ...ir.forms import AlongClasses, Nested, Normalizing, Product, Pullback
from ...ir.graph import Graph, Step, in_order, needed_by
from ...ir.kernel import Kernel
from ...ir.value import Aval, Cell
from ..interface import Pass, Rewritten
from .matching import Match, Obstacle, needs_whole

# Smaller logits stay in the processor's cache, and their loops would take longer to compile than they save.
MIN_CLASSES, MIN_ELEMENTS = 4096, 1 << 22
NAME = "tiled_loss"


def _is_wide(aval: Aval, axis: int) -> bool:
    return aval.size >= MIN_ELEMENTS and aval.shape[axis] >= MIN_CLASSES and aval.dtype.kind in "fV"


def _is_head(kernel: Kernel, classes: Collection[int]) -> bool:
    """Whether it is a product with as many columns as some loss has classes. That leaves out other wide layers."""
    return type(kernel.form) is Product and kernel.outputs[0].shape[-1] in classes and _is_wide(kernel.outputs[0], -1)


def _reducers(kernels: Iterable[Kernel]) -> Iterator[tuple[Kernel, Aval, int]]:
    """Each kernel that works along an axis as a loss does, its input and that axis. Pullbacks and bodies count."""
    for given in kernels:
        kernel = given.form.derivative.kernel if type(given.form) is Pullback else given
        if isinstance(kernel.form, AlongClasses | Normalizing):
            yield kernel, kernel.inputs[0], kernel.form.axis
        elif isinstance(kernel.form, Nested):
            yield from _reducers(kernel.form.kernels)


def _classes(steps: Sequence[Step]) -> set[int]:
    sizes = {aval.shape[axis] for _, aval, axis in _reducers({step[0] for step in steps}) if aval.shape}
    return {size for size in sizes if size >= MIN_CLASSES}


def _holds_logits(kernel: Kernel, classes: Collection[int]) -> bool:
    """Whether a nested body makes or takes what could be logits."""
    if type(kernel.form) is not Nested:
        return False
    is_given = any(len(x.shape) > 1 and x.shape[-1] in classes and _is_wide(x, -1) for x in kernel.inputs)
    return is_given or any(_is_head(inner, classes) or _holds_logits(inner, classes) for inner in kernel.form.kernels)


def _opened(steps: Sequence[Step], classes: Collection[int]) -> Iterator[Step]:
    """The steps, with each nested body that has logits in it laid out."""
    for step in steps:
        if type(form := step[0].form) is Nested and _holds_logits(step[0], classes):
            yield from _opened(form.steps(step), classes)
        else:
            yield step


def _tiled(steps: list[Step], head: Step, outputs: Collection[Cell]) -> tuple[list[Step], list[Step], int] | None:
    """The steps without this head's logits, those that would make the logits among the outputs, and the bytes saved.

    None if nothing reduces the logits, as in an ordinary wide layer.
    """
    at = next(at for at, step in enumerate(steps) if step is head)
    match = Match(steps, at, {cell: step for step in steps for cell in step[3]})
    if not match.uses():
        return None
    if not match.slopes.isdisjoint(outputs):
        raise Obstacle("the script keeps the gradient of the logits")
    gone = match.slopes.union(match.logits)
    for step in steps[at:]:
        if id(step) not in match.dropped and not gone.isdisjoint(step[1]):
            raise needs_whole(step[0], "logits" if match.slopes.isdisjoint(step[1]) else "gradient of the logits")
    makers = [step for step in steps if step is match.flipping or (step[3] and step[3][0] in match.logits)]
    held = needed_by(makers, [cell for cell in match.logits if cell in outputs])
    if held and match.flipping is not None and match.flipping[3][0] in outputs:
        held = held[1:]
    # A matrix that trains is about to be replaced, and held logits keep the old one.
    saved = sum(cell.aval.nbytes for cell in gone) - (head[1][1].aval.nbytes if held and match.trains_matrix else 0)
    return in_order(steps, match.new, match.dropped), held, saved


class _Plan:
    """A structure in which something reduces one of these numbers of `classes`."""

    def __init__(self, classes: set[int]) -> None:
        self._classes, self._obstacle = classes, ""

    def bind(self, graph: Graph) -> Rewritten | None:
        """See `Plan`."""
        steps, deferred, outputs = list(_opened(graph.steps, self._classes)), list[Step](), set(graph.outputs.values())
        changed, self._obstacle = False, ""
        for head in [step for step in steps if _is_head(step[0], self._classes)]:
            try:
                if (found := _tiled(steps, head, outputs)) is not None:
                    _check_deferral(graph, found[1], found[2])
                    # Two heads may share a transposition.
                    deferred += [step for step in found[1] if not any(step is other for other in deferred)]
                    steps, changed = found[0], True
            except Obstacle as obstacle:
                self._obstacle = str(obstacle)
        _report(steps, self._obstacle)
        if not changed:
            return None
        if deferred:
            stats.remark("deferred_outputs", "logits that are held were not computed, since nothing had read them")
        return Rewritten(graph.with_steps(steps, deferred), functools.partial(graph.defer, deferred))

    def give_up(self, error: Exception) -> None:
        """See `Plan`."""
        summary = str(error).strip().partition("\n")[0]
        stats.remark(NAME, f"a loss took its input whole from here on: its tiled program could not be made ({summary})")

    def obstacle(self) -> str:
        """See `Plan`."""
        return self._obstacle


def _check_deferral(graph: Graph, held: Sequence[Step], saved: int) -> None:
    made = {cell for step in held for cell in step[3]}
    if held and (graph.deferred is None or not made.isdisjoint(graph.held)):
        raise Obstacle("work that is still pending needs the logits whole")
    if held and jax.process_count() > 1:
        raise Obstacle("the script holds the logits, and one process could not compute them later without the others")
    if saved < 0:
        raise Obstacle("the script holds the logits, and keeping the old weights for them would take more memory")


def _report(steps: Sequence[Step], obstacle: str) -> None:
    if not stats.listeners:
        return
    kernels, texts = dict.fromkeys(step[0] for step in steps), []
    for kernel in kernels:
        if kernel.name.startswith("tiled_") and kernel.role == "forward":
            texts.append(f"`{kernel.name.removeprefix('tiled_')}` at {kernel.origin} ran in tiles")
    reason = obstacle or "its input is not the result of `linear`, `mm` or `@` in the same program"
    for loss, aval, axis in _reducers(kernels):
        if aval.shape and _is_wide(aval, axis):
            texts.append(f"`{loss.name}` at {loss.origin} took its {aval} input whole: {reason}")
    for text in dict.fromkeys(texts):
        stats.remark(NAME, text)


def _plan(graph: Graph) -> _Plan | None:
    classes = _classes(graph.steps)
    return _Plan(classes) if classes else None


def _nested(steps: Sequence[Step], outputs: Sequence[Cell]) -> Sequence[Step] | None:
    """Logits among the outputs are still made. JAX drops them if its caller does."""
    classes = _classes(steps)
    heads = [step for step in steps if _is_head(step[0], classes)]
    if not heads or jax.device_count() > 1 or not jax.sharding.get_abstract_mesh().empty:
        return None
    steps, obstacle = list(steps), ""
    for head in heads:
        try:
            if (found := _tiled(steps, head, set(outputs))) is not None:
                again = {id(step) for step in found[0]}
                steps = [*found[0], *(step for step in found[1] if id(step) not in again)]
        except Obstacle as error:
            obstacle = str(error)
    _report(steps, obstacle)
    return steps


PASS = Pass(NAME, plan=_plan, nested=_nested, saves_memory=True, skips_values=True)
