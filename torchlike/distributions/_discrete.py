"""Distributions over counts."""

from __future__ import annotations

from typing import Any

from .._tensor.tensor import Tensor
from ..autograd.grad_mode import no_grad
from ..nn import functional as F
from . import constraints
from ._gamma_family import Gamma, log_beta
from .distribution import Distribution
from .utils import _T, broadcast_all, lazy_property, logits_to_probs, probs_to_logits


def one_of(probs: Any, logits: Any) -> dict[str, Any]:
    """Whichever of the two was given, under its name."""
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return {"logits": logits} if probs is None else {"probs": probs}


class Trials(Distribution):
    """A family that is built on a chance of success, given as `probs` or as log odds."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    probs: Any = lazy_property(lambda self: logits_to_probs(self.logits, is_binary=True))
    logits: Any = lazy_property(lambda self: probs_to_logits(self.probs, is_binary=True))
    param_shape = property(lambda self: self._batch_shape)

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        self._define(validate_args, **one_of(probs, logits))

    def _trial_entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")


class Bernoulli(Trials):
    """1 with probability `probs`, and otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True
    mean = property(lambda self: self.probs)
    mode = property(lambda self: (self.probs > 0.5).to(self.probs).masked_fill(self.probs == 0.5, float("nan")))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        logits, value = broadcast_all(self.logits, self._checked(value))
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return self._trial_entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._across_batch(self.probs.new_tensor([0, 1]), expand)


class Geometric(Trials):
    """The number of failures before the first success."""

    support = constraints.nonnegative_integer
    mean = property(lambda self: 1 / self.probs - 1)
    mode = property(lambda self: _T.zeros_like(self.probs))
    variance = property(lambda self: self.mean / self.probs)

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        if "probs" in vars(self) and not (self.probs > 0).all():
            raise ValueError(f"Expected parameter probs of distribution {self!r} to be positive, but found 0")

    def sample(self, sample_shape: Any = ()) -> Tensor:
        probs = self.probs.detach()
        u = probs.new_empty(self._extended_shape(sample_shape)).uniform_(_T.finfo(probs.dtype).tiny, 1)
        return (u.log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        failing = _T.where(self._checked(value).eq(0), 0, self.probs)
        return value * (-failing).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        return self._trial_entropy() / self.probs


class _Repeated(Trials):
    total_count: Tensor

    def __init__(
        self, total_count: Any = 1, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        ((name, given),) = one_of(probs, logits).items()
        chance, total_count = broadcast_all(given, total_count)
        self._define(validate_args, total_count=total_count.type_as(chance), **{name: chance})


class Binomial(_Repeated):
    """The number of successes in `total_count` trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **Trials.arg_constraints}
    has_enumerate_support = True
    support = constraints.dependent_property(
        lambda self: constraints.integer_interval(0, self.total_count), is_discrete=True, event_dim=0
    )
    mean = property(lambda self: self.total_count * self.probs)
    mode = property(lambda self: ((self.total_count + 1) * self.probs).floor().clamp(max=self.total_count))
    variance = property(lambda self: self.mean * (1 - self.probs))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return _T.binomial(self.total_count.expand(shape), self.probs.expand(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - self._checked(value)
        ways = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return ways + value * F.logsigmoid(self.logits) + failures * F.logsigmoid(-self.logits)

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(False))
        return -(logs.exp() * logs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if (most := int(self.total_count.max())) != self.total_count.min():
            raise NotImplementedError("Inhomogeneous total count not supported by `enumerate_support` or `entropy`.")
        return self._across_batch(_T.arange(most + 1).to(self.total_count), expand)


class NegativeBinomial(_Repeated):
    """The number of successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    mean = property(lambda self: self.total_count * self.logits.exp())
    mode = property(lambda self: ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0))
    variance = property(lambda self: self.mean / (-self.logits).sigmoid())

    def sample(self, sample_shape: Any = ()) -> Tensor:
        with no_grad():
            return _T.poisson(Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        trials = self.total_count + self._checked(value)
        ways = (-trials.log() - log_beta(self.total_count, value + 1.0)).masked_fill(trials.eq(0), 0)
        return ways + value * F.logsigmoid(self.logits) + self.total_count * F.logsigmoid(-self.logits)


class Poisson(Distribution):
    """The number of events in a unit of time, when they happen at `rate`."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor
    mean = variance = property(lambda self: self.rate)
    mode = property(lambda self: self.rate.floor())

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        self._define(validate_args, rate=rate)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return _T.poisson(self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._checked(value).xlogy(self.rate) - self.rate - (value + 1).lgamma()
