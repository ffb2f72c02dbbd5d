"""The steps that take the place of those that touch some heads' logits, or the gradient of those.

The gradient is followed from a head's pullback to the pullbacks of the logits' uses, each of which becomes the pullback
of a fused kernel.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...ir.derivative import derivative
from ...ir.forms import AlongClasses, Joining, Pointwise, Pullback, Split, Strided
from ...ir.graph import Step
from ...ir.value import Cell
from .following import PASSES_ON, Follower, Junction, Link, Logits, Obstacle, Use, needs_whole, new_cells, rows_of
from .rows import summer

# Gradients by what they are for: None for the rows, and otherwise a link and one of its operands.
_Operand = tuple[Link, int] | None
_Gradients = dict[_Operand, Cell]


class _Request(NamedTuple):
    """A use's pullback, and the gradients that it must give. Heads that meet ask for theirs one after the other."""

    use: Use
    present: tuple[bool, ...]
    cotangents: Sequence[Cell]
    gradients: _Gradients


def _saved(step: Step, form: Pullback) -> tuple[dict[int, Cell], Sequence[Cell]]:
    """A pullback's saved operands by place, and its cotangents."""
    return dict(zip(form.derivative.needs, step[1], strict=False)), step[1][len(step[1]) - sum(form.present) :]


def _operands(use: Use) -> list[_Operand]:
    """What the first of a fused call's sources are."""
    return [None, *((link, at) for link in use.link.chain for at in range(len(link.operands)))]


