"""The backward pass: walks history from the outputs to the leaves, recording each node's pullback."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from .._engine.ir.value import Value
from .._engine.record.tape import Tape, current
from .._ops.core.casting import clone
from .._ops.math.arithmetic import add
from .._tensor.dispatch import call
from .._tensor.history import Edge, KernelNode, Node, requires_grad
from .._tensor.inplace import assign
from .._tensor.memory_order import store_as
from .._tensor.mode import mode, switched
from .._tensor.recording import record_sum
from .._tensor.tensor import Tensor, from_value, snapshot, value_of
from ._sparse import SparseRows, summed

Gradients = tuple[Tensor | None, ...]

_ORDER = attrgetter("_order")
_numbers = itertools.count()


def key_of(edge: Edge) -> Any:
    """The edge in a form that can key a dict."""
    return edge if type(edge) is tuple else id(edge)


def _sum(first: Tensor | Value, second: Tensor | Value, edge: Edge) -> Tensor | Value:
    if type(first) is Value and type(second) is Value and (total := record_sum(first, second)) is not None:
        return total
    place = (edge[0] if isinstance(edge, tuple) else edge)._device
    terms = [term if isinstance(term, Tensor) else from_value(term, place) for term in (first, second)]
    result = call(add, (*terms, None))
    if SparseRows.exist:
        result = summed(result, first, second)
    return value_of(result) if type(first) is type(second) is Value and not result._storage.host else result


def _name_of(hook: Callable[..., Any]) -> str:
    return getattr(hook, "__name__", "<unknown>")


def _check_replacement(hook: Callable[..., Any], gradient: Tensor | None, result: Any) -> None:
    if result is None or result is gradient:
        return
    if gradient is None:
        raise RuntimeError(f"hook '{_name_of(hook)}' can't replace a None gradient with a non-None value")
    if not isinstance(result, Tensor):
        raise TypeError(f"expected Variable, but hook returned '{type(result).__name__}'")
    if result.shape != gradient.shape:
        raise RuntimeError(f"hook '{_name_of(hook)}' has changed the size of value")
    if result.dtype is not gradient.dtype:
        raise RuntimeError(
            f"hook '{_name_of(hook)}' has changed the type of value (was {gradient.dtype} got {result.dtype})"
        )


def _run_tensor_hooks(hooks: Iterable[Callable[..., Any]], gradient: Tensor) -> Tensor:
    for hook in list(hooks):
        if (result := hook(gradient)) is not None:
            _check_replacement(hook, gradient, result)
            gradient = result
    return gradient


def _report_absence(hooks: Iterable[Callable[..., Any]]) -> None:
    """Tell the hooks that are waiting for a gradient that there is none. Others are not called."""
    for hook in list(hooks):
        if getattr(hook, "_awaits_gradient", False):
            hook(None)


def _run_node_hooks(
    hooks: Mapping[int, Callable[..., Any]] | None, gradients: Gradients, *more: Gradients
) -> Gradients:
    for hook in list((hooks or {}).values()):
        if (result := hook(gradients, *more)) is None:
            continue
        if not isinstance(result, tuple):
            raise TypeError(f"expected tuple, but hook returned '{type(result).__name__}'")
        if len(result) != len(gradients):
            raise RuntimeError(
                f"hook '{_name_of(hook)}' has returned an incorrect number of values "
                f"(got {len(result)}, but expected {len(gradients)})"
            )
        for gradient, replacement in zip(gradients, result, strict=True):
            _check_replacement(hook, gradient, replacement)
        gradients = result
    return gradients


def forget_gradient(tensor: Tensor, _: None) -> None:
    """Undo the setting of a gradient that came from a step which failed."""
    tensor._grad = None


def accumulate(tensor: Tensor, gradient: Tensor, in_place: bool = True, unshared: bool = False) -> None:
    """Add to a tensor's `.grad`. Grad mode is on exactly when the backward pass is creating a graph."""
    if tensor._storage.weight:
        gradient._storage.mark_contents()
        tensor._storage.drawn = None
    with tensor._storage.lock:
        if tensor._grad is None:
            if not unshared:
                keeps_history = mode.grad and requires_grad(gradient)
                copy = call(clone, (gradient,)) if keeps_history else snapshot(gradient, tensor._device)
                gradient = summed(copy, gradient) if SparseRows.exist else copy
            if not tensor._layout.contiguous and tensor._layout.dense and gradient._edge is None:
                store_as(gradient, tensor._layout)
            tensor._grad = gradient
            current.tape.on_failure(tensor, forget_gradient, None)
        elif type(tensor._grad) is SparseRows:
            tensor._grad = summed(call(add, (tensor._grad, gradient, None)), tensor._grad, gradient)
        elif in_place and not mode.grad:
            assign(tensor._grad, call(add, (tensor._grad, gradient, None)))
        else:
            tensor._grad = call(add, (tensor._grad, gradient, None))


