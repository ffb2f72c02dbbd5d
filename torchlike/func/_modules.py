"""Calling a module with other tensors in place of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._tensor.registry import FUNCTIONS
from .._tensor.tensor import Tensor
from ..nn.modules.batchnorm import _BatchNorm
from ..nn.modules.module import Module

Named = dict[str, Any]


def _one_dict(given: Named | Sequence[Named]) -> Named:
    if isinstance(given, dict):
        return given
    if not isinstance(given, Sequence) or not all(isinstance(part, dict) for part in given):
        raise ValueError(
            f"Expected parameter_and_buffer_dicts to be a dict, or a list/tuple of dicts, got {type(given)}"
        )
    names = [name for part in given for name in part]
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise ValueError(f"{repeated} appeared in multiple dictionaries; behavior of functional call is ambiguous")
    return {name: tensor for part in given for name, tensor in part.items()}


def _with_ties(own: dict[str, Tensor], given: Named) -> Named:
    """The given tensors, also under the other names of those that they replace."""
    chosen: dict[int, str] = {}
    for name in given:
        if name in own and given[first := chosen.setdefault(id(own[name]), name)] is not given[name]:
            raise ValueError(
                f"functional_call got multiple values for keys {sorted([first, name])}, which are tied. "
                "Give one of them, or pass tie_weights=False."
            )
    return given | {name: given[chosen[id(tensor)]] for name, tensor in own.items() if id(tensor) in chosen}


def _table(module: Module, path: str) -> tuple[dict[str, Any], str]:
    """The dict that holds the tensor at a dotted path, and its key there."""
    prefix, _, name = path.rpartition(".")
    owner = module.get_submodule(prefix)
    table = next((table for table in (owner._parameters, owner._buffers) if name in table), vars(owner))
    if name in owner._modules or not isinstance(table.get(name), Tensor | None):
        raise TypeError(f"attribute `{name}` of {type(owner).__name__} is not an instance of torch.Tensor")
    return table, name


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Named | Sequence[Named],
    args: Any = None,
    kwargs: Named | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)` with the named tensors in place of its own. With `strict`, all must be named."""
    given = replacements = _one_dict(parameter_and_buffer_dicts)
    for name, tensor in given.items():
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"`{name}` is a {type(tensor).__name__}, which is not an instance of torch.Tensor")
    own: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    if tie_weights:
        replacements = _with_ties(own, given)
    if strict and replacements.keys() != own.keys():
        faults = {"Unexpected": replacements.keys() - own.keys(), "Missing": own.keys() - replacements.keys()}
        lines = [
            f"\n\t{kind} key(s): {', '.join(map(repr, sorted(names)))}." for kind, names in faults.items() if names
        ]
        raise RuntimeError(f"Error(s) in reparametrizing for {type(module).__name__}:{''.join(lines)}")
    places = {path: _table(module, path) for path in replacements}
    originals = [(table, name, name in table, table.get(name)) for table, name in places.values()]
    try:
        for path, (table, name) in places.items():
            table[name] = replacements[path]
        return module(*(args if isinstance(args, tuple) else () if args is None else (args,)), **(kwargs or {}))
    finally:
        # What forward assigned to a buffer goes to the caller's dict.
        given.update({path: table[name] for path, (table, name) in places.items() if path in given and name in table})
        for table, name, existed, original in originals:
            if existed:
                table[name] = original
            else:
                table.pop(name, None)


def _stacked(tables: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
    stacks = {}
    for name in tables[0]:
        tensors = [table[name] for table in tables]
        flags = {tensor.requires_grad for tensor in tensors}
        if len(flags) > 1:
            raise RuntimeError(f"Expected {name} from each model to have the same .requires_grad")
        stacks[name] = FUNCTIONS["stack"]([tensor.detach() for tensor in tensors]).requires_grad_(flags.pop())
    return stacks


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like models, stacked along a new first dimension as new leaves."""
    if not len(models):
        raise RuntimeError("stack_module_state: Expected at least one model, got 0.")
    if len({model.training for model in models}) > 1:
        raise RuntimeError("stack_module_state: Expected all models to have the same training/eval mode.")
    if len({type(model) for model in models}) > 1:
        raise RuntimeError("stack_module_state: Expected all models to be of the same class.")
    return _stacked([dict(x.named_parameters()) for x in models]), _stacked([dict(x.named_buffers()) for x in models])


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Make every batch norm keep no running statistics, so that `vmap` can map over it in training."""
    for module in root.modules():
        if isinstance(module, _BatchNorm):
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
