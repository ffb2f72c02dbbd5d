"""The `op` decorator, and the annotations that say how each argument reaches the op's function.

| annotation | the caller passes | the function gets |
|---|---|---|
| `Array` | a tensor | an array, cast by the dtype rule |
| `Operand` | a tensor or a number | an array, cast by the dtype rule, in which it has a say |
| `Scalar` | a number | a 0-d array of the operands' dtype; a new value needs no new compile |
| `Raw` | a tensor or a number | an array of its own dtype, such as an index or a mask |
| `Arrays`, `Raws` | a list of tensors, in which None is allowed | a list of the above |
| anything else | a constant | that constant, with lists as tuples; a new value is a new compile |

`| None` makes any of them optional. A `Scalar` that is left at its default arrives as that Python constant.
A parameter named `dtype` overrides the dtype rule when it is not None.
"""

from __future__ import annotations

import inspect
import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from ..._engine.ir.batch_axis import BatchAxis as BatchAxis
from ..._engine.location import PACKAGE_FOLDER
from ..._engine.record.tape import current
from ..._engine.system import disk
from . import rules
from .dtypes import Settings

Array: TypeAlias = Any
Operand: TypeAlias = Any
Scalar: TypeAlias = Any
Raw: TypeAlias = Any
Arrays: TypeAlias = Sequence[Any]
Raws: TypeAlias = Sequence[Any]

# What autocast makes of an op's floating operands, those in float64 apart. "widest" is half, unless one is float32.
Precision: TypeAlias = Literal["half", "float", "widest"]
# An op that stands for several of PyTorch's chooses with a function of its arguments, by name.
Autocast: TypeAlias = Precision | Callable[[dict[str, Any]], Precision | None] | None

STATIC, ARRAY, OPERAND, SCALAR, RAW, ARRAYS, RAWS = range(7)
_KINDS = {"Array": ARRAY, "Operand": OPERAND, "Scalar": SCALAR, "Raw": RAW, "Arrays": ARRAYS, "Raws": RAWS}
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "x": "input", "self": "input"}
REQUIRED = inspect.Parameter.empty

OPS: list[Op] = []
_made: Counter[str] = Counter()


class Condition(NamedTuple):
    """What a check demands: `holds` everywhere. If not, `{}` in the message is the first offender in `values`."""

    holds: Any
    error: type[Exception]
    message: str
    values: Any = 0


@dataclass(frozen=True)
class Check:
    """A test of the values of the parameters named in `reads`. It may look only at the shapes of the others.

    `conditions` takes any of the op's parameters, by name. Host values are tested at once, and values made on the
    device when their program runs. For indices, `bound` takes the types of the op's tensors, and other arguments as
    keyword-only parameters. It gives a number below which all that are not negative pass, or a list with one for each.
    """

    reads: tuple[str, ...]
    conditions: Callable[..., Sequence[Condition]]
    bound: Callable[..., int | list[int]] | None = None


def _label(name: str) -> str | None:
    """A name that means the same op in every process. Only one made as a module of this package is imported has one."""
    frame: Any = sys._getframe(3)
    while frame.f_code.co_filename.startswith(PACKAGE_FOLDER) or frame.f_globals.get("__name__") == "dataclasses":
        if frame.f_code.co_name == "<module>":
            place = f"{frame.f_globals['__name__']}.{name}"
            _made[place] += 1
            return f"{place}.{_made[place]}"
        frame = frame.f_back
    return None


