"""Calling a module, and the hooks around the call.

The tables of global hooks are read from `module` at each use, since code clears them there by assigning new ones.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

from ..._engine.location import warn
from ..._tensor.foreign import add_advice
from ..._tensor.hooks import RemovableHandle
from ..._tensor.watching import watch
from . import module as _public
from ._backward_hooks import GradientTap, hook_last_op
from ._members import Hook, Members


def _register(
    table: OrderedDict[int, Hook],
    hook: Hook,
    prepend: bool = False,
    options: Sequence[tuple[dict[int, bool], bool]] = (),
) -> RemovableHandle:
    """Add a hook. Each option is a table of the hooks that have it, and whether this one does."""
    handle = RemovableHandle(table, extra_dict=[having for having, _ in options])
    table[handle.id] = hook
    if prepend:
        table.move_to_end(handle.id, last=False)
    for having, wanted in options:
        if wanted:
            having[handle.id] = True
    return handle


def _one_kind(were_full: bool | None, is_full: bool, where: str = "as global Module hooks") -> bool:
    """Whether a table's backward hooks are full ones, once another is added."""
    if were_full not in (None, is_full):
        raise RuntimeError(f"Cannot use both regular backward hooks and full backward hooks {where}. Use one kind.")
    return is_full


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_forward_pre_hook` for every module."""
    return _register(_public._global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook` for every module."""
    options = [
        (_public._global_forward_hooks_with_kwargs, with_kwargs),
        (_public._global_forward_hooks_always_called, always_call),
    ]
    return _register(_public._global_forward_hooks, hook, options=options)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook` for every module."""
    return _register(_public._global_backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_full_backward_hook` for every module."""
    _public._global_is_full_backward_hook = _one_kind(_public._global_is_full_backward_hook, True)
    return _register(_public._global_backward_hooks, hook)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """`Module.register_backward_hook` for every module."""
    _public._global_is_full_backward_hook = _one_kind(_public._global_is_full_backward_hook, False)
    return _register(_public._global_backward_hooks, hook)


def _missing_forward(self: Any, *input: Any) -> Any:
    """The module's computation, which each subclass defines. Call the module itself, so that its hooks run."""
    raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')


class Calling(Members):
    """`__call__` and its hooks."""

    forward: Callable[..., Any] = _missing_forward
    _forward_pre_hooks: OrderedDict[int, Hook]
    _forward_pre_hooks_with_kwargs: dict[int, bool]
    _forward_hooks: OrderedDict[int, Hook]
    _forward_hooks_with_kwargs: dict[int, bool]
    _forward_hooks_always_called: dict[int, bool]
    _backward_pre_hooks: OrderedDict[int, Hook]
    _backward_hooks: OrderedDict[int, Hook]
    _is_full_backward_hook: bool | None = None

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` or `hook(module, args, kwargs)` before `forward`. It may return new ones."""
        return _register(self._forward_pre_hooks, hook, prepend, [(self._forward_pre_hooks_with_kwargs, with_kwargs)])

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, [kwargs,] output)` after `forward`. It may return another output."""
        options = [(self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)]
        return _register(self._forward_hooks, hook, prepend, options)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` when backward reaches the output. It may return another `grad_output`."""
        return _register(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` when backward has passed. It may return another `grad_input`."""
        self._is_full_backward_hook = _one_kind(self._is_full_backward_hook, True, "on a single Module")
        return _register(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` for the last op of `forward` alone. Prefer the full form."""
        self._is_full_backward_hook = _one_kind(self._is_full_backward_hook, False, "on a single Module")
        return _register(self._backward_hooks, hook)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            if watch.on:
                return watch.call(self, args, kwargs)
            # Python makes a call with no `*args` sooner.
            return self._call_impl(args[0]) if len(args) == 1 and not kwargs else self._call_impl(*args, **kwargs)
        except Exception as error:
            add_advice(error, args, kwargs)
            raise

    _wrapped_call_impl = __call__

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        """The call with its hooks. Libraries override this, under PyTorch's name for it."""
        if (
            self._forward_hooks or self._forward_pre_hooks or self._backward_hooks or self._backward_pre_hooks
            or _public._global_forward_hooks or _public._global_forward_pre_hooks
            or _public._global_backward_hooks or _public._global_backward_pre_hooks
        ):  # fmt: skip
            return _HookedCall(self, args, kwargs).run()
        return self.forward(args[0]) if len(args) == 1 and not kwargs else self.forward(*args, **kwargs)


class _HookedCall:
    """One call of a module that has hooks. Global hooks run before the module's own."""

    def __init__(self, module: Calling, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module, self.args, self.kwargs = module, args, kwargs
        self.result: Any = None
        self.called: set[int] = set()

    def run(self) -> Any:
        module = self.module
        pre_hooks = [*_public._global_backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
        hooks: list[Hook] = []
        last_op_hooks: list[Hook] = []
        for owned, are_full in (
            (_public._global_backward_hooks, _public._global_is_full_backward_hook),
            (module._backward_hooks, module._is_full_backward_hook),
        ):
            (last_op_hooks if are_full is False else hooks).extend(owned.values())
        tap = GradientTap(module, pre_hooks, hooks) if pre_hooks or hooks else None
        try:
            for key, hook in (*_public._global_forward_pre_hooks.items(), *module._forward_pre_hooks.items()):
                self._before(key, hook)
            if tap is not None:
                self.args = tap.inputs(self.args)
            self.result = module.forward(*self.args, **self.kwargs)
            for key, hook in (*_public._global_forward_hooks.items(), *module._forward_hooks.items()):
                self._after(key, hook)
        except Exception:
            self._after_failure()
            raise
        result = self.result if tap is None else tap.outputs(self.result)
        return hook_last_op(module, last_op_hooks, self.args, result) if last_op_hooks else result

    def _before(self, key: int, hook: Hook) -> None:
        if key not in self.module._forward_pre_hooks_with_kwargs:
            if (args := hook(self.module, self.args)) is not None:
                self.args = args if isinstance(args, tuple) else (args,)
        elif (both := hook(self.module, self.args, self.kwargs)) is not None:
            if not isinstance(both, tuple) or len(both) != 2:
                raise RuntimeError(
                    f"forward pre-hook must return None or a tuple of (new_args, new_kwargs), but got {both}."
                )
            self.args, self.kwargs = both

    def _after(self, key: int, hook: Hook) -> None:
        self.called.add(key)
        with_kwargs = key in self.module._forward_hooks_with_kwargs or key in _public._global_forward_hooks_with_kwargs
        given = (self.args, self.kwargs) if with_kwargs else (self.args,)
        if (result := hook(self.module, *given, self.result)) is not None:
            self.result = result

    def _after_failure(self) -> None:
        always = {*_public._global_forward_hooks_always_called, *self.module._forward_hooks_always_called} - self.called
        for key, hook in (*_public._global_forward_hooks.items(), *self.module._forward_hooks.items()):
            if key in always:
                try:
                    self._after(key, hook)
                except Exception as error:
                    warn(
                        f"module forward hook with ``always_call=True`` raised an exception that was silenced: {error}"
                    )
