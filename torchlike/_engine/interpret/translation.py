"""Writing a jaxpr as Python source: a function of the sizes, which returns a function of NumPy arrays.

A broadcast is put off for as long as pointwise primitives take it. What follows from the sizes alone is done once.
A ufunc writes over an operand that nothing else can see any more, and single numbers go through Python's operators.
"""

from __future__ import annotations

import enum
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import export
from jax.extend import core
from jax.interpreters import partial_eval

from ..ir.facts import shape_text
from ..ir.jaxprs import evaluate_jaxpr, scan_counts
from ..ir.symbols import FUNCTIONS, formula_of
from . import pointwise
from .control import cpu_branch
from .moves import spread
from .rules import CALLS, EXTRA_LINES, IDENTITIES, POINTWISE, RULES, elements_touched, parameters_of

# A kernel of more primitives is left to XLA.
MAX_LINES = 20_000
# For the cost of a loop whose end depends on its values.
_GUESSED_TURNS = 16


class NoRule(Exception):
    """What a jaxpr holds that NumPy cannot do."""


class Typed(NamedTuple):
    """What a rule is told of an operand or a result."""

    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(eq=False)
class Script:
    """`source` defines `bind(*sizes)`, and finds its `constants` in `K`.

    `work` is an expression in the sizes for the calls that a run makes, and the elements that they touch. `lines` is
    about the length of the jaxpr that a compiler would be given.
    """

    source: str
    constants: tuple[Any, ...]
    work: str
    lines: int

    def __reduce__(self) -> tuple[Any, ...]:
        return Script, (self.source, self.constants, self.work, self.lines)

    @functools.cached_property
    def bind(self) -> Callable[..., Callable[..., list[Any]]]:
        """The function from the sizes to the function of the arrays and the numbers."""
        names: dict[str, Any] = {**_NAMES, "K": self.constants}
        exec(self.source, names)
        return names["bind"]


_NAMES = {
    **FUNCTIONS,
    **{f"np_{name}": function for name, function in pointwise.FUNCTIONS.items()},
    **{"np_divide": np.divide, "float32": np.float32, "float64": np.float64},
    **{"RULES": RULES, "Typed": Typed, "spread": spread, "array": np.array},
}


class _Held(enum.IntEnum):
    """How much of a value a variable holds: one number, an array of its rank that broadcasts to it, or all."""

    NUMBER, THIN, WHOLE = range(3)


class _Value(NamedTuple):
    """`is_fixed` says that it is a number which follows from the sizes. If that is 0 or 1, it is the `unit`."""

    name: str
    shape: tuple[str, ...]
    held: _Held = _Held.WHOLE
    is_fixed: bool = False
    unit: int | None = None


# For each primitive, the number that changes nothing, and the operands that may be it. XLA drops these too.
_NEUTRAL = {"add": (0, (0, 1)), "add_any": (0, (0, 1)), "mul": (1, (0, 1)), "div": (1, (1,))}
# No result of these shares memory with an operand.
_COPYING = frozenset({"dot_general", "select_n", "reduce_sum", "reduce_prod", "reduce_max", "reduce_min"})


def _ones(shape: Sequence[str]) -> tuple[bool, ...]:
    """All that can differ between shapes that broadcast together. Equal sizes need not be spelt alike."""
    return tuple([size == "1" for size in shape])


def _passed_on(equation: Any, operands: list[_Value], shape: tuple[str, ...]) -> _Value | None:
    """The operand that a pointwise primitive returns as it is, if there is one."""
    name, found = equation.primitive.name, None
    if name == "integer_pow" and equation.params["y"] == 1:
        found = operands[0]
    elif name == "select_n" and len(set(operands[1:])) == 1:
        found = operands[1]
    elif name in _NEUTRAL and len({var.aval.dtype for var in (*equation.invars, *equation.outvars)}) == 1:
        unit, places = _NEUTRAL[name]
        found = next((operands[1 - at] for at in places if operands[at].unit == unit), None)
    return found if found is not None and _ones(found.shape) == _ones(shape) else None


def _shape_of(aval: Any) -> tuple[str, ...]:
    if not isinstance(getattr(aval, "dtype", None), np.dtype):
        raise NoRule(f"values of type {aval}")
    # A formula that comes to 1 broadcasts. Asking leaves a guard, which a bare variable does not need.
    spelt = map(formula_of, aval.shape)
    return tuple([x if x.isidentifier() or size != 1 else "1" for x, size in zip(spelt, aval.shape, strict=True)])


