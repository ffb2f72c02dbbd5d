"""Interchangeable ways to compute a convolution, and the choice between them.

A lowering maps an input (batch, channels, *sizes) and a weight (filters, channels / groups, *kernel) to a result
(batch, filters, *steps). Each is linear in its input, and its transpose is the transposed convolution.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax

from .shapes import Shape
from .windows import Slide, patches, taps
from .xp import matmul_precision, on_host, xp

Lowering = Callable[[Any, Any, Sequence[Slide], int], Any]

# XLA's CPU convolution, and above all its gradients, fall far behind a matrix product up to this many outputs per map.
SMALL_MAP = 64
# Each tap is a slice to trace and compile.
MAX_TAPS = 49


def native(x: Any, weight: Any, slides: Sequence[Slide], groups: int) -> Any:
    """XLA's own convolution."""
    return jax.lax.conv_general_dilated(
        x,
        weight,
        window_strides=[s.stride for s in slides],
        padding=[(s.before, s.after) for s in slides],
        rhs_dilation=[s.dilation for s in slides],
        feature_group_count=groups,
        precision=matmul_precision(),
    )


def _without_idle_taps(weight: Any, slides: Sequence[Slide]) -> tuple[Any, Sequence[Slide]]:
    shorter, kept = zip(*[s.trimmed() for s in slides], strict=True)
    return weight[(..., *kept)], shorter


def matrix_product(x: Any, weight: Any, slides: Sequence[Slide], groups: int) -> Any:
    """Every window as a column, and one product per group. Its transpose is a product followed by overlap-add."""
    weight, slides = _without_idle_taps(weight, slides)
    filters, depth = weight.shape[0], math.prod(weight.shape[1:])
    places = (*[s.steps for s in slides], x.shape[0])
    # With the batch last, slices copy whole rows, and the weight, by far the larger operand, needs no transpose.
    columns = patches(xp.moveaxis(x, 0, -1), 1, slides)
    stack = (groups,) if groups > 1 else ()
    rows, columns = weight.reshape(*stack, filters // groups, depth), columns.reshape(*stack, depth, math.prod(places))
    product = rows @ columns if on_host() else xp.matmul(rows, columns, precision=matmul_precision())
    return xp.moveaxis(product.reshape(filters, *places), -1, 0)


def shifted_sum(x: Any, weight: Any, slides: Sequence[Slide], groups: int) -> Any:
    """For one input channel per group: the sum of shifted copies of the input, each scaled by its tap."""
    weight, slides = _without_idle_taps(weight, slides)
    filters = weight.shape[0]
    scales = weight.reshape(groups, filters // groups, -1, *[1] * len(slides))
    terms = [seen * scales[:, :, tap] for tap, seen in enumerate(taps(x[:, :, None], 3, slides))]
    return functools.reduce(operator.add, terms).reshape(x.shape[0], filters, *[s.steps for s in slides])


def choose(weight_shape: Shape, slides: Sequence[Slide], groups: int, transposed: bool) -> Lowering:
    """The lowering that should be fastest on this backend."""
    if on_host():
        return matrix_product
    if jax.default_backend() != "cpu":
        return native
    if all(s.tiles for s in slides) and groups == 1:
        return matrix_product
    if math.prod(s.trimmed()[0].kernel for s in slides) > MAX_TAPS:
        return native
    if groups > 1 and weight_shape[1] == 1:
        return shifted_sum
    if groups > 1 or math.prod(s.steps for s in slides) <= SMALL_MAP:
        return matrix_product
    return matrix_product if transposed and any(s.stride > 1 for s in slides) else native


def convolve(x: Any, weight: Any, slides: Sequence[Slide], groups: int) -> Any:
    """The convolution of a batch, without bias."""
    return choose(weight.shape, slides, groups, False)(x, weight, slides, groups)


def convolve_transposed(x: Any, weight: Any, slides: Sequence[Slide], groups: int) -> Any:
    """The transpose of `convolve`. The slides move over the result, and `x` has one element per step."""
    lowering = choose(weight.shape, slides, groups, True)
    result = jax.ShapeDtypeStruct((x.shape[0], weight.shape[1] * groups, *[s.size for s in slides]), x.dtype)
    return jax.linear_transpose(lambda image: lowering(image, weight, slides, groups), result)(x)[0]
