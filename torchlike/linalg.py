"""Linear algebra on matrices and batches of them.

`inv`, `solve` and `cholesky` raise `LinAlgError` at once, so they run whatever is pending. Their `_ex` forms do not.
This module also publishes the older spellings, such as `torchlike.inverse` and `Tensor.svd`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ._functions.products import matmul
from ._missing import missing_from as _missing_from
from ._ops import decompositions, matrices, norms
from ._ops.matrices import LinAlgError
from ._ops.shapes import Dims, integers
from ._tensor.dispatch import call
from ._tensor.registry import FUNCTIONS, both, lift, named_result, publish, with_out
from ._tensor.tensor import Tensor, array_of

__all__ = [
    "LinAlgError", "cholesky", "cholesky_ex", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv",
    "inv_ex", "lstsq", "matmul", "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm",
    "pinv", "qr", "slogdet", "solve", "solve_ex", "solve_triangular", "svd", "svdvals", "vecdot", "vector_norm",
]  # fmt: skip

det = lift(matrices.det)
eig = lift(decompositions.eig)
eigh = lift(decompositions.eigh)
lstsq = lift(decompositions.lstsq)
matrix_exp = FUNCTIONS["matrix_exp"]
matrix_norm = lift(matrices.matrix_norm)
matrix_rank = lift(decompositions.matrix_rank)
qr = lift(decompositions.qr)
solve_triangular = lift(matrices.solve_triangular)
svd = lift(decompositions.svd)
svdvals = lift(decompositions.svdvals)
vector_norm = lift(norms.vector_norm)
publish("det", det)

_Inverse = named_result("linalg_inv_ex", ("inverse", "info"))
_Solution = named_result("linalg_solve_ex", ("result", "info"))
_Factor = named_result("linalg_cholesky_ex", ("L", "info"))
_Determinant = named_result("linalg_slogdet", ("sign", "logabsdet"))
_OldSvd = named_result("svd", ("U", "S", "V"))


def _raise_if_failed(name: str, info: Tensor, message: str) -> None:
    codes = array_of(info).ravel()
    if codes.any():
        at = codes.nonzero()[0][0]
        raise LinAlgError(f"{name}: " + (f"(Batch element {at}): " if info.ndim else "") + message.format(codes[at]))


@with_out
def inv_ex(A: Tensor, *, check_errors: bool = False) -> Any:
    """The inverse, and an `info` that is not zero for a singular matrix."""
    result = _Inverse(*call(matrices.inv, (A,)))
    if check_errors:
        message = (
            "The diagonal element {} is zero, the inversion could not be completed because the input matrix is "
            "singular."
        )
        _raise_if_failed("linalg.inv", result.info, message)
    return result


@both("inverse")
@with_out
def inv(A: Tensor) -> Tensor:
    """The inverse of a matrix that is not singular."""
    return inv_ex(A, check_errors=True).inverse


@with_out
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    """The solution of `A @ X = B`, or of `X @ A = B`, and an `info` that is not zero for a singular matrix."""
    result = _Solution(*call(matrices.solve, (A, B, left)))
    if check_errors:
        _raise_if_failed("torch.linalg.solve", result.info, "The solver failed because the input matrix is singular.")
    return result


@with_out
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The solution of `A @ X = B`, or of `X @ A = B`, where `A` is not singular."""
    return solve_ex(A, B, left=left, check_errors=True).result


@with_out
def cholesky_ex(A: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    """The Cholesky factor, and an `info` that is 1 for a matrix that is not positive definite."""
    result = _Factor(*call(decompositions.cholesky, (A, upper)))
    if check_errors:
        message = "The factorization could not be completed because the input is not positive-definite."
        _raise_if_failed("linalg.cholesky", result.info, message)
    return result


@both()
@with_out
def cholesky(A: Tensor, upper: bool = False) -> Tensor:
    """The triangular `L` for which a positive definite matrix is `L @ L.mT`, or with `upper` its transpose."""
    return cholesky_ex(A, upper=upper, check_errors=True).L


@both()
@with_out
def slogdet(A: Tensor) -> Any:
    """The sign of the determinant, and the logarithm of its magnitude."""
    sign, logarithm = call(matrices.slogdet, (A,))
    return _Determinant(sign.detach(), logarithm)


@both()
@with_out
def matrix_power(input: Tensor, n: int) -> Tensor:
    """The product of `n` copies of a matrix, or of `-n` copies of its inverse."""
    return call(matrices.matrix_power, (inv(input) if n < 0 else input, abs(n)))


@with_out
def eigvals(A: Tensor) -> Tensor:
    """The complex eigenvalues of any square matrix, in no particular order."""
    return eig(A).eigenvalues


@with_out
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of a Hermitian matrix, smallest first."""
    return eigh(A, UPLO).eigenvalues


@with_out
def pinv(A: Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None) -> Tensor:
    """The pseudoinverse, in which singular values up to `max(atol, rtol * largest)` count as zero."""
    if rcond is not None and (atol is not None or rtol is not None):
        raise TypeError("pinv() takes either rcond, or atol and rtol")
    return call(decompositions.pinv, (A, atol, rtol if rcond is None else rcond, hermitian))


@both("pinverse")
def _pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The pseudoinverse."""
    return pinv(input, rcond)


@both("svd")
@with_out
def _svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> Any:
    """The singular value decomposition `U @ diag(S) @ V.mT`. Without `compute_uv`, `U` and `V` are zeros."""
    if compute_uv:
        u, s, vh = svd(input, not some)
        return _OldSvd(u, s, vh.mT.conj())
    values = svdvals(input)
    u, v = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return _OldSvd(u, values, v)


@both("qr")
@with_out
def _qr(input: Tensor, some: bool = True) -> Any:
    """An orthogonal and an upper triangular factor."""
    return qr(input, "reduced" if some else "complete")


@with_out
def norm(
    input: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two. With no `ord`, the 2-norm of what `dim` covers."""
    dims = tuple(range(input.ndim)) if dim is None else integers((dim,))
    if len(dims) not in (1, 2) and (dim is not None or ord is not None):
        raise RuntimeError(f"linalg.norm: with dim or ord, the norm must cover 1 or 2 dimensions. Got {len(dims)}.")
    if ord is not None and (len(dims) == 2 or isinstance(ord, str)):
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@with_out
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of several matrices, of which the first and the last may be vectors."""
    if len(tensors) < 2:
        raise RuntimeError(f"multi_dot(): expected at least 2 tensors but got {len(tensors)}")
    if any(tensor.ndim != 2 for tensor in tensors[1:-1]) or max(tensors[0].ndim, tensors[-1].ndim) > 2:
        raise RuntimeError("multi_dot(): each tensor must be 2D, but the first and the last may be 1D")
    return functools.reduce(matmul, tensors)


@with_out
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The inner products of the vectors along `dim`."""
    return (x.conj() * y).sum(dim)


@with_out
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross products of the 3-vectors along `dim`."""
    return input.cross(other, dim)


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of the diagonal of each matrix."""
    return A.diagonal(offset, dim1, dim2)


__getattr__ = _missing_from(__name__)
