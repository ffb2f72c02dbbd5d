"""The `_foreach_` functions, which apply an op to each tensor of a list. All of it joins one program anyway."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._tensor.inplace import assign
from .._tensor.registry import FUNCTIONS, publish
from .._tensor.tensor import Tensor


def _rows(arguments: Sequence[Any]) -> list[list[Any]]:
    """The arguments of each call: lists give one item each, and the rest are repeated."""
    lengths = [len(given) for given in arguments if isinstance(given, (list, tuple))]
    if not lengths or not lengths[0]:
        raise RuntimeError("Tensor list must have at least one tensor.")
    if len(set(lengths)) > 1:
        raise RuntimeError(f"Tensor lists must have the same number of tensors, got {min(lengths)} and {max(lengths)}")
    return [
        [given[at] if isinstance(given, (list, tuple)) else given for given in arguments] for at in range(lengths[0])
    ]


def _publish(name: str, single: Callable[..., Tensor]) -> None:
    def each(*args: Any, **kwargs: Any) -> Any:
        # A vector stands for a list of numbers, as the `value` of each addcmul does.
        given = [x.tolist() if isinstance(x, Tensor) and x.numel() > 1 and at == 3 else x for at, x in enumerate(args)]
        rows = _rows([*given, *kwargs.values()])
        results = [single(*row[: len(args)], **dict(zip(kwargs, row[len(args) :], strict=True))) for row in rows]
        return args[0] if name.endswith("_") else tuple(results)

    each.__name__ = each.__qualname__ = f"_foreach_{name}"
    each.__doc__ = f"`{name}` of each tensor. Any other argument may be a list too."
    publish(each.__name__, each, as_method=False)


def _named(name: str) -> Callable[..., Tensor]:
    """The function or method of that name, which may not have been published yet."""

    def single(*args: Any, **kwargs: Any) -> Tensor:
        if name.startswith("addc") and len(args) == 4:
            args, kwargs = args[:-1], {"value": args[-1]}
        return (FUNCTIONS.get(name) or getattr(Tensor, name))(*args, **kwargs)

    return single


def _bounded(bound: str, pairwise: str) -> Callable[[Tensor, Any], Tensor]:
    return lambda input, other: getattr(input, pairwise if isinstance(other, Tensor) else bound)(other)


for _name in (
    "abs", "acos", "add", "addcdiv", "addcmul", "asin", "atan", "ceil", "clamp_max", "clamp_min", "cos", "cosh", "div",
    "erf", "erfc", "exp", "expm1", "floor", "frac", "lerp", "lgamma", "log", "log10", "log1p", "log2", "mul", "neg",
    "pow", "reciprocal", "round", "rsqrt", "sigmoid", "sign", "sin", "sinh", "sqrt", "sub", "tan", "tanh", "trunc",
):  # fmt: skip
    _publish(_name, _named(_name))
    _publish(_name + "_", _named(_name + "_"))
for _name in ("clone", "copy_", "max", "zero_"):
    _publish(_name, _named(_name))
for _name, _single in (("maximum", _bounded("clamp_min", "maximum")), ("minimum", _bounded("clamp_max", "minimum"))):
    _publish(_name, _single)
    _publish(_name + "_", lambda input, other, single=_single: assign(input, single(input, other)))
_publish("norm", lambda input, ord=2, dtype=None: input.norm(ord, dtype=dtype))
