"""Transforms from unconstrained numbers onto a constraint's set."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import constraints, transforms
from .transforms import AffineTransform, ComposeTransform, ExpTransform, SigmoidTransform, Transform


class ConstraintRegistry:
    """Called with a constraint, it gives the transform that was registered for its class."""

    def __init__(self) -> None:
        self._factories: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Any = None) -> Any:
        """Add a function from a constraint to a transform. Also works as a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"Expected constraint to be either a Constraint subclass or instance, but got {constraint}")
        self._factories[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        if type(constraint) not in self._factories:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints")
        return self._factories[type(constraint)](constraint)


def _between(bounds: Any) -> Transform:
    width = bounds.upper_bound - bounds.lower_bound
    return ComposeTransform([SigmoidTransform(), AffineTransform(bounds.lower_bound, width)])


def _above(bounds: Any) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(bounds.lower_bound, 1)])


def _below(bounds: Any) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(bounds.upper_bound, -1)])


def _registry(onto_simplex: type[Transform]) -> ConstraintRegistry:
    registry = ConstraintRegistry()
    registry._factories = {
        type(constraints.real): lambda _: transforms.identity_transform,
        type(constraints.simplex): lambda _: onto_simplex(),
        constraints.greater_than: _above,
        constraints.greater_than_eq: _above,
        constraints.less_than: _below,
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.independent: lambda outer: transforms.IndependentTransform(
            registry(outer.base_constraint), outer.reinterpreted_batch_ndims
        ),
    }
    return registry


biject_to = _registry(transforms.StickBreakingTransform)
transform_to = _registry(transforms.SoftmaxTransform)
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
