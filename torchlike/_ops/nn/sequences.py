"""Batches of sequences that differ in length. The lengths come as data, so one trace serves them all."""

from __future__ import annotations

from jax import lax

from ..core import rules
from ..core.define import Array, Arrays, Raw, Scalar, op
from ..core.shapes import check_expands
from ..core.xp import on_host, xp


@op(dtype=rules.first, expose="none", widen=False)
def pad_sequence(sequences: Arrays, places: Raw, padding_value: Scalar) -> Array:
    """The elements at these `places` of a row of padding and then the sequences, end to end."""
    trailing = sequences[0].shape[1:]
    parts = [xp.full((1, *trailing), padding_value, sequences[0].dtype)]
    for part in sequences:
        if not part.ndim:
            raise IndexError("Dimension specified as 0 but tensor has no dimensions")
        if part.shape[1:] != trailing:
            check_expands(part.shape, (part.shape[0], *trailing))
            part = xp.broadcast_to(part, (part.shape[0], *trailing))
        parts.append(part)
    return xp.take(xp.concatenate(parts), places, axis=0, mode="clip")


@op(dtype=rules.first, expose="none", widen=False)
def repadded(input: Array, live: Raw, padding_value: Scalar) -> Array:
    """(time, batch, ...) cut or extended to as many steps as `live` has, and padded where that is false."""
    steps, zero = live.shape[0], xp.zeros((), input.dtype)
    more = steps - input.shape[0]
    if not on_host():
        # A negative width cuts, so symbolic sizes need not be compared.
        input = lax.pad(input, zero, [(0, more, 0), *[(0, 0, 0)] * (input.ndim - 1)])
    elif more:
        input = xp.concatenate([input[:steps], xp.broadcast_to(zero, (max(more, 0), *input.shape[1:]))])
    return xp.where(live.reshape(live.shape + (1,) * (input.ndim - 2)), input, padding_value)
