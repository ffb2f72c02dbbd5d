"""Distributions over the categories along a last dimension."""

from __future__ import annotations

import math
from typing import Any

from .._tensor.mode import mode
from .._tensor.tensor import Tensor, array_of, from_array
from ..nn import functional as F
from . import constraints
from ._discrete import Binomial, one_of
from .distribution import Distribution
from .utils import _T, lazy_property, logits_to_probs, probs_to_logits

_FEW_WEIGHTS = 4096


class Categorical(Distribution):
    """An index, drawn with weights `probs` or log weights `logits`. Both are normalized."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    support = constraints.dependent_property(
        lambda self: constraints.integer_interval(0, self._num_events - 1), is_discrete=True, event_dim=0
    )
    probs: Any = lazy_property(lambda self: logits_to_probs(self.logits))
    logits: Any = lazy_property(lambda self: probs_to_logits(self.probs))
    param_shape = property(lambda self: self._param.shape)
    mean = variance = property(lambda self: self._param.new_full(self._batch_shape, math.nan))
    mode = property(lambda self: self.probs.argmax(-1))

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        ((name, given),) = one_of(probs, logits).items()
        if given.ndim < 1:
            raise ValueError(f"`{name}` parameter must be at least one-dimensional.")
        self._param = given / given.sum(-1, True) if logits is None else given - given.logsumexp(-1, True)
        setattr(self, name, self._param)
        self._num_events = given.shape[-1]
        super().__init__(given.shape[:-1], (), validate_args)

    def _weights(self) -> Tensor:
        """`probs`, for a draw. A few are worked out on the host, from logits that the draw would wait for anyway."""
        logits = self._param
        is_plain = type(self) is Categorical and type(logits) is Tensor and not mode.traced and mode.noise is None
        if not is_plain or "probs" in vars(self) or logits is not self.logits or logits.numel() > _FEW_WEIGHTS:
            return self.probs
        return from_array(array_of(logits).copy(), logits.device).softmax(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        picks = _T.multinomial(self._weights().reshape(-1, self._num_events), math.prod(sample_shape), True)
        return picks.T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        index, logits = self._checked(value).long().unsqueeze(-1), self.logits
        if value.shape != self._batch_shape:
            index, logits = _T.broadcast_tensors(index, logits)
            index = index[..., :1]
        return logits.gather(-1, index).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.logits.clamp(min=_T.finfo(self.logits.dtype).min) * self.probs).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._across_batch(_T.arange(self._num_events, device=self._param.device), expand)


class OverCategories(Distribution):
    """A family whose events have one number for each category of a `Categorical`."""

    arg_constraints = Categorical.arg_constraints
    probs: Any = property(lambda self: self._categorical.probs)
    logits: Any = property(lambda self: self._categorical.logits)
    param_shape = property(lambda self: self._categorical.param_shape)

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        self._categorical = Categorical(probs, logits, False)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    def _one_hot(self, index: Tensor) -> Tensor:
        return F.one_hot(index, self.event_shape[0]).to(self.probs)


class OneHotCategorical(OverCategories):
    """`Categorical`, with samples that are one-hot."""

    support = constraints.one_hot
    has_enumerate_support = True
    mean = property(lambda self: self.probs)
    mode = property(lambda self: self._one_hot(self._categorical.mode))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._categorical.log_prob(self._checked(value).argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._across_batch(_T.eye(self.event_shape[0]).to(self.probs), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, with samples that have the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(OverCategories):
    """How often each category comes up in `total_count` draws."""

    support = constraints.dependent_property(
        lambda self: constraints.multinomial(self.total_count), is_discrete=True, event_dim=1
    )
    mean = property(lambda self: self.total_count * self.probs)
    variance = property(lambda self: self.mean * (1 - self.probs))

    def __init__(
        self, total_count: int = 1, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("inhomogeneous total_count is not supported")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        picks = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = picks.new_zeros(self._extended_shape(sample_shape)).scatter_add(-1, picks, _T.ones_like(picks))
        return counts.type_as(self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        logits = _T.where(self._checked(value).eq(0) & self.logits.eq(-math.inf), 0, self.logits)
        return (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1) + (logits * value).sum(-1)

    def entropy(self) -> Tensor:
        marginals = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginals.enumerate_support(False)
        repeats = (marginals.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._categorical.entropy() - math.lgamma(self.total_count + 1) + repeats
