"""Forward-mode derivatives: each kernel that takes a value with a tangent is followed by the kernel of its `jax.jvp`.

Tangents belong to values, not to history. So they pass `no_grad`, views, in-place edits and backward passes with no
code for any of those. `detach()` stops them by taking another value with the same contents.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, cast

import jax

from .._engine.ir.derivative import Mask, is_float
from .._engine.ir.kernel import Kernel
from .._engine.ir.recipe import Recipe
from .._engine.ir.value import Value
from .._engine.record.tape import Tape, current
from .._ops.core.casting import clone
from .._tensor.device import device
from .._tensor.history import Edge, KernelNode, edge_of, link_exactly
from .._tensor.inplace import store_value
from .._tensor.mode import mode, switched
from .._tensor.recording import record_without_history
from .._tensor.tensor import Tensor, alias, from_value, value_of
from ..autograd.function import Application
from .interposed import Interposed
from .twins import Twins, whole_of


class Snapshot(NamedTuple):
    """A tensor's contents and history at one moment."""

    value: Value
    edge: Edge | None
    place: device

    @staticmethod
    def of(tensor: Tensor) -> Snapshot:
        """The tensor as it is now."""
        return Snapshot(value_of(tensor), edge_of(tensor), tensor._device)

    def tensor(self) -> Tensor:
        """A new tensor with this value and history."""
        tensor = from_value(self.value, self.place)
        tensor._edge, tensor._requires_grad = self.edge, self.edge is not None
        return tensor


def _pusher(kernel: Kernel, mask: Mask) -> Kernel:
    """A kernel that takes the inputs, then tangents for those in the mask, and gives those of the float results."""
    if (known := kernel.derivatives.get((_pusher, mask))) is not None:
        return known
    count, floats = len(mask), list(map(is_float, kernel.outputs))
    end = count + sum(mask)

    def push(*arguments: Any) -> Any:
        def function(*moving: Any) -> list[Any]:
            remaining = iter(moving)
            inputs = [next(remaining) if moves else x for x, moves in zip(arguments, mask, strict=False)]
            return list(itertools.compress(kernel.call(*inputs, *arguments[end:]), floats))

        primals, tangents = tuple(itertools.compress(arguments, mask)), arguments[count:end]
        if "custom_vjp_call" not in str(kernel.trace()):
            return jax.jvp(function, primals, tangents)[1]
        # JAX has only the pullback of such a kernel. That is linear, so its own pullback is the map of tangents.
        results, pull = jax.vjp(function, *primals)
        return jax.vjp(pull, results)[1](tangents)[0]

    inputs = [*kernel.inputs, *itertools.compress(kernel.inputs, mask)]
    outputs = list(itertools.compress(kernel.outputs, floats))
    recipe = Recipe("tangent", _pusher_again, kernel.recipe, mask)
    made = Kernel(f"{kernel.name}_tangent", push, inputs, kernel.numbers, outputs, recipe=recipe)
    return kernel.derivatives.setdefault((_pusher, mask), made)


def _pusher_again(recipe: Recipe, mask: Mask) -> Kernel:
    return _pusher(recipe.make(), mask)


