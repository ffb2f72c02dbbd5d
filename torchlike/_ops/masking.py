"""Random masks that a program makes for itself, and their use in dropout."""

from __future__ import annotations

import math

import jax.numpy as jnp
from jax import lax

from . import rules
from .define import Array, Raw, Scalar, op


def _scrambled(words: Array) -> Array:
    """A bijection of 32-bit words in which each input bit flips each output bit half the time (Wellons's constants)."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        words = (words ^ (words >> shift)) * jnp.uint32(factor)
    return words ^ (words >> 16)


@op(dtype=rules.unchanged, expose="none", host=False, differentiable=False)
def random_mask(key: Raw, p: Raw, shape: tuple[int, ...]) -> Array:
    """Booleans that are false with probability `p`, and depend only on a well-mixed 64-bit key."""
    # A keyed hash of each position fuses with the op that uses it. On a CPU, jax.random takes ten times as long,
    # both to compile and to run.
    places = lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)
    words = _scrambled(_scrambled(places ^ key.astype(jnp.uint32)) + (key >> 32).astype(jnp.uint32))
    return words >> 1 >= (p * 2.0**31).astype(jnp.uint32)


@op(dtype=rules.first, expose="none", pointwise=True, grad_name="MulBackward0")
def scale_kept(input: Array, keep: Raw, scale: Scalar) -> Array:
    """`input * scale` where `keep` is true, and `input * 0` elsewhere."""
    return input * (keep.astype(input.dtype) * scale)
