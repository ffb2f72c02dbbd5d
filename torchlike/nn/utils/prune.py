"""Pruning: a forward hook sets `name` to the parameter `name_orig` times the buffer `name_mask` before each call."""

from __future__ import annotations

import abc
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ..._tensor.registry import FUNCTIONS
from ..._tensor.tensor import Tensor
from ..modules.module import Module

__all__ = [
    "BasePruningMethod", "CustomFromMask", "Identity", "L1Unstructured", "LnStructured", "PruningContainer",
    "RandomStructured", "RandomUnstructured", "custom_from_mask", "global_unstructured", "identity", "is_pruned",
    "l1_unstructured", "ln_structured", "random_structured", "random_unstructured", "remove",
]  # fmt: skip

M = TypeVar("M", bound=Module)


def _hook_key(module: Module, name: str) -> int | None:
    hooks = module._forward_pre_hooks.items()
    return next((key for key, hook in hooks if isinstance(hook, BasePruningMethod) and hook._tensor_name == name), None)


def _scores(tensor: Tensor, importance_scores: Tensor | None) -> Tensor:
    if importance_scores is not None and importance_scores.shape != tensor.shape:
        raise AssertionError("importance_scores should have the same shape as the tensor that is pruned")
    return (tensor if importance_scores is None else importance_scores).detach()


def _mask_of(module: Module, name: str) -> Tensor:
    mask = getattr(module, name + "_mask", None)
    return FUNCTIONS["ones_like"](getattr(module, name)) if mask is None else mask.clone()


class BasePruningMethod(abc.ABC):
    """A subclass defines `compute_mask`, and a `PRUNING_TYPE` of "unstructured", "structured" or "global"."""

    PRUNING_TYPE: str
    _tensor_name: str

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros also where the scores `t` call for them."""

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original = getattr(module, self._tensor_name + "_orig")
        return getattr(module, self._tensor_name + "_mask").to(original.dtype) * original

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prune a parameter by `cls(*args, **kwargs)`, on top of any earlier pruning. Returns the hook."""
        method: BasePruningMethod = cls(*args, **kwargs)
        method._tensor_name, key, tensor = name, _hook_key(module, name), getattr(module, name)
        if key is not None:
            earlier = module._forward_pre_hooks[key]
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
        mask = method.compute_mask(_scores(tensor, importance_scores), _mask_of(module, name))
        if key is None:
            module.register_parameter(name + "_orig", tensor)
            del module._parameters[name]
        else:
            del module._forward_pre_hooks[key]
        module.register_buffer(name + "_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of a tensor."""
        kept = FUNCTIONS["ones_like"](t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), kept)

    def remove(self, module: Module) -> None:
        """Make the pruned values an ordinary parameter again."""
        name, original = self._tensor_name, getattr(module, self._tensor_name + "_orig")
        original.data = self.apply_mask(module).data
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        module.register_parameter(name, original)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor. The last chooses among what the others left."""

    def __init__(self, *methods: Any) -> None:
        self._pruning_methods: tuple[Any, ...] = ()
        for method in methods:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Add a method for the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"{type(method)} is not a BasePruningMethod subclass")
        if vars(self).setdefault("_tensor_name", method._tensor_name) != method._tensor_name:
            raise ValueError(f"Can only add pruning methods acting on the parameter named '{self._tensor_name}'")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._pruning_methods)

    def __getitem__(self, index: int) -> Any:
        return self._pruning_methods[index]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        method, mask = self[-1], default_mask.to(t.dtype, copy=True)
        left: Any = ...
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * (method.dim % t.ndim), _by_channel(mask, method.dim).any(1).bool())
        elif method.PRUNING_TYPE != "global":
            raise ValueError(f"Unrecognized PRUNING_TYPE {method.PRUNING_TYPE}")
        mask[left] = method.compute_mask(t[left], mask[left]).to(mask.dtype)
        return mask


def _by_channel(t: Tensor, dim: int) -> Tensor:
    if t.ndim < 2:
        raise ValueError(f"Structured pruning can only be applied to multidimensional tensors. Found {t.shape}")
    return t.movedim(dim, 0).flatten(1)


class _ByRank(BasePruningMethod):
    """Prunes the `amount`, a count or a share, of the elements or channels that have the lowest `_worth`."""

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"Invalid type for amount: {amount}. Must be int or float.")
        if amount < 0 or (amount > 1 and not isinstance(amount, numbers.Integral)):
            raise ValueError(f"amount={amount} should either be a float in the range [0, 1] or a non-negative integer")
        self.amount: float = amount

    @abc.abstractmethod
    def _worth(self, units: Tensor) -> Tensor:
        """A number for each row."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        dim = getattr(self, "dim", None)
        units = t.reshape(-1, 1) if dim is None else _by_channel(t, dim)
        count = int(self.amount) if isinstance(self.amount, numbers.Integral) else round(self.amount * len(units))
        if count > len(units):
            raise ValueError(f"amount={count} should be smaller than the number of parameters to prune={len(units)}")
        if not count:
            return default_mask.clone()
        lowest = self._worth(units).topk(count, largest=False).indices
        if dim is None:
            return default_mask.flatten().index_fill(0, lowest, 0).view(t.shape)
        return default_mask.index_fill(dim, lowest, 0)


