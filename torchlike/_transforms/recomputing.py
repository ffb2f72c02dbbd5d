"""Running a function so that its backward pass computes the activations again."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from .._engine.derivative import Mask
from .._engine.kernel import Kernel
from .._engine.location import warn
from .._tensor.history import edge_of, mask_of, set_edge
from .._tensor.tensor import Tensor, alias, value_of
from .code import CACHED_CODES, Code, history_for
from .folding import fold, nodes_within, runs_python
from .staging import Staging
from .trees import leaves_of, map_leaves


@jax.custom_jvp
def _finished_together(arrays: list[Any]) -> list[Any]:
    """The identity. Without it, XLA puts off the weights' gradients, and keeps every block's activations for them."""
    return arrays


_finished_together.defjvp(lambda primals, tangents: (primals[0], jax.lax.optimization_barrier(tangents[0])))


@functools.lru_cache(CACHED_CODES)
def _checkpointed(code: Code, mask: Mask) -> Kernel:
    count = len(code.inputs)

    @jax.checkpoint
    def block(arrays: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
        return code.run(arrays, numbers)

    def run(*arguments: Any) -> list[Any]:
        tied = iter(_finished_together(list(itertools.compress(arguments, mask))))
        arrays = [next(tied) if trainable else x for x, trainable in zip(arguments[:count], mask, strict=True)]
        return block(arrays, arguments[count:])

    return Kernel("checkpoint", run, code.inputs, code.number_types())


def with_recomputation(function: Callable[[], Any]) -> Any:
    """Call the function as usual. Then replace the history of its results by one node that keeps only its inputs.

    So forward runs once, with whatever it reads, draws or stores on the way, and the old nodes' activations are freed.
    """
    with Staging("checkpoint") as staging:
        output = function()
        edges = {x: edge_of(x) for x in leaves_of(output) if isinstance(x, Tensor)}
        edges = {x: edge for x, edge in edges.items() if edge is not None and staging.contains(edge)}
        if not edges:
            return output
        if any(map(runs_python, nodes_within(staging, edges.values()))):
            warn(
                "checkpoint: this function holds an autograd.Function or a backward hook, so its activations are kept."
            )
            return output
        folded = fold(staging, [(value_of(x), edge) for x, edge in edges.items()])
    kernel, place = _checkpointed(folded.code, mask_of(folded.edges)), next(iter(edges))._device
    histories = history_for(
        "CheckpointBackward", kernel, folded.inputs, folded.numbers, folded.edges, place, folded.reach
    )
    results = {}
    for tensor, edge in zip(edges, histories, strict=True):
        if edge is not None:
            # A view would keep the old history alive through its base.
            results[id(tensor)] = tensor if tensor._base is None else alias(tensor)
            set_edge(results[id(tensor)], edge)
    return map_leaves(lambda leaf: results.get(id(leaf), leaf), output)
