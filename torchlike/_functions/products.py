"""Products whose form depends on their arguments."""

from __future__ import annotations

from .._ops import products
from .._tensor.dispatch import call
from .._tensor.inplace import write_out
from .._tensor.registry import both
from .._tensor.tensor import Tensor

# These ranks have an op of their own, and so a `grad_fn` of their own.
_BY_RANKS = {(1, 1): products.dot, (2, 1): products.mv, (2, 2): products.mm}


@both()
def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of vectors, matrices or batches of matrices. Batch dimensions broadcast."""
    chosen = products.matmul
    if isinstance(input, Tensor) and isinstance(other, Tensor):
        chosen = _BY_RANKS.get((len(input._layout.shape), len(other._layout.shape)), chosen)
    result = call(chosen, (input, other))
    return result if out is None else write_out("matmul", out, result)
