"""Reverse-mode derivatives of kernels, from `jax.vjp` with `stop_gradient` on what the mask freezes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import partial_eval

from .kernel import Kernel
from .value import Aval

Mask = tuple[bool, ...]


def is_float(aval: Aval) -> bool:
    """Whether values of this type can carry a gradient."""
    return bool(jnp.issubdtype(aval.dtype, jnp.floating))


def arguments_used(kernel: Kernel, outputs: Mask | None = None) -> list[bool]:
    """For each input, then each number, whether the chosen outputs depend on it."""
    return partial_eval.dce_jaxpr(kernel.trace().jaxpr, list(outputs or [True] * len(kernel.outputs)))[1]


def _zeros(aval: Aval) -> jax.Array:
    return jnp.zeros(aval.shape, aval.dtype)


def _chosen(items: Sequence[Any], mask: Sequence[bool]) -> list[Any]:
    return [item for item, chosen in zip(items, mask, strict=True) if chosen]


def _spread(items: Sequence[Any], mask: Sequence[bool], avals: Sequence[Aval]) -> list[Any]:
    """The inverse of `_chosen`, with zeros in the gaps."""
    remaining = iter(items)
    return [next(remaining) if chosen else _zeros(aval) for aval, chosen in zip(avals, mask, strict=True)]


class Derivative:
    """The gradient of one kernel with respect to the inputs that `mask` marks as trainable.

    `forward` is the kernel to record. Its first outputs are the original ones, and any others are residuals.
    A pullback takes the inputs listed in `needs`, the residuals if it uses them, the cotangents that exist, and the
    kernel's numbers. It returns one gradient for each marked input.

    Without residuals the pullback starts again from the inputs. For a product or a convolution that repeats
    nothing, and for a pointwise op XLA merges it with the forward pass. A kernel for which neither holds, such as a
    scan, must ask for residuals.
    """

    def __init__(self, kernel: Kernel, mask: Mask, residuals: bool) -> None:
        self.kernel = kernel
        self.mask = mask
        self.floats = tuple(is_float(aval) for aval in kernel.outputs)
        self._pullbacks: dict[tuple[Mask, bool], Kernel] = {}
        self._from_all_inputs = {self.floats: self._build_from_all_inputs(self.floats)}
        used = arguments_used(self._from_all_inputs[self.floats])
        self._needed = used[: len(mask)]
        self.needed_numbers = tuple(used[len(used) - len(kernel.numbers) :])
        self.forward = kernel
        if residuals:
            self._keep_residuals()
        self.needs = tuple(index for index, needed in enumerate(self._needed) if needed)

    def _frozen(self, inputs: Sequence[Any]) -> list[Any]:
        return [x if trainable else jax.lax.stop_gradient(x) for x, trainable in zip(inputs, self.mask, strict=True)]

    def _vjp(self, inputs: Sequence[Any], numbers: Sequence[Any], wanted: Mask) -> tuple[Any, Any]:
        def of_trainable(*primals: Any) -> tuple[list[Any], Any]:
            remaining = iter(primals)
            arguments = [next(remaining) if trainable else x for x, trainable in zip(inputs, self.mask, strict=True)]
            outputs = self.kernel.call(*arguments, *numbers)
            # An output that the loss does not use stays out: a zero cotangent times an infinite slope is NaN.
            return _chosen(outputs, wanted), outputs

        _, pull, outputs = jax.vjp(of_trainable, *_chosen(inputs, self.mask), has_aux=True)
        return outputs, pull

    def _pullback_kernel(self, function: Callable[..., Any], saved: Sequence[Aval], present: Mask) -> Kernel:
        kernel = self.kernel
        inputs = [*saved, *_chosen(kernel.outputs, present)]

        def unpacked(*arguments: Any) -> Any:
            return function(arguments[: len(saved)], arguments[len(saved) : len(inputs)], arguments[len(inputs) :])

        return Kernel(f"{kernel.name}_backward", unpacked, inputs, kernel.numbers, _chosen(kernel.inputs, self.mask))

    def _build_from_all_inputs(self, present: Mask) -> Kernel:
        def pullback(inputs: Sequence[Any], cotangents: Sequence[Any], numbers: Sequence[Any]) -> Any:
            _, pull = self._vjp(self._frozen(inputs), numbers, present)
            return pull(list(cotangents))

        return self._pullback_kernel(pullback, self.kernel.inputs, present)

    def _keep_residuals(self) -> None:
        kernel, count = self.kernel, len(self.mask)

        def forward(*arguments: Any) -> list[Any]:
            inputs = self._frozen(arguments[:count])
            outputs, pull = self._vjp(inputs, arguments[count:], self.floats)
            leaves, self._tree = jax.tree.flatten(pull)
            # A residual that is one of the inputs is not output again, which would copy the weights.
            places = {id(x): index for index, x in enumerate(inputs)}
            fresh = list({id(leaf): leaf for leaf in leaves if id(leaf) not in places}.values())
            places.update({id(leaf): count + index for index, leaf in enumerate(fresh)})
            self._sources = [places[id(leaf)] for leaf in leaves]
            return [*outputs, *fresh]

        self.forward = Kernel(kernel.name, forward, kernel.inputs, kernel.numbers)
        self._needed = [needed or index in self._sources for index, needed in enumerate(self._needed)]

    def _build_from_residuals(self, present: Mask) -> Kernel:
        kernel, count = self.kernel, len(self.needs)

        def pullback(saved: Sequence[Any], cotangents: Sequence[Any], numbers: Sequence[Any]) -> Any:
            sources = [*_spread(saved[:count], self._needed, kernel.inputs), *saved[count:]]
            pull = jax.tree.unflatten(self._tree, [sources[place] for place in self._sources])
            return pull(_chosen(_spread(cotangents, present, kernel.outputs), self.floats))

        saved = [*_chosen(kernel.inputs, self._needed), *self.forward.outputs[len(kernel.outputs) :]]
        return self._pullback_kernel(pullback, saved, present)

    def _build_from_inputs(self, present: Mask) -> Kernel:
        whole = self._from_all_inputs.get(present) or self._build_from_all_inputs(present)

        def pullback(saved: Sequence[Any], cotangents: Sequence[Any], numbers: Sequence[Any]) -> Any:
            return whole.call(*_spread(saved, self._needed, self.kernel.inputs), *cotangents, *numbers)

        return self._pullback_kernel(pullback, _chosen(self.kernel.inputs, self._needed), present)

    def pullback(self, present: Mask, residuals: bool) -> Kernel:
        """The pullback for the outputs that have a cotangent. Only the form without residuals can be differentiated."""
        key = (present, residuals and self.forward is not self.kernel)
        found = self._pullbacks.get(key)
        if found is None:
            build = self._build_from_residuals if key[1] else self._build_from_inputs
            found = self._pullbacks.setdefault(key, build(present))
        return found


def derivative(kernel: Kernel, mask: Mask, residuals: bool = False) -> Derivative:
    """The cached `Derivative` of a kernel under a trainable mask."""
    return kernel.derivatives.get(mask) or kernel.derivatives.setdefault(mask, Derivative(kernel, mask, residuals))
