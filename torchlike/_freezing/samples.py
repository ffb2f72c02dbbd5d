"""A call's arguments as samples that can be hashed and regrouped, and its results as rows that can be stored."""

from __future__ import annotations

import copy
import enum
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.value import constant
from .._ops import dtypes
from .._tensor.device import device
from .._tensor.history import requires_grad
from .._tensor.mode import mode
from .._tensor.tensor import Tensor, array_of, from_array, from_value, placed
from ..utils._pytree import TreeSpec, tree_flatten

_CONSTANTS = (bool, int, float, complex, str, bytes, type(None), enum.Enum, np.generic, dtypes.dtype, device)


class Refusal(Exception):
    """Why caching would be wrong."""


def _flattened(tree: Any, what: str) -> tuple[list[Any], TreeSpec]:
    leaves, spec = tree_flatten(tree)
    for leaf in leaves:
        if not isinstance(leaf, (Tensor, *_CONSTANTS)):
            raise Refusal(
                f"{what} a {type(leaf).__name__}, whose contents cannot be followed. "
                "Use tensors and plain values, in tuples, lists or dicts."
            )
    return leaves, spec


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Batch:
    """The arguments of one call. The first tensor sets the batch size, and tensors of another length are shared.

    `shared` holds the places and shapes of the tensors that have been shared before. They stay so when their length
    happens to equal the batch size, as an attention mask's may.
    """

    def __init__(self, arguments: tuple[Any, dict[str, Any]], shared: set[tuple[int, tuple[int, ...]]]) -> None:
        self._leaves, self._spec = _flattened(arguments, "an argument is")
        tensors = {at: leaf for at, leaf in enumerate(self._leaves) if isinstance(leaf, Tensor)}
        if mode.grad and any(map(requires_grad, tensors.values())):
            raise Refusal(
                "its input requires grad, and a stored output could pass no gradient back to what trains before it. "
                "Cache only the frozen part that comes first."
            )
        first = next((at for at, tensor in tensors.items() if tensor.ndim), None)
        if first is None:
            raise Refusal("no argument is a tensor with a batch dimension.")
        self.size = tensors[first].shape[0]
        self._samples: dict[int, np.ndarray] = {}
        self._common = hashlib.sha256()
        form: list[Any] = [repr(self._spec)]
        for at, leaf in enumerate(self._leaves):
            if at not in tensors:
                form.append((type(leaf), repr(leaf)))
            elif at == first or (leaf.shape[:1] == (self.size,) and (at, leaf.shape) not in shared):
                self._samples[at] = array_of(leaf)
                form.append((leaf.dtype, leaf.device, None, *leaf.shape[1:]))
            else:
                shared.add((at, leaf.shape))
                self._common.update(_bytes_of(array_of(leaf)))
                form.append((leaf.dtype, leaf.device, *leaf.shape))
        # All that must be alike for two calls to differ only in their samples.
        self.form = tuple(form)

    def keys(self) -> list[bytes]:
        """A digest of each sample, with all that the samples share."""
        digests = [self._common.copy() for _ in range(self.size)]
        for array in self._samples.values():
            for digest, row in zip(digests, _bytes_of(array).reshape(self.size, array[0].nbytes), strict=True):
                digest.update(row)
        return [digest.digest() for digest in digests]

    def with_stranger(self) -> Batch:
        """The batch and one more sample, unlike its first. Integers only shrink, so that indices stay valid."""
        longer = copy.copy(self)
        longer.size += 1
        longer._samples = {}
        for at, array in self._samples.items():
            stranger = (array[:1] + 1) // 2 if array.dtype.kind in "biu" else array[:1] / 2 + 0.25
            longer._samples[at] = np.concatenate([array, stranger.astype(array.dtype)])
        return longer

    def arguments(self, chosen: Sequence[int]) -> tuple[Any, list[Tensor]]:
        """The arguments for a batch of these samples, and the tensors among them, which are copies."""
        leaves = [leaf.detach().clone() if isinstance(leaf, Tensor) and at not in self._samples else leaf
                  for at, leaf in enumerate(self._leaves)]  # fmt: skip
        for at, array in self._samples.items():
            leaves[at] = placed(from_array(np.ascontiguousarray(array[list(chosen)])), leaves[at].device)
        return self._spec.unflatten(leaves), [leaf for leaf in leaves if isinstance(leaf, Tensor)]


class Column(NamedTuple):
    """One tensor of a result, without its batch dimension."""

    shape: tuple[int, ...]
    dtype: np.dtype
    device: device


class Result:
    """What the module returned for a batch. `form` is all of it but the tensors."""

    def __init__(self, output: Any) -> None:
        leaves, spec = _flattened(output, "it returns")
        self.tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if any(map(requires_grad, self.tensors)):
            raise Refusal("its output requires grad, so it uses a trainable tensor from outside itself.")
        if not self.tensors:
            raise Refusal("it returns no tensor.")
        self.form = spec, [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]


# The bytes of each tensor of a result, for one sample.
Row = tuple[bytes, ...]


class Schema:
    """How results are cut into rows and joined again. It is learnt from the results for two batch sizes."""

    def __init__(self, first: Result, first_size: int, second: Result, second_size: int) -> None:
        self._form = first.form
        self._require_form(second)
        self._axes = []
        for one, other in zip(first.tensors, second.tensors, strict=True):
            sizes = list(zip(one.shape, other.shape, strict=False))
            if one.ndim != other.ndim or [pair for pair in sizes if pair[0] != pair[1]] != [(first_size, second_size)]:
                raise Refusal(
                    f"an output has no single batch dimension: its shape is {list(one.shape)} for {first_size} "
                    f"samples and {list(other.shape)} for {second_size}. Samples must not mix across the batch, and "
                    "the batch dimension of the inputs must come first."
                )
            self._axes.append(sizes.index((first_size, second_size)))
        self.columns = self._columns(first)

    def _require_form(self, result: Result) -> None:
        if result.form != self._form:
            raise Refusal("the structure of its output, or a plain value in it, differs from batch to batch.")

    def _columns(self, result: Result) -> list[Column]:
        return [
            Column((*tensor.shape[:axis], *tensor.shape[axis + 1 :]), tensor.dtype._numpy, tensor.device)
            for tensor, axis in zip(result.tensors, self._axes, strict=True)
        ]

    def split(self, result: Result) -> list[Row]:
        """One row for each sample."""
        self._require_form(result)
        if self._columns(result) != self.columns:
            raise Refusal("the shape of a sample's output depends on the other samples in its batch.")
        arrays = [np.moveaxis(array_of(t), axis, 0) for t, axis in zip(result.tensors, self._axes, strict=True)]
        return [tuple(array[at : at + 1].tobytes() for array in arrays) for at in range(len(arrays[0]))]

    def arrays(self, rows: Sequence[Row]) -> list[np.ndarray]:
        """The rows as new arrays, with the batch first."""
        return [
            np.frombuffer(bytearray().join(parts), column.dtype).reshape(len(rows), *column.shape)
            for column, parts in zip(self.columns, zip(*rows, strict=True), strict=True)
        ]

    def join(self, rows: Sequence[Row]) -> Any:
        """What the module would have returned for these samples."""
        tensors = (
            from_value(constant(np.ascontiguousarray(np.moveaxis(array, 0, axis))), column.device)
            for array, axis, column in zip(self.arrays(rows), self._axes, self.columns, strict=True)
        )
        spec, leaves = self._form
        return spec.unflatten([next(tensors) if leaf is Tensor else leaf for leaf in leaves])
