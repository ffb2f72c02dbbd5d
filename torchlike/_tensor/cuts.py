"""Where a tensor's history was cut, and which parameters lost their gradient there.

A tensor made by `detach()`, under `no_grad` and so on carries its cuts, and hands them to all that is computed from
it. A cut is a line of code with a bit mask of parameters, so it keeps no history and no value alive, and a loop that
cuts at the same line adds nothing new.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .history import Edge, KernelNode, Node, requires_grad
from .mode import mode
from .notes import Place, clock, here, place_of, user_frames
from .tensor import Tensor

# Masks stay short because bits are used again, by parameters this far apart in the order that cuts first met them.
_BITS = 1 << 14
_next_bit = itertools.count()

NO_LAYER, TRAINABLE_LAYER, FROZEN_LAYER = range(3)
DETACHING = ("detach()", "detach_()", ".data")
REENTRANT = "a reentrant checkpoint() of inputs that need no gradient"


class Cut(NamedTuple):
    """`how` history was dropped, and at which `places`: the cut itself first, then the lines that it took effect on.

    `of_weights` says that parameters were used as constants, as a teacher's are, and no activation lost its history.
    `feeds` is the kind of layer that the result went on to. `read_by` names the call that took it out of a tensor.
    `dead_term` says that the result became a term of a sum of losses, and a constant one.
    """

    how: str
    places: tuple[Place, ...]
    of_weights: bool = False
    feeds: int = NO_LAYER
    read_by: str = ""
    dead_term: bool = False


# The parameters behind each cut, as a mask. It is never edited, so that tensors can share it.
Cuts = dict[Cut, int]


def bit_of(leaf: Tensor) -> int:
    """A parameter's bit in masks. All plain tensors share the lowest."""
    if type(leaf) is Tensor:
        return 1
    try:
        return leaf._bit
    except AttributeError:
        bit = leaf._bit = 2 << next(_next_bit) % _BITS
        return bit


def _leaves_behind(root: Node) -> int:
    """The mask of the leaves below a node. Each node is visited once in its life, however many cuts there are."""
    waiting = [root]
    while waiting:
        node, count, mask = waiting[-1], len(waiting), 0
        # A node that backward has freed has done its work, so cutting it off starves nothing.
        if node._leaves is None and not (isinstance(node, KernelNode) and node._saved is None):
            for edge in node._edges:
                if type(edge) is not tuple:
                    mask |= 0 if edge is None else bit_of(edge)  # type: ignore[arg-type]
                elif edge[0]._leaves is None:
                    waiting.append(edge[0])
                else:
                    mask |= edge[0]._leaves
        if len(waiting) == count:
            if node._leaves is None:
                node._leaves = mask
            waiting.pop()
    return root._leaves or 0


def _history(tensor: Tensor) -> Edge:
    """Where the gradient of a tensor that requires grad would go."""
    owner = tensor if tensor._requires_grad or tensor._base is None else tensor._base
    return owner if owner._edge is None else owner._edge


def merged(first: Cuts | None, second: Cuts | None) -> Cuts | None:
    """The cuts of both. It is `first` itself if `second` adds nothing."""
    if not first or not second or first is second:
        return first or second
    result = first
    for cut, mask in second.items():
        known = first.get(cut, 0)
        if mask | known != known:
            result = dict(first) if result is first else result
            result[cut] = mask | known
    return result


def detached(tensor: Tensor, how: str) -> Cuts | None:
    """The cuts of a copy or alias of the tensor that has no history."""
    if not requires_grad(tensor):
        return tensor._cuts
    edge = _history(tensor)
    mask = bit_of(edge) if isinstance(edge, Tensor) else _leaves_behind(edge[0])
    return merged(tensor._cuts, {Cut(how, (here(),), isinstance(edge, Tensor)): mask}) if mask else tensor._cuts


def _inside(switch: Cut) -> Cut:
    """The cut of an activation that has entered a block without history."""
    start, inner = switch.places[-1], here()
    outer = (f for f in user_frames() if (f.f_code.co_filename, f.f_code.co_name) == (start.file, start.function))
    places = [*switch.places, *map(place_of, itertools.islice(outer, 1)), inner]
    return Cut(switch.how, tuple(dict.fromkeys(places)))


def carried(operands: Sequence[Tensor]) -> Cuts | None:
    """The cuts of what is computed from these operands in the present grad mode."""
    switch: Any = None if mode.grad else mode.switch
    cuts, weights, feeds = None, 0, NO_LAYER
    for tensor in operands:
        if tensor._cuts is not None and tensor._cuts is not cuts:
            cuts = tensor._cuts if cuts is None else merged(cuts, tensor._cuts)
        if not requires_grad(tensor):
            if tensor._storage.weight and tensor._cuts is None:
                feeds = FROZEN_LAYER
        elif switch is None:
            if tensor._storage.weight:
                feeds = feeds or TRAINABLE_LAYER
        elif isinstance(edge := _history(tensor), Tensor):
            weights |= bit_of(edge)
        elif mask := _leaves_behind(edge[0]):
            cuts = merged(cuts, {_inside(switch): mask})
    if feeds and cuts and any(cut.feeds < feeds for cut in cuts):
        earlier, cuts = cuts, {}
        for cut, mask in earlier.items():
            cut = cut._replace(feeds=max(feeds, cut.feeds))
            cuts[cut] = cuts.get(cut, 0) | mask
    return merged(cuts, {switch: weights}) if weights else cuts