def _accumulate_with_hooks(leaf: Tensor, total: Tensor) -> None:
    (gradient,) = _run_node_hooks(leaf._hooks.get("before"), (total,))
    if gradient is not None:
        accumulate(leaf, gradient)
    for hook in list((leaf._hooks.get("accumulated") or {}).values()):
        if hook(leaf) is not None:
            raise RuntimeError("Tensor post accumulate grad hooks should return None.")
    _run_node_hooks(leaf._hooks.get("after"), (), (gradient,))


class Walk:
    """One backward pass.

    With `targets`, only the nodes that lead to them run. With `capture`, the targets' gradients end up in
    `captured`, and no leaf's `.grad` is touched.
    """

    def __init__(self, retain_graph: bool, targets: Sequence[Edge] | None, capture: bool) -> None:
        self.number = next(_numbers)
        # The last node that could run the user's code, or the leaf whose hooks have run since.
        self.node: Node | Tensor | None = None
        self._nodes: Sequence[Node] = ()
        self._useful: set[Node] | None = None
        self._reached: set[Any] | None = None
        self._roots: Sequence[Edge] = ()
        self._retain_graph = retain_graph
        self._targets = None if targets is None else {key_of(edge) for edge in targets}
        self._capture = capture
        self._captured: dict[Any, Tensor] = {}
        self._sums: dict[Any, Any] = {}
        # For each leaf, how many edges have yet to deliver.
        self._awaited: dict[Any, int] = {}
        # If this is made a list, it gets each gradient that reaches a leaf or a target.
        self.arrivals: list[Tensor] | None = None
        # Called in turn when the pass has ended.
        self.callbacks: list[Callable[[], Any]] = []
        # What checkpoints have computed again for this pass, and not yet handed out.
        self.recomputed: dict[Any, Any] = {}
        # Once `progress` has been called: where gradients have gone since, with the gradient if it stays there.
        self._recent: dict[Any, Tensor | None] | None = None

    def captured(self, edge: Edge) -> Tensor | None:
        """The gradient that reached a target."""
        return self._captured.get(key_of(edge))

    def will_reach(self, edge: Edge) -> bool:
        """Whether this pass computes the gradient that goes down this edge."""
        if self._reached is None:
            running = self._nodes if self._useful is None else self._useful
            edges = [*self._roots, *(edge for node in running for edge in node._edges if edge is not None)]
            if self._targets is not None:
                edges = [x for x in edges if key_of(x) in self._targets or (type(x) is tuple and x[0] in running)]
            self._reached = set(map(key_of, edges))
        return key_of(edge) in self._reached

    def leaves(self) -> set[int]:
        """The identities of the leaves whose `.grad` this pass adds to, or would if a gradient arrived."""
        if self._capture:
            return set()
        return set(self._awaited) if self._targets is None else self._awaited.keys() & self._targets

    def progress(self) -> list[Value]:
        """The gradients that were made since the last call, and are still wanted."""
        recent, self._recent = self._recent or {}, {}
        found = [self._sums.get(key, final) for key, final in recent.items()]
        return [value for x in found if (value := x._storage.value if isinstance(x, Tensor) else x) is not None]

    def run(self, roots: Sequence[Edge], seeds: Sequence[Tensor]) -> None:
        """Send each seed down its edge."""
        try:
            with switched(walk=self):
                self._run(roots, seeds)
                for callback in self.callbacks:
                    callback()
        finally:
            self.recomputed, self._recent, self.node = {}, None, None
            self._roots, self._nodes, self._useful, self._reached = (), (), None, None

    def _run(self, roots: Sequence[Edge], seeds: Sequence[Tensor]) -> None:
        self._roots = roots
        self._nodes = nodes = self._discover(roots)
        self._useful = useful = self._leading_to_targets(nodes)
        for root, seed in zip(roots, seeds, strict=True):
            self._deliver(root, seed)
        plain, tape = useful is None and not mode.grad, current.tape
        for node in nodes:
            if len(node._outputs) == 1:
                sums = [self._sums.pop((node, 0), None)]
                reached = sums[0] is not None
            else:
                sums = [self._sums.pop((node, index), None) for index in range(len(node._outputs))]
                reached = any(total is not None for total in sums)
            if plain and reached and node._is_plain and node._extras is None:
                self._pull_values(node, sums, tape)  # type: ignore[arg-type]
                continue
            gradients = [from_value(total, node._device) if type(total) is Value else total for total in sums]
            runs = useful is None or node in useful
            if node._extras is not None or self._capture:
                self._observe(node, gradients, runs)
            if not runs:
                continue
            for edge, gradient in zip(node._edges, self._pull(node, gradients), strict=True):
                if edge is not None:
                    self._deliver(edge, gradient)

    def through(self, node: Node, gradients: list[Tensor | None]) -> Sequence[Tensor | None]:
        """Run one node with its hooks, and return the gradients of its inputs."""
        with switched(walk=self):
            self._observe(node, gradients, True)
            return self._pull(node, gradients)

    def _pull_values(self, node: KernelNode, sums: list[Any], tape: Tape) -> None:
        """The usual case: nobody sees these gradients, so they need not become tensors."""
        cotangents = []
        for total in sums:
            cotangents.append(value_of(total) if isinstance(total, Tensor) else total)
        kernel, inputs = node._pullback(cotangents, True)
        found = iter(tape.record(kernel, inputs, node._numbers))
        if not self._retain_graph:
            node._release()
        for edge in node._edges:
            if edge is not None:
                self._deliver(edge, next(found))

    def _discover(self, roots: Sequence[Edge]) -> list[Node]:
        """Every node below the roots, youngest first, which is an order in which they can run."""
        nodes: set[Node] = set()
        waiting: list[Edge | None] = list(roots)
        while waiting:
            edge = waiting.pop()
            if type(edge) is tuple:
                if edge[0] not in nodes:
                    nodes.add(edge[0])
                    waiting += edge[0]._edges
            elif edge is not None:
                self._awaited[id(edge)] = self._awaited.get(id(edge), 0) + 1
        return sorted(nodes, key=_ORDER, reverse=True)

    def _leading_to_targets(self, nodes: Sequence[Node]) -> set[Node] | None:
        if self._targets is None:
            return None
        useful: set[Node] = set()
        for node in reversed(nodes):
            for edge in node._edges:
                if edge is not None and (key_of(edge) in self._targets or (type(edge) is tuple and edge[0] in useful)):
                    useful.add(node)
        return useful

    def _observe(self, node: Node, gradients: list[Tensor | None], runs: bool) -> None:
        """Show the summed gradients of a node's outputs to hooks, `retain_grad` and `autograd.grad`."""
        self.node, extras = node, node._extras or {}
        for index, gradient in enumerate(gradients):
            wanted = self._targets is not None and (node, index) in self._targets
            if not (runs or wanted):
                continue
            if gradient is None:
                _report_absence(extras.get(index, {}).values())
                continue
            gradients[index] = gradient = _run_tensor_hooks(extras.get(index, {}).values(), gradient)
            retained = extras.get("retained", {}).get(index)
            if retained is not None and (tensor := retained()) is not None:
                accumulate(tensor, gradient, in_place=False)
            if wanted and self._capture:
                self._captured[node, index] = gradient
                if self.arrivals is not None:
                    self.arrivals.append(gradient)

    def _pull(self, node: Node, gradients: Sequence[Tensor | None]) -> Sequence[Tensor | None]:
        self.node = node
        if node._extras and (hooks := node._extras.get("before")):
            gradients = node._for_all_outputs(
                _run_node_hooks(hooks, tuple(gradients[at] for at in node._shown_outputs()))
            )
        if any(gradient is not None for gradient in gradients):
            found = node._pull(gradients, mode.grad)
        else:
            found = [None] * len(node._edges)
        if not self._retain_graph:
            node._release()
        if node._extras and (hooks := node._extras.get("after")):
            shown = tuple(gradients[at] for at in node._shown_outputs())
            found = node._from_shown(_run_node_hooks(hooks, node._as_shown(found), shown))
        return found

    def _deliver(self, edge: Edge, gradient: Tensor | Value | None) -> None:
        key = edge if type(edge) is tuple else id(edge)
        if gradient is not None:
            earlier = self._sums.get(key)
            self._sums[key] = gradient if earlier is None else _sum(earlier, gradient, edge)
            if self._recent is not None:
                self._recent[key] = None
        if key is not edge:
            self._awaited[key] -= 1
            if not self._awaited[key] and (self._targets is None or key in self._targets):
                assert isinstance(edge, Tensor)
                if key not in self._sums:
                    return self._miss_leaf(edge)
                self._reach_leaf(edge, self._sums.pop(key))
                if self._recent is not None:
                    self._recent[key] = self._captured.get(key) if self._capture else edge._grad

    def _miss_leaf(self, leaf: Tensor) -> None:
        if leaf._hooks is not None:
            self.node = leaf
            _report_absence((leaf._hooks.get("gradient") or {}).values())
            if not self._capture:
                _run_node_hooks(leaf._hooks.get("before"), (None,))
                _run_node_hooks(leaf._hooks.get("after"), (), (None,))

    def _reach_leaf(self, leaf: Tensor, total: Tensor | Value) -> None:
        hooks = leaf._hooks
        gradient = total if isinstance(total, Tensor) else from_value(total, leaf._device)
        if hooks is not None:
            self.node = leaf
            gradient = _run_tensor_hooks((hooks.get("gradient") or {}).values(), gradient)
        if self.arrivals is not None:
            self.arrivals.append(gradient)
        if self._capture:
            self._captured[id(leaf)] = gradient
        elif leaf._requires_grad:
            if gradient._layout.shape != leaf._layout.shape:
                raise RuntimeError(
                    f"invalid gradient: got {list(gradient.shape)} but expected shape {list(leaf.shape)}. "
                    "The tensor's .data was replaced between the forward and backward passes."
                )
            if gradient._dtype is not leaf._dtype:
                gradient = gradient.to(leaf._dtype)
            if hooks is None:
                accumulate(leaf, gradient, unshared=gradient is not total)
            else:
                _accumulate_with_hooks(leaf, gradient)
