"""Invertible functions, with the logarithms of their Jacobians' determinants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._tensor.tensor import Tensor
from ..nn import functional as F
from . import constraints
from .utils import _T, _sum_rightmost, broadcast_all

__all__ = [
    "AbsTransform", "AffineTransform", "ComposeTransform", "ExpTransform", "IndependentTransform",
    "LowerCholeskyTransform", "PowerTransform", "SigmoidTransform", "SoftmaxTransform", "SoftplusTransform",
    "StickBreakingTransform", "TanhTransform", "Transform", "identity_transform",
]  # fmt: skip


class Transform:
    """A subclass defines `_call`, `_inverse`, `log_abs_det_jacobian`, `domain` and `codomain`.

    With `cache_size=1` it remembers its last pair, so that the inverse of a result is exact.
    """

    bijective: Any = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError("cache_size must be 0 or 1")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = (None, None)
        super().__init__()

    @property
    def event_dim(self) -> int:
        """How many of the last dimensions are mapped together."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("Please use either .domain.event_dim or .codomain.event_dim")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        return _InverseTransform(self)

    def _undefined(self, *values: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not implement this")

    _call: Any = _undefined
    _inverse: Any = _undefined
    log_abs_det_jacobian: Any = _undefined
    sign: Any = property(_undefined)

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same transform, with this size of cache."""
        if cache_size == self._cache_size:
            return self
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _cache_size=cache_size, _cached_x_y=(None, None))
        return twin

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def forward_shape(self, shape: Any) -> Any:
        """The shape of the result, for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        """The shape of the input, for a result of this shape."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _Valued(Transform):
    """A transform that equals another of its class with the same settings."""

    def __eq__(self, other: object) -> bool:
        def same(a: Any, b: Any) -> bool:
            return bool(_T.as_tensor(a == b).all())

        settings = [name for name in vars(self) if not name.startswith("_cache")]
        return type(self) is type(other) and all(same(vars(self)[name], vars(other)[name]) for name in settings)

    __hash__ = None  # type: ignore[assignment]


class _InverseTransform(_Valued):
    domain = property(lambda self: self._inv.codomain)
    codomain = property(lambda self: self._inv.domain)
    bijective = property(lambda self: self._inv.bijective)
    sign = property(lambda self: self._inv.sign)
    inv = property(lambda self: self._inv)
    forward_shape = property(lambda self: self._inv.inverse_shape)  # type: ignore[assignment]
    inverse_shape = property(lambda self: self._inv.forward_shape)  # type: ignore[assignment]

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)


def widened(constraint: Any, event_dim: int) -> Any:
    """The constraint, over events of at least so many dimensions."""
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


class ComposeTransform(_Valued):
    """Several transforms, applied in order."""

    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))
    inv = property(lambda self: ComposeTransform([part.inv for part in reversed(self.parts)]))
    domain = property(lambda self: self.inv.codomain)

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]

    @property
    def codomain(self) -> Any:
        rank = 0
        for part in self.parts:
            rank = max(rank - part.domain.event_dim, 0) + part.codomain.event_dim
        return widened(self.parts[-1].codomain, rank) if self.parts else constraints.real

    def with_cache(self, cache_size: int = 1) -> Transform:
        return ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, rank = [], self.domain.event_dim
        for at, part in enumerate(self.parts, 1):
            result = y if at == len(self.parts) else part(x)
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, result), rank - part.domain.event_dim))
            x, rank = result, rank + part.codomain.event_dim - part.domain.event_dim
        return sum(terms[1:], terms[0]) if terms else _T.zeros_like(x)

    def forward_shape(self, shape: Any) -> Any:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Any) -> Any:
        return self.inv.forward_shape(shape)


identity_transform = ComposeTransform([])


class IndependentTransform(_Valued):
    """Another transform, with more of the last dimensions counted as one event."""

    domain = property(lambda self: constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims))
    codomain = property(
        lambda self: constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)
    )
    bijective = property(lambda self: self.base_transform.bijective)
    sign = property(lambda self: self.base_transform.sign)
    _call = property(lambda self: self.base_transform)
    _inverse = property(lambda self: self.base_transform.inv)
    forward_shape = property(lambda self: self.base_transform.forward_shape)  # type: ignore[assignment]
    inverse_shape = property(lambda self: self.base_transform.inverse_shape)  # type: ignore[assignment]

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform, self.reinterpreted_batch_ndims = base_transform, reinterpreted_batch_ndims

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)


class _Increasing(_Valued):
    domain: Any = constraints.real
    bijective = True
    sign: Any = 1


class ExpTransform(_Increasing):
    """`exp(x)`."""

    codomain = constraints.positive
    _call, _inverse = staticmethod(_T.exp), staticmethod(_T.log)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class TanhTransform(_Increasing):
    """`tanh(x)`. Give it a cache, since results round to 1 and then have no inverse."""

    codomain = constraints.interval(-1.0, 1.0)
    _call, _inverse = staticmethod(_T.tanh), staticmethod(_T.atanh)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (math.log(2) - x - F.softplus(-2 * x))


def _inside_unit(p: Tensor) -> Tensor:
    limits = _T.finfo(p.dtype)
    return p.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Increasing):
    """`sigmoid(x)`, kept strictly between 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -F.softplus(-x) - F.softplus(x)


class SoftplusTransform(_Increasing):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive
    _call = staticmethod(F.softplus)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -F.softplus(-x)


class PowerTransform(_Increasing):
    """`x ** exponent`."""

    domain = codomain = constraints.positive
    sign = property(lambda self: self.exponent.sign())

    def __init__(self, exponent: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()

    def forward_shape(self, shape: Any) -> Any:
        return _T.broadcast_shapes(shape, self.exponent.shape)

    inverse_shape = forward_shape


class AffineTransform(_Increasing):
    """`loc + scale * x`."""

    domain = codomain = property(lambda self: widened(constraints.real, self._event_dim))
    sign = property(lambda self: _T.as_tensor(self.scale).sign())

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(broadcast_all(x, self.scale)[1].abs().log(), self._event_dim)

    def forward_shape(self, shape: Any) -> Any:
        return _T.broadcast_shapes(shape, getattr(self.loc, "shape", ()), getattr(self.scale, "shape", ()))

    inverse_shape = forward_shape


class AbsTransform(_Valued):
    """`|x|`."""

    domain, codomain = constraints.real, constraints.positive
    _call, _inverse = staticmethod(_T.abs), staticmethod(lambda y: y)


class SoftmaxTransform(_Valued):
    """`softmax(x)` along the last dimension. It is not one-to-one."""

    domain, codomain = constraints.real_vector, constraints.simplex
    _call, _inverse = staticmethod(lambda x: x.softmax(-1)), staticmethod(_T.log)


class StickBreakingTransform(_Valued):
    """Any vector to probabilities, one more in number. Each element says what share it takes of what is left."""

    domain, codomain = constraints.real_vector, constraints.simplex
    bijective = True

    @staticmethod
    def _centring(x: Tensor) -> Tensor:
        """The shift by which zeros map to equal probabilities."""
        return _T.arange(x.shape[-1], 0, -1).to(x).log()

    def _call(self, x: Tensor) -> Tensor:
        shares = _inside_unit((x - self._centring(x)).sigmoid())
        return F.pad(shares, [0, 1], value=1) * F.pad((1 - shares).cumprod(-1), [1, 0], value=1)

    def _inverse(self, y: Tensor) -> Tensor:
        taken = y[..., :-1]
        return taken.log() - (1 - taken.cumsum(-1)).clamp(min=_T.finfo(y.dtype).tiny).log() + self._centring(taken)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (F.logsigmoid(self._centring(x) - x) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: Any) -> Any:
        return shape[:-1] + (shape[-1] + 1,)  # noqa: RUF005

    def inverse_shape(self, shape: Any) -> Any:
        return shape[:-1] + (shape[-1] - 1,)  # noqa: RUF005


class LowerCholeskyTransform(_Valued):
    """Any square matrix to a lower triangle with a positive diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(dim1=-2, dim2=-1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(dim1=-2, dim2=-1).log().diag_embed()
