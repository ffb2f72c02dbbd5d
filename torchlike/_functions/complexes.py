"""Real and imaginary parts. Those of a complex tensor are copies, where PyTorch's are views."""

from __future__ import annotations

from .._ops import complexes
from .._tensor.dispatch import call
from .._tensor.registry import attribute, both, function
from .._tensor.tensor import Tensor


@function()
@attribute()
def real(input: Tensor) -> Tensor:
    """The real parts. A real tensor is returned as it is."""
    return call(complexes.real_part, (input,)) if input._dtype.is_complex else input


@function()
@attribute()
def imag(input: Tensor) -> Tensor:
    """The imaginary parts."""
    if not input._dtype.is_complex:
        raise RuntimeError("imag is not implemented for tensors with non-complex dtypes.")
    return call(complexes.imaginary_part, (input,))


@both("conj", "conj_physical")
def conj(input: Tensor) -> Tensor:
    """The complex conjugates. A real tensor is returned as it is."""
    return call(complexes.conjugate, (input,)) if input._dtype.is_complex else input


@both("resolve_conj", "resolve_neg")
def resolved(input: Tensor) -> Tensor:
    """The tensor itself, since conjugation and negation are never left pending."""
    return input
