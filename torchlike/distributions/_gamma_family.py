"""Distributions that are drawn from gamma samples."""

from __future__ import annotations

import math
from typing import Any

from .. import special
from .._tensor.tensor import Tensor
from ..nn import functional as F
from . import constraints
from .distribution import Distribution
from .utils import _T, _standard_normal, broadcast_all


def log_beta(a: Tensor, b: Any) -> Tensor:
    """The logarithm of the beta function."""
    a, b = broadcast_all(a, b)
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


class Gamma(Distribution):
    """The gamma distribution of shape `concentration` and inverse scale `rate`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    concentration: Tensor
    rate: Tensor
    mean = property(lambda self: self.concentration / self.rate)
    mode = property(lambda self: ((self.concentration - 1) / self.rate).clamp(min=0))
    variance = property(lambda self: self.concentration / self.rate**2)

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        self._define(validate_args, concentration=concentration, rate=rate)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        value = _T._standard_gamma(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        value.detach().clamp_(min=_T.finfo(value.dtype).tiny)
        return value

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(_T.as_tensor(value, dtype=self.rate.dtype, device=self.rate.device))
        shape = self.concentration
        return shape.xlogy(self.rate) + (shape - 1).xlogy(value) - self.rate * value - shape.lgamma()

    def cdf(self, value: Tensor) -> Tensor:
        return special.gammainc(self.concentration, self.rate * self._checked(value))

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape - self.rate.log() + shape.lgamma() + (1 - shape) * shape.digamma()


class Chi2(Gamma):
    """The sum of `df` squared standard normals."""

    arg_constraints = {"df": constraints.positive}
    df = property(lambda self: self.concentration * 2)

    def __init__(self, df: Any, validate_args: bool | None = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)


class Dirichlet(Distribution):
    """A distribution over probability vectors, along the last dimension of `concentration`."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True
    mean = property(lambda self: self.concentration / self.concentration.sum(-1, True))
    variance = property(lambda self: self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1))

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.ndim < 1:
            raise ValueError("`concentration` parameter must be at least one-dimensional.")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        inside = excess / excess.sum(-1, True)
        corner = F.one_hot(inside.argmax(-1), self.event_shape[0]).to(inside)
        return _T.where((self.concentration < 1).all(-1, True), corner, inside)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return _T._sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def _log_normalizer(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _expected_logs(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, True).digamma()

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(self._checked(value)).sum(-1) - self._log_normalizer()

    def entropy(self) -> Tensor:
        return self._log_normalizer() - ((self.concentration - 1) * self._expected_logs()).sum(-1)


class Beta(Distribution):
    """The density on [0, 1] that goes as `x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)`."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support = constraints.unit_interval
    has_rsample = True
    concentration1 = property(lambda self: self._dirichlet.concentration[..., 0])
    concentration0 = property(lambda self: self._dirichlet.concentration[..., 1])
    mean = property(lambda self: self._dirichlet.mean[..., 0])
    mode = property(lambda self: self._dirichlet.mode[..., 0])
    variance = property(lambda self: self._dirichlet.variance[..., 0])

    def __init__(self, concentration1: Any, concentration0: Any, validate_args: bool | None = None) -> None:
        self._dirichlet = Dirichlet(_T.stack(broadcast_all(concentration1, concentration0), -1), False)
        super().__init__(self._dirichlet.batch_shape, (), validate_args)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(_T.stack([self._checked(value), 1.0 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()


class StudentT(Distribution):
    """Student's t with `df` degrees of freedom, shifted and scaled."""

    arg_constraints = {"df": constraints.positive, "loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    df: Tensor
    loc: Tensor
    scale: Tensor
    mean = property(lambda self: self.loc.masked_fill(self.df <= 1, math.nan))
    mode = property(lambda self: self.loc)

    def __init__(self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self._define(validate_args, df=df, loc=loc, scale=scale)

    @property
    def variance(self) -> Tensor:
        finite = self.scale**2 * self.df / (self.df - 2).masked_fill(self.df <= 2, 1)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        noise = _standard_normal(self._extended_shape(sample_shape), self.df.dtype, self.df.device)
        return self.loc + self.scale * noise * (Chi2(self.df, False).rsample(sample_shape) / self.df).rsqrt()

    def _log_normalizer(self) -> Tensor:
        return self.scale.log() + 0.5 * self.df.log() + log_beta(self.df / 2, 0.5)

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return -0.5 * (self.df + 1) * (z**2 / self.df).log1p() - self._log_normalizer()

    def entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        return half * (half.digamma() - (self.df / 2).digamma()) + self._log_normalizer()
