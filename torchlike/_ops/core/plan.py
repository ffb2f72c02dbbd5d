"""An op with its dtypes and constant arguments fixed: runs on the host, or makes a kernel for given shapes."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._engine.interpret.scripts import host_form
from ..._engine.ir.facts import Types, exact_fact, general_fact
from ..._engine.ir.forms import Form, OfWeight, Pointwise
from ..._engine.ir.kernel import ByHand, Kernel, is_single
from ..._engine.ir.recipe import PLAIN_TYPES, Recipe, Sized
from ..._engine.ir.value import Aval, aval_of
from ..._engine.location import PACKAGE_FOLDER
from ..._engine.passes.padding.symbols import Refusal
from ..._engine.system import disk
from ..._engine.system.memory import out_of_memory
from ..._engine.system.target import PLAIN, target
from . import dtypes
from .define import ARRAY, ARRAYS, OPERAND, SCALAR, Condition, Op
from .host_calls import HostCall, host_call
from .shapes import broadcast
from .xp import backend, on_numpy, xp

# Python scans this many numbers sooner than NumPy starts a reduction.
_FEW = 32
_UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
# A call with more inputs, such as a `cat` of a list that grows, seldom comes again.
_MAX_WRITTEN_OUT = 12
_RUNS_BEFORE_WRITING = 16
_RAISE = dis.opmap["RAISE_VARARGS"]

Errors = list[tuple[type[Exception], str]]


@dataclass(frozen=True, eq=False)
class TensorSlot:
    """Stands for a tensor argument. There is one of each kind, so identity is equality."""

    dtype: dtypes.dtype
    zero_dim: bool


@dataclass(frozen=True, eq=False)
class NumberSlot:
    """Stands for a number that is an input of the program. There is one of each type."""

    type: type


class SlotList(tuple[TensorSlot | None, ...]):
    """Stands for a list of tensors."""

    __slots__ = ()


PLAIN_TYPES.update((TensorSlot, NumberSlot, dtypes.dtype))


def _for_user(name: str, error: Exception) -> Exception:
    """An op's own error as it is, and one from inside JAX or NumPy as a RuntimeError. Neither keeps its frames."""
    if isinstance(error, MemoryError):
        return out_of_memory(error)
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is not None:
        code = last.tb_frame.f_code
        if code.co_filename.startswith(PACKAGE_FOLDER) and code.co_code[last.tb_lasti] == _RAISE:
            return error.with_traceback(None)
    summary = str(error).strip().partition("\n")[0]
    kind = IndexError if type(error) is IndexError and "out of bounds" in summary else RuntimeError
    return kind(f"{name}(): {summary}")


