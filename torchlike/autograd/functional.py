"""Derivatives of a function at a point, by as many backward passes as they take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._missing import missing_from as _missing_from
from .._tensor.registry import FUNCTIONS
from .._tensor.tensor import Tensor
from ._entry import grad
from .grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]
__getattr__ = _missing_from(__name__)

Tensors = Tensor | tuple[Tensor, ...]


def _listed(given: Any) -> tuple[Tensor, ...]:
    tensors = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(item, Tensor) for item in tensors):
        raise TypeError(f"Inputs and outputs must be either a Tensor or a tuple of Tensors, not {type(given)}.")
    return tensors


def _like(pattern: Any, results: Sequence[Any], create_graph: bool = True) -> Any:
    """The results, as a tuple if the pattern is one."""
    kept = tuple(result if create_graph else result.detach() for result in results)
    return kept if isinstance(pattern, tuple) else kept[0]


def _tracked(inputs: Tensors, create_graph: bool) -> list[Tensor]:
    """A stand-in for each input, so that an input given twice has two gradients."""
    return [x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_() for x in _listed(inputs)]


def _vectors(v: Tensors | None, like: Sequence[Tensor]) -> Sequence[Tensor]:
    if v is None:
        if len(like) != 1 or like[0].numel() != 1:
            raise RuntimeError("The vector v can only be None if it stands for a single Tensor with a single element.")
        return [FUNCTIONS["ones_like"](like[0])]
    got, want = [x.shape for x in _listed(v)], [x.shape for x in like]
    if got != want:
        raise RuntimeError(f"v has invalid size: should be {want} but got {got}.")
    return _listed(v)


def _pull_back(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], vectors: Sequence[Tensor], create_graph: bool, strict: bool
) -> list[Tensor]:
    live = [pair for pair in zip(outputs, vectors, strict=True) if pair[0].requires_grad]
    found: Sequence[Tensor | None] = [None] * len(inputs)
    if live:
        roots, seeds = zip(*live, strict=True)
        found = grad(roots, inputs, seeds, retain_graph=True, create_graph=create_graph, allow_unused=True)
    if strict and (len(live) < len(outputs) or any(gradient is None for gradient in found)):
        raise RuntimeError("An output of the function is independent of an input. This is not allowed in strict mode.")
    return [FUNCTIONS["zeros_like"](x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def _blocks(output: Tensor, inputs: Sequence[Tensor], create_graph: bool = False, strict: bool = False) -> list[Tensor]:
    """The output's Jacobian with respect to each input."""
    basis = FUNCTIONS["eye"](output.numel(), dtype=output.dtype, device=output.device)
    rows = [_pull_back([output], inputs, [seed.view(output.shape)], create_graph, strict) for seed in basis]
    stacks = [FUNCTIONS["stack"](column) for column in zip(*rows, strict=True)]
    return [stack.reshape(output.shape + stack.shape[1:]) for stack in stacks]


@enable_grad()
def vjp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's value, and `v` times its Jacobian."""
    tracked = _tracked(inputs, create_graph)
    outputs = _listed(value := func(*tracked))
    products = _pull_back(outputs, tracked, _vectors(v, outputs), create_graph, strict)
    return _like(value, outputs, create_graph), _like(inputs, products, create_graph)


@enable_grad()
def jvp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's value, and its Jacobian times `v`."""
    tracked = _tracked(inputs, create_graph)
    outputs = _listed(value := func(*tracked))
    # A backward pass is linear in its seeds, so a second one through it applies the transpose.
    seeds = [FUNCTIONS["zeros_like"](output, requires_grad=True) for output in outputs]
    pulled = _pull_back(outputs, tracked, seeds, True, strict)
    products = _pull_back(pulled, seeds, _vectors(v, tracked), create_graph, strict)
    return _like(value, outputs, create_graph), _like(value, products, create_graph)


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and each input, a block of shape `(*output.shape, *input.shape)`.

    The backward passes are compiled together, with or without `vectorize`.
    """
    if strategy != "reverse-mode":
        raise NotImplementedError(f"jacobian(): torchlike has no strategy={strategy!r}")
    tracked = _tracked(inputs, create_graph)
    value = func(*tracked)
    rows = [_blocks(output, tracked, create_graph, strict) for output in _listed(value)]
    return _like(value, [_like(inputs, row, create_graph) for row in rows])


class _Gradient:
    """The gradient of a scalar function, as a function. It keeps the `value` of its last call."""

    def __init__(self, func: Callable[..., Any], inputs: Tensors, strict: bool) -> None:
        self.func, self.inputs, self.strict = func, inputs, strict

    def __call__(self, *tracked: Tensor) -> Any:
        self.value = self.func(*tracked)
        if not isinstance(self.value, Tensor) or self.value.numel() != 1:
            raise RuntimeError("The Tensor returned by the function should contain a single element")
        return _like(self.inputs, _pull_back([self.value], tracked, _vectors(None, [self.value]), True, self.strict))


def hessian(
    func: Callable[..., Any], inputs: Tensors, create_graph: bool = False, strict: bool = False, vectorize: bool = False
) -> Any:
    """The second derivatives of a scalar function, with a block for each pair of inputs."""
    return jacobian(_Gradient(func, inputs, strict), inputs, create_graph, strict, vectorize)


def vhp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """A scalar function's value, and the product of `v` and its Hessian, which is the same from either side."""
    gradient = _Gradient(func, inputs, strict)
    _, products = vjp(gradient, inputs, v, create_graph, strict)
    return gradient.value if create_graph else gradient.value.detach(), products


hvp = vhp
