"""A parametrization whose result has orthonormal columns, or rows if those are fewer."""

from __future__ import annotations

from typing import TypeVar

from ... import linalg
from ..._tensor.registry import FUNCTIONS
from ..._tensor.tensor import Tensor
from ..modules.module import Module
from .parametrize import register_parametrization

M = TypeVar("M", bound=Module)


def _identity(like: Tensor, rows: int, columns: int) -> Tensor:
    return FUNCTIONS["eye"](rows, columns, dtype=like.dtype, device=like.device)


def _nearest_basis(square: Tensor) -> Tensor:
    """Gram-Schmidt on the columns, which leaves an orthogonal matrix as it is."""
    q, r = linalg.qr(square)
    return q * linalg.diagonal(r).sign().unsqueeze(-2)


class _Orthogonal(Module):
    """The lower triangle of a tall matrix names a rotation, which with a trivialization is applied to `base`."""

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map, self._wide = weight.shape, orthogonal_map, weight.size(-2) < weight.size(-1)
        if use_trivialization:
            self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        tall = X.mT if self._wide else X
        below, (rows, columns) = tall.tril(-1), tall.shape[-2:]
        if self.orthogonal_map == "householder":
            signs = linalg.diagonal(tall).int().unsqueeze(-2)
            Q = linalg.householder_product(below, 2 / (1 + below.square().sum(-2))) * signs
        else:
            square, one = below @ _identity(X, columns, rows), _identity(X, rows, rows)
            skew = square - square.mT
            cayley = self.orthogonal_map == "cayley"
            Q = linalg.solve_ex(one - skew / 2, one + skew / 2).result if cayley else skew.matrix_exp()
            Q = Q[..., :columns]
        Q = self.base @ Q if hasattr(self, "base") else Q
        return Q.mT if self._wide else Q

    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"Expected a matrix or batch of matrices of shape {self.shape}. Got {Q.shape}.")
        tall = Q.mT if self._wide else Q
        rows, columns = tall.shape[-2:]
        if hasattr(self, "base"):
            others = FUNCTIONS["randn"](*tall.shape[:-1], rows - columns, dtype=Q.dtype, device=Q.device)
            self.base = _nearest_basis(FUNCTIONS["cat"]([tall, others], -1))
            return -_identity(Q, *Q.shape[-2:]).expand_as(Q)
        if self.orthogonal_map != "householder":
            raise NotImplementedError("Only the householder map can be assigned to when use_trivialization=False.")
        packed, scales = tall.geqrf()
        # A scale of zero means no reflection, where `forward` always makes one.
        signs = linalg.diagonal(packed).sign() * (1 - 2 * (scales == 0))
        packed = packed.diagonal_scatter(signs, 0, -2, -1)
        return packed.mT if self._wide else packed


def orthogonal(
    module: M, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> M:
    """Keep a weight orthogonal, by "matrix_exp" (the default if it is square), "cayley" or "householder"."""
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"Module '{module}' has no parameter or buffer with name '{name}'")
    if weight.ndim < 2:
        raise ValueError(f"Expected a matrix or batch of matrices. Got a tensor of {weight.ndim} dimensions.")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.size(-2) == weight.size(-1) else "householder"
    if orthogonal_map not in ("matrix_exp", "cayley", "householder"):
        raise ValueError(
            f'orthogonal_map has to be one of "matrix_exp", "cayley", "householder". Got: {orthogonal_map}'
        )
    return register_parametrization(module, name, _Orthogonal(weight, orthogonal_map, use_trivialization), unsafe=True)
