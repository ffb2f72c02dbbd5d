"""Saving memory by computing activations again in the backward pass."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any

from .._engine.location import warn
from .._missing import missing_from as _missing_from
from .._tensor.mode import mode
from .._tensor.tensor import Tensor
from .._transforms.recomputing import with_recomputation
from ..autograd.anomaly_mode import is_anomaly_enabled
from ..autograd.grad_mode import no_grad

__all__ = ["checkpoint", "checkpoint_sequential", "noop_context_fn"]
__getattr__ = _missing_from(__name__)


def noop_context_fn() -> tuple[Any, Any]:
    """The default `context_fn`."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def _reentrant(use_reentrant: bool | None) -> bool:
    if use_reentrant is None:
        warn("torch.utils.checkpoint: the use_reentrant parameter should be passed explicitly. It defaults to True.")
    return use_reentrant is None or use_reentrant


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], Any] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, of which backward keeps only the inputs.

    The function's Python runs once, and backward repeats the very ops that it recorded. So `determinism_check`,
    `debug`, `early_stop` and `preserve_rng_state` have nothing to act on.
    """
    if context_fn is not noop_context_fn:
        raise NotImplementedError("torchlike does not implement checkpoint(context_fn=...): no Python runs again")
    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check should be one of ['default', 'none'], but got {determinism_check}")
    if _reentrant(use_reentrant):
        if kwargs:
            raise ValueError(f"Unexpected keyword arguments: {','.join(kwargs)}. They need use_reentrant=False.")
        if not any(isinstance(argument, Tensor) and argument.requires_grad for argument in args):
            warn(
                "None of the inputs have requires_grad=True. Gradients will be None, for the function's own weights "
                "too. Pass use_reentrant=False to train them."
            )
            with no_grad():
                return function(*args)
    # Recomputation is one kernel, in which anomaly detection could not tell the ops apart.
    if not mode.grad or mode.inference or is_anomaly_enabled():
        return function(*args, **kwargs)
    return with_recomputation(lambda: function(*args, **kwargs))


def _in_turn(functions: Iterable[Callable[[Any], Any]], input: Any) -> Any:
    return functools.reduce(lambda x, function: function(x), functions, input)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply the functions in turn, as this many segments, of which all but the last are checkpointed."""
    layers, reentrant = list(functions), _reentrant(use_reentrant)
    if not 0 < segments <= len(layers):
        raise ValueError(f"segments must be between 1 and the number of functions, {len(layers)}, but got {segments}")
    size = len(layers) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(functools.partial(_in_turn, layers[start : start + size]), input, use_reentrant=reentrant)
    return _in_turn(layers[last:], input)
