"""Batches of sequences that differ in length."""

from __future__ import annotations

import numpy as np

from . import rules
from .define import Array, Arrays, Raw, Scalar, op
from .xp import updated, xp


@op(dtype=rules.first, expose="none", widen=False, grad_name="CopySlices")
def pad_sequence(sequences: Arrays, batch_first: bool, padding_value: Scalar, left: bool) -> Array:
    """The sequences stacked, each padded to the length of the longest."""
    trailing = sequences[0].shape[1:]
    for sequence in sequences:
        if not sequence.ndim:
            raise IndexError("Dimension specified as 0 but tensor has no dimensions")
        if sequence.shape[1:] != trailing:
            raise RuntimeError(
                f"The size of tensor a {list(trailing)} must match the size of tensor b {list(sequence.shape[1:])} "
                "in all dimensions after the first"
            )
    lengths = np.array([len(sequence) for sequence in sequences])
    live = np.arange(lengths.max()) < lengths[:, None]
    rows, steps = np.nonzero(live[:, ::-1] if left else live)
    padded = xp.full((*(live.shape if batch_first else live.T.shape), *trailing), padding_value, sequences[0].dtype)
    return updated(padded, (rows, steps) if batch_first else (steps, rows), xp.concatenate(sequences))


@op(dtype=rules.first, expose="none", widen=False)
def padded_steps(input: Array, order: Raw | None, live: Raw, padding_value: Scalar) -> Array:
    """(time, batch, ...) with its batch taken in `order`, cut or extended to fit `live`, and padded where not live."""
    steps, batch = live.shape
    input = input[:steps, :batch] if order is None else input[:steps, order]
    if len(input) < steps:
        input = xp.concatenate([input, xp.zeros((steps - len(input), *input.shape[1:]), input.dtype)])
    return xp.where(live.reshape(live.shape + (1,) * (input.ndim - 2)), input, padding_value)
