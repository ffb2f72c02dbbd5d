"""A call's arguments as samples that can be hashed and regrouped, and its results as rows that can be stored."""

from __future__ import annotations

import copy
import enum
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._engine.value import constant
from .._ops import dtypes
from .._tensor.cuts import Cuts, carried
from .._tensor.device import device
from .._tensor.history import requires_grad
from .._tensor.mode import mode
from .._tensor.tensor import Tensor, array_of, from_array, from_value, placed, snapshot
from .._transforms.trees import children_of, leaves_of, map_leaves, with_leaves
from ..nn.modules.module import Module

_CONSTANTS = (bool, int, float, complex, str, bytes, type(None), enum.Enum, np.generic, dtypes.dtype, device)


class Refusal(Exception):
    """Why caching would be wrong."""


def _outline(tree: Any) -> Any:
    """All of a tree but its tensors, in hashable form."""
    if (children := children_of(tree)) is not None:
        return type(tree), *[(key, _outline(child)) for key, child in children.items()]
    # By its text, so that 1, 1.0 and True differ and NaN equals itself.
    return Tensor if isinstance(tree, Tensor) else (type(tree), repr(tree))


def _checked_leaves(tree: Any, what: str) -> list[Any]:
    leaves = leaves_of(tree)
    for leaf in leaves:
        if not isinstance(leaf, (Tensor, *_CONSTANTS)):
            raise Refusal(
                f"{what} of type {type(leaf).__name__}, whose contents cannot be followed. "
                "Use tensors and plain values, in tuples, lists or dicts."
            )
    return leaves


def bytes_of(array: np.ndarray) -> Any:
    """The contents as a flat array of bytes."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Batch:
    """The arguments of one call. The first tensor sets the batch size, and tensors of another length are shared.

    `shared` holds the places and shapes of the tensors that have been shared before. They stay so when their length
    happens to equal the batch size, as an attention mask's may.
    """

    def __init__(self, arguments: tuple[Any, dict[str, Any]], shared: set[tuple[int, tuple[int, ...]]]) -> None:
        self._arguments, self._leaves = arguments, _checked_leaves(arguments, "it is given an argument")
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
        form: list[Any] = [_outline(arguments)]
        for at, leaf in tensors.items():
            if at == first or (leaf.shape[:1] == (self.size,) and (at, leaf.shape) not in shared):
                self._samples[at] = array_of(leaf)
                form.append((leaf.dtype, leaf.device, None, *leaf.shape[1:]))
            else:
                shared.add((at, leaf.shape))
                self._common.update(bytes_of(array_of(leaf)))
                form.append((leaf.dtype, leaf.device, *leaf.shape))
        # All that must be alike for two calls to differ only in their samples.
        self.form = tuple(form)

    def keys(self) -> list[bytes]:
        """A digest of each sample, with all that the samples share."""
        digests = [self._common.copy() for _ in range(self.size)]
        for array in self._samples.values():
            for digest, row in zip(digests, bytes_of(array).reshape(self.size, array[0].nbytes), strict=True):
                digest.update(row)
        return [digest.digest() for digest in digests]

    def cuts(self, module: Module) -> Cuts | None:
        """What `explain` would have learnt from the module's ops about gradients that were cut off before it."""
        tensors = [leaf for leaf in self._leaves if isinstance(leaf, Tensor)]
        return carried([*tensors, *itertools.islice(module.parameters(), 1)])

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
        leaves = list(self._leaves)
        for at, leaf in enumerate(leaves):
            if at in self._samples:
                leaves[at] = placed(from_array(np.ascontiguousarray(self._samples[at][list(chosen)])), leaf.device)
            elif isinstance(leaf, Tensor):
                leaves[at] = snapshot(leaf)
        return with_leaves(self._arguments, leaves), [leaf for leaf in leaves if isinstance(leaf, Tensor)]


class Column(NamedTuple):
    """One tensor of a result, without its batch dimension."""

    shape: tuple[int, ...]
    dtype: np.dtype
    device: device


class Result:
    """What the module returned for a batch. `template` is all of it but the tensors, and `form` is that, comparable."""

    def __init__(self, output: Any) -> None:
        leaves = _checked_leaves(output, "it returns a value")
        self.tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if any(map(requires_grad, self.tensors)):
            raise Refusal("its output requires grad, so it uses a trainable tensor from outside itself.")
        if not self.tensors:
            raise Refusal("it returns no tensor.")
        self.form = _outline(output)
        self.template = with_leaves(output, [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves])


# The bytes of each tensor of a result, for one sample.
Row = tuple[bytes, ...]


class Schema:
    """How results are cut into rows and joined again. It is learnt from the results for two batch sizes."""

    def __init__(self, first: Result, first_size: int, second: Result, second_size: int) -> None:
        self._form, self._template = first.form, first.template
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

    def join(self, rows: Sequence[Row], cuts: Cuts | None) -> Any:
        """What the module would have returned for these samples."""
        tensors = []
        for array, axis, column in zip(self.arrays(rows), self._axes, self.columns, strict=True):
            tensors.append(from_value(constant(np.ascontiguousarray(np.moveaxis(array, 0, axis))), column.device))
            tensors[-1]._cuts = cuts
        return map_leaves(lambda leaf: tensors.pop(0) if leaf is Tensor else leaf, self._template)
