"""TorchScript's entry points. Every step is compiled anyway, so code that is scripted or traced stays as it is."""

import builtins
import contextlib
import copy
import types
import typing
from collections.abc import Callable, Iterator
from concurrent.futures import Future as _Future
from typing import Any, Final, TypeVar

from .._missing import missing_from as _missing_from
from .._tensor.mode import mode
from ..nn import Module as _Module
from . import annotations

_T = TypeVar("_T")


class Error(Exception):
    """What PyTorch raises from scripted code. Here that code raises its own exceptions."""


class TracerWarning(Warning):
    """PyTorch's warning that a trace has fixed a value. Nothing is fixed here, so it is never given."""


class ScriptModule(_Module):
    """A base class for modules with `script_method`s. They run as ordinary modules."""


class RecursiveScriptModule(ScriptModule):
    """The class of PyTorch's scripted modules, for `isinstance`. `script` makes none."""


class ScriptFunction:
    """The class of PyTorch's scripted functions, for `isinstance`. `script` makes none."""


def _runnable(name: str, target: _T) -> _T:
    if not callable(target) and not builtins.isinstance(target, (dict, list)):
        raise TypeError(f"torch.jit.{name} takes a module, a class or a function, not {type(target).__name__}")
    return target


def script(obj: _T, optimize: Any = None, _frames_up: int = 0, _rcb: Any = None, example_inputs: Any = None) -> _T:
    """The module, class or function itself."""
    return _runnable("script", obj)


def trace(
    func: _T,
    example_inputs: Any = None,
    optimize: Any = None,
    check_trace: bool = True,
    check_inputs: Any = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_kwarg_inputs: Any = None,
) -> _T:
    """The module or function itself. Unlike a trace, it goes on following its own branches and its training mode."""
    if example_inputs is None and example_kwarg_inputs is None:
        raise RuntimeError("torch.jit.trace needs example_inputs, or example_kwarg_inputs as a dict")
    return _runnable("trace", func)


def trace_module(
    mod: _Module,
    inputs: dict[str, Any],
    optimize: Any = None,
    check_trace: bool = True,
    check_inputs: Any = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
) -> _Module:
    """The module itself, which must have the methods that `inputs` names."""
    for name in inputs:
        _runnable("trace_module", getattr(mod, name))
    return mod


def freeze(mod: _Module, preserved_attrs: list[str] | None = None, optimize_numerics: bool = True) -> _Module:
    """A copy of a module in eval mode, with weights that are constants."""
    if mod.training:
        raise RuntimeError("Freezing is currently only implemented for modules in eval mode. Call .eval() first.")
    return copy.deepcopy(mod).requires_grad_(False)


def optimize_for_inference(mod: _Module, other_methods: list[str] | None = None) -> _Module:
    """`freeze`, after putting the module in eval mode."""
    return freeze(mod.eval())


def _unchanged(fn: _T) -> _T:
    """A mark for the TorchScript compiler. It leaves its target as it is."""
    return fn


export = unused = interface = script_method = script_if_tracing = _script_if_tracing = _unchanged
_overload = _overload_method = _unchanged


def ignore(drop: Any = False, *, drop_on_export: bool = False) -> Any:
    """A mark for the TorchScript compiler, with or without arguments. It leaves its target as it is."""
    return _unchanged if builtins.isinstance(drop, bool) else drop


def is_scripting() -> bool:
    """False: all code runs as Python."""
    return False


def is_tracing() -> bool:
    """Whether tensors may have no values to branch on, as under `vmap` and `as_pure`."""
    return mode.traced


def annotate(the_type: Any, the_value: _T) -> _T:
    """The value itself."""
    return the_value


def Attribute(value: _T, type: Any) -> _T:
    """The value itself, which is what a scripted module holds."""
    return value


def isinstance(obj: Any, target_type: Any) -> bool:
    """`isinstance` that also looks into containers, as in `isinstance(x, list[Tensor])`."""
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if builtins.isinstance(target_type, tuple) or origin in (typing.Union, types.UnionType):
        return any(isinstance(obj, option) for option in parts or target_type)
    if not builtins.isinstance(obj, origin or target_type):
        return False
    if not parts:
        return True
    if origin is dict:
        return all(isinstance(key, parts[0]) and isinstance(item, parts[1]) for key, item in obj.items())
    if origin is tuple and parts[-1] is not ...:
        return len(obj) == len(parts) and all(map(isinstance, obj, parts))
    return all(isinstance(item, parts[0]) for item in obj)


def fork(func: Callable[..., _T], *args: Any, **kwargs: Any) -> _Future[_T]:
    """Call a function at once, and keep its result for `wait`."""
    future: _Future[_T] = _Future()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: _Future[_T]) -> _T:
    """The result of a `fork`."""
    return future.result()


@contextlib.contextmanager
def optimized_execution(should_optimize: bool) -> Iterator[None]:
    """A switch for TorchScript's optimizer, which changes no results."""
    yield


__getattr__ = _missing_from(__name__)
