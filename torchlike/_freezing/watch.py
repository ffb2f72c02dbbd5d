"""Noticing that a module has changed, in any way that could change what it computes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from .._engine.tape import read
from .._tensor.tensor import Tensor
from ..nn.modules.module import Module
from .samples import bytes_of

# A module's path, and the name of one of its members.
Key = tuple[str, str]

_PLAIN = frozenset({bool, int, float, str, type(None)})
_BOOKKEEPING = frozenset(vars(Module())) | {"_held_mode"}
_TABLES = ("_parameters", "_buffers", "_modules", "_forward_pre_hooks", "_forward_hooks")


class Snapshot:
    """A module's tensors, attributes, inner hooks and modes. It copies nothing, since values are immutable."""

    def __init__(self, root: Module) -> None:
        self.members: dict[Key, Any] = {}
        self.registered: set[Key] = set()
        self.trainable: list[str] = []
        self._tensors: list[tuple[Tensor, _Contents, bool]] = []
        self._containers: list[Collection[Any]] = []
        named = list(root.named_modules())
        self._modules = [module for _, module in named]
        for path, module in named:
            hooks = (*module._forward_pre_hooks, *module._forward_hooks) if path else ()
            self.members[path, ""] = type(module), hooks
            for table in (module._parameters, module._buffers):
                for name, tensor in table.items():
                    if tensor is not None:
                        self.registered.add((path, name))
                        self.members[path, name] = self._mark(tensor)
                        if tensor._requires_grad:
                            self.trainable.append(f"{path}.{name}".lstrip("."))
            attributes = vars(module)
            for name in attributes.keys() - _BOOKKEEPING:
                item = attributes[name]
                if isinstance(item, (tuple, list, dict)):
                    self._containers.append(item.values() if isinstance(item, dict) else item)
                    self.members[path, name] = tuple(map(self._mark, self._containers[-1]))
                else:
                    self.members[path, name] = self._mark(item)
        self.modes = tuple(module.training for module in self._modules)
        self._tables = [getattr(module, table) for module in self._modules for table in _TABLES]
        self._objects = self._all_objects()

    def _mark(self, item: Any) -> Any:
        """What to compare an item by. An id stays the item's own, because `_objects` keeps the item alive."""
        if not isinstance(item, Tensor):
            return item if type(item) in _PLAIN or callable(item) else (type(item), id(item))
        contents = _Contents((item._storage.pinned(), item._layout, item._offset))
        self._tensors.append((item, contents, item._requires_grad))
        return contents

    def _all_objects(self) -> list[Any]:
        tables = [table.values() for table in (*map(vars, self._modules), *self._tables)]
        return [*itertools.chain(*tables, *self._containers), *map(type, self._modules)]

    def is_current(self) -> bool:
        """Whether every object is still in its place, which is far quicker to see than a new snapshot is to take."""
        objects = self._all_objects()
        return (
            len(objects) == len(self._objects)
            and all(map(operator.is_, objects, self._objects))
            and all(
                (tensor._storage.value, tensor._layout, tensor._offset) == contents and tensor._requires_grad is flag
                for tensor, contents, flag in self._tensors
            )
        )

    def changes_since(self, earlier: Snapshot, ignored: Collection[Key] = ()) -> set[Key]:
        """The members that differ. A tensor that was written with the values it had does not."""
        now, before = self.members, earlier.members
        keys = {key for key in now.keys() | before.keys() if key not in ignored}
        return {key for key in keys if key not in now or key not in before or not _same(now[key], before[key])}


class _Contents(tuple[Any, ...]):
    """A storage's value, and the layout and offset through which a tensor sees it."""

    __slots__ = ()


def _same(first: Any, second: Any) -> bool:
    if first is second or first == second:
        return True
    if type(first) is not _Contents or type(second) is not _Contents:
        return False
    if first[1:] != second[1:] or first[0].aval is not second[0].aval:
        return False
    return np.array_equal(bytes_of(read(first[0])), bytes_of(read(second[0])))
