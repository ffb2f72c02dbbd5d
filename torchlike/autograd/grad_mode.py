"""Switching history on and off. Each switch works as a context manager and as a decorator, in its own thread."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import sys
from collections.abc import Callable, Generator
from types import CodeType
from typing import Any, TypeVar, cast

from .._tensor.cuts import Cut
from .._tensor.mode import mode
from .._tensor.notes import Place, here, note

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled", "set_multithreading_enabled"]


def _note_if_idle(kind: type) -> None:
    """Note a call that switches on what is on already, since it may have been meant to unfreeze something."""
    if mode.grad:
        caller = sys._getframe(2)
        call: tuple[CodeType, int] = caller.f_code, caller.f_lasti
        note(kind, "idle", call)


def each_turn_within(block: Callable[[], Any], generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """The generator, which runs inside a new block each time that it is resumed."""
    resume: Callable[[Any], Any] = generator.send
    message = None
    while True:
        try:
            with block():
                item = resume(message)
        except StopIteration as stop:
            return stop.value
        try:
            resume, message = generator.send, (yield item)
        except BaseException as error:
            resume, message = generator.throw, error


_F = TypeVar("_F", bound=Callable[..., Any])


@functools.lru_cache(1024)
def _cut(spelling: str, decorator: tuple[Place, ...], place: Place) -> Cut:
    return Cut(spelling, (*decorator, place), of_weights=True)


class _Switch:
    """Sets grad mode, and perhaps inference mode, for the length of a block."""

    _grad: bool
    _inference: bool | None = None
    _outer: tuple[tuple[bool, bool, Cut | None], ...] = ()
    # What a report calls the switch, when it turns history off.
    _spelling = "no_grad()"
    # The line of the decorator, which a call of the function does not show.
    _decorator: tuple[Place, ...] = ()

    def __enter__(self) -> None:
        self._outer += ((mode.grad, mode.inference, mode.switch),)
        mode.grad = self._grad
        mode.switch = None if self._grad else _cut(self._spelling, self._decorator, here())
        if self._inference is not None:
            mode.inference = self._inference

    def __exit__(self, *exception: object) -> None:
        mode.grad, mode.inference, mode.switch = self._outer[-1]
        self._outer = self._outer[:-1]

    def _fresh(self, decorator: tuple[Place, ...]) -> _Switch:
        twin = _Switch()
        twin._grad, twin._inference, twin._spelling = self._grad, self._inference, self._spelling
        twin._decorator = decorator
        return twin

    def clone(self) -> Any:
        """Another switch with the same effect."""
        return copy.copy(self)

    def __call__(self, function: _F) -> _F:
        # On this package's own functions, only the call is the user's.
        decorator = () if str(getattr(function, "__module__", "")).startswith("torchlike.") else (here(),)
        if inspect.isgeneratorfunction(function):
            return cast(_F, self._around_generator(function, decorator))

        @functools.wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Any:
            with self._fresh(decorator):
                return function(*args, **kwargs)

        return cast(_F, switched)

    def _around_generator(self, function: Callable[..., Generator[Any, Any, Any]], decorator: tuple[Place, ...]) -> Any:
        @functools.wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from each_turn_within(lambda: self._fresh(decorator), function(*args, **kwargs)))

        return switched


class _BareSwitch(_Switch):
    """A switch that also decorates without brackets."""

    def __new__(cls, function: Any = None, *args: Any, **kwargs: Any) -> Any:
        return cls()(function) if callable(function) else object.__new__(cls)


class no_grad(_BareSwitch):
    """Keep no history: results do not require grad, whatever their operands do. No weight's flag changes."""

    _grad = False

    def __init__(self) -> None:
        pass


class enable_grad(_BareSwitch):
    """Keep history again inside a block that had switched it off. Frozen weights stay frozen."""

    _grad = True

    def __init__(self) -> None:
        _note_if_idle(enable_grad)


class inference_mode(_BareSwitch):
    """Like `no_grad`, and the tensors made inside can never be saved for a backward pass."""

    _spelling = "inference_mode()"

    def __init__(self, mode: bool = True) -> None:
        self._grad, self._inference = not mode, bool(mode)


class set_grad_enabled(_Switch):
    """Switch history on or off. A plain call takes effect at once and lasts."""

    _spelling = "set_grad_enabled(False)"

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_grad_enabled(): argument 'mode' must be bool, not {type(mode).__name__}")
        if mode:
            _note_if_idle(set_grad_enabled)
        self._grad = mode
        self._entered_early = True
        super().__enter__()

    def __enter__(self) -> None:
        if not self._entered_early:
            super().__enter__()
        self._entered_early = False

    def __call__(self, function: _F) -> _F:
        if self._entered_early:
            self._entered_early = False
            self.__exit__()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether ops in this thread keep history."""
    return mode.grad


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return mode.inference


class set_multithreading_enabled(contextlib.ContextDecorator, contextlib.nullcontext[None]):
    """Changes nothing: backward always runs in the thread that calls it."""

    def __init__(self, mode: bool) -> None:
        super().__init__()
        self.mode = mode
