"""The base of all distributions."""

from __future__ import annotations

from typing import Any, Self

from .._engine.location import warn
from .._ops.core.strided import Size
from .._tensor.tensor import Tensor
from ..autograd.grad_mode import no_grad
from . import constraints
from .utils import _T, broadcast_all, lazy_property


class Distribution:
    """A batch of distributions, of shape `batch_shape`, over events of shape `event_shape`."""

    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__

    def __init__(self, batch_shape: Any = (), event_shape: Any = (), validate_args: bool | None = None) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()
        super().__init__()

    def _define(self, validate_args: bool | None, **parameters: Any) -> None:
        """Set up a distribution over numbers, whose parameters broadcast."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors, strict=True))
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turn the checks of parameters and samples on or off. Each check reads a value, and so runs pending work."""
        if value not in (True, False):
            raise ValueError(f"validate_args must be True or False, not {value!r}")
        Distribution._validate_args = value

    def _validate_parameters(self) -> None:
        try:
            wanted = self.arg_constraints
        except NotImplementedError:
            message = f"{type(self)} does not define `arg_constraints`. Set it to {{}}, or pass validate_args=False."
            warn(message)
            return
        for name, constraint in wanted.items():
            derived = name not in vars(self) and isinstance(getattr(type(self), name), lazy_property)
            if derived or constraints.is_dependent(constraint):
                continue
            if not constraints._holds(constraint, value := getattr(self, name)):
                raise ValueError(
                    f"Expected parameter {name} ({type(value).__name__} of shape {tuple(value.shape)}) of distribution "
                    f"{self!r} to satisfy the constraint {constraint!r}, but found invalid values:\n{value}"
                )

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError("The value argument to log_prob must be a Tensor")
        shape, expected = value._layout.shape, (*self._batch_shape, *self._event_shape)
        if shape != expected:
            self._validate_shape(Size(shape), Size(expected))
        try:
            support = self.support
        except NotImplementedError:
            warn(f"{type(self)} does not define `support`. Set it, or pass validate_args=False.")
            return
        if not constraints._holds(support, value):
            raise ValueError(
                f"Expected value argument ({type(value).__name__} of shape {tuple(value.shape)}) to be within the "
                f"support ({support!r}) of the distribution {self!r}, but found invalid values:\n{value}"
            )

    def _validate_shape(self, shape: Size, expected: Size) -> None:
        if shape[len(shape) - len(self._event_shape) :] != self._event_shape:
            raise ValueError(f"The right-most size of value must match event_shape: {shape} vs {self._event_shape}.")
        if any(a != b and 1 not in (a, b) for a, b in zip(shape[::-1], expected[::-1], strict=False)):
            raise ValueError(f"Value is not broadcastable with batch_shape+event_shape: {shape} vs {expected}.")

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _extended_shape(self, sample_shape: Any = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        if _instance is None and type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise NotImplementedError(
                f"Subclass {type(self).__name__} of {cls.__name__} that defines a custom __init__ method must also "
                "define a custom .expand() method."
            )
        return self.__new__(type(self)) if _instance is None else _instance

    def expand(self, batch_shape: Any, _instance: Any = None) -> Self:
        """The same distributions with a larger batch shape. The parameters are views."""
        known = next(kind for kind in type(self).__mro__ if kind.__module__.startswith(f"{__package__}."))
        new, rank = self._get_checked_instance(known, _instance), len(self._batch_shape)
        for name, held in vars(self).items():
            if isinstance(held, Distribution):
                held = held.expand((*batch_shape, *self._inner_shape(held)))
            elif isinstance(held, Tensor) and not name.startswith("_unbroadcasted"):
                held = held.expand((*batch_shape, *held.shape[rank:]))
            vars(new).setdefault(name, held)
        new._batch_shape = Size(batch_shape)
        return new

    def _inner_shape(self, part: Distribution) -> tuple[int, ...]:
        """The batch dimensions of a distribution inside this one that come after this one's own."""
        return part._batch_shape[len(self._batch_shape) :]

    def _undefined(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not implement this")

    batch_shape: Any = property(lambda self: self._batch_shape)
    event_shape: Any = property(lambda self: self._event_shape)
    arg_constraints: Any = property(_undefined)
    support: Any = property(_undefined)
    mean: Any = property(_undefined)
    mode: Any = property(_undefined)
    variance: Any = property(_undefined)
    stddev: Any = property(lambda self: self.variance.sqrt())

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """Samples without history, of shape `sample_shape + batch_shape + event_shape`."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        """Samples through which gradients reach the parameters."""
        return self._undefined()

    def sample_n(self, n: int) -> Tensor:
        """`sample((n,))`."""
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the mass, at `value`."""
        return self._undefined()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample at or below `value`."""
        return self._undefined()

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return self._undefined()

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        return self._undefined()

    def perplexity(self) -> Tensor:
        """`exp(entropy)`."""
        return _T.exp(self.entropy())

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible event, along a new first dimension."""
        return self._undefined()

    def _across_batch(self, events: Tensor, expand: bool) -> Tensor:
        """A list of events, in the shape that `enumerate_support` returns."""
        events = events.reshape(-1, *[1] * len(self._batch_shape), *self._event_shape)
        return events.expand(-1, *self._batch_shape, *self._event_shape) if expand else events

    def __repr__(self) -> str:
        shown = {name: _T.as_tensor(vars(self)[name]) for name in self.arg_constraints if name in vars(self)}
        parts = [f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in shown.items()]
        return f"{type(self).__name__}({', '.join(parts)})"
