"""Distributions that are a transform of a simpler one."""

from __future__ import annotations

import math
from typing import Any

from .._tensor.tensor import Tensor
from ..nn import functional as F
from . import constraints
from ._choices import OverCategories
from ._composite import TransformedDistribution
from ._continuous import Cauchy, Exponential, LocationScale, Normal, Uniform
from ._discrete import Trials
from ._gamma_family import Gamma
from .transforms import AbsTransform, AffineTransform, ExpTransform, PowerTransform, SigmoidTransform
from .utils import _T, _uniform_like, broadcast_all, clamp_probs, euler_constant


def _of_base(name: str) -> Any:
    return property(lambda self: getattr(self.base_dist, name))


class LogNormal(TransformedDistribution):
    """The exponential of a `Normal(loc, scale)`."""

    arg_constraints = LocationScale.arg_constraints
    support = constraints.positive
    loc, scale = _of_base("loc"), _of_base("scale")
    mean = property(lambda self: (self.loc + self.scale**2 / 2).exp())
    mode = property(lambda self: (self.loc - self.scale**2).exp())
    variance = property(lambda self: (self.scale**2).expm1() * self.mean**2)

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class _Folded(TransformedDistribution):
    """The absolute value of a distribution that is symmetric about 0."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    scale = _of_base("scale")
    mode = property(lambda self: _T.zeros_like(self.scale))
    _family: type[LocationScale]

    def __init__(self, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(self._family(0, scale, False), AbsTransform(), validate_args)

    def log_prob(self, value: Tensor) -> Tensor:
        return _T.where(self._checked(value) >= 0, self.base_dist.log_prob(value) + math.log(2), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """The absolute value of a `Normal(0, scale)`."""

    _family = Normal
    mean = property(lambda self: self.scale * math.sqrt(2 / math.pi))
    variance = property(lambda self: self.scale**2 * (1 - 2 / math.pi))


class HalfCauchy(_Folded):
    """The absolute value of a `Cauchy(0, scale)`."""

    _family = Cauchy
    mean = variance = _of_base("variance")


class Gumbel(TransformedDistribution):
    """The distribution of extremes, with its peak at `loc`."""

    arg_constraints = LocationScale.arg_constraints
    support = constraints.real
    mean = property(lambda self: self.loc + self.scale * euler_constant)
    mode = property(lambda self: self.loc)
    variance = property(lambda self: (math.pi * self.scale) ** 2 / 6)

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits, log = _T.finfo(self.loc.dtype), ExpTransform().inv
        base = Uniform(_T.full_like(self.loc, limits.tiny), 1 - limits.eps, False)
        super().__init__(
            base, [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)], validate_args
        )

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self.loc - self._checked(value)) / self.scale
        return z - z.exp() - self.scale.log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)


class Weibull(TransformedDistribution):
    """`scale` times a standard exponential to the power `1 / concentration`."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    mean = property(lambda self: self._moment(1))
    mode = property(lambda self: self.scale * (1 - 1 / self.concentration) ** (1 / self.concentration))
    variance = property(lambda self: self._moment(2) - self.mean**2)

    def __init__(self, scale: Any, concentration: Any, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        steps = [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)]
        super().__init__(Exponential(_T.ones_like(self.scale), False), steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.scale**order * (1 + order / self.concentration).lgamma().exp()

    def entropy(self) -> Tensor:
        return euler_constant * (1 - 1 / self.concentration) + (self.scale / self.concentration).log() + 1


class Pareto(TransformedDistribution):
    """A power law of index `alpha`, from `scale` upwards."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    support = constraints.dependent_property(
        lambda self: constraints.greater_than_eq(self.scale), is_discrete=False, event_dim=0
    )
    mean = property(lambda self: self.alpha * self.scale / (self.alpha - 1).clamp(min=0))
    mode = property(lambda self: self.scale)
    variance = property(lambda self: self.mean**2 / (self.alpha * (self.alpha - 2)).clamp(min=0))

    def __init__(self, scale: Any, alpha: Any, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, False), steps, validate_args)

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha


class InverseGamma(TransformedDistribution):
    """The reciprocal of a `Gamma(concentration, rate)`."""

    arg_constraints = Gamma.arg_constraints
    support = constraints.positive
    concentration, rate = _of_base("concentration"), _of_base("rate")
    mean = property(lambda self: self.rate / (self.concentration - 1).clamp(min=0))
    mode = property(lambda self: self.rate / (self.concentration + 1))
    variance = property(lambda self: self.mean**2 / (self.concentration - 2).clamp(min=0))

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        base = Gamma(concentration, rate, validate_args)
        super().__init__(base, PowerTransform(-base.rate.new_ones(())), validate_args)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + 2 * (self.rate.log() - self.concentration.digamma())


class _Tempered:
    """Puts a `temperature` ahead of the arguments of a discrete distribution."""

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self._unbroadcasted_temperature = _T.as_tensor(temperature)
        super().__init__(probs, logits, validate_args)  # type: ignore[call-arg]

    temperature = property(lambda self: self._unbroadcasted_temperature)


class LogitRelaxedBernoulli(_Tempered, Trials):
    """The log odds of a `RelaxedBernoulli`."""

    support = constraints.real
    has_rsample = True

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        noise = clamp_probs(_uniform_like(self.probs, self._extended_shape(sample_shape))).logit()
        return (noise + clamp_probs(self.probs).logit()) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        gap = self.logits - self._checked(value) * self.temperature
        return self.temperature.log() + gap - 2 * F.softplus(gap)


class ExpRelaxedCategorical(_Tempered, OverCategories):
    """The logarithm of a `RelaxedOneHotCategorical`."""

    support = constraints.real_vector
    has_rsample = True

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        noise = clamp_probs(_uniform_like(self.logits, self._extended_shape(sample_shape)))
        return ((self.logits - (-noise.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count, scores = self.event_shape[0], self.logits - self._checked(value) * self.temperature
        return scores.log_softmax(-1).sum(-1) + math.lgamma(count) + (count - 1) * self.temperature.log()


class _Relaxed(TransformedDistribution):
    """A continuous stand-in for a discrete distribution, which it approaches as `temperature` falls."""

    temperature, probs, logits = _of_base("temperature"), _of_base("probs"), _of_base("logits")
    _parts: tuple[Any, Any]

    def __init__(
        self, temperature: Any, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        family, transform = self._parts
        super().__init__(family(temperature, probs, logits, validate_args), transform(), validate_args)


class RelaxedBernoulli(_Relaxed):
    """The binary Concrete distribution."""

    support = constraints.unit_interval
    _parts = LogitRelaxedBernoulli, SigmoidTransform


class RelaxedOneHotCategorical(_Relaxed):
    """The Concrete, or Gumbel-softmax, distribution."""

    support = constraints.simplex
    _parts = ExpRelaxedCategorical, ExpTransform
