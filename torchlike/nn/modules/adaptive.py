"""Losses that hold a classifier's last layer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._tensor.registry import FUNCTIONS
from ..._tensor.tensor import Tensor, array_of
from .. import functional as F
from .container import ModuleList, Sequential
from .linear import Linear
from .loss import _WeightedLoss
from .module import Module
from .utils import _listed

__all__ = ["AdaptiveLogSoftmaxWithLoss", "LinearCrossEntropyLoss"]

_LOSS_SETTINGS = ("reduction", "ignore_index", "label_smoothing", "options")


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """A softmax over many classes, sorted by frequency. Those past each cutoff share a narrower projection."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if not cutoffs:
            raise ValueError("cutoffs should be a sequence of length larger than 0")
        if any(not low < high == int(high) for low, high in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(
                "cutoffs should be a sequence of unique, positive integers sorted in an increasing order, "
                "where each value is between 1 and n_classes-1"
            )
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            sizes = (in_features, int(in_features // div_value**depth), high - low)
            self.tail.append(Sequential(*[Linear(*pair, False, device, dtype) for pair in itertools.pairwise(sizes)]))

    def reset_parameters(self) -> None:
        """Draw every weight afresh."""
        for layer in (self.head, *itertools.chain(*self.tail)):
            layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """The log-probability of each target, and minus their mean. A cluster sees only the rows that fall in it."""
        if target_.ndim > 1 or input_.shape[:-1] != target_.shape or not input_.ndim:
            raise RuntimeError(
                "Input and target should have the same size in the batch dimension, with 2D inputs for a 1D target "
                f"and 1D inputs for a 0D one, but found {list(input_.shape)} and {list(target_.shape)}"
            )
        input, labels = input_.reshape(-1, input_.shape[-1]), array_of(target_).reshape(-1)
        if ((labels < 0) | (labels >= self.n_classes)).any():
            raise RuntimeError(
                f"Target values should be in [0, {self.n_classes - 1}], but values in range "
                f"[{labels.min()}, {labels.max()}] were found. "
            )
        clusters = np.searchsorted(self.cutoffs, labels, "right")
        in_head = np.where(clusters == 0, labels, self.shortlist_size + clusters - 1)
        output = -F.cross_entropy(self.head(input), target_.new_tensor(in_head), reduction="none")
        for cluster, (projection, low) in enumerate(zip(self.tail, self.cutoffs, strict=False), 1):
            rows = np.flatnonzero(clusters == cluster)
            if len(rows):
                # Rows are repeated up to a power of two, and the repeats ignored, so that few programs are compiled.
                padded = np.resize(rows, 1 << (len(rows) - 1).bit_length())
                local = np.where(np.arange(len(padded)) < len(rows), labels[padded] - low, -100)
                index = target_.new_tensor(padded)
                losses = F.cross_entropy(projection(input[index]), target_.new_tensor(local), reduction="none")
                output = output.index_add(0, index, -losses)
        return _ASMoutput(output.view(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class."""
        common, clusters = self.head(input).log_softmax(1).split([self.shortlist_size, self.n_clusters], 1)
        rare = [projection(input).log_softmax(1) + clusters[:, at, None] for at, projection in enumerate(self.tail)]
        return FUNCTIONS["cat"]([common, *rare], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row."""
        return self.log_prob(input).argmax(1)


class LinearCrossEntropyLoss(_WeightedLoss):
    """A `Linear` layer, held as `linear`, and the cross entropy of its logits."""

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        out_features: tuple[int, ...] = (),
        bias: bool = False,
        device: Any = None,
        dtype: Any = None,
        reduction: str = "mean",
        weight: Tensor | None = None,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
        options: Any = None,
    ) -> None:
        if weight is not None and weight.shape != (num_classes,):
            raise RuntimeError(f"expected weight shape to be {(num_classes,)}, got {tuple(weight.shape)}")
        if not 0 <= label_smoothing <= 1:
            raise RuntimeError(f"expected label_smoothing to be in range [0, 1], got {label_smoothing}")
        super().__init__(weight, reduction=reduction)
        self.num_classes, self.out_features, self.options = num_classes, out_features, options
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
        self.linear = Linear(in_features, num_classes * math.prod(out_features), bias, device, dtype)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        outputs, weight, bias = (self.num_classes, *self.out_features), self.linear.weight, self.linear.bias
        settings = {name: getattr(self, name) for name in ("weight", *_LOSS_SETTINGS)}
        bias = None if bias is None else bias.view(outputs)
        return F.linear_cross_entropy(input, weight.unflatten(0, outputs), target, linear_bias=bias, **settings)

    def extra_repr(self) -> str:
        sizes, has_bias = _listed(self, ("num_classes", "out_features")), self.linear.bias is not None
        return f"in_features={self.linear.in_features}, {sizes}, bias={has_bias}, {_listed(self, _LOSS_SETTINGS)}"
