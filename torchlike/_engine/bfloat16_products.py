"""Using a processor's own bfloat16 products. XLA does so for a float32 result, and otherwise widens the operands."""

from __future__ import annotations

from typing import Any

import jax
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from .disk import processor_features


def _widen(operation: Any) -> ir.WalkResult:
    if operation.name == "stablehlo.dot_general":
        result, half = operation.results[0], ir.BF16Type.get()
        if all(value.type.element_type == half for value in (*operation.operands, result)):
            with ir.InsertionPoint(operation), operation.location:
                wide = operation.clone().operation.results[0]
                wide.set_type(ir.RankedTensorType.get(result.type.shape, ir.F32Type.get()))
                result.replace_all_uses_with(stablehlo.convert(result.type, wide))
            operation.erase()
    return ir.WalkResult.ADVANCE


def with_native_products(lowered: Any) -> Any:
    """The lowered program, edited so that a bfloat16 product gives float32, which is then rounded as XLA would."""
    if jax.default_backend() == "cpu" and "avx512_bf16" in processor_features():
        module = lowered.compiler_ir()
        with module.context:
            module.operation.walk(_widen)
    return lowered
