"""Padding and packing batches of sequences that differ in length."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..._ops.core import dtypes
from ..._ops.nn import sequences as ops
from ..._tensor.dispatch import call
from ..._tensor.registry import layer_function
from ..._tensor.tensor import Tensor, array_of, from_array
from ...autograd.grad_mode import enable_grad

__all__ = [
    "PackedSequence", "invert_permutation", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence", "unpack_sequence", "unpad_sequence",
]  # fmt: skip

_Fields = namedtuple("_Fields", ["data", "batch_sizes", "sorted_indices", "unsorted_indices"])

_pad_sequence = layer_function(ops.pad_sequence)


def _live(lengths: np.ndarray, steps: int) -> np.ndarray:
    """Which places of a (steps, batch) block are not padding."""
    return np.arange(steps)[:, None] < lengths


class PackedSequence(_Fields):
    """The elements of a batch of sequences, step by step and longest sequence first, without padding.

    The shape of `data` differs for nearly every batch, and each new shape is a new compile. So packing and the
    recurrent layers pass on a padded block, and `data` is gathered from it only if it is asked for.
    """

    _contents: Tensor
    _is_padded = False

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if batch_sizes is None:
            data, batch_sizes = data
        if batch_sizes.device.type != "cpu":
            raise ValueError("batch_sizes should always be on CPU. Make a PackedSequence with pack_padded_sequence.")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        packed = super().__new__(cls, None, batch_sizes, sorted_indices, unsorted_indices)
        packed._contents = data
        return packed

    @property
    def data(self) -> Tensor:
        """The elements, as (total length, ...)."""
        if self._is_padded:
            with enable_grad():
                self._contents = self._contents[tuple(from_array(np.array(index)) for index in self._places())]
            self._is_padded = False
        return self._contents

    def _lengths(self) -> np.ndarray:
        """The length of each sequence, in the order they had before packing."""
        sizes = array_of(self.batch_sizes)
        lengths = (sizes[:, None] > np.arange(sizes[0])).sum(0)
        return lengths if self.unsorted_indices is None else lengths[array_of(self.unsorted_indices)]

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """The step and the sequence of each element of `data`."""
        sizes = array_of(self.batch_sizes)
        steps, ranks = np.nonzero(sizes[:, None] > np.arange(sizes[0]))
        return steps, ranks if self.sorted_indices is None else array_of(self.sorted_indices)[ranks]

    def _padded(self) -> Tensor:
        """A (steps, batch, ...) block in the order before packing. Its padding holds any finite values."""
        if self._is_padded:
            return self._contents
        places = self._places()
        index = np.zeros((len(self.batch_sizes), places[1].max() + 1), np.int64)
        index[places] = np.arange(len(places[0]))
        return self._contents[from_array(index)]

    def _live(self, steps: int) -> Tensor:
        return from_array(_live(self._lengths(), steps))

    def _holding(self, contents: Tensor, is_padded: bool = True) -> PackedSequence:
        """Sequences of the same lengths with other elements."""
        packed = PackedSequence(contents, self.batch_sizes, self.sorted_indices, self.unsorted_indices)
        packed._is_padded = is_padded
        return packed

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.batch_sizes, self.sorted_indices, self.unsorted_indices))

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    @classmethod
    def _make(cls, iterable: Iterable[Any]) -> PackedSequence:  # type: ignore[override]
        return cls(*iterable)

    def __repr__(self) -> str:
        return f"PackedSequence({', '.join(f'{name}={item!r}' for name, item in self._asdict().items())})"

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """Convert the elements as `Tensor.to` does. The indices follow them to a new device."""
        contents = self._contents.to(*args, **kwargs)
        if contents is self._contents:
            return self
        indices = [None if x is None else x.to(contents.device) for x in (self.sorted_indices, self.unsorted_indices)]
        return PackedSequence(contents, self.batch_sizes, *indices)._holding(contents, self._is_padded)

    def cpu(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences on the CPU."""
        return self.to("cpu", *args, **kwargs)

    def cuda(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences on the accelerator."""
        return self.to(self._contents.cuda(*args, **kwargs).device)

    def pin_memory(self) -> PackedSequence:
        """The same sequences in pinned memory."""
        return self._holding(self._contents.pin_memory(), self._is_padded)

    def is_pinned(self) -> bool:
        """Whether the elements are in pinned memory."""
        return bool(self._contents.is_pinned())

    @property
    def is_cuda(self) -> bool:
        """Whether the elements are on the accelerator."""
        return bool(self._contents.is_cuda)


_CASTS = {
    "double": dtypes.float64, "float": dtypes.float32, "half": dtypes.float16, "long": dtypes.int64,
    "int": dtypes.int32, "short": dtypes.int16, "char": dtypes.int8, "byte": dtypes.uint8,
}  # fmt: skip
for _name, _dtype in _CASTS.items():
    setattr(PackedSequence, _name, lambda self, dtype=_dtype: self.to(dtype))


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The permutation that undoes this one."""
    return None if permutation is None else from_array(np.argsort(array_of(permutation)), permutation.device)


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | list[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack a padded batch of (time, batch, ...), or of (batch, time, ...) under `batch_first`."""
    if isinstance(lengths, Tensor) and lengths.device.type != "cpu":
        raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor. Pass lengths.cpu().")
    counts = np.array(array_of(lengths) if isinstance(lengths, Tensor) else [int(n) for n in lengths], np.int64)
    if batch_first:
        input = input.transpose(0, 1)
    if counts.ndim != 1:
        raise RuntimeError(f"'lengths' argument should be a 1D CPU int64 tensor, but got {counts.ndim}D")
    if not input.numel():
        raise RuntimeError("Cannot pack empty tensors.")
    steps, batch = input.size(0), input.size(1)
    if len(counts) != batch:
        raise RuntimeError(
            f"Expected `len(lengths)` to be equal to batch_size, but got {len(counts)} (batch_size={batch})"
        )
    if counts.min() <= 0:
        raise RuntimeError(
            "Length of all samples has to be greater than 0, but found an element in 'lengths' that is <= 0"
        )
    if counts.max() > steps:
        raise RuntimeError(f"Expected lengths of at most {steps}, the steps of the input, but got {counts.max()}")
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise RuntimeError(
            "`lengths` array must be sorted in decreasing order when `enforce_sorted` is True. "
            "Pass `enforce_sorted=False` to have it sorted."
        )
    live = _live(counts, steps)
    sizes = from_array(live[: counts.max()].sum(1, dtype=np.int64))
    order = None if enforce_sorted else from_array(np.argsort(-counts, kind="stable"), input.device)
    packed = PackedSequence(call(ops.repadded, (input, from_array(live), 0)), sizes, order)
    packed._is_padded = True
    return packed


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch in its order before packing, and the lengths."""
    longest = len(sequence.batch_sizes)
    if total_length is not None and total_length < longest:
        raise ValueError(
            "Expected total_length to be at least the length of the longest sequence in input, but got "
            f"total_length={total_length} and max sequence length being {longest}"
        )
    padded = call(ops.repadded, (sequence._padded(), sequence._live(total_length or longest), padding_value))
    if batch_first:
        padded = padded.transpose(0, 1)
        if sequence.unsorted_indices is not None:
            padded = padded.contiguous()
    return padded, from_array(sequence._lengths())


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stack tensors of (length, ...) as (longest, batch, ...), or as (batch, longest, ...) under `batch_first`."""
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"Expected padding_side to be one of left or right, but got {padding_side}.")
    if not isinstance(sequences, Iterable):
        raise RuntimeError(f"Expected iterable for input sequences, but got arg of type: {type(sequences)}")
    listed = list(sequences)
    if not listed:
        raise RuntimeError("received an empty list of sequences")
    # The op refuses what has no length.
    lengths = np.array([x.shape[0] if isinstance(x, Tensor) and x.ndim else 0 for x in listed])
    live = _live(lengths, lengths.max()).T
    places = np.zeros(live.shape, np.int64)
    places[live[:, ::-1] if padding_side == "left" else live] = np.arange(1, lengths.sum() + 1)
    return _pad_sequence(listed, from_array(places if batch_first else places.T.copy()), padding_value)


def unpad_sequence(padded_sequences: Tensor, lengths: Iterable[Any], batch_first: bool = False) -> list[Tensor]:
    """The sequences of a padded batch. As in PyTorch, a batch that has time first is left transposed."""
    if not batch_first:
        padded_sequences.transpose_(0, 1)
    return [row[: int(length)].clone() for row, length in zip(padded_sequences, lengths, strict=True)]


def pack_sequence(sequences: list[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of tensors of (length, ...)."""
    return pack_padded_sequence(pad_sequence(sequences), [len(x) for x in sequences], enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The list of tensors that was packed."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences, batch_first=True), batch_first=True)
