"""The pytrees that a pure model takes and returns."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import jax

from .._tensor.tensor import Tensor
from .._transforms.trees import children_of

Tree = dict[str, Any]


@jax.tree_util.register_pytree_node_class
class Record(dict[str, Any]):
    """Stands for a dataclass or a dict subclass among the outputs. Its fields are both items and attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"These outputs have no '{name}', only {list(self)}")
        return self[name]

    def tree_flatten(self) -> tuple[Any, tuple[str, ...]]:
        return self.values(), tuple(self)

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], items: Any) -> Record:
        return cls(zip(names, items, strict=True))


def as_pytree(output: Any, arrays: Iterator[Any]) -> Any:
    """A model's output in containers that JAX knows, with the next array in place of each tensor."""
    children = children_of(output)
    if children is None:
        if not isinstance(output, Tensor | int | float | str | None):
            raise TypeError(
                f"as_pure: the model returned a {type(output).__name__}, which cannot be part of a pytree. Return "
                "tensors, in tuples, lists, dicts or dataclasses. For a cache of past keys, pass use_cache=False."
            )
        return next(arrays) if isinstance(output, Tensor) else output
    items = {name: as_pytree(child, arrays) for name, child in children.items()}
    if isinstance(output, (list, tuple)):
        return getattr(output, "_make", list if isinstance(output, list) else tuple)(items.values())
    return type(output)(items) if type(output) in (dict, OrderedDict) else Record(items)


def _flat(tree: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, child in tree.items():
        yield from _flat(child, f"{prefix}{name}.") if isinstance(child, Mapping) else [(f"{prefix}{name}", child)]


def matching(what: str, tree: Tree, own: dict[str, Tensor]) -> dict[str, Any]:
    """The tree's leaves by dotted name. They must be arrays, with the names and shapes of the model's own tensors."""
    if not isinstance(tree, Mapping):
        raise TypeError(f"`{what}` must be a dict like the one that as_pure() returned, not {type(tree).__name__}")
    leaves = dict(_flat(tree, ""))
    if leaves.keys() != own.keys():
        faults = {"missing": own.keys() - leaves.keys(), "unexpected": leaves.keys() - own.keys()}
        listed = "; ".join(f"{kind} {sorted(names)}" for kind, names in faults.items() if names)
        raise ValueError(f"`{what}` does not match the model: {listed}")
    for name, leaf in leaves.items():
        if not hasattr(leaf, "shape"):
            raise TypeError(f"`{what}` must hold arrays, but '{name}' is a {type(leaf).__name__}")
        if tuple(leaf.shape) != own[name].shape:
            raise ValueError(
                f"`{what}` does not match the model: '{name}' has shape {tuple(leaf.shape)}, "
                f"where the model has {tuple(own[name].shape)}"
            )
    return {name: leaves[name] for name in own}
