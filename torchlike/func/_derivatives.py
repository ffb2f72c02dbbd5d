"""Gradients, Jacobians and their products with vectors, as transforms of functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._tensor.registry import FUNCTIONS
from .._tensor.tensor import Tensor
from .._transforms.trees import leaves_of, spread, with_leaves
from ._linear_maps import Pullback, released
from ._vmap import vmap

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def _positions(argnums: Argnums, count: int) -> list[int]:
    if not isinstance(argnums, (int, tuple)):
        raise RuntimeError(f"argnums must be int or Tuple[int, ...], got: {type(argnums)}")
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    if not given:
        raise RuntimeError("argnums must be non-empty")
    for argnum in given:
        if not isinstance(argnum, int):
            raise RuntimeError(f"argnum must be int, got: {type(argnum)}")
        if not -count <= argnum < count:
            raise RuntimeError(f"Got argnum={argnum}, but only {count} positional inputs")
    positions = [argnum % count for argnum in given]
    if len(set(positions)) < len(positions):
        raise RuntimeError(f"argnums elements must be unique, got {argnums}")
    return positions


def _at(
    name: str, func: Function, args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums, has_aux: bool
) -> tuple[Pullback, Any]:
    """The function's pullback with respect to some of its arguments, and those arguments."""
    positions = _positions(argnums, len(args))

    def call(chosen: Any) -> tuple[Any, Any]:
        varied = dict(zip(positions, chosen if isinstance(argnums, tuple) else (chosen,), strict=True))
        output = func(*(dict(enumerate(args)) | varied).values(), **kwargs)
        if has_aux and not (isinstance(output, tuple) and len(output) == 2):
            raise RuntimeError(f"{name}: output of function f should be a tuple: (output, aux) if has_aux is True")
        return output if has_aux else (output, None)

    primals = tuple(args[at] for at in positions) if isinstance(argnums, tuple) else args[positions[0]]
    return Pullback(name, call, primals), primals