class Match(Follower):
    """Heads whose logits meet. The steps `dropped`, by id, made the `logits` or their `slopes`, or used them."""

    def __init__(self, steps: Sequence[Step], heads: Sequence[Step], makers: Mapping[Cell, Step]) -> None:
        super().__init__(makers)
        self.dropped: dict[int, Step] = {id(head): head for head in heads}
        self.slopes: set[Cell] = set()
        self.trained_matrices: set[Cell] = set()
        # Whether a stage's other operand has a gradient, which now comes from the head's input and so maybe later.
        self.delays_gradients = False
        self._requests: dict[tuple[int, int], _Request] = {}
        for head in heads:
            self._begin(head)
        for step in steps:
            form = step[0].form
            if type(form) is Pullback:
                alike = [head for head in heads if head[0] is form.derivative.kernel]
                if alike and self._is_ours(step[1][-1]):
                    self._pull_one_of(alike, step, form)
            elif not self.logits.keys().isdisjoint(step[1]):
                self._forward(step)
                self.dropped[id(step)] = step
        for request in self._requests.values():
            self._answer(request)
        for use in self.uses.values():
            self._finish(use)

    def _behind(self, slope: Cell) -> Iterator[Step]:
        """The steps that a gradient of logits comes through."""
        waiting = [slope]
        while waiting:
            if (step := self._makers.get(waiting.pop())) is not None:
                yield step
                form = step[0].form
                if form == Pointwise(affine=True, adds=True):
                    waiting += step[1]
                elif isinstance(form, Pullback) and isinstance(form.derivative.kernel.form, PASSES_ON):
                    waiting += _saved(step, form)[1]

    def _is_ours(self, slope: Cell) -> bool:
        """Whether a gradient is that of these heads' logits, and not of another call's of the same kernel."""
        return any(not self.logits.keys().isdisjoint(step[1]) for step in self._behind(slope))

    def _pull_one_of(self, heads: Sequence[Step], step: Step, form: Pullback) -> None:
        """A pullback does not say which call of its kernel it belongs to. The way of its gradient fits only that."""
        try:
            self._pull_head(heads[0], step, form)
        except Obstacle:
            if len(heads) == 1:
                raise
            self._pull_one_of(heads[1:], step, form)

    def _pull_head(self, head: Step, step: Step, form: Pullback) -> None:
        (saved, (slope,)), root = _saved(step, form), self.logits[head[3][0]]
        link, flip = root.link, self.flips.get(root.link)
        if any(self._stored(cell, flip) is not self._stored(head[1][at], flip) for at, cell in saved.items()):
            raise needs_whole(step[0], "gradient of the logits")
        places = [at for at, trainable in enumerate(form.derivative.mask) if trainable]
        wanted = [(link, link.stage.shared.index(at)) if at in link.stage.shared else None for at in places]
        found = self._pull(slope, root, wanted)
        if (link, 0) in wanted:
            self.trained_matrices.add(link.operands[0])
        for operand, result in zip(wanted, step[3], strict=True):
            kernel = flip[0] if flip and operand == (link, 0) else summer(result.aval, 1)
            self.new.append((kernel, [found[operand]], (), [result]))
        self.dropped[id(step)] = step

    def _stored(self, operand: Cell, flip: Step | None) -> Cell:
        """What an operand of a head comes from. A transposed matrix may have been made twice."""
        view = self._makers.get(operand := self._plain(operand))
        return self._plain(view[1][0]) if view and flip and view[0] is flip[0] else operand

    def _pull(self, slope: Cell, logits: Logits, wanted: Sequence[_Operand]) -> _Gradients:
        """The gradients that come of this gradient of these logits."""
        if (step := self._makers.get(slope)) is None:
            raise Obstacle("the gradient of the logits comes from an earlier program")
        kernel, sources, numbers, results = step
        self.slopes.add(slope)
        self.dropped[id(step)] = step
        if kernel.form == Pointwise(affine=True, adds=True) and kernel.inputs == kernel.outputs * 2:
            return self._summed([self._pull(part, logits, wanted) for part in sources])
        if not isinstance(form := kernel.form, Pullback):
            raise needs_whole(kernel, "gradient of the logits")
        primal, (saved, cotangents) = form.derivative.kernel, _saved(step, form)
        places = [at for at, trainable in enumerate(form.derivative.mask) if trainable]
        place, given = places[results.index(slope)], {at: self.logits.get(cell, cell) for at, cell in saved.items()}
        if not self._is_same(given.setdefault(place, logits), logits):
            raise Obstacle("a hook, `detach` or `.data` lies between the logits and their loss")
        if isinstance(primal.form, Strided | Split):
            parts, mover, numbers = self._moved(logits, primal, numbers)
            present = [part for part, flag in zip(parts, form.present, strict=True) if flag]
            each = [self._pull(x, part, wanted) for x, part in zip(cotangents, present, strict=True)]
            found = self._summed([{key: x for key, x in one.items() if key is not None} for one in each])
            if None in wanted:
                pullback = derivative(mover, (True,)).pullback(form.present, False)
                (found[None],) = self._emit(pullback, [one[None] for one in each], numbers)
            return found
        if isinstance(primal.form, PASSES_ON):
            after, others = self._after(primal, given, numbers), dict(zip(places, results, strict=True))
            del others[place]
            self.delays_gradients |= bool(others)
            if isinstance(after, Junction):
                return self._pull_junction(after, place, others, cotangents[0], wanted)
            return self._pull_stage(after, others, cotangents[0], wanted)
        if isinstance(primal.form, AlongClasses) and places == [0]:
            use = self._use(logits, primal, [cell for at, cell in saved.items() if at], numbers)
            request = self._requests.setdefault((id(step), id(use)), _Request(use, form.present, cotangents, {}))
            cells = new_cells([use.sources[_operands(use).index(operand)].aval for operand in wanted])
            return {key: request.gradients.setdefault(key, cell) for key, cell in zip(wanted, cells, strict=True)}
        raise needs_whole(kernel, "gradient of the logits")

    def _pull_stage(self, after: Logits, own: Mapping[int, Cell], slope: Cell, wanted: Any) -> _Gradients:
        """Also fills the cells for the gradients of the stage's `own` shared operands, which are given by place."""
        operands = {(after.link, after.link.stage.shared.index(at)): cell for at, cell in own.items()}
        found = self._pull(slope, after, [*wanted, *operands])
        self.new += [(summer(x.aval, 1), [found.pop(operand)], (), [x]) for operand, x in operands.items()]
        return found

    def _pull_junction(
        self, junction: Junction, place: int, others: Mapping[int, Cell], slope: Cell, wanted: Sequence[_Operand]
    ) -> _Gradients:
        """`others` are for the gradients of its other operands. Those of logits are pulled from their own heads."""
        kernel, _, operands, result, mover, moved = junction
        if type(kernel.form) is Joining and any(wanted):
            # A sweep gives the gradient of a weight for all its rows together, and not for each part.
            raise Obstacle(f"`{kernel.name}` at {kernel.origin} joins logits whose head is trained")
        shared = {at: cell for at, cell in others.items() if at not in moved}
        by_row = {at: cell for at, cell in others.items() if at in moved and not isinstance(operands[at], Logits)}
        self.slopes.update(cell for at, cell in others.items() if isinstance(operands[at], Logits))
        mask = tuple(at in by_row or (at == place and None in wanted) for at in moved)
        found = self._pull_stage(result, shared, slope, list(dict.fromkeys([*wanted, *[None] * any(mask)])))
        if any(mask):
            rule = derivative(mover, mask)
            sources = [*(rows_of(operands[moved[at]]) for at in rule.needs), found.pop(None)]
            chosen = [at for at, trainable in zip(moved, mask, strict=True) if trainable]
            made = dict(zip(chosen, self._emit(rule.pullback((True,), False), sources), strict=True))
            self.new += [(summer(x.aval, 1), [made[at]], (), [x]) for at, x in by_row.items()]
            found |= {None: made[place]} if None in wanted else {}
        return found

    def _summed(self, parts: Sequence[_Gradients]) -> _Gradients:
        if len(parts) == 1:
            return parts[0]
        return {
            key: self._emit(summer(x.aval, len(parts)), [one[key] for one in parts])[0] for key, x in parts[0].items()
        }

    def _answer(self, request: _Request) -> None:
        """Add the pullback of a use."""
        use, present, cotangents, gradients = request
        operands = _operands(use)
        mask = (*(operand in gradients for operand in operands), *[False] * (len(use.sources) - len(operands)))
        rule = derivative(use.kernel, mask, residuals=True)
        if mask not in use.residuals:
            use.residuals[mask] = new_cells(rule.forward.outputs[len(use.kernel.outputs) :])
        sources = [*(use.sources[at] for at in rule.needs), *use.residuals[mask], *cotangents]
        results = [gradients[operand] for operand in operands if operand in gradients]
        self.new.append((rule.pullback(present, True), sources, use.numbers, results))

    def _finish(self, use: Use) -> None:
        """Add the forward calls of a use. Those that a pullback needs also give its results."""
        calls = [(derivative(use.kernel, mask, residuals=True).forward, cells) for mask, cells in use.residuals.items()]
        for kernel, residuals in calls or [(use.kernel, [])]:
            results = new_cells(use.kernel.outputs)
            self.new.append((kernel, use.sources, use.numbers, [*results, *residuals]))
        for wanted in use.results:
            self.new += [(summer(x.aval, 1), [made], (), [x]) for x, made in zip(wanted, results, strict=True)]