class Plan:
    """`template` holds one entry per parameter: a constant, a slot or a `SlotList`. A plan serves one target."""

    def __init__(self, op: Op, template: list[Any]) -> None:
        self.op = op
        self.template = template
        named = zip(op.parameters, template, strict=True)
        self._attributes = {name: x for name, x in named if type(x) not in (TensorSlot, NumberSlot, SlotList)}
        self._settings = disk.cache.settings
        self.kernels: dict[tuple[Aval, ...], Kernel] = {}
        self._variants: dict[Hashable, Kernel] = {}
        # For the layer above: how each kernel is recorded under each trainable mask.
        self.tracked: dict[Any, Any] = {}
        self._check_kernels: dict[tuple[Aval, ...], tuple[Kernel, Callable[[], Errors]]] = {}
        slots: list[tuple[str, int, Any]] = [
            (name, kind, slot)
            for name, kind, entry in zip(op.parameters, op.kinds, template, strict=True)
            for slot in (entry if type(entry) is SlotList else [entry])
            if type(slot) in (TensorSlot, NumberSlot)
        ]
        tensors = [(name, kind, slot) for name, kind, slot in slots if type(slot) is TensorSlot]
        numbers = [(name, kind, slot) for name, kind, slot in slots if type(slot) is NumberSlot]
        typed = [_typed(slot) for _, kind, slot in slots if kind in (ARRAY, OPERAND, ARRAYS)]
        requested = dict(zip(op.parameters, template, strict=True)).get("dtype")
        self.dtype = op.dtype(op.name, typed) if requested is None else dtypes.as_dtype(requested)
        self._working = dtypes.float32 if op.widen and self.dtype in dtypes.HALVES else self.dtype

        # Each input's place among the tensors and then the numbers, and the dtypes that it passes through.
        self._tensor_casts = [
            (at, step) for at, (_, kind, slot) in enumerate(tensors) for step in self._casts(kind, slot.dtype)
        ]
        given = [slot.dtype._numpy for _, _, slot in tensors]
        types = [self._number_types(kind, slot, given) for _, kind, slot in numbers]
        self.number_types = tuple(kind for kind, _ in types)
        self._number_casts = [(at, dtype) for at, (_, dtype) in enumerate(types, len(tensors))]
        self._broadcasts = [at for at, (_, _, slot) in enumerate(tensors) if op.pointwise and not slot.zero_dim]
        self._singles, self._lists = _places(op, template, len(tensors))
        self._result_dtype = self.dtype._numpy if self.dtype is not None and self.dtype.is_floating_point else None
        self.operand_numbers = tuple(kind == OPERAND for _, kind, _ in numbers)
        self.guarded = [op.saves != "result" and name not in op.unsaved for name, _, _ in tensors]
        self.checked = [at for at, (name, _, _) in enumerate(tensors) if op.check and name in op.check.reads]
        self._bound = None if op.check is None else _with_constants(op.check.bound, op, template)
        # Whether the function returns a sequence. Known once it has run or been traced.
        self.returns_many = False
        self.run_on_host: HostCall = self._on_host if op.host else self._by_script
        self._host_runs = 0

    def reach(self, result: int, avals: Sequence[Aval]) -> int:
        """A bit for each tensor that this result gives a gradient to."""
        names, ignores = self._tensor_names(), self.op.ignores
        given = {"result": result, **self._described(avals)}
        ignored = () if ignores is None else ignores(*[given[name] for name in _parameter_names(ignores)])
        return sum((name not in ignored) << at for at, name in enumerate(names))

    def _tensor_names(self) -> list[str]:
        return [
            f"{name}[{at}]" if type(entry) is SlotList else name
            for name, entry in zip(self.op.parameters, self.template, strict=True)
            for at, slot in enumerate(entry if type(entry) is SlotList else [entry])
            if type(slot) is TensorSlot
        ]

    def _named(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """Each argument by name, given something for each tensor and then for each number."""
        named = self._attributes.copy()
        for name, at in self._singles:
            named[name] = inputs[at]
        for name, places in self._lists:
            named[name] = [None if at is None else inputs[at] for at in places]
        return named

    def _described(self, avals: Sequence[Aval]) -> dict[str, Any]:
        """Each argument by name, with its type for a tensor and its slot for a number."""
        return self._named([*avals, *(entry for entry in self.template if type(entry) is NumberSlot)])

    def _form(self, avals: Sequence[Aval]) -> Form | None:
        if (form := self.op.form) is None:
            return Pointwise() if self.op.pointwise and self.op.check is None else None
        given = self._described(avals)
        return form(*[given[name] for name in _parameter_names(form)])

    def _casts(self, kind: int, given: dtypes.dtype) -> list[np.dtype]:
        if kind not in (ARRAY, OPERAND, ARRAYS, SCALAR) or self.dtype is None or self._working is None:
            return []
        steps = [self._working] if given in (self.dtype, self._working) else [self.dtype, self._working]
        return [step._numpy for step in steps if step is not given]

    def _number_types(self, kind: int, slot: NumberSlot, tensors: Sequence[np.dtype]) -> tuple[type, np.dtype]:
        """The kind as which a number enters a program, and the dtype in which the function gets it."""
        if kind in (OPERAND, SCALAR) and self._working is not None:
            dtype = self._working._numpy
        else:
            # A raw float serves the first tensor, or any other of double precision.
            served = [
                *tensors[:1],
                *[x for x in tensors if x.kind in "fc"],
                *([self.dtype._numpy] if self.dtype else []),
            ]
            dtype = np.dtype(np.float32 if slot.type is float and served and all(map(is_single, served)) else slot.type)
        return int if slot.type is not float else np.float32 if is_single(dtype) else float, dtype

    def _arguments(self, given: Sequence[Any]) -> dict[str, Any]:
        inputs = list(given)
        for at, dtype in self._tensor_casts:
            inputs[at] = inputs[at].astype(dtype)
        for at, dtype in self._number_casts:
            inputs[at] = backend().asarray(inputs[at]).astype(dtype)
        if len(self._broadcasts) > 1:
            shapes = []
            for at in self._broadcasts:
                shapes.append(inputs[at].shape)
            broadcast(*shapes)
        return self._named(inputs)

    def _run(self, *inputs: Any) -> list[Any]:
        try:
            result = self.op.function(**self._arguments(inputs))
        except Exception as error:
            raise _for_user(self.op.name, error) from None
        return self._outputs(result)

    def _outputs(self, result: Any) -> list[Any]:
        self.returns_many = many = isinstance(result, (tuple, list))
        outputs, wanted = [], self._result_dtype
        for output in result if many else (result,):
            output = backend().asarray(output)
            # bfloat16 is the only dtype of kind "V".
            if wanted is not None and output.dtype != wanted and output.dtype.kind in "fV":
                output = output.astype(wanted)
            outputs.append(output)
        return outputs

    def _on_host(self, *inputs: Any) -> list[np.ndarray]:
        """The results for NumPy arrays followed by numbers. They may share memory with the inputs."""
        self._host_runs += 1
        if self._host_runs == _RUNS_BEFORE_WRITING and len(inputs) <= _MAX_WRITTEN_OUT:
            self.run_on_host = host_call(
                (self.op.function, self._result_dtype, self._outputs, functools.partial(_for_user, self.op.name)),
                self._attributes,
                [*self._singles, *self._lists],
                (len(inputs) - len(self._number_casts), len(self._number_casts)),
                [*self._tensor_casts, *self._number_casts],
                self._broadcasts,
            )
        return on_numpy(self._run, *inputs)

    def has_script(self, avals: tuple[Aval, ...]) -> bool:
        """Whether an op that is written for JAX alone can `run_on_host` at these shapes, as the interpreter runs it."""
        return self.op.check is None and not host_form(self.kernels.get(avals) or self.kernel(avals)).obstacle

    def _by_script(self, *inputs: Any) -> list[np.ndarray]:
        arrays = inputs[: len(inputs) - len(self.number_types)]
        kernel = self.kernels[tuple([aval_of(array.shape, array.dtype) for array in arrays])]
        return list(map(np.asarray, on_numpy(kernel.host_form.function, *inputs)))

    def kernel(self, avals: tuple[Aval, ...]) -> Kernel:
        """Make and remember the kernel for these shapes."""
        op = self.op
        # Under a check, NumPy would refuse a bad index by itself, before the recorded check could undo anything.
        host = self.run_on_host if op.host and not op.heavy and op.check is None else None
        recipe = self._recipe("", Plan.kernel, avals)
        kernel = Kernel(op.name, self._run, avals, self.number_types, (), host, recipe)
        kernel.batch_axis = op.batch_axis
        kernel.is_flat = recipe.target == PLAIN and (op.host or op.form is OfWeight)
        try:
            kernel.outputs, self.returns_many = self._results(kernel)
        except Exception as error:
            raise _without_frames(error) from None
        kernel.form, kernel.attributes = self._form(avals), self._attributes
        kernel.last_resort = self.run_on_host if op.host and op.check is None else None
        if (describe := op.describe) is not None:
            kernel.describe = lambda: describe(self._described(avals))
        return self.kernels.setdefault(avals, kernel)

    def variant(self, make: Callable[..., Kernel], option: Hashable, avals: tuple[Aval, ...]) -> Kernel:
        """The kernel `make(option, plan, avals, recipe)`, made once. The option's `repr` must say all about it."""
        if (kernel := self._variants.get(key := (make, option, avals))) is None:
            recipe = self._recipe(f".{make.__name__}{option}", lambda plan, x: plan.variant(make, option, x), avals)
            kernel = self._variants.setdefault(key, make(option, self, avals, recipe))
        return kernel

    def _results(self, kernel: Kernel) -> tuple[tuple[Aval, ...], bool]:
        """The types of a new kernel's results, and whether the op returns a sequence."""
        recipe, by_hand = kernel.recipe, self.op.by_hand
        if by_hand is not None and recipe.is_general:
            given = self._described(kernel.inputs)
            if made := by_hand(*[given[name] for name in _parameter_names(by_hand)]):
                kernel.by_hand = made[1]
                return (made[0],), False
        if found := general_fact(recipe, "results", lambda x: (Types.of(x.outputs), x.function.__self__.returns_many)):
            return found[0].at(recipe.sizes), found[1]
        return exact_fact(recipe, "results", lambda: (kernel.traced_outputs(), self.returns_many))

    def _recipe(self, kind: str, make: Callable[[Plan, Any], Kernel], avals: tuple[Aval, ...]) -> Recipe:
        op, settings = self.op, self._settings

        def build(template: list[Any], avals: tuple[Aval, ...]) -> Kernel:
            if settings != disk.cache.settings:
                raise Refusal("a global setting has changed since it was called")
            return make(Plan(op, template), avals)

        named = zip(op.parameters, self.template, strict=True)
        template = [Sized(entry) if name in op.sizes else entry for name, entry in named]
        return Recipe(op.label and op.label + kind + settings, build, template, avals, target=target())

    def _conditions(self, inputs: Sequence[Any]) -> Sequence[Condition]:
        assert self.op.check is not None
        named, conditions = self._arguments(inputs), self.op.check.conditions
        return conditions(*[named[name] for name in _parameter_names(conditions)])

    def _surely_passes(self, arrays: Sequence[Any]) -> bool:
        """Whether the checked operands hold indices from 0 to the check's `bound`, which is quick to see."""
        if self._bound is None:
            return False
        try:
            bounds = self._bound(*arrays)
        except (IndexError, TypeError):
            return False  # The conditions say what is wrong with the shapes.
        if type(bounds) is int:
            return _are_indices(arrays[self.checked[0]], bounds)
        if len(bounds) != len(self.checked):
            return False
        return all(map(_are_indices, map(arrays.__getitem__, self.checked), bounds))

    def check_on_host(self, arrays: Sequence[Any], numbers: Sequence[Any]) -> None:
        """Test the values now. Arguments that the check does not read may be given as avals."""
        if self._surely_passes(arrays):
            return
        inputs = [_Opaque(x.shape, x.dtype) if type(x) is Aval else x for x in arrays]
        for condition in on_numpy(self._conditions, [*inputs, *numbers]):
            if not np.asarray(condition.holds).all():
                raise condition.error(condition.message.format(on_numpy(_offender, condition).item()))

    def check_kernel(self, avals: tuple[Aval, ...]) -> tuple[Kernel, Callable[[], Errors]]:
        """A kernel of the checked inputs that returns a verdict and an offender per condition, and their errors."""
        if avals not in self._check_kernels:
            found: Errors = []

            def check(*given: Any) -> list[Any]:
                inputs: list[Any] = [_Opaque(aval.shape, aval.dtype) for aval in avals]
                for at, array in zip(self.checked, given, strict=False):
                    inputs[at] = array
                conditions = self._conditions([*inputs, *given[len(self.checked) :]])
                found[:] = [(condition.error, condition.message) for condition in conditions]
                return [x for condition in conditions for x in (xp.all(condition.holds), _offender(condition))]

            inputs = [avals[at] for at in self.checked]
            recipe = self._recipe(".check", lambda plan, avals: plan.check_kernel(avals)[0], avals)
            kernel = Kernel(f"{self.op.name}_check", check, inputs, self.number_types, (), recipe=recipe)
            kernel.outputs = general_fact(recipe, "results", lambda x: x.outputs) or kernel.traced_outputs()

            def on_host(*given: Any) -> list[Any]:
                arrays: list[Any] = list(avals)
                for at, array in zip(self.checked, given, strict=False):
                    arrays[at] = array
                return passed if self._surely_passes(arrays) else on_numpy(check, *given)

            passed = [np.ones((), aval.dtype) for aval in kernel.outputs]
            kernel.by_hand = None if self._bound is None else ByHand(on_host)

            def errors() -> Errors:
                # Their messages hold the sizes, so only a trace with the real ones gives them.
                kernel.trace()
                return found

            self._check_kernels[avals] = kernel, errors
        return self._check_kernels[avals]


class _Opaque:
    """An array whose values a check does not read."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)

    def astype(self, dtype: np.dtype) -> _Opaque:
        return _Opaque(self.shape, dtype)


def _places(op: Op, template: list[Any], tensors: int) -> tuple[list[Any], list[Any]]:
    """Where among the inputs each parameter's argument is: for tensors and numbers, and for lists."""
    counts = {TensorSlot: itertools.count(), NumberSlot: itertools.count(tensors)}
    singles, lists = [], []
    for name, entry in zip(op.parameters, template, strict=True):
        if type(entry) is SlotList:
            lists.append((name, [None if slot is None else next(counts[TensorSlot]) for slot in entry]))
        elif type(entry) in counts:
            singles.append((name, next(counts[type(entry)])))
    return singles, lists


def _with_constants(function: Callable[..., Any] | None, op: Op, template: list[Any]) -> Callable[..., Any] | None:
    """The function, given the template's entry for each of its keyword-only parameters."""
    if function is None or not (names := inspect.getfullargspec(function).kwonlyargs):
        return function
    return functools.partial(function, **{name: template[op.parameters.index(name)] for name in names})


def _are_indices(values: np.ndarray, bound: int) -> bool:
    if values.dtype.kind != "i" or not values.size:
        return False
    if values.size > _FEW:
        # As unsigned, a negative number is above any that its type holds.
        unsigned = values.view(_UNSIGNED[values.itemsize])
        return bool(np.maximum.reduce(unsigned, None) < min(bound, 1 << 8 * values.itemsize - 1))
    listed = values.ravel().tolist()
    return bool(min(listed) >= 0 and max(listed) < bound)


_PARAMETER_NAMES: dict[Callable[..., Any], list[str]] = {}


def _parameter_names(function: Callable[..., Any]) -> list[str]:
    if function not in _PARAMETER_NAMES:
        _PARAMETER_NAMES[function] = list(inspect.signature(function).parameters)
    return _PARAMETER_NAMES[function]


def _offender(condition: Condition) -> Any:
    holds, values = xp.broadcast_arrays(xp.asarray(condition.holds), xp.asarray(condition.values))
    return values.reshape(-1)[xp.argmin(holds.reshape(-1))] if values.size else xp.zeros((), values.dtype)


def _typed(slot: TensorSlot | NumberSlot) -> dtypes.Typed:
    if isinstance(slot, NumberSlot):
        return dtypes.of_number(slot.type), dtypes.NUMBER
    return slot.dtype, dtypes.ZERO_DIM if slot.zero_dim else dtypes.DIMENSIONED


def _without_frames(error: Exception) -> Exception:
    """The error without JAX's frames, or its note about having hidden some."""
    error.__dict__.pop("__notes__", None)
    return error.with_traceback(None)
