"""Distributions that are made of others."""

from __future__ import annotations

from typing import Any

from .._tensor.tensor import Tensor
from ..autograd.grad_mode import no_grad
from . import constraints
from ._choices import Categorical
from .distribution import Distribution
from .transforms import ComposeTransform, Transform, widened
from .utils import _sum_rightmost


class Independent(Distribution):
    """Another distribution, with its last batch dimensions counted as part of one event."""

    arg_constraints = {}
    has_rsample = property(lambda self: self.base_dist.has_rsample)
    support = constraints.dependent_property(lambda self: widened(self.base_dist.support, len(self.event_shape)))
    mean = property(lambda self: self.base_dist.mean)
    mode = property(lambda self: self.base_dist.mode)
    variance = property(lambda self: self.base_dist.variance)

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        rank = len(base_distribution.batch_shape)
        if reinterpreted_batch_ndims > rank:
            raise ValueError(
                "Expected reinterpreted_batch_ndims <= len(base_distribution.batch_shape), "
                f"actual {reinterpreted_batch_ndims} vs {rank}"
            )
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        shape, split = base_distribution._extended_shape(), rank - reinterpreted_batch_ndims
        super().__init__(shape[:split], shape[split:], validate_args)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"


class TransformedDistribution(Distribution):
    """The distribution of another's samples, after one transform or a list of them."""

    arg_constraints: Any = {}
    has_rsample = property(lambda self: self.base_dist.has_rsample)

    def __init__(self, base_distribution: Distribution, transforms: Any, validate_args: bool | None = None) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(part, Transform) for part in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of Transforms, but was {transforms}")
        base, whole = base_distribution, ComposeTransform(self.transforms)
        rank, needed = len(base.event_shape), whole.domain.event_dim
        if len(base._extended_shape()) < needed:
            raise ValueError(f"base_distribution needs to have shape with size at least {needed}")
        shape = whole.forward_shape(base._extended_shape())
        if (source := whole.inverse_shape(shape)) != base._extended_shape():
            base = base.expand(source[: len(source) - rank])
        self.base_dist = Independent(base, needed - rank) if needed > rank else base
        split = len(shape) - whole.codomain.event_dim - max(rank - needed, 0)
        super().__init__(shape[:split], shape[split:], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        last = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        return widened(last, len(self.event_shape))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        with no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, rank, stretches = self._checked(value), len(self.event_shape), []
        for part in reversed(self.transforms):
            x, rank = part.inv(y), rank + part.domain.event_dim - part.codomain.event_dim
            stretches.append(_sum_rightmost(part.log_abs_det_jacobian(x, y), rank - part.domain.event_dim))
            y = x
        return _sum_rightmost(self.base_dist.log_prob(y), rank - len(self.base_dist.event_shape)) - sum(stretches)

    def _oriented(self, probability: Tensor) -> Tensor:
        """The probability, or its complement where the transforms decrease."""
        sign = ComposeTransform(self.transforms).sign
        return sign * probability + (1 - sign) / 2

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._oriented(value)))


class MixtureSameFamily(Distribution):
    """A `Categorical` chooses among the components, which lie along their distribution's last batch dimension."""

    arg_constraints = {}
    mixture_distribution = property(lambda self: self._mixture)
    component_distribution = property(lambda self: self._components)
    support = constraints.dependent_property(lambda self: _InSome(self._components.support))
    mean = property(lambda self: self._average(self._components.mean))

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueError("A mixture needs an instance of Categorical, and a Distribution of components")
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        pairs = zip(weights[::-1], components[::-1], strict=False)
        if weights[-1:] != components[-1:] or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(f"The mixture's weights, {weights}, do not fit its components' batch_shape, {components}")
        self._mixture, self._components = mixture_distribution, component_distribution
        super().__init__(components[:-1], component_distribution.event_shape, validate_args)

    def _inner_shape(self, part: Distribution) -> tuple[int, ...]:
        return part.batch_shape[-1:] if part is self._components else ()

    def _per_component(self, value: Tensor) -> Tensor:
        return value.unsqueeze(-1 - len(self.event_shape))

    def _average(self, values: Tensor) -> Tensor:
        rank = len(self.event_shape)
        return (self._mixture.probs[(..., *[None] * rank)] * values).sum(-1 - rank)

    @property
    def variance(self) -> Tensor:
        return self._average(self._components.variance + (self._components.mean - self._per_component(self.mean)) ** 2)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        rank, own = len(self.event_shape), self._mixture.batch_shape
        shared = [1] * (len(self.batch_shape) - len(own))
        choices = self._mixture.sample(sample_shape).reshape(*sample_shape, *shared, *own, *[1] * (rank + 1))
        return self._components.sample(sample_shape).take_along_dim(choices, -1 - rank).squeeze(-1 - rank)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self._components.log_prob(self._per_component(self._checked(value)))
        return (each + self._mixture.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (self._components.cdf(self._per_component(value)) * self._mixture.probs).sum(-1)


class _InSome(constraints.Constraint):
    """The union of the supports of a mixture's components."""

    def __init__(self, base_constraint: constraints.Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).any(-1)
