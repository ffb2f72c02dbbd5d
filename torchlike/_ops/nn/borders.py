"""Padding. As in PyTorch, `pad` lists the widths before and after each dimension, starting from the last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jax.export import is_symbolic_dim

from ..core.define import Array, Precision, Raw, op
from ..core.windows import padded, sliced
from ..core.xp import xp

_MODES = ("reflect", "replicate", "circular")


def _widths(input: Any, pad: Sequence[int]) -> list[tuple[int, int]]:
    """The widths before and after every dimension, in order."""
    if not isinstance(pad, tuple) or any(type(width) is not int and not is_symbolic_dim(width) for width in pad):
        raise TypeError(f"pad(): argument 'pad' must be tuple of ints, not {pad!r}")
    if len(pad) % 2:
        raise RuntimeError("Padding length must be divisible by 2")
    if len(pad) > 2 * input.ndim:
        raise RuntimeError(
            "Padding length should be less than or equal to two times the input dimension but got padding length "
            f"{len(pad)} and input of dimension {input.ndim}"
        )
    return [(0, 0)] * (input.ndim - len(pad) // 2) + list(zip(pad[::2], pad[1::2], strict=True))[::-1]


@op(expose="function", widen=False, sizes=("pad",), order="channels", complex_gradients=True)
def constant_pad_nd(input: Array, pad: Sequence[int], value: Raw | None = None) -> Array:
    """`input` with a border of `value`, by default zero. A negative width crops."""
    widths = _widths(input, pad)
    for size, (before, after) in zip(input.shape, widths, strict=True):
        if size + min(before, 0) + min(after, 0) < 0:
            raise RuntimeError(f"pad(): length must be non-negative, but ({before}, {after}) crops a size of {size}")
    return padded(input, 0, widths, 0 if value is None else value)


def _bordered(x: Any, dim: int, before: int, after: int, mode: str) -> Any:
    size = x.shape[dim]

    def border(width: int, is_before: bool) -> Any:
        length, inset = 1 if mode == "replicate" else width, int(mode == "reflect")
        start = inset if is_before != (mode == "circular") else size - length - inset
        part = sliced(x, [*[slice(None)] * dim, slice(start, start + length, 1)])
        if mode == "replicate":
            return xp.broadcast_to(part, (*x.shape[:dim], width, *x.shape[dim + 1 :]))
        return xp.flip(part, dim) if mode == "reflect" else part

    return xp.concatenate([border(before, True), x, border(after, False)], dim)


def _float_if_mirrored(given: dict[str, Any]) -> Precision | None:
    listed = given["mode"] == "replicate" or (given["mode"] == "reflect" and len(given["pad"]) < 6)
    return "float" if listed else None


@op(
    expose="none",
    widen=False,
    grad_name="PadBackward0",
    sizes=("pad",),
    order="channels",
    autocast={"cpu": _float_if_mirrored},
)
def pad_from_input(input: Array, pad: Sequence[int], mode: str) -> Array:
    """`input` with a border of its own elements: mirrored, repeated from the edge, or wrapped around."""
    widths, rank = _widths(input, pad), len(pad) // 2
    if mode not in _MODES:
        raise NotImplementedError(f"Unrecognised padding mode {mode}")
    if not 1 <= rank <= 3 or input.ndim - rank not in (1, 2):
        raise NotImplementedError(
            f"Padding size {len(pad)} is not supported for {input.ndim}D input tensor. Non-constant padding covers "
            "one to three dimensions, after a channel dimension and an optional batch dimension."
        )
    for dim, (size, (before, after)) in list(enumerate(zip(input.shape, widths, strict=True)))[-rank:]:
        if mode == "reflect" and max(before, after) >= size:
            raise RuntimeError(
                "Padding size should be less than the corresponding input dimension, but got: "
                f"padding ({before}, {after}) at dimension {dim} of input {list(input.shape)}"
            )
        if mode == "circular" and max(before, after) > size + min(before, after, 0):
            raise RuntimeError("Padding value causes wrapping around more than once.")
        if size + before + after < (mode != "circular"):
            raise RuntimeError(f"input of size {size} at dimension {dim} is too small for padding ({before}, {after})")
    crops = [(min(before, 0), min(after, 0)) for before, after in widths]
    result = padded(input, 0, crops) if mode == "circular" else input
    for dim, (before, after) in list(enumerate(widths))[-rank:]:
        result = _bordered(result, dim, max(before, 0), max(after, 0), mode)
    return result if mode == "circular" else padded(result, 0, crops)
