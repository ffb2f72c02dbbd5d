"""`freeze` and `unfreeze`."""

from __future__ import annotations

from typing import TypeVar

from .._engine.location import warn
from ..nn.modules.module import Module
from .select import Pattern, Selection, require_module, select

Model = TypeVar("Model", bound=Module)


def freeze(model: Model, *patterns: Pattern, weights: bool = True, hold: bool = True) -> Model:
    """Stop part of a model from changing, or all of it if there is no pattern. Returns the model.

    A pattern is a glob over dotted names, a submodule, a module type, a parameter, or a list of these. The chosen
    parameters stop requiring grad and lose their `.grad`. The chosen modules are held in eval mode through later
    calls of `train()`, so their running statistics and dropout keep still.

    `hold=False` freezes the weights alone. `weights=False` holds the running statistics alone: the weights stay
    trainable and dropout stays on.
    """
    require_module(model, "freeze")
    if not weights and not hold:
        raise ValueError("freeze(weights=False, hold=False) has nothing to freeze")
    chosen = select(model, patterns or [model])
    if not weights:
        hold_statistics(model, chosen)
        return model
    _warn_of_ties(model, chosen, "freezes", trainable=False)
    freeze_selection(model, chosen, hold)
    return model


def unfreeze(model: Model, *patterns: Pattern) -> Model:
    """Undo `freeze` for part of a model, or all of it if there is no pattern. Returns the model.

    Held modules go back to the mode that was last asked for. An optimizer that was built without these parameters
    still lacks them: add a group, or let `GradualUnfreezing` do it.
    """
    require_module(model, "unfreeze")
    chosen = select(model, patterns or [model])
    _warn_of_ties(model, chosen, "unfreezes", trainable=True)
    unfreeze_selection(model, chosen)
    return model


def freeze_selection(model: Module, chosen: Selection, hold: bool = True) -> None:
    """Freeze what has been selected."""
    for parameter in chosen.parameters.values():
        parameter.requires_grad_(False)
        parameter.grad = None
    for module in _modules_to_switch(model, chosen, trainable=False):
        set_hold(module, hold)


def unfreeze_selection(model: Module, chosen: Selection) -> None:
    """Unfreeze what has been selected. Integer parameters can have no gradient, and stay as they are."""
    for parameter in chosen.parameters.values():
        if parameter.dtype.is_floating_point or parameter.dtype.is_complex:
            parameter.requires_grad_(True)
    # `model.training` is what loops and loss heads test, so it follows `train()` once any part is unfrozen.
    for module in _modules_to_switch(model, chosen, trainable=True) + ([model] if model._modules else []):
        set_hold(module, False)


def set_hold(module: Module, held: bool) -> None:
    """Hold this one module in eval mode, or let it take the mode last asked for."""
    if held and module._held_mode is None:
        module._held_mode, module.training = module.training, False
    elif not held and module._held_mode is not None:
        module.training = module._held_mode
        del module._held_mode


def hold_statistics(model: Module, chosen: Selection) -> None:
    """Hold the modules that keep running statistics, among those that were chosen or that own a chosen parameter."""
    owners = [module for module in model.modules() if not chosen.singled_out.isdisjoint(module.parameters(False))]
    for module in (*chosen.modules.values(), *owners):
        buffers = [name for name, buffer in module._buffers.items() if buffer is not None]
        # A block with a buffer, such as attention with its mask, may also have dropout of its own.
        if any(name.startswith("running_") for name in buffers) or (buffers and not module._modules):
            set_hold(module, True)


def _modules_to_switch(model: Module, chosen: Selection, trainable: bool) -> list[Module]:
    """The chosen modules, and those whose parameters were switched by name until none was left."""
    modules = list(chosen.modules.values())
    for module in model.modules() if chosen.singled_out else ():
        parameters = list(module.parameters())
        if not chosen.singled_out.isdisjoint(parameters) and all(p.requires_grad == trainable for p in parameters):
            modules += module.modules()
    return modules


def _warn_of_ties(model: Module, chosen: Selection, verb: str, trainable: bool) -> None:
    changing = {p: name for name, p in chosen.parameters.items() if p.requires_grad != trainable}
    ties = [
        f"{name} (tied to {changing[parameter]})"
        for name, parameter in model.named_parameters(remove_duplicate=False)
        if parameter in changing and name not in chosen.parameters
    ]
    if ties:
        warn(
            f"This also {verb} {', '.join(ties)}: a tied weight is one tensor. Name both to say that you mean it, "
            "or untie them with nn.Parameter(weight.detach().clone())."
        )