class DualTape(Interposed):
    """Records tangents beside values. It stays above every `Staging`, to which they are ordinary calls."""

    def record(self, kernel: Kernel, inputs: Sequence[Value], numbers: Sequence[Any] = ()) -> list[Value]:
        """See `Tape`."""
        outputs = self._outer.record(kernel, inputs, numbers)
        if mode.levels and not mode.inference:
            # An op with history makes its node just before its call, and the two share their list of numbers.
            node, edges = mode.levels[0].newest, [None] * len(inputs)
            shared = isinstance(node, KernelNode) and isinstance(numbers, list) and node._numbers is numbers
            if shared and node._derivative.forward is kernel:
                kernel, edges = node._derivative.kernel, node._edges
            self._push(mode.levels, kernel, inputs, numbers, outputs, edges)
        return outputs

    def _push(
        self,
        levels: Sequence[Level],
        kernel: Kernel,
        inputs: Sequence[Value],
        numbers: Sequence[Any],
        outputs: Sequence[Value],
        edges: Sequence[Edge | None],
    ) -> None:
        floats = [value for value in outputs[: len(kernel.outputs)] if is_float(value.aval)]
        for at, level in enumerate(levels if floats else ()):
            if level.shown:
                level.catch_up(inputs)
            found = list(map(level.tangents.get, inputs))
            if not (given := [tangent for tangent in found if tangent is not None]):
                continue
            pusher, place, own = _pusher(kernel, tuple(map(bool, found))), given[0].place, list(numbers)
            operands = [*inputs, *(tangent.value for tangent in given)]
            sources = [*edges, *(tangent.edge if mode.grad else None for tangent in given)]
            node = link_exactly("TangentBackward0", pusher, sources, place, operands, own)
            results = self._outer.record(pusher, operands, own)
            for index, (value, result) in enumerate(zip(floats, results, strict=True)):
                level.tangents[value] = Snapshot(result, None if node is None else (node, index), place)
            # To the older levels, a tangent is a value like any other.
            self._push(levels[:at], pusher, operands, own, results, sources)


def _renewed(tensor: Tensor) -> Value:
    """The contents as a value that nothing else holds. It has the tangents of the levels that are active."""
    with switched(inference=False):
        return record_without_history(clone, (tensor,))[0]


def _hold(tensor: Tensor, value: Value) -> None:
    """Move a tensor to a storage of its own."""
    holder = from_value(value)
    tensor._storage, tensor._layout, tensor._offset, tensor._base = holder._storage, holder._layout, 0, None


def _keep_tangents(old: Value | None, new: Value | None) -> None:
    """A write that forward mode does not see leaves the tangents as they were."""
    for level in mode.transforms:
        if isinstance(level, Level) and old is not None and new is not None and old in level.tangents:
            level.tangents[new] = level.tangents[old]


def _copy_unseen(target: Tensor, source: Tensor) -> None:
    old = target._storage.value
    with switched(levels=()):
        store_value(target, _renewed(source))
    _keep_tangents(old, target._storage.value)


