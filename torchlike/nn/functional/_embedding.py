"""Lookup tables and one-hot vectors."""

from __future__ import annotations

from ..._ops import dtypes
from ..._ops import embedding as ops
from ..._tensor.dispatch import call
from ..._tensor.tensor import Tensor, array_of

__all__ = ["embedding", "one_hot"]


def _padding_row(padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx` counted from the start of the table."""
    if padding_idx is None:
        return None
    if not -rows <= padding_idx < rows:
        raise AssertionError(f"Padding_idx must be within num_embeddings: got {padding_idx} for {rows} rows")
    return padding_idx % rows


def _refuse_sparse(sparse: bool) -> None:
    if sparse:
        raise NotImplementedError("sparse=True is not supported: torchlike has only dense gradients")


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. Those longer than `max_norm` are first shortened, in place."""
    _refuse_sparse(sparse)
    if max_norm is not None:
        raise NotImplementedError("max_norm")
    return call(ops.embedding, (input, weight, _padding_row(padding_idx, weight.shape[0]), scale_grad_by_freq))


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Class indices as int64 vectors with a single 1. By default the largest index sets their length."""
    if isinstance(tensor, Tensor):
        if tensor._dtype is not dtypes.int64:
            raise RuntimeError("one_hot is only applicable to index tensor of type LongTensor.")
        if num_classes == -1:
            if not tensor._layout.numel:
                raise RuntimeError("Can not infer total number of classes from empty tensor.")
            num_classes = int(array_of(tensor).max()) + 1
    return call(ops.one_hot, (tensor, num_classes))
