"""A layer's convolution and its two gradients, as one primitive for the interpreter.

JAX's own gradients need real sizes. An image, a weight and a result are the three arguments of one form that is linear
in each, and the primitive takes any two of them to the third.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from .convolution import convolved, weight_gradient
from .windows import Walk

# (batch, channels, *sizes), (filters, channels / groups, *kernel) and (batch, filters, *steps).
IMAGE, WEIGHT, RESULT = range(3)
# For each spatial dimension: the stride, the dilation and the padding before it.
Geometry = tuple[tuple[int, int, int], ...]


def _grouped(x: np.ndarray, dim: int, groups: int) -> np.ndarray:
    return x.reshape(*x.shape[:dim], groups, -1, *x.shape[dim + 1 :])


def third(a: np.ndarray, b: np.ndarray, *, role: int, shape: Any, geometry: Geometry, groups: int) -> np.ndarray:
    """The array of this role and shape, from the two others in their order."""
    if not (a.size and b.size and all(shape)):
        return np.zeros(shape, a.dtype)
    ones, sizes = (1,) * len(geometry), shape[2:]
    if role == RESULT:
        walks = [Walk(steps, kernel, *rest) for steps, kernel, rest in zip(sizes, b.shape[2:], geometry, strict=True)]
        return convolved(_grouped(a, 1, groups), _grouped(b, 0, groups), walks, ones).reshape(shape)
    if role == IMAGE:
        walks = [
            Walk(size, kernel, 1, dilation, (kernel - 1) * dilation - before)
            for size, kernel, (_, dilation, before) in zip(sizes, a.shape[2:], geometry, strict=True)
        ]
        turned = np.flip(_grouped(a, 0, groups).swapaxes(1, 2), tuple(range(-len(sizes), 0)))
        return convolved(_grouped(b, 1, groups), turned, walks, [stride for stride, *_ in geometry]).reshape(shape)
    walks = [
        Walk(kernel, steps, dilation, stride, before)
        for kernel, steps, (stride, dilation, before) in zip(sizes, b.shape[2:], geometry, strict=True)
    ]
    turn = (1, 2, 0, *range(3, b.ndim + 1))
    image, maps = _grouped(a, 1, groups).swapaxes(0, 2), _grouped(b, 1, groups).transpose(turn)
    return np.ascontiguousarray(weight_gradient(image, maps, walks, ones).transpose(turn)).reshape(shape)


def _transposed(at: int, cotangent: Any, *operands: Any, role: int, shape: Any, **params: Any) -> Any:
    roles = [other for other in (IMAGE, WEIGHT, RESULT) if other != role]
    known = {role: cotangent, roles[1 - at]: operands[1 - at]}
    return third_p.bind(*map(known.get, sorted(known)), role=roles[at], shape=operands[at].aval.shape, **params)


def _batched(operands: Sequence[Any], axes: Sequence[int | None], **params: Any) -> tuple[Any, int]:
    def one(rows: Sequence[Any]) -> Any:
        return third_p.bind(*[x if row is None else row for x, row in zip(operands, rows, strict=True)], **params)

    pairs = zip(operands, axes, strict=True)
    return jax.lax.map(one, [None if axis is None else jax.numpy.moveaxis(x, axis, 0) for x, axis in pairs]), 0


def _rule(role: int, shape: Any, geometry: Geometry, groups: int) -> Callable[..., np.ndarray]:
    return functools.partial(third, role=role, shape=shape, geometry=geometry, groups=groups)


third_p = Primitive("conv_plain")
third_p.def_abstract_eval(lambda a, b, *, shape, **_: a.update(shape=shape, weak_type=False))
ad.defbilinear(third_p, functools.partial(_transposed, 0), functools.partial(_transposed, 1))
batching.primitive_batchers[third_p] = _batched

RULES = {"conv_plain": _rule}
