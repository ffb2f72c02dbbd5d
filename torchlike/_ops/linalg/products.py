"""Products of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._engine.ir.forms import OrderedProduct, RowWise
from ..._engine.ir.value import Aval
from ..core import dtypes, forms, rules
from ..core.define import Array, BatchAxis, Op, Scalar, op
from ..core.shapes import axis, broadcast, check_expands, is_one_image
from ..core.xp import on_host, xp
from ..cpu.thin_products import rows_by_columns


def same_number(name: str, operands: Sequence[dtypes.Typed]) -> dtypes.dtype | None:
    """All tensors must have one dtype, which is not bool."""
    result = rules.same(name, operands)
    if result is dtypes.bool:
        raise NotImplementedError(f"\"{name}\" not implemented for 'Bool'")
    return result


def product(a: Any, b: Any) -> Any:
    """`a @ b` at the chosen precision. Half precision stays as it is, so that accelerators can use their fast units."""
    if not on_host():
        return rows_by_columns(a, b)
    if dtypes.from_numpy(a.dtype) in dtypes.HALVES:
        return np.matmul(a.astype("float32"), b.astype("float32"))
    return np.matmul(a, b)


def _product_op(**options: Any) -> Callable[[Callable[..., Any]], Op]:
    return op(dtype=same_number, heavy=True, widen=False, **options)


@_product_op(autocast={"cuda": "widest"})
def dot(input: Array, tensor: Array) -> Array:
    """The inner product of two vectors."""
    if input.ndim != 1 or tensor.ndim != 1:
        raise RuntimeError(f"1D tensors expected, but got {input.ndim}D and {tensor.ndim}D tensors")
    if input.size != tensor.size:
        raise RuntimeError(
            f"inconsistent tensor size, expected tensor [{input.size}] and src [{tensor.size}] to have the same "
            "number of elements"
        )
    return product(input, tensor)


@_product_op(autocast={"cuda": "half"})
def mv(input: Array, vec: Array) -> Array:
    """A matrix times a vector."""
    if input.ndim != 2 or vec.ndim != 1:
        raise RuntimeError(f"vector + matrix @ vector expected, got 1, {input.ndim}, {vec.ndim}")
    rows, columns = input.shape
    if columns != vec.size:
        raise RuntimeError(f"size mismatch, got input ({rows}), mat ({rows}x{columns}), vec ({vec.size})")
    return product(input, vec)


@_product_op(
    autocast="half",
    complex_gradients=True,
    batch_axis=BatchAxis(sure_up_to=2),
    form=lambda input, mat2: forms.times_matrix(input, mat2),
)
def mm(input: Array, mat2: Array) -> Array:
    """The product of two matrices."""
    for name, matrix in (("self", input), ("mat2", mat2)):
        if matrix.ndim != 2:
            raise RuntimeError(f"{name} must be a matrix, got {matrix.ndim}-D tensor")
    if input.shape[1] != mat2.shape[0]:
        raise RuntimeError(
            "mat1 and mat2 shapes cannot be multiplied ({}x{} and {}x{})".format(*input.shape, *mat2.shape)
        )
    return product(input, mat2)


def _check_batches(count: int, inner: int, found: Sequence[int]) -> None:
    if [count, inner] != list(found):
        raise RuntimeError(
            f"Expected size for first two dimensions of batch2 tensor to be: {[count, inner]} but got: {list(found)}."
        )


@_product_op(light_for=is_one_image, autocast="half", complex_gradients=True)
def bmm(input: Array, mat2: Array) -> Array:
    """The products of two equally long batches of matrices."""
    for name, batch in (("batch1", input), ("batch2", mat2)):
        if batch.ndim != 3:
            raise RuntimeError(f"{name} must be a 3D tensor")
    _check_batches(input.shape[0], input.shape[2], mat2.shape[:2])
    return product(input, mat2)


@_product_op(
    expose="none",
    grad_name="UnsafeViewBackward0",
    autocast="half",
    complex_gradients=True,
    batch_axis=BatchAxis(sure_up_to=2),
    form=lambda input, other: forms.times_matrix(input, other),
)
def matmul(input: Array, other: Array) -> Array:
    """The product of operands of any rank, whose batch dimensions broadcast."""
    if not input.ndim or not other.ndim:
        raise RuntimeError(
            f"both arguments to matmul need to be at least 1D, but they are {input.ndim}D and {other.ndim}D"
        )
    if other.ndim <= 2:
        # One large product is faster than a batch of small ones, and so is its gradient.
        rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1])
        return (mm if other.ndim == 2 else mv)(rows, other).reshape(input.shape[:-1] + other.shape[1:])
    count = math.prod(broadcast(input.shape[:-2], other.shape[:-2]))
    _check_batches(count, input.shape[-1], (count, other.shape[-2]))
    return product(input, other)


def _blended(input: Any, result: Any, beta: Any, alpha: Any) -> Any:
    """`beta * input + alpha * result`. A `beta` of 0 ignores `input`, even where it is NaN."""
    check_expands(input.shape, result.shape)
    return (beta * xp.where(beta == 0, xp.zeros((), input.dtype), input) + alpha * result).astype(result.dtype)


def _with_bias(input: Aval, mat2: Aval) -> RowWise | None:
    product = OrderedProduct((1, 0), (1, 2, 0)) if input.shape[-1:] == mat2.shape[1:] else None
    return RowWise(1, product) if math.prod(input.shape[:-1]) == 1 else None


@_product_op(inplace=True, autocast="half", batch_axis=BatchAxis(operand=1), form=_with_bias)
def addmm(input: Array, mat1: Array, mat2: Array, *, beta: Scalar = 1, alpha: Scalar = 1) -> Array:
    """`beta * input + alpha * mm(mat1, mat2)`."""
    return _blended(input, mm(mat1, mat2), beta, alpha)


@_product_op(inplace=True, autocast={"cuda": "half"})
def addmv(input: Array, mat: Array, vec: Array, *, beta: Scalar = 1, alpha: Scalar = 1) -> Array:
    """`beta * input + alpha * mv(mat, vec)`."""
    return _blended(input, mv(mat, vec), beta, alpha)


@_product_op(inplace=True, autocast="half")
def baddbmm(input: Array, batch1: Array, batch2: Array, *, beta: Scalar = 1, alpha: Scalar = 1) -> Array:
    """`beta * input + alpha * bmm(batch1, batch2)`."""
    return _blended(input, bmm(batch1, batch2), beta, alpha)


@_product_op(inplace=True, autocast="half")
def addbmm(input: Array, batch1: Array, batch2: Array, *, beta: Scalar = 1, alpha: Scalar = 1) -> Array:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`."""
    return _blended(input, bmm(batch1, batch2).sum(0, dtype=input.dtype), beta, alpha)


