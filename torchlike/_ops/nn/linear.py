"""Fully connected layers."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from ..._engine.ir.forms import Product
from ..._engine.ir.value import Aval
from ..core import rules
from ..core.define import Array, BatchAxis, op
from ..core.matrix_units import matmul_precision
from ..core.shapes import check_expands
from ..core.xp import on_host, xp
from ..cpu.thin_products import rows_by_rows


def _rows_by_rows(left: Array, right: Array) -> Array:
    """`left @ right.T` for two matrices, without a transposed copy."""
    if not on_host():
        return rows_by_rows(left, right)
    if left.itemsize == 2 and left.dtype.kind in "fV":
        left, right = left.astype(np.float32), right.astype(np.float32)
    # `dot` starts sooner, but takes a lone zero for a factor that spares it the product.
    return left.dot(right.T) if left.size > 1 and right.size > 1 else left @ right.T


def _as_product(input: Aval, weight: Aval, bias: Aval | None) -> Product | None:
    is_plain = len(input.shape) > 1 and len(weight.shape) == 2 and (bias is None or bias.shape == weight.shape[:1])
    return Product((0,) if bias is None else (0, 0)) if is_plain else None


@op(
    dtype=rules.same,
    expose="none",
    heavy=True,
    widen=False,
    grad_name="AddmmBackward0",
    autocast="half",
    batch_axis=BatchAxis(sure_up_to=2),
    form=_as_product,
)
def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """`input @ weight.T + bias`."""
    is_usual = on_host() and weight.ndim == 2 and 0 < input.ndim <= 2 and input.shape[-1] == weight.shape[1]
    if is_usual and (bias is None or bias.shape == weight.shape[:1]):
        result = _rows_by_rows(input, weight)
        return result if bias is None else result + bias
    if not input.ndim or not weight.ndim:
        raise RuntimeError(
            f"both arguments to linear need to be at least 1D, but they are {input.ndim}D and {weight.ndim}D"
        )
    if weight.ndim > 2:
        raise RuntimeError(f"linear: t() expects a tensor with <= 2 dimensions, but the weight is {weight.ndim}D")
    rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1])
    matrix = weight if weight.ndim == 2 else weight[None]
    if rows.shape[1] != matrix.shape[1]:
        raise RuntimeError(
            f"mat1 and mat2 shapes cannot be multiplied ({rows.shape[0]}x{rows.shape[1]} and "
            f"{matrix.shape[1]}x{matrix.shape[0]}): the layer takes {matrix.shape[1]} features, "
            f"and its input has shape {list(input.shape)}."
        )
    result = _rows_by_rows(rows, matrix)
    shape = (*input.shape[:-1], *weight.shape[:-1])
    if bias is None:
        return result.reshape(shape)
    check_expands(bias.shape, shape)
    return (result + bias).reshape(shape) if bias.ndim < 2 and weight.ndim == 2 else result.reshape(shape) + bias


# PyTorch's `grad_fn` depends on whether the input is a matrix and whether there is a bias, and printed tensors show it.
LINEAR_FORMS = {
    (True, True): linear,
    (True, False): dataclasses.replace(linear, grad_name="MmBackward0"),
    (False, True): dataclasses.replace(linear, grad_name="ViewBackward0"),
    (False, False): dataclasses.replace(linear, grad_name="UnsafeViewBackward0"),
}


@op(dtype=rules.same, expose="function", heavy=True, grad_name="AddBackward0", autocast={"cuda": "widest"})
def bilinear(input1: Array, input2: Array, weight: Array, bias: Array | None = None) -> Array:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output feature `k`."""
    if input1.ndim != input2.ndim:
        raise RuntimeError(f"bilinear(): input dimensions do not match: got {input1.ndim} and {input2.ndim}")
    if input1.shape[:-1] != input2.shape[:-1]:
        raise RuntimeError(
            f"bilinear(): input batch dimensions do not match: got {list(input1.shape)} and {list(input2.shape)}"
        )
    for at, given in enumerate((input1, input2), 1):
        if given.shape[-1] != weight.shape[at]:
            raise RuntimeError(
                f"bilinear(): input{at} size does not match weight size: "
                f"got {given.shape[-1]} but expected {weight.shape[at]}"
            )
    if bias is not None and bias.shape[0] != weight.shape[0]:
        raise RuntimeError(
            f"bilinear(): bias size does not match weight size: got {bias.shape[0]} but expected {weight.shape[0]}"
        )
    options = {} if on_host() else {"precision": matmul_precision(weight.dtype)}
    result = xp.einsum("...i,kij,...j->...k", input1, weight, input2, **options)
    return result if bias is None else result + bias
