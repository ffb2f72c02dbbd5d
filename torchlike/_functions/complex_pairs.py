"""Complex numbers as pairs of reals. The results are copies, not views."""

from __future__ import annotations

from .._tensor.registry import FUNCTIONS, function
from .._tensor.tensor import Tensor


@function()
def view_as_complex(input: Tensor) -> Tensor:
    """From reals of shape `(*, 2)` to complex numbers of shape `(*)`."""
    if input.shape[-1:] != (2,):
        raise RuntimeError("Tensor must have a last dimension of size 2")
    return FUNCTIONS["complex"](*input.unbind(-1))


@function()
def view_as_real(input: Tensor) -> Tensor:
    """From complex numbers of shape `(*)` to reals of shape `(*, 2)`."""
    if not input._dtype.is_complex:
        raise RuntimeError("view_as_real is only supported for complex tensors")
    return FUNCTIONS["stack"]((input.real, input.imag), -1)