class _Writer:
    """The source of `bind`, as it grows."""

    def __init__(self) -> None:
        self.setup: list[str] = []
        self.constants: list[Any] = []
        self.calls: Counter[str] = Counter()
        self.elements: Counter[str] = Counter()
        self.count = self.extra_lines = 0
        self._known: dict[Any, str] = {}

    def fresh(self) -> str:
        self.count += 1
        if self.count > MAX_LINES:
            raise NoRule("so many primitives")
        return f"v{self.count}"

    def once(self, expression: str) -> str:
        """A name for something that is worked out as the sizes are bound."""
        if expression not in self._known:
            self._known[expression] = name = self.fresh()
            self.setup.append(f"{name} = {expression}")
        return self._known[expression]

    def constant(self, thing: Any, key: Any) -> str:
        if key not in self._known:
            self._known[key] = self.once(f"K[{len(self.constants)}]")
            self.constants.append(thing)
        return self._known[key]

    def text(self, param: Any, turns: str) -> str:
        """A primitive's parameter as an expression. Code in it runs so many times."""
        if isinstance(param, (core.Jaxpr, core.ClosedJaxpr)):
            return _Function(self, turns).define(param)
        if export.is_symbolic_dim(param) or type(param) in (int, bool, type(None)):
            return formula_of(param)
        if isinstance(param, core.Primitive):
            return repr(param.name)
        if isinstance(param, np.integer):
            return str(param)
        if not isinstance(param, (tuple, list)):
            return self.constant(param, (type(param), repr(param)))
        items = "".join(f"{self.text(item, turns)}, " for item in param)
        return f"{self.constant(type(param), type(param)) if hasattr(param, '_fields') else ''}({items})"

    def types(self, atoms: Sequence[Any]) -> str:
        types = [f"Typed({shape_text(x.aval.shape)}, {self.text(x.aval.dtype, '')})" for x in atoms]
        return f"[{', '.join(types)}]"


