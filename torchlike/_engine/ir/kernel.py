"""A pure JAX function at fixed shapes: the unit that a graph is made of."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import ml_dtypes
import numpy as np

from ..location import user_line
from ..settings import jax_settings
from ..stats import COMPILING, activity
from ..system import heap
from ..system.target import on_accelerator, target, targeting
from .batch_axis import BatchAxis
from .forms import Form, Pullback
from .recipe import UNKNOWN, Recipe
from .rounding import rounded_once
from .value import Aval, aval_of

Function = Callable[..., Sequence[Any]]

NUMBER_AVALS: dict[type, Aval] = {kind: aval_of((), np.dtype(kind)) for kind in (float, int, np.float32)}
_SINGLES = frozenset(map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.complex64)))


def is_single(dtype: np.dtype) -> bool:
    """Whether a float that goes into this dtype should enter a program as float32. A TPU has no float64."""
    return dtype in _SINGLES and on_accelerator()


def packed(numbers: Any, kind: Any) -> np.ndarray:
    """A number, or a list of one kind, as an array. One that float32 cannot hold becomes infinite."""
    if kind != np.float32:
        return np.array(numbers, kind)
    with np.errstate(over="ignore"):
        return np.array(numbers, kind)


class ByHand(NamedTuple):
    """The NumPy form of a kernel that is never traced for the interpreter. It is linear, or has no derivative.

    `pullback(*cotangents, *numbers)` gives a gradient for each input. A cotangent that does not exist is None.
    """

    run: Function
    pullback: Function | None = None


def abstract(avals: Sequence[Aval]) -> list[jax.ShapeDtypeStruct]:
    """The same shapes and dtypes in the form that JAX traces with."""
    return [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in avals]


class Kernel:
    """`function(*arrays, *numbers)` returning a sequence of arrays.

    Numbers are Python floats or ints that may change between calls without a new compile; the function sees them
    as scalars of their kinds, which are those of `NUMBER_AVALS`. Kernels compare by identity, so whoever makes them
    must also cache them. `host` is the same function on NumPy arrays, for kernels light enough to run there. Given its
    `outputs`, a kernel is not traced until a program needs it. With a `recipe`, its programs can be found on disk
    without tracing, and padded.

    For passes, `name` is its op, `attributes` are that op's constants, and `form` is its structure.
    """

    __slots__ = (
        "__weakref__", "_alone", "_call", "attributes", "batch_axis", "by_hand", "derivatives", "describe", "form",
        "function", "host", "host_form", "inputs", "is_flat", "last_resort", "memo", "name", "numbers", "origin",
        "outputs", "recipe",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        function: Function,
        inputs: Sequence[Aval],
        numbers: Sequence[type] = (),
        outputs: Sequence[Aval] | None = None,
        host: Function | None = None,
        recipe: Recipe = UNKNOWN,
        form: Form | None = None,
    ) -> None:
        heap.claim()
        self.name = name
        self.function = function
        self._call: Any = None
        self._alone: Any = None
        self.inputs = tuple(inputs)
        self.numbers = tuple(numbers)
        self.host = host
        # `host` for a heavy kernel, which the interpreter takes if the jaxpr has no NumPy form.
        self.last_resort: Function | None = None
        # Whether to trace it with no `jit` inside, which is quicker. JAX would then unroll any loop.
        self.is_flat = False
        self.by_hand: ByHand | None = None
        self.host_form: Any = None
        self.recipe = recipe
        self.form = form
        # For a profile: a sentence on the lowering that the op chose, if it matters at this size.
        self.describe: Callable[[], str | None] | None = None
        self.attributes: Mapping[str, Any] = {}
        self.origin = user_line()
        # Set on a layer's forward kernel, and on any that stands in for it with the same operands.
        self.batch_axis: BatchAxis | None = None
        self.derivatives: dict[Any, Any] = {}
        # For `padding`, which looks at the same kernels again in each new graph.
        self.memo: Any = None
        self.outputs = self.traced_outputs() if outputs is None else tuple(outputs)

    @property
    def role(self) -> str:
        """Whether it is part of a "forward" pass, or a "pullback"."""
        return "pullback" if type(self.form) is Pullback else "forward"

    @property
    def target(self) -> str:
        """The kind of device that it is traced for. A kernel that makes no choice by device serves the present one."""
        return self.recipe.target or target()

    @property
    def call(self) -> Any:
        """The function under `jax.jit`, so traced and lowered once, however many layers use it. XLA inlines it."""
        if self._call is None:
            function, fixed, is_flat = self.function, self.recipe.target, self.is_flat

            def named(*arguments: Any) -> tuple[Any, ...]:
                with targeting(fixed), jax.disable_jit() if is_flat else contextlib.nullcontext():
                    return tuple(function(*arguments))

            named.__name__ = self.name
            self._call = jax.jit(named)
        return self._call

    @property
    def alone(self) -> Any:
        """`call` as a program of its own, which rounds as it does within a larger one."""
        if self._alone is None:
            self._alone = jax.jit(rounded_once(self.call, accelerator=self.target in ("cuda", "tpu")))
        return self._alone

    def traced_outputs(self) -> tuple[Aval, ...]:
        """The types of the results, found by tracing."""
        return tuple([aval_of(out.shape, out.dtype) for out in self.trace().out_avals])

    def abstract_arguments(self) -> list[jax.ShapeDtypeStruct]:
        """The types of the arrays, then of the numbers."""
        return abstract([*self.inputs, *(NUMBER_AVALS[kind] for kind in self.numbers)])

    @activity(COMPILING)
    def trace(self) -> Any:
        """The function as a closed jaxpr."""
        with jax_settings():
            # `lojax` spells out what newer JAX keeps as one equation, such as `searchsorted`, in primitives.
            return self.call.trace(*self.abstract_arguments()).lojax.jaxpr

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.inputs))})"
