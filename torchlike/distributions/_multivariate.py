"""Gaussians over vectors."""

from __future__ import annotations

from typing import Any

from .. import linalg
from .._tensor.tensor import Tensor
from . import constraints
from ._continuous import LOG_ROOT_TWO_PI
from .distribution import Distribution
from .utils import _T, _standard_normal, lazy_property


def _apply(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix @ vector.unsqueeze(-1)).squeeze(-1)


def _inverse_from_factor(lower: Tensor) -> Tensor:
    return _T.cholesky_solve(_T.eye(lower.shape[-1]).to(lower), lower)


class Gaussian(Distribution):
    """A normal distribution over vectors, worked out from the Cholesky factor of its covariance."""

    support = constraints.real_vector
    has_rsample = True
    loc: Tensor
    _unbroadcasted_scale_tril: Any
    mean = mode = property(lambda self: self.loc)
    variance = property(lambda self: (self._unbroadcasted_scale_tril**2).sum(-1).expand(self._extended_shape()))
    scale_tril: Any = lazy_property(lambda self: self._for_batch(self._unbroadcasted_scale_tril))
    covariance_matrix: Any = lazy_property(lambda self: self.scale_tril @ self.scale_tril.mT)
    precision_matrix: Any = lazy_property(lambda self: _inverse_from_factor(self.scale_tril))

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, *matrix.shape[-2:])

    def _noise(self, shape: Any) -> Tensor:
        return _standard_normal(shape, self.loc.dtype, self.loc.device)

    def _half_log_det(self) -> Tensor:
        return self._unbroadcasted_scale_tril.diagonal(dim1=-2, dim2=-1).log().sum(-1)

    def _whitened_squares(self, columns: Tensor) -> Tensor:
        """The sum of squares of a matrix, in the coordinates where the covariance is the identity."""
        return (linalg.solve_triangular(self._unbroadcasted_scale_tril, columns, upper=False) ** 2).sum((-2, -1))

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._whitened_squares((self._checked(value) - self.loc).unsqueeze(-1))
        return -0.5 * distance - self.event_shape[0] * LOG_ROOT_TWO_PI - self._half_log_det()

    def entropy(self) -> Tensor:
        return (self.event_shape[0] * (0.5 + LOG_ROOT_TWO_PI) + self._half_log_det()).expand(self._batch_shape)


class MultivariateNormal(Gaussian):
    """A Gaussian given by its covariance, its precision, or the covariance's Cholesky factor."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = {"covariance_matrix": covariance_matrix, "precision_matrix": precision_matrix, "scale_tril": scale_tril}
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if loc.ndim < 1:
            raise ValueError("loc must be at least one-dimensional.")
        if len(given) != 1:
            raise ValueError("Exactly one of covariance_matrix or precision_matrix or scale_tril may be specified.")
        name, matrix = given[0]
        if matrix.ndim < 2:
            raise ValueError(f"{name} must be at least two-dimensional, with optional leading batch dimensions")
        self._batch_shape = _T.broadcast_shapes(matrix.shape[:-2], loc.shape[:-1])
        self.loc = loc.expand(*self._batch_shape, -1)
        setattr(self, name, self._for_batch(matrix))
        super().__init__(self._batch_shape, loc.shape[-1:], validate_args)
        if precision_matrix is not None:
            # Reversing the coordinates turns the factor of the precision into the inverse of the covariance's.
            inverse = linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT
            matrix = linalg.solve_triangular(inverse, _T.eye(matrix.shape[-1]).to(matrix), upper=False)
        self._unbroadcasted_scale_tril = matrix if covariance_matrix is None else linalg.cholesky(matrix)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.loc + _apply(self._unbroadcasted_scale_tril, self._noise(self._extended_shape(sample_shape)))


class LowRankMultivariateNormal(Gaussian):
    """A Gaussian of covariance `cov_factor @ cov_factor.T + diag(cov_diag)`."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    variance = property(lambda self: (self.cov_factor**2).sum(-1) + self.cov_diag)

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        if loc.ndim < 1:
            raise ValueError("loc must be at least one-dimensional.")
        if cov_factor.shape[-2:-1] != loc.shape[-1:] or cov_diag.shape[-1:] != loc.shape[-1:]:
            raise ValueError(f"cov_factor and cov_diag must have shapes ({loc.shape[-1]}, rank) and ({loc.shape[-1]},)")
        loc, self.cov_factor, cov_diag = _T.broadcast_tensors(loc.unsqueeze(-1), cov_factor, cov_diag.unsqueeze(-1))
        self.loc, self.cov_diag = loc[..., 0], cov_diag[..., 0]
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:], validate_args)

    @lazy_property
    def _unbroadcasted_scale_tril(self) -> Tensor:
        return linalg.cholesky(self.cov_factor @ self.cov_factor.mT + self.cov_diag.diag_embed())

    @lazy_property
    def _capacitance_tril(self) -> Tensor:
        """The factor of the rank-sized matrix through which Woodbury's identity inverts the covariance."""
        inner = self.cov_factor.mT @ (self.cov_factor / self.cov_diag.unsqueeze(-1))
        return linalg.cholesky(inner + _T.eye(inner.shape[-1]).to(inner))

    def _half_log_det(self) -> Tensor:
        return self._capacitance_tril.diagonal(dim1=-2, dim2=-1).log().sum(-1) + self.cov_diag.log().sum(-1) / 2

    def _whitened_squares(self, columns: Tensor) -> Tensor:
        scaled = columns / self.cov_diag.unsqueeze(-1)
        explained = linalg.solve_triangular(self._capacitance_tril, self.cov_factor.mT @ scaled, upper=False)
        return (columns * scaled).sum((-2, -1)) - (explained**2).sum((-2, -1))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = _apply(self.cov_factor, self._noise((*shape[:-1], self.cov_factor.shape[-1])))
        return self.loc + shared + self.cov_diag.sqrt() * self._noise(shape)