class _Function:
    """One function of arrays in the source, which is called so many `turns` in a run."""

    def __init__(self, writer: _Writer, turns: str) -> None:
        self.writer, self.turns = writer, turns
        # Each line, the variables that it reads, and those that it sets.
        self.lines: list[tuple[str, list[str], list[str]]] = []
        self._known: dict[str, list[str]] = {}
        # The type of each array that was made here and has no view, and of each result that a ufunc could put in one.
        self._private: dict[str, Any] = {}
        self._movable: dict[str, Any] = {}

    def define(self, closed: Any, numbers: int = 0) -> str:
        """Write the function, whose last arguments are so many Python numbers, and return its name."""
        writer, jaxpr = self.writer, getattr(closed, "jaxpr", closed)
        given = [_Value(writer.fresh(), _shape_of(var.aval)) for var in jaxpr.invars]
        values = list(given)
        for at in range(len(given) - numbers, len(given)):
            dtype = writer.text(jaxpr.invars[at].aval.dtype, "")
            values[at] = _Value(self._call("array", [given[at].name, dtype])[0], ())
        results = [self._whole(x) for x in evaluate_jaxpr(closed, values, self._step, self._constant)]
        body, needed = [f"return [{', '.join(results)}]"], set(results)
        own = {name for line in self.lines for name in line[2]}
        for text, reads, sets in reversed(self.lines):
            if not needed.isdisjoint(sets):
                if last := sorted(own.intersection(reads) - needed):
                    body.append(f"del {', '.join(last)}")
                if (kind := self._movable.get(sets[0])) and (
                    spent := [x for x in last if self._private.get(x) == kind]
                ):
                    text = f"{text[:-1]}, out={spent[0]})"
                body.append(text)
                needed.update(reads)
                writer.calls[self.turns] += 1
        name = writer.fresh()
        writer.setup += [f"def {name}({', '.join(x.name for x in given)}):", *(f" {line}" for line in reversed(body))]
        return name

    def _constant(self, array: Any, aval: Any) -> _Value:
        shape, array = _shape_of(aval), np.asarray(array).astype(aval.dtype)
        key = (array.dtype, array.shape, array.tobytes())
        unit = None if shape or not array.itemsize else next((number for number in (0, 1) if array == number), None)
        return _Value(self.writer.constant(array, key), shape, is_fixed=not shape, unit=unit)

    def _line(self, expression: str, reads: list[str], count: int | None = None, copies: bool = False) -> list[str]:
        """Names for the value of an expression, or for the `count` that it unpacks to."""
        for name in () if copies else reads:
            self._private.pop(name, None)
        if expression not in self._known:
            names = self._known[expression] = [self.writer.fresh() for _ in range(count or 1)]
            self.lines.append((f"{', '.join(names)}{'' if count is None else ','} = {expression}", reads, names))
        return self._known[expression]

    def _call(self, function: str, arguments: list[str], count: int | None = None, copies: bool = False) -> list[str]:
        return self._line(f"{function}({', '.join(arguments)})", arguments, count, copies)

    def _made(self, function: str, arguments: list[str], kind: Any) -> str:
        """`_call`, for a function that returns a new array of this shape and dtype."""
        count = len(self.lines)
        name = self._call(function, arguments, copies=True)[0]
        if len(self.lines) > count:
            self._private[name] = kind
        return name

    def _reshaped(self, value: _Value, shape: tuple[str, ...]) -> _Value:
        name = self._whole(value)
        if shape != value.shape:
            name = self._line(f"{name}.reshape({self.writer.once(shape_text(shape))})", [name])[0]
        return _Value(name, shape)

    def _whole(self, value: _Value) -> str:
        if value.held is _Held.WHOLE or not value.shape:
            return value.name
        return self._call("spread", [value.name, self.writer.once(shape_text(value.shape))])[0]

    def _rule(self, equation: Any) -> str:
        name, params, writer = equation.primitive.name, equation.params, self.writer
        if name in pointwise.FUNCTIONS:
            if params.get("out_dtype") not in (None, equation.invars[0].aval.dtype):
                raise NoRule(f"`{name}` to another dtype")
            return f"np_{name}"
        if plain := pointwise.ufunc_name(name, params, equation.outvars[0].aval.dtype if equation.outvars else None):
            return f"np_{plain}"
        if name not in RULES:
            raise NoRule(f"`{name}`")
        if name == "scan":
            params = {**params, **dict(zip(("num_consts", "num_carry"), scan_counts(equation), strict=True))}
        turns = formula_of(params["length"]) if name == "scan" else _GUESSED_TURNS if name == "while" else 1
        given = []
        for key, is_required in parameters_of(name).items():
            if key in ("inputs", "outputs"):
                atoms = equation.invars if key == "inputs" else equation.outvars
                # A pointwise rule needs no shapes, so one serves all.
                atoms = [core.Var(x.aval.update(shape=())) for x in atoms] if name in POINTWISE else atoms
                given.append(f"{key}={writer.types(atoms)}")
            elif key in params:
                given.append(f"{key}={writer.text(params[key], f'{self.turns} * ({turns})')}")
            elif is_required:
                raise NoRule(f"`{name}` without `{key}`")
        return writer.once(f"RULES[{name!r}]({', '.join(given)})")

    def _step(self, equation: Any, operands: list[_Value]) -> Sequence[_Value]:
        name, shapes = equation.primitive.name, [_shape_of(var.aval) for var in equation.outvars]
        if equation.effects:
            raise NoRule(f"the side effect of `{name}`")
        if name in CALLS:
            return evaluate_jaxpr(equation.params[CALLS[name]], operands, self._step, self._constant)
        if name == "cond" and (platforms := equation.params.get("branches_platforms")):
            # Inlined, so that what only another platform's branch takes is not computed.
            branch = equation.params["branches"][cpu_branch(platforms)]
            return evaluate_jaxpr(branch, operands[1:], self._step, self._constant)
        if name == "custom_linear_solve":
            # Of its four functions only one is run. The constants of each come before the right-hand side.
            counts = equation.params["const_lengths"]
            own = operands[counts.matvec + counts.vecmat :][: counts.solve] + operands[sum(counts) :]
            return evaluate_jaxpr(equation.params["jaxprs"].solve, own, self._step, self._constant)
        if name in IDENTITIES:
            return operands
        dtype = equation.outvars[0].aval.dtype if shapes else None
        if name == "convert_element_type" and equation.invars[0].aval.dtype == dtype:
            return operands
        if name == "dim_as_value":
            size = f"array({formula_of(equation.params['dim'])}, {self.writer.text(dtype, '')})"
            return [_Value(self.writer.once(size), (), is_fixed=True)]
        if name == "broadcast_in_dim":
            return [self._broadcast(operands[0], equation.params["broadcast_dimensions"], shapes[0])]
        if name in POINTWISE:
            return [_passed_on(equation, operands, shapes[0]) or self._pointwise(equation, operands, shapes[0])]
        if name == "reshape" and equation.params["dimensions"] is None:
            return [self._reshaped(operands[0], shapes[0])]
        if name in _COPYING and "axes" in equation.params:
            is_trivial = all(operands[0].shape[axis] == "1" for axis in equation.params["axes"])
            if is_trivial and equation.invars[0].aval.dtype == dtype:
                return [self._reshaped(operands[0], shapes[0])]
        self.writer.elements[f"{self.turns} * ({formula_of(elements_touched(equation))})"] += 1
        self.writer.extra_lines += EXTRA_LINES.get(name, 0)
        count = len(shapes) if equation.primitive.multiple_results else None
        function, arguments = self._rule(equation), list(map(self._whole, operands))
        if name == "dot_general":
            return [_Value(self._made(function, arguments, (_ones(shapes[0]), dtype)), shapes[0])]
        names = self._call(function, arguments, count, name in _COPYING)
        held = _Held.THIN if name == "iota" and len(shapes[0]) > 1 else _Held.WHOLE
        return [_Value(result, shape, held) for result, shape in zip(names, shapes, strict=False)]

    def _broadcast(self, value: _Value, axes: Sequence[int], shape: tuple[str, ...]) -> _Value:
        if value.held is _Held.NUMBER or not value.shape:
            return value._replace(shape=shape, held=_Held.NUMBER if shape else _Held.WHOLE)
        sizes, name = dict(zip(axes, value.shape, strict=True)), value.name
        if list(axes) != sorted(axes):
            name = self._line(f"{name}.transpose({np.argsort(axes).tolist()})", [name])[0]
        if len(shape) > len(axes):
            index = ", ".join(":" if axis in sizes else "None" for axis in range(len(shape)))
            name = self._line(f"{name}[{index}]", [name])[0]
        grows = _ones(shape) != _ones([sizes.get(axis, "1") for axis in range(len(shape))])
        return _Value(name, shape, _Held.THIN if grows else value.held)

    def _pointwise(self, equation: Any, operands: list[_Value], shape: tuple[str, ...]) -> _Value:
        arrays = [x for x in operands if x.shape and x.held is not _Held.NUMBER]
        if not arrays:
            return self._of_numbers(equation, operands, shape)
        function, names = self._rule(equation), [x.name for x in operands]
        is_ufunc = type(_NAMES.get(function)) is np.ufunc
        wholes = [x.shape for x in arrays if x.held is _Held.WHOLE]
        if not all(size == "1" or any(x[axis] != "1" for x in wholes) for axis, size in enumerate(shape)):
            return _Value(self._call(function, names, copies=is_ufunc)[0], shape, _Held.THIN)
        self.writer.elements[f"{self.turns} * ({formula_of(elements_touched(equation))})"] += 1
        if not is_ufunc:
            return _Value(self._call(function, names, copies=equation.primitive.name in _COPYING)[0], shape)
        name = self._made(function, names, kind := (_ones(shape), equation.outvars[0].aval.dtype))
        # NumPy is slower to write a lone element in place.
        if set(shape) != {"1"}:
            self._movable[name] = kind
        return _Value(name, shape)

    def _of_numbers(self, equation: Any, operands: list[_Value], shape: tuple[str, ...]) -> _Value:
        name, names, writer = equation.primitive.name, [x.name for x in operands], self.writer
        held = _Held.NUMBER if shape else _Held.WHOLE
        if all(x.is_fixed for x in operands):
            unit = operands[0].unit if name == "convert_element_type" else None
            return _Value(writer.once(f"array({self._rule(equation)}({', '.join(names)}))"), shape, held, True, unit)
        dtypes = [var.aval.dtype for var in (*equation.invars, *equation.outvars)]
        if (text := pointwise.as_operator(name, dtypes)) is None:
            return _Value(self._call(self._rule(equation), names)[0], shape, held)
        scalars = [writer.once(f"{x.name}[()]") if x.is_fixed else x.name for x in operands]
        return _Value(self._line(text.format(*scalars), names)[0], shape, held)


def _total(terms: Counter[str]) -> str:
    return f"sum([{', '.join(f'{count} * {term}' for term, count in terms.items())}])"


def translate(closed: Any, numbers: int, sizes: int) -> Script:
    """The script of a closed jaxpr whose last inputs are so many numbers, and whose shapes use so many sizes."""
    live = partial_eval.dce_jaxpr(closed.jaxpr, [True] * len(closed.jaxpr.outvars), instantiate=True)[0]
    writer = _Writer()
    name = _Function(writer, "1").define(closed.replace(jaxpr=live), numbers)
    lines = [f"def bind({', '.join(f's{at}' for at in range(sizes))}):", *writer.setup, f"return {name}"]
    work = f"({_total(writer.calls)}, {_total(writer.elements)})"
    return Script("\n ".join(lines), tuple(writer.constants), work, writer.calls.total() + writer.extra_lines)