def _vectors(name: str, given: Any, model: Any) -> list[Tensor]:
    """The leaves of `given`, in the order of those of the model, which they must match."""
    vectors = spread(given, model)
    if vectors is None or len(vectors) != len(leaves_of(given)):
        raise RuntimeError(f"{name}: Expected the vectors to have the same python structure as what they belong to.")
    for vector, leaf in zip(vectors, leaves_of(model), strict=True):
        if not isinstance(vector, Tensor) or vector.shape != leaf.shape:
            found = list(vector.shape) if isinstance(vector, Tensor) else type(vector)
            raise RuntimeError(f"{name}: Mismatch in shape: expected a Tensor of shape {list(leaf.shape)}, got {found}")
    return vectors


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `func` with respect to the arguments `argnums`, then its result."""

    @functools.wraps(func, updated=())
    def both(*args: Any, **kwargs: Any) -> Any:
        name = "grad_and_value(f)(*args)"
        pullback, primals = _at(name, func, args, kwargs, argnums, has_aux)
        value = pullback.output
        if not isinstance(value, Tensor):
            raise RuntimeError(f"{name}: Expected f(*args) to return a Tensor, got {type(value)}")
        if value.ndim:
            raise RuntimeError(
                f"{name}: Expected f(*args) to return a scalar Tensor, got tensor with {value.ndim} dims. "
                "Reduce it, or use vjp or jacrev."
            )
        gradients = with_leaves(primals, pullback([FUNCTIONS["ones"]((), dtype=value.dtype, device=value.device)]))
        return gradients, released((value, pullback.aux) if has_aux else value)

    return both


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `func`. With `has_aux`, `func` returns a second result, passed on."""
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        gradients, value = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """The result of `func(*primals)`, and a function from cotangents of it to those of the primals."""
    pullback, _ = _at("vjp(f, *primals)", func, primals, {}, tuple(range(len(primals))), has_aux)
    for output in pullback.outputs:
        if not output.is_floating_point():
            raise RuntimeError(f"vjp(f, ...): All outputs of f must be floating-point Tensors, got {output.dtype}")

    def pull(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        return with_leaves(primals, pullback(_vectors("vjp", cotangents, pullback.output), create_graph, retain_graph))

    return (released(pullback.output), pull, *([released(pullback.aux)] if has_aux else []))


def jvp(func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> tuple[Any, ...]:
    """The result of `func(*primals)`, and its derivative in the direction of `tangents`."""
    name = "jvp(f, primals, tangents)"
    if not isinstance(primals, tuple):
        raise RuntimeError(f"{name}: Expected primals to be a tuple. For one argument, pass (x,).")
    pullback, _ = _at(name, func, primals, {}, tuple(range(len(primals))), has_aux)
    if strict and not all(x.requires_grad for x in pullback.roots):
        raise RuntimeError(
            f"{name}: The output of f is independent of the inputs. This is not allowed with strict=True."
        )
    pushed = with_leaves(pullback.output, pullback.transposed()(_vectors(name, tangents, primals)))
    return (released(pullback.output), pushed, *([released(pullback.aux)] if has_aux else []))


def linearize(func: Function, *primals: Any) -> tuple[Any, Function]:
    """The result of `func(*primals)`, and a function from tangents of the primals to those of the result."""
    pullback, _ = _at("linearize(f, *primals)", func, primals, {}, tuple(range(len(primals))), False)
    push, output = pullback.transposed(), pullback.output
    return released(output), lambda *tangents: with_leaves(output, push(_vectors("linearize", tangents, primals)))


def _matrix(linear: Pullback, at: int, chunk_size: int | None) -> list[Tensor]:
    """The images of the unit vectors of one operand. Each has that operand's dimensions first."""
    operand = linear.outputs[at]
    count = operand.numel()
    basis = FUNCTIONS["eye"](count, dtype=operand.dtype, device=operand.device).view(count, *operand.shape)

    def images(vector: Tensor) -> list[Tensor]:
        return linear([vector if other == at else None for other in range(len(linear.outputs))])

    stacks = vmap(images, chunk_size=chunk_size)(basis)
    return [stack.reshape(operand.shape + stack.shape[1:]) for stack in stacks]


def jacrev(func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None) -> Function:
    """A function that returns the Jacobian of `func`, row by row, `chunk_size` rows at a time."""
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError("jacrev: `chunk_size` should be greater than 0.")

    @functools.wraps(func, updated=())
    def jacobian(*args: Any) -> Any:
        pullback, primals = _at("jacrev(f)(*args)", func, args, {}, argnums, has_aux)
        rows = [with_leaves(primals, _matrix(pullback, at, chunk_size)) for at in range(len(pullback.outputs))]
        blocks = with_leaves(pullback.output, rows)
        return (blocks, released(pullback.aux)) if has_aux else blocks

    return jacobian


def jacfwd(func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> Function:
    """A function that returns the Jacobian of `func`, column by column. All columns see the same random numbers."""
    if randomness not in ("error", "same"):
        raise NotImplementedError(f"torchlike does not implement jacfwd(randomness={randomness!r})")

    @functools.wraps(func, updated=())
    def jacobian(*args: Any) -> Any:
        pullback, primals = _at("jacfwd(f)(*args)", func, args, {}, argnums, has_aux)
        push = pullback.transposed()
        columns = [
            [block.permute([*range(x.ndim, block.ndim), *range(x.ndim)]) for block in _matrix(push, at, None)]
            for at, x in enumerate(pullback.inputs)
        ]
        blocks = with_leaves(pullback.output, [with_leaves(primals, row) for row in zip(*columns, strict=True)])
        return (blocks, released(pullback.aux)) if has_aux else blocks

    return jacobian


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """A function that returns the second derivatives of `func`."""
    # The Hessian of a scalar is square, and a second reverse pass is half the work to trace of a forward one.
    return jacrev(jacrev(func, argnums), argnums)