class RandomUnstructured(_ByRank):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def _worth(self, units: Tensor) -> Tensor:
        return -FUNCTIONS["rand_like"](units[:, 0])


class L1Unstructured(_ByRank):
    """Prunes the elements of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def _worth(self, units: Tensor) -> Tensor:
        return units[:, 0].abs()


class RandomStructured(_ByRank):
    """Prunes whole channels along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def _worth(self, units: Tensor) -> Tensor:
        return FUNCTIONS["rand"](len(units))


class LnStructured(_ByRank):
    """Prunes the channels along `dim` whose `n`-norm is least."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def _worth(self, units: Tensor) -> Tensor:
        return units.norm(self.n, 1)


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != default_mask.shape:
            raise AssertionError(f"the mask has shape {self.mask.shape}, and the tensor {default_mask.shape}")
        return default_mask * self.mask.to(default_mask.dtype)


class Identity(BasePruningMethod):
    """Prunes nothing, but sets up the mask."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


def identity(module: M, name: str) -> M:
    """Give a parameter a mask of ones."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: M, name: str, amount: float) -> M:
    """Prune `amount`, a count or a share, of a parameter's remaining elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: M, name: str, amount: float, importance_scores: Tensor | None = None) -> M:
    """Prune the `amount` of a parameter's remaining elements that are, or whose scores are, least in magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: M, name: str, amount: float, dim: int) -> M:
    """Prune `amount` of a parameter's remaining channels along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: M, name: str, amount: float, n: float | str, dim: int, importance_scores: Tensor | None = None
) -> M:
    """Prune the `amount` of a parameter's remaining channels along `dim` whose `n`-norm is least."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: M, name: str, mask: Tensor) -> M:
    """Prune a parameter where the mask is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several parameters, each a pair of a module and a name, as if they were one."""
    places, method = list(parameters), pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f'Only "unstructured" PRUNING_TYPE supported for the `pruning_method`: {method.PRUNING_TYPE}')
    method._tensor_name = "all"
    scores = [_scores(getattr(*place), (importance_scores or {}).get(place)) for place in places]
    masks = [_mask_of(*place) for place in places]
    joined = [FUNCTIONS["cat"]([tensor.flatten() for tensor in tensors]) for tensors in (scores, masks)]
    parts = PruningContainer(method).compute_mask(*joined).split([mask.numel() for mask in masks])
    for (module, name), part, mask in zip(places, parts, masks, strict=True):
        custom_from_mask(module, name, part.view_as(mask))


def remove(module: M, name: str) -> M:
    """Make a parameter's pruning permanent, and drop its mask and hook."""
    if (key := _hook_key(module, name)) is None:
        raise ValueError(f"Parameter '{name}' of module {module} has to be pruned before pruning can be removed")
    module._forward_pre_hooks.pop(key).remove(module)  # type: ignore[attr-defined]
    return module


def is_pruned(module: Module) -> bool:
    """Whether the module, or any within it, has a pruned parameter."""
    hooks = [hook for inner in module.modules() for hook in inner._forward_pre_hooks.values()]
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
