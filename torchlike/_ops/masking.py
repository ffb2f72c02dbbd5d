"""Random masks that a program makes for itself, and their use in dropout."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from . import rules
from .define import Array, Raw, Scalar, op


@op(dtype=rules.unchanged, expose="none", host=False, differentiable=False)
def random_mask(seed: Raw, counter: Raw, p: Raw, shape: tuple[int, ...]) -> Array:
    """Booleans that are false with probability `p`, and depend only on the seed and the counter."""
    key = jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), counter.astype(jnp.uint32))
    return jax.random.uniform(key, shape, jnp.float32) >= p.astype(jnp.float32)


@op(dtype=rules.first, expose="none", pointwise=True, grad_name="MulBackward0")
def scale_kept(input: Array, keep: Raw, scale: Scalar) -> Array:
    """`input * scale` where `keep` is true, and `input * 0` elsewhere."""
    return input * (keep.astype(input.dtype) * scale)