class Level:
    """One forward derivative. Within its `with` block, the values that were given `tangents` hand them on."""

    def __init__(self) -> None:
        self.tangents: weakref.WeakKeyDictionary[Value, Snapshot] = weakref.WeakKeyDictionary()
        self.newest: Any = None
        # The tensors that the user holds as the tangents of these values, and the version at which each was last read.
        self.shown: weakref.WeakKeyDictionary[Value, tuple[Tensor, int]] = weakref.WeakKeyDictionary()

    def show(self, dual: Tensor, tangent: Tensor) -> Tensor:
        """The one tensor that stands for the dual's tangent, by default this one. Edits to it change the tangent."""
        value = dual._storage.value
        if value is None or dual._layout is not dual._storage.layout or tangent._counter is None:
            return tangent
        return self.shown.setdefault(value, (tangent, tangent._counter[0]))[0]

    def catch_up(self, values: Sequence[Value]) -> None:
        """Take in the edits to the tensors that stand for these values' tangents."""
        for value in values:
            tangent, version = self.shown.get(value, (None, 0))
            if tangent is not None and tangent._counter is not None and tangent._counter[0] != version:
                self.shown[value] = tangent, tangent._counter[0]
                self.tangents[value] = Snapshot.of(tangent)

    def _note(self, node: Any) -> None:
        self.newest = node

    def __enter__(self) -> Self:
        outermost = next((level for level in mode.transforms if isinstance(level, Level)), None)
        self._owns_twins = outermost is None
        self._twins: Twins = Twins(_copy_unseen) if outermost is None else outermost._twins
        self._outer = current.tape, mode.levels, mode.transforms, mode.watchers
        if not isinstance(current.tape, DualTape):
            current.tape = cast(Tape, DualTape(current.tape))
        mode.levels += (self,)
        mode.transforms += (self,)
        mode.watchers += (self._note,)
        return self

    def __exit__(self, *_: object) -> None:
        current.tape, mode.levels, mode.transforms, mode.watchers = self._outer
        self.tangents.clear()
        self.shown.clear()
        self.newest = None
        if self._owns_twins:
            self._twins.separate()

    def _older(self) -> tuple[Level, ...]:
        return mode.levels[: mode.levels.index(self)] if self in mode.levels else mode.levels

    def _twin(self, tensor: Tensor) -> Tensor:
        """A tensor with the same contents, history and writes, and no tangent at this level."""
        twin = tensor[...] if edge_of(tensor) is not None else alias(tensor)
        given = value_of(tensor)
        with switched(levels=self._older()):
            _hold(twin, _renewed(from_value(given)))
        twin._requires_grad = twin._edge is not None
        twin._counter = twin._counter or [0]
        self._twins.join(tensor, twin)
        return twin

    def dual(self, primal: Tensor, tangent: Tensor) -> Tensor:
        """A stand-in for the primal that has this tangent."""
        for name, tensor in (("primal", primal), ("tangent", tangent)):
            if not (tensor._dtype.is_floating_point or tensor._dtype.is_complex):
                raise ValueError(f"Expected {name} to be floating point or complex, but got: {tensor._dtype}")
        if tangent.shape != primal.shape:
            raise RuntimeError(
                "Trying to set a forward gradient that has a different size than that of the original Tensor: "
                f"{list(tangent.shape)} for {list(primal.shape)}."
            )
        if self.tangent_of(primal) is not None:
            raise RuntimeError("Making a dual Tensor based on a Tensor that already has a forward gradient.")
        dual = self._twin(primal)
        self.tangents[value_of(dual)] = Snapshot.of(tangent.to(primal._dtype))._replace(place=primal._device)
        return dual

    def tangent_of(self, tensor: Any) -> Tensor | None:
        """The tangent, if this is a tensor that has one."""
        if not isinstance(tensor, Tensor) or (whole := tensor._storage.value) is None or whole not in self.tangents:
            return None
        self.catch_up([whole])
        with switched(inference=False):
            found = self.tangents.get(value_of(tensor))
        return None if found is None else found._replace(place=tensor._device).tensor()

    def primal_of(self, tensor: Tensor) -> Tensor:
        """The tensor without its tangent."""
        return tensor if self.tangent_of(tensor) is None else self._twin(tensor)

    def stop(self, tensor: Tensor) -> None:
        """Take the tangents of all levels from a tensor, but not from the others that share its memory."""
        if (value := tensor._storage.value) is not None and any(value in level.tangents for level in mode.levels):
            whole = whole_of(tensor._storage)
            with switched(levels=()):
                twin = from_value(_renewed(whole))
            self._twins.join(whole, twin)
            tensor._storage = twin._storage

    def apply(self, call: Application) -> Any:
        """Run an `autograd.Function` with this level switched off, and give its results the tangents of its `jvp`."""
        if self not in mode.levels or mode.inference:
            return call.onward()
        tangents = list(map(self.tangent_of, call.args))
        before = {x._storage: x._storage.value for x in call.args if isinstance(x, Tensor)}
        with switched(levels=self._older()):
            if all(tangent is None for tangent in tangents):
                return call.onward()
            call.expect(tangents)
            output = call.onward()
            pushed = [(result, Snapshot.of(tangent), _renewed(result)) for result, tangent in call.pushed(tangents)]
        for storage, old in before.items():
            if old is not None and storage.value is not None and old in self.tangents:
                self.tangents[storage.value] = self.tangents[old]
        for result, tangent, value in pushed:
            self.tangents[value] = tangent
            if any(result is argument for argument in call.args):
                store_value(result, value)
            else:
                _hold(result, value)
        call.save_results()
        return output


Path = tuple[Level, ...]


def tangents_below(value: Value, levels: Path) -> Iterator[tuple[Path, Snapshot]]:
    """The value's tangents, and theirs in turn, each after the levels that lead to it."""
    for at, level in enumerate(levels):
        if (tangent := level.tangents.get(value)) is not None:
            yield (level,), tangent
            yield from (((level, *path), found) for path, found in tangents_below(tangent.value, levels[:at]))


def attach(value: Value, path: Path, tangent: Snapshot) -> None:
    """Put a tangent where `tangents_below` would find it."""
    for level in path[:-1]:
        value = level.tangents[value].value
    path[-1].tangents[value] = tangent