def dead_terms(terms: Sequence[Tensor]) -> Cuts | None:
    """The cuts by which a loss taken through a frozen layer is a constant, as it is added to a loss with history."""
    if len(terms) != 2 or terms[0]._layout.numel != 1 or terms[1]._layout.numel != 1:
        return None
    dead, live = sorted(terms, key=requires_grad)
    if not mode.grad or requires_grad(dead) or not requires_grad(live):
        return None
    return {
        cut._replace(dead_term=True): mask
        for cut, mask in (dead._cuts or {}).items()
        if cut.feeds == FROZEN_LAYER and not cut.of_weights and not cut.read_by
    }


def carry_into(target: Tensor, *sources: Tensor) -> None:
    """Note an in-place write. A weight that is updated without history has not been cut off from anything."""
    if not target._storage.weight and not (target._requires_grad and target._edge is None):
        target._cuts = carried(sources)
        if target._base is not None:
            target._base._cuts = merged(target._base._cuts, target._cuts)


class _Reads:
    """The cuts of values that have left their tensors since the last backward pass, as numbers or NumPy arrays.

    Python and NumPy cannot be followed, so the next tensor that is made from data is taken to be their result.
    """

    def __init__(self) -> None:
        self.recent: dict[Cut, tuple[int, int]] = {}
        self.unclaimed: Cuts = {}

    def note(self, tensor: Tensor, how: str) -> None:
        """Note that a tensor with history or cuts is being read."""
        if not tensor._dtype.is_floating_point:
            return
        if requires_grad(tensor):
            edge = _history(tensor)
            mask = 0 if isinstance(edge, Tensor) else _leaves_behind(edge[0])
            found = {Cut(how, (), read_by=how): mask} if mask else {}
        else:
            found = {cut: mask for cut, mask in (tensor._cuts or {}).items() if not cut.of_weights and not cut.read_by}
        for cut, mask in found.items():
            cut = Cut(cut.how, tuple(dict.fromkeys([*cut.places, here()])), read_by=how)
            self.recent[cut] = self.recent.get(cut, (0, 0))[0] | mask, next(clock)
            self.unclaimed[cut] = self.unclaimed.get(cut, 0) | mask

    def claim(self, tensor: Tensor, data: Any) -> Tensor:
        """Hand the unclaimed cuts to a tensor that was just made from this data, and return it."""
        if self.unclaimed and tensor._dtype.is_floating_point:
            cuts, self.unclaimed = self.unclaimed, {}
            if hasattr(data, "__array__"):
                cuts = {cut: mask for cut, mask in cuts.items() if cut.read_by != ".item()"}
            tensor._cuts = None if mode.loading else cuts or None
        return tensor

    def forget(self) -> None:
        """Start a new training step, or a new set-up."""
        self.recent, self.unclaimed = {}, {}


reads = _Reads()


def by_likelihood(cuts: Sequence[Cut]) -> list[Cut]:
    """The cuts, with the likeliest mistake first. A read is often only logging."""
    return sorted(cuts, key=lambda cut: (cut.of_weights, bool(cut.read_by), cut.read_by == ".item()", -cut.feeds))


def describe(cut: Cut) -> str:
    """The cut and its lines, as a phrase."""
    first, *others = cut.places
    if cut.read_by and cut.read_by != cut.how:
        then = f"{cut.how} and {cut.read_by}" if not others else cut.how
        return f"{then} at {first}" + (f" and {cut.read_by} at {others[-1]}" if others else "")
    return f"{cut.how} at {first}" + (f", in force at {' and '.join(map(str, others))}" if others else "")


def remedy(cut: Cut) -> str:
    """What to do about a cut that is a mistake."""
    if cut.how == REENTRANT:
        return (
            "Pass use_reentrant=False to checkpoint(), or in transformers to gradient_checkpointing_enable() in its "
            "gradient_checkpointing_kwargs. Or make an input require grad, as enable_input_require_grads() does."
        )
    if cut.read_by or cut.how == "torch.tensor()":
        return "Keep computing on the tensor itself, with torch ops. To join tensors, use torch.stack or torch.cat."
    change = f"Remove {cut.how}" if cut.how in DETACHING else f"Run this outside {cut.how}"
    return f"{change}. To freeze a model and let gradient pass through it, call requires_grad_(False) on it."
