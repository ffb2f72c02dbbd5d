"""Applying an optax transformation to the trainable leaves alone."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def trainable_only(tx: Any, mask: Any) -> Any:
    """An optax transformation that applies `tx` where `mask` is true. Other leaves get no state, and never change.

    `mask` is a pytree of booleans like the parameters, or a prefix of one. What `tx` computes over all leaves, such as
    a global norm, covers the trainable ones.
    """
    import optax

    flags = jax.tree.leaves(mask)
    if not flags or not all(isinstance(flag, (bool, np.bool_)) for flag in flags):
        raise TypeError("trainable_only(): `mask` must be a pytree of Python booleans, as as_pure() returns")
    inner = optax.masked(tx, mask)

    def held(trainable: bool, updates: Any) -> Any:
        # Adding -0.0 changes no number, whereas adding 0.0 turns -0.0 into 0.0.
        return updates if trainable else jax.tree.map(lambda update: jnp.full_like(update, -0.0), updates)

    def update(updates: Any, state: Any, params: Any = None, **extra_args: Any) -> tuple[Any, Any]:
        updates, state = inner.update(updates, state, params, **extra_args)
        return jax.tree.map(held, mask, updates), state

    return optax.GradientTransformationExtraArgs(inner.init, update)