@dataclass(eq=False)
class Op:
    """A pure function of arrays, and all that the layers above need to know to give it PyTorch's behaviour.

    dtype: the rule that picks the dtype of the operands, and so of any floating results.
    expose: whether to derive `torch.name`, `Tensor.name`, both, or neither. `aliases` are further names.
    inplace: also derive `name_`.
    pointwise: the operands broadcast, and the result keeps their memory order.
    order: the memory order of the results. "same" is that of the first operand of their shape. With "channels", their
        channels are innermost if any operand's are, and with "all channels" if every operand's are.
    host: the function is written against `xp` alone, so it also runs on NumPy.
    ufunc: a NumPy function of two operands of one dtype that does the same, and so can edit host data where it lies.
    heavy: it belongs on the device, even for host data.
    light_for: a test of the first operand's shape. A heavy op leaves host data that passes it on the host.
    batch_axis: it is a layer, and on several devices its batch is split there.
    autocast: its precision under autocast, or one for each of "cpu" and "cuda". With None it is left as it is.
    widen: compute half precision in float32, and round once.
    differentiable: floating results carry gradients.
    derivable: they can also be differentiated. If not, a backward pass that reaches them raises.
    complex_gradients: its gradients are known to hold for complex operands. A rule written for reals may not.
    sums_losses: losses are combined by it, so `explain` takes note of an operand that is a constant.
    ignores: names the tensors to which a result gives no gradient, where zeros would set off weight decay. It takes the
        result's index as `result`, and any constant or tensor's type by name. An entry of a list is named "inputs[2]".
    residuals: backward reuses what forward computed, where it would otherwise start again from the inputs.
    saves: what backward refuses to see edited in place: the "inputs" that it needs, the "result", or "both".
    unsaved: inputs that may be edited all the same, because PyTorch's backward gets by without them.
    sizes: constants that follow the shapes, and that a padded program may take as inputs. The function may then get
        symbolic sizes for their integers, as it may in any shape. Other constants keep their values.
    form: gives what passes may match the op by (`_engine/ir/forms.py`), or None. It takes any constant or tensor's type
        by name. By default a pointwise op is `Pointwise`.
    by_hand: for an op that only moves data, gives the type of its result and its NumPy form with no trace, or None. It
        takes any constant or tensor's type by name.
    describe: gives `--profile` a sentence on how it ran, or None. It takes a dict of the constants and tensors' types.
    grad_name: the name of its `grad_fn`; by default `NameBackward0`.
    fields: the names of its results, when PyTorch returns a named tuple.
    """

    function: Callable[..., Any]
    dtype: rules.Rule = rules.promoted
    name: str = ""
    expose: Literal["both", "function", "method", "none"] = "both"
    aliases: tuple[str, ...] = ()
    inplace: bool = False
    pointwise: bool = False
    order: Literal["same", "channels", "all channels"] | None = None
    host: bool = True
    ufunc: Any = None
    heavy: bool = False
    light_for: Callable[[tuple[int, ...]], bool] | None = None
    batch_axis: BatchAxis | None = None
    autocast: Autocast | Mapping[str, Autocast] = None
    widen: bool = True
    differentiable: bool = True
    derivable: bool = True
    complex_gradients: bool = False
    sums_losses: bool = False
    ignores: Callable[..., Collection[str]] | None = None
    residuals: bool = False
    saves: Literal["inputs", "result", "both"] = "inputs"
    unsaved: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()
    form: Callable[..., Any] | None = None
    by_hand: Callable[..., Any] | None = None
    describe: Callable[[dict[str, Any]], str | None] | None = None
    grad_name: str = ""
    fields: tuple[str, ...] = ()
    check: Check | None = None

    def __post_init__(self) -> None:
        self.name = self.name or self.function.__name__
        self.grad_name = self.grad_name or self.name.title().replace("_", "") + "Backward0"
        parameters = list(inspect.signature(self.function).parameters.values())
        annotations = [str(parameter.annotation) for parameter in parameters]
        self.parameters = [parameter.name for parameter in parameters]
        assert set(self.sizes) <= set(self.parameters), self.name
        given = self.autocast
        self.precisions = dict(given) if isinstance(given, Mapping) else {"cpu": given, "cuda": given}
        assert self.precisions.keys() <= {"cpu", "cuda"}, self.name
        assert all(x in (None, *get_args(Precision)) or callable(x) for x in self.precisions.values()), self.name
        self.kinds = [_KINDS.get(text.removesuffix(" | None"), STATIC) for text in annotations]
        self.optional = [text.endswith(" | None") for text in annotations]
        self.defaults = [parameter.default for parameter in parameters]
        self._required = sum(default is REQUIRED for default in self.defaults)
        self._positional = sum(parameter.kind is parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)
        # For each count of positional arguments that makes a call, the defaults of the rest.
        self.remaining = {
            count: tuple(self.defaults[count:])
            for count in range(self._positional + 1)
            if not any(default is REQUIRED for default in self.defaults[count:])
        }
        self._places = {name: at for at, name in enumerate(self.parameters)}
        for spelling, name in _NUMPY_SPELLINGS.items():
            if name in self._places:
                self._places.setdefault(spelling, self._places[name])
        self.plans: dict[tuple[Any, ...], Any] = {}
        # For the layer above: how it is called with arguments of these types.
        self.shortcuts: dict[tuple[type, ...], Callable[..., Any]] = {}
        self.label = _label(self.name)
        OPS.append(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Use the bare function inside another op."""
        return self.function(*args, **kwargs)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Sequence[Any]:
        """One value for each parameter."""
        if not kwargs and (rest := self.remaining.get(len(args))) is not None:
            return args + rest
        if len(args) > self._positional:
            raise TypeError(f"{self.name}() takes {self._positional} positional arguments but {len(args)} were given")
        values = [*args, *self.defaults[len(args) :]]
        for name, value in kwargs.items():
            at = self._places.get(name)
            if at is None:
                raise TypeError(f"{self.name}() got an unexpected keyword argument '{name}'")
            if at < len(args):
                raise TypeError(f"{self.name}() got multiple values for argument '{name}'")
            values[at] = value
        if len(args) < self._required:
            for name, value in zip(self.parameters, values, strict=True):
                if value is REQUIRED:
                    raise TypeError(f"{self.name}() missing required argument '{name}'")
        return values


def op(**options: Any) -> Callable[[Callable[..., Any]], Op]:
    """Define an op. The options are the fields of `Op`."""
    return lambda function: Op(function, **options)


def configure(**settings: Any) -> None:
    """Change `Settings`, and forget every plan that was made under the old ones."""
    if any(getattr(Settings, name) != value for name, value in settings.items()):
        # A kernel whose types came from the disk is traced late, and must not see the new settings then.
        for kernel in {step[0] for step in current.tape.steps}:
            kernel.trace()
        for name, value in settings.items():
            setattr(Settings, name, value)
        for defined in OPS:
            defined.plans.clear()
        disk.cache.settings = repr([item for item in vars(Settings).items() if not item[0].startswith("_")])
