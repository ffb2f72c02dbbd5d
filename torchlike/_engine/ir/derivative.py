"""Reverse-mode derivatives of kernels, from `jax.vjp` with `stop_gradient` on what the mask freezes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import partial_eval

from ..stats import COMPILING, activity
from .facts import exact_fact, general_fact
from .forms import Pullback
from .kernel import ByHand, Kernel
from .recipe import UNKNOWN, Recipe
from .value import Aval

Mask = tuple[bool, ...]


def is_float(aval: Aval) -> bool:
    """Whether values of this type can carry a gradient."""
    return bool(jnp.issubdtype(aval.dtype, jnp.inexact))


def _pulled(pull: Callable[..., Any], cotangents: Sequence[Any]) -> list[Any]:
    """Apply a pullback of JAX's to gradients as users see them: JAX's complex cotangents are their conjugates."""

    def conjugates(arrays: Sequence[Any]) -> list[Any]:
        return [jnp.conj(x) if jnp.iscomplexobj(x) else x for x in arrays]

    return conjugates(pull(conjugates(cotangents)))


@activity(COMPILING)
def arguments_used(kernel: Kernel, outputs: Mask | None = None) -> list[bool]:
    """For each input, then each number, whether the chosen outputs depend on it."""
    return partial_eval.dce_jaxpr(kernel.trace().jaxpr, list(outputs or [True] * len(kernel.outputs)))[1]


@functools.lru_cache(4096)
def arguments_behind(kernel: Kernel, outputs: Mask) -> list[bool]:
    """`arguments_used`, which is learnt once for a family of sizes."""
    topic = f"arguments behind {outputs}"
    found = general_fact(kernel.recipe, topic, lambda symbolic: arguments_used(symbolic, outputs))
    return found or exact_fact(kernel.recipe, topic, lambda: arguments_used(kernel, outputs))


def _zeros(aval: Aval) -> jax.Array:
    return jnp.zeros(aval.shape, aval.dtype)


def _chosen(items: Sequence[Any], mask: Sequence[bool]) -> list[Any]:
    return [item for item, chosen in zip(items, mask, strict=True) if chosen]


def _spread(items: Sequence[Any], mask: Sequence[bool], avals: Sequence[Aval]) -> list[Any]:
    """The inverse of `_chosen`, with zeros in the gaps."""
    remaining = iter(items)
    return [next(remaining) if chosen else _zeros(aval) for aval, chosen in zip(avals, mask, strict=True)]


def _by_hand(pullback: Callable[..., Any], mask: Mask, present: Mask, *arguments: Any) -> list[Any]:
    given = iter(arguments)
    return _chosen(pullback(*[next(given) if exists else None for exists in present], *given), mask)


class Derivative:
    """The gradient of one kernel with respect to the inputs that `mask` marks as trainable.

    `forward` is the kernel to record. Its first outputs are the original ones, and any others are residuals.
    A pullback takes the inputs listed in `needs`, the residuals if it uses them, the cotangents that exist, and the
    kernel's numbers. It returns one gradient for each marked input.

    Without residuals the pullback starts again from the inputs. For a product or a convolution that repeats
    nothing, and for a pointwise op XLA merges it with the forward pass. A kernel for which neither holds, such as a
    scan, must ask for residuals. If it has asked and did not get them, it `could_reuse` its forward pass.
    """

    def __init__(self, kernel: Kernel, mask: Mask, residuals: bool) -> None:
        self.kernel = kernel
        self.mask = mask
        self.floats = tuple(is_float(aval) for aval in kernel.outputs)
        self._pullbacks: dict[tuple[Mask, bool], Kernel] = {}
        self._from_all_inputs: dict[Mask, Kernel] = {}
        self._recipe = recipe = Recipe("forward", _forward_again, kernel.recipe, mask, residuals, exact=residuals)
        self.forward, self.could_reuse = kernel, False
        if residuals:
            self.forward = Kernel(kernel.name, self._with_residuals, kernel.inputs, kernel.numbers, (), recipe=recipe)
            self.forward.attributes, self.forward.origin = kernel.attributes, kernel.origin
            self.forward.batch_axis, self.forward.describe = kernel.batch_axis, kernel.describe
        self._needed: Sequence[bool]
        if kernel.by_hand is not None:
            self._needed, self.needed_numbers = [False] * len(mask), (True,) * len(kernel.numbers)
        elif used := general_fact(recipe, "needs", lambda symbolic: derivative(symbolic, mask)._used()):
            self._needed, self.needed_numbers = used
        else:
            self._needed, self.needed_numbers, self.forward.outputs = exact_fact(recipe, "needs", self._analysed)
        self.needs = tuple(index for index, needed in enumerate(self._needed) if needed)

    def _used(self) -> tuple[Sequence[bool], Mask]:
        return self._needed, self.needed_numbers

    def reusing(self) -> Derivative:
        """The same derivative with residuals."""
        return derivative(self.kernel, self.mask, True)

    def _analysed(self) -> tuple[list[bool], Mask, tuple[Aval, ...]]:
        """Which inputs and which numbers the pullback uses, and the types of what `forward` returns."""
        used = arguments_used(self._whole_pullback(self.floats))
        inputs, numbers = used[: len(self.mask)], tuple(used[len(used) - len(self.kernel.numbers) :])
        if self.forward is self.kernel:
            return inputs, numbers, self.kernel.outputs
        outputs = self.forward.traced_outputs()
        return [needed or index in self._sources for index, needed in enumerate(inputs)], numbers, outputs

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

    def _pullback_kernel(
        self, function: Callable[..., Any], saved: Sequence[Aval], present: Mask, recipe: Recipe = UNKNOWN
    ) -> Kernel:
        kernel = self.kernel
        inputs = [*saved, *_chosen(kernel.outputs, present)]

        def unpacked(*arguments: Any) -> Any:
            return function(arguments[: len(saved)], arguments[len(saved) : len(inputs)], arguments[len(inputs) :])

        outputs = _chosen(kernel.inputs, self.mask)
        made = Kernel(f"{kernel.name}_backward", unpacked, inputs, kernel.numbers, outputs, recipe=recipe)
        made.form, made.attributes = Pullback(self, present), kernel.attributes
        return made

    def _whole_pullback(self, present: Mask) -> Kernel:
        """The pullback that takes every input, needed or not."""

        def pullback(inputs: Sequence[Any], cotangents: Sequence[Any], numbers: Sequence[Any]) -> Any:
            _, pull = self._vjp(self._frozen(inputs), numbers, present)
            return _pulled(pull, cotangents)

        if present not in self._from_all_inputs:
            whole = self._from_all_inputs[present] = self._pullback_kernel(pullback, self.kernel.inputs, present)
            whole.is_flat = self.kernel.is_flat
        return self._from_all_inputs[present]

    def _with_residuals(self, *arguments: Any) -> list[Any]:
        count = len(self.mask)
        inputs = self._frozen(arguments[:count])
        outputs, pull = self._vjp(inputs, arguments[count:], self.floats)
        leaves, self._tree = jax.tree.flatten(pull)
        # A residual that is one of the inputs is not output again, which would copy the weights.
        places = {id(x): index for index, x in enumerate(inputs)}
        fresh = list({id(leaf): leaf for leaf in leaves if id(leaf) not in places}.values())
        places.update({id(leaf): count + index for index, leaf in enumerate(fresh)})
        self._sources = [places[id(leaf)] for leaf in leaves]
        return [*outputs, *fresh]

    def _build_from_residuals(self, present: Mask, recipe: Recipe) -> Kernel:
        kernel, count = self.kernel, len(self.needs)

        def pullback(saved: Sequence[Any], cotangents: Sequence[Any], numbers: Sequence[Any]) -> Any:
            if not hasattr(self, "_tree"):
                self.forward.trace()
            sources = [*_spread(saved[:count], self._needed, kernel.inputs), *saved[count:]]
            pull = jax.tree.unflatten(self._tree, [sources[place] for place in self._sources])
            return _pulled(pull, _chosen(_spread(cotangents, present, kernel.outputs), self.floats))

        saved = [*_chosen(kernel.inputs, self._needed), *self.forward.outputs[len(kernel.outputs) :]]
        return self._pullback_kernel(pullback, saved, present, recipe)

    def _build_from_inputs(self, present: Mask, recipe: Recipe) -> Kernel:
        def pullback(saved: Sequence[Any], cotangents: Sequence[Any], numbers: Sequence[Any]) -> Any:
            whole = self._whole_pullback(present)
            # `needs` may come from the plain form, and zeros for an input that this lowering reads would go unseen.
            known = [needed or not aval.size for needed, aval in zip(self._needed, self.kernel.inputs, strict=True)]
            if self._recipe.is_general and any(map(operator.gt, arguments_used(whole), known)):
                raise AssertionError(f"the gradient of {self.kernel} needs more inputs than that of its plain form")
            return whole.call(*_spread(saved, self._needed, self.kernel.inputs), *cotangents, *numbers)

        made = self._pullback_kernel(pullback, _chosen(self.kernel.inputs, self._needed), present, recipe)
        if (by_hand := self.kernel.by_hand) is not None and by_hand.pullback is not None:
            made.by_hand = ByHand(functools.partial(_by_hand, by_hand.pullback, self.mask, present))
        return made

    def pullback(self, present: Mask, residuals: bool) -> Kernel:
        """The pullback for the outputs that have a cotangent. Only the form without residuals can be differentiated."""
        key = (present, residuals and self.forward is not self.kernel)
        found = self._pullbacks.get(key)
        if found is None:
            build = self._build_from_residuals if key[1] else self._build_from_inputs
            found = self._pullbacks.setdefault(
                key, build(present, Recipe("pullback", _pullback_again, self._recipe, *key))
            )
        return found


def derivative(kernel: Kernel, mask: Mask, residuals: bool = False) -> Derivative:
    """The cached `Derivative` of a kernel under a trainable mask."""
    key = (mask, True) if residuals else mask
    return kernel.derivatives.get(key) or kernel.derivatives.setdefault(key, Derivative(kernel, mask, residuals))


def _forward_again(recipe: Recipe, mask: Mask, residuals: bool) -> Kernel:
    return derivative(recipe.make(), mask, residuals).forward


def _pullback_again(forward: Recipe, present: Mask, residuals: bool) -> Kernel:
    recipe, mask, keeps_residuals = forward.arguments
    return derivative(recipe.make(), mask, keeps_residuals).pullback(present, residuals)
