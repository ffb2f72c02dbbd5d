"""The tests that a module's output for a sample depends on that sample alone."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from .._tensor.device import CPU
from .._tensor.generator import DEFAULTS
from .._tensor.mode import mode
from ..nn.modules.batchnorm import _BatchNorm, _NormBase
from ..nn.modules.dropout import _DropoutNd
from ..nn.modules.module import Module
from .samples import Batch, Refusal, Result, Row, Schema

HOLD_IT = "Call torchlike.freeze on it, which holds it in eval mode."


def require_frozen(trainable: Sequence[str]) -> None:
    """Refuse a module that has trainable parameters."""
    if trainable:
        names = ", ".join(trainable[:3]) + (f" and {len(trainable) - 3} more" if len(trainable) > 3 else "")
        raise Refusal(
            f"it has trainable parameters (requires_grad is set on {names}), which would get no gradient. Freeze them, "
            "or cache only the frozen part. To go on without an existing cache, call module.frozen_cache.remove()."
        )


def require_still_layers(root: Module) -> None:
    """Refuse the layers that are known to be random, to keep state, or to mix samples."""
    for path, module in root.named_modules():
        name = f"{path} ({type(module).__name__})" if path else type(module).__name__
        if isinstance(module, _BatchNorm) and module.running_mean is None:
            raise Refusal(f"{name} has no running statistics, so it mixes the samples of a batch even in eval mode.")
        if not module.training:
            continue
        if isinstance(module, _BatchNorm) or (isinstance(module, _NormBase) and module.track_running_stats):
            raise Refusal(f"{name} is in train mode, where it uses and records the batch's statistics. {HOLD_IT}")
        if isinstance(module, _DropoutNd) and module.p > 0:
            raise Refusal(f"{name} is in train mode, where dropout is random. {HOLD_IT}")


def random_state() -> tuple[Any, ...]:
    """Where the global streams of torchlike, Python and NumPy have got to."""
    legacy: Any = np.random.get_state()
    return *(generator._pack() for generator in DEFAULTS.values()), random.getstate(), legacy[1].tobytes(), legacy[2:]


def require_agreement(schema: Schema, first: Sequence[Row], second: Sequence[Row]) -> None:
    """Refuse if two runs of the same samples differ by more than rounding."""
    for one, other, column in zip(schema.arrays(first), schema.arrays(second), schema.columns, strict=True):
        if column.dtype.kind in "biu":
            agree = np.array_equal(one, other)
        else:
            # Accelerators may round the operands of a convolution as coarsely as float16.
            coarse = [kind._numpy for kind in mode.autocast.values()] + ([] if column.device is CPU else [np.float16])
            tolerance = max(float(ml_dtypes.finfo(kind).eps) for kind in (column.dtype, *coarse)) ** 0.5
            one, other = (array.astype(np.promote_types(array.dtype, np.float32)) for array in (one, other))
            finite = np.abs(one[np.isfinite(one)])
            scale = float(finite.mean(dtype=np.float64)) if finite.size else 0.0
            agree = np.allclose(one, other, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
        if not agree:
            raise Refusal(
                "the same sample gave different outputs in different batches. It mixes samples across the batch, "
                "its batch dimension is not the first, or it is not deterministic."
            )


def probe(batch: Batch, run: Callable[[Batch, Sequence[int]], Result]) -> tuple[Schema, list[Row]]:
    """Run a batch, then each half of it backwards, so that every sample has another place, company and batch size."""
    everyone = list(range(batch.size))
    whole = run(batch, everyone)
    half = -(-batch.size // 2)
    # Never a batch of one, which code that calls `squeeze()` gets wrong.
    halves = [part[::-1] * (1 if half > 1 else 3) for part in (everyone[:half], everyone[-half:])]
    try:
        parts = [run(batch, chosen) for chosen in halves]
    except (RuntimeError, ValueError, IndexError, AssertionError) as error:
        raise Refusal(
            f"it fails on part of a batch, so the first dimension of its inputs is not a batch dimension: {error}"
        ) from error
    schema = Schema(whole, batch.size, parts[0], len(halves[0]))
    rows = schema.split(whole)
    for chosen, part in zip(halves, parts, strict=True):
        require_agreement(schema, [rows[at] for at in chosen], schema.split(part))
    return schema, rows
