"""Reductions with several overloads."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from .._ops import extremes, reductions, selection
from .._ops.define import Op
from .._tensor.registry import lift, publish
from .._tensor.tensor import Tensor


def _publish_as(op: Op, form: Callable[..., Any]) -> None:
    form.__name__ = form.__qualname__ = op.name
    form.__doc__ = form.__doc__ or op.function.__doc__
    publish(op.name, form)


def _whole_or_along(op: Op) -> Callable[..., Tensor]:
    """The op, whose `grad_fn` has another name when no dim is given."""
    along, whole = lift(op), lift(dataclasses.replace(op, grad_name=""))

    def reduce(*args: Any, **kwargs: Any) -> Tensor:
        return (along if len(args) > 1 or "dim" in kwargs or "axis" in kwargs else whole)(*args, **kwargs)

    return reduce


def _extreme(*ops: Op) -> Callable[..., Any]:
    whole, along, pairwise = map(lift, ops)

    def extreme(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The extreme of all elements; or along `dim`, with its indices; or elementwise with `other`."""
        if "other" in kwargs or (len(args) == 1 and isinstance(args[0], Tensor) and kwargs.keys() <= {"out"}):
            return pairwise(input, *args, **kwargs)
        dim = args[0] if args else kwargs.get("dim", kwargs.get("axis", 0))
        if not hasattr(dim, "__index__"):
            raise TypeError(
                f"{ops[0].name}() received an invalid combination of arguments: after the tensor comes one int dim "
                f"or another tensor, not {type(dim).__name__}. See amax and amin for several dims, clamp for a number."
            )
        return (along if args or kwargs.keys() - {"out"} else whole)(input, *args, **kwargs)

    return extreme


for _op in (reductions.sum, reductions.mean, reductions.prod):
    _publish_as(_op, _whole_or_along(_op))
_publish_as(extremes.largest, _extreme(extremes.largest, extremes.largest_along, selection.maximum))
_publish_as(extremes.smallest, _extreme(extremes.smallest, extremes.smallest_along, selection.minimum))
