"""Mapping a function of tensors over their first dimension, as one kernel made by `jax.vmap`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .._engine.kernel import Kernel
from .._engine.tape import current
from .._engine.value import Aval, Value, aval_of
from .._functions.keyed_sampling import KEY, Keyed, Refusing
from .._functions.sampling import randint
from .._tensor.history import edge_of, requires_grad
from .._tensor.mode import mode
from .._tensor.tensor import Tensor, value_of
from .code import CACHED_CODES, Code, record_kernel
from .folding import Folded, fold
from .staging import Argument, Staging

_NO_RANDOMNESS = (
    "vmap: called random operation while in randomness error mode. Pass randomness='different' for new numbers in "
    "each sample, or randomness='same' to share them. For dropout, the model's .eval() does too."
)


@functools.lru_cache(CACHED_CODES)
def _mapped(code: Code, batched: tuple[bool, ...], size: int, chunk: int | None, is_check: bool) -> Kernel:
    def run(*arguments: Any) -> list[Any]:
        arrays, numbers = arguments[: len(batched)], arguments[len(batched) :]

        def one(_: Any, *samples: Any) -> list[Any]:
            remaining = iter(samples)
            return code.run(
                [next(remaining) if varies else x for x, varies in zip(arrays, batched, strict=True)], numbers
            )

        rows = [jnp.arange(size), *(x for x, varies in zip(arrays, batched, strict=True) if varies)]
        results = jax.vmap(one)(*rows) if chunk is None else jax.lax.map(lambda row: one(*row), rows, batch_size=chunk)
        if not is_check:
            return results
        pairs = zip(results[::2], results[1::2], strict=True)
        return [x for holds, offenders in pairs for x in (holds.all(), offenders[holds.argmin()])]

    inputs = [
        aval_of((size, *x.shape), x.dtype) if varies else x for x, varies in zip(code.inputs, batched, strict=True)
    ]
    return Kernel("vmap", run, inputs, code.number_types())


class Batch:
    """One call of a mapped function."""

    def __init__(self, size: int, randomness: str, chunk: int | None) -> None:
        self._size, self._randomness = size, randomness
        self._chunk = None if chunk is None or chunk >= size else chunk
        self._staging = Staging("vmap")
        # For each placeholder's first value: the placeholder, and the whole batch.
        self._samples: dict[Value, tuple[Tensor, Tensor]] = {}
        self._key: Value | None = None

    def _placeholder(self, aval: Aval, whole: Tensor) -> Tensor:
        tensor = self._staging.placeholder(aval, whole._device, requires_grad(whole))
        self._samples[value_of(tensor)] = tensor, whole
        return tensor

    def run(self, function: Callable[[list[Tensor]], list[Tensor]], batches: Sequence[Tensor]) -> list[Tensor]:
        """Apply a function of one sample of each batch to them all. What it writes to a sample reaches the batch."""
        staging = self._staging
        with staging:
            if self._randomness == "error":
                mode.noise = Refusing(_NO_RANDOMNESS)
            elif self._randomness == "different":
                mode.noise = Keyed(key := staging.placeholder(KEY))
                self._key = value_of(key)
            outputs = function([self._placeholder(aval_of(x.shape[1:], x._dtype._numpy), x) for x in batches])
            edited = [pair for first, pair in self._samples.items() if pair[0]._storage.value is not first]
            outputs = [*outputs, *(sample for sample, _ in edited)]
            folded = fold(staging, [(value_of(x), edge_of(x) if mode.grad else None) for x in outputs])
            checks = [(fold(staging, [(x, None) for x in found]), verdict) for found, verdict in staging.pending_checks]
        wholes = {first: value_of(whole) for first, (_, whole) in self._samples.items()}
        if self._key is not None and any(self._key in part.inputs for part in (folded, *(part for part, _ in checks))):
            wholes[self._key] = value_of(randint(2**31 - 1, (self._size, *KEY.shape)))
        for check, verdict in checks if self._size else ():
            current.tape.check(*self._applied(check, wholes, True), check.numbers, verdict)
        results = self._record(folded, wholes, outputs)
        for (_, whole), result in zip(edited, results[len(results) - len(edited) :], strict=True):
            (whole if result._requires_grad else whole.data).copy_(result)
        return results[: len(results) - len(edited)]

    def varies(self, tensor: Tensor) -> bool:
        """Whether a tensor inside the function depends on the sample."""
        return tensor._storage.value is not None and self._staging.traces(tensor._storage.value)

    def _applied(self, folded: Folded, wholes: dict[Value, Value], is_check: bool) -> tuple[Kernel, list[Value]]:
        kernel = _mapped(folded.code, tuple(x in wholes for x in folded.inputs), self._size, self._chunk, is_check)
        return kernel, [wholes.get(value, value) for value in folded.inputs]

    def _record(self, folded: Folded, wholes: dict[Value, Value], outputs: Sequence[Tensor]) -> list[Tensor]:
        if not outputs:
            return []
        kernel, inputs = self._applied(folded, wholes, False)
        edges = [
            edge_of(self._samples[value][1])
            if isinstance(edge, tuple) and isinstance(edge[0], Argument) and value in self._samples
            else edge
            for value, edge in zip(folded.inputs, folded.edges, strict=True)
        ]
        return record_kernel("VmapBackward0", kernel, inputs, folded.numbers, edges, outputs[0]._device, folded.reach)