@op(aliases=("ger",), grad_name="MulBackward0")
def outer(input: Array, vec2: Array) -> Array:
    """The matrix of the products of every pair of elements of two vectors."""
    for name, vector in (("self", input), ("vec2", vec2)):
        if vector.ndim != 1:
            raise RuntimeError(f"outer: Expected 1-D argument {name}, but got {vector.ndim}-D")
    return input[:, None] * vec2


@op(inplace=True, autocast={"cuda": "half"})
def addr(input: Array, vec1: Array, vec2: Array, *, beta: Scalar = 1, alpha: Scalar = 1) -> Array:
    """`beta * input + alpha * outer(vec1, vec2)`."""
    return _blended(input, outer(vec1, vec2), beta, alpha)


@op(grad_name="UnsafeViewBackward0")
def kron(input: Array, other: Array) -> Array:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    return xp.kron(input, other)


@op(dtype=rules.same, grad_name="LinalgCrossBackward0", autocast={"cuda": "widest"})
def cross(input: Array, other: Array, dim: int | None = None) -> Array:
    """The cross products of 3-vectors along `dim`, by default the first dimension of size 3."""
    if dim is None and 3 not in input.shape:
        raise RuntimeError("no dimension of size 3 in input")
    if input.ndim != other.ndim:
        raise RuntimeError("linalg.cross: inputs must have the same number of dimensions.")
    # A symbolic size that may be 3 is unequal to 3, but refuses to be ordered against it.
    dim = next(at for at, size in enumerate(input.shape) if 3 <= size <= 3) if dim is None else axis(dim, input.ndim)
    if not input.shape[dim] == other.shape[dim] == 3:
        raise RuntimeError(
            f"linalg.cross: inputs dimension {dim} must have length 3. Got {input.shape[dim]} and {other.shape[dim]}"
        )
    return xp.cross(input, other, axis=dim)
