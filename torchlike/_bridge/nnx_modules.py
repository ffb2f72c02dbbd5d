"""A model as a Flax NNX module, and an NNX module as a layer."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from .._functions.jax_arrays import from_jax, is_key, to_jax
from .._tensor.tensor import Tensor
from ..nn.modules.module import Module
from ..nn.parameter import Parameter
from .jax_ops import jax_op
from .pure import as_pure
from .pytrees import Tree


def _is_variable(node: Any) -> bool:
    return isinstance(node, nnx.Variable)


def _values(variables: Tree) -> Tree:
    return jax.tree.map(lambda variable: variable.get_value(), variables, is_leaf=_is_variable)


class Frozen(nnx.Variable):
    """A weight that is not trained. It is no `nnx.Param`, so gradients and optimizers leave it out."""


class AsNNX(nnx.Module):
    """What `to_nnx` returns. Until `train()` or `eval()` is called, each layer keeps the mode that it had."""

    def __init__(self, model: Module, rngs: nnx.Rngs | None) -> None:
        params, mask, state, self._apply = as_pure(model)
        self.params = nnx.data(jax.tree.map(lambda x, trainable: (nnx.Param if trainable else Frozen)(x), params, mask))
        self.state = nnx.data(jax.tree.map(nnx.BatchStat, state))
        self.rngs = nnx.data(None if rngs is None else rngs["dropout"].fork())
        self.deterministic: bool | None = None

    def trees(self) -> tuple[Tree, Tree]:
        """The present `params` and `state`, for `torchlike.update`."""
        return _values(self.params), _values(self.state)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        training = None if self.deterministic is None else not self.deterministic
        key = None if self.rngs is None else self.rngs()
        params, state = self.trees()
        output, new_state = self._apply(params, state, *args, key=key, training=training, **kwargs)
        variables = jax.tree.leaves(self.state, is_leaf=_is_variable)
        for variable, old, new in zip(variables, jax.tree.leaves(state), jax.tree.leaves(new_state), strict=True):
            if new is not old:
                variable.set_value(new)
        return output


class _Blueprint:
    """All of an NNX module but its arrays, in one mode. Random keys travel as their data."""

    def __init__(self, module: nnx.Module) -> None:
        self.graph, state = nnx.split(module)
        leaves, self._structure = jax.tree.flatten(state)
        self._implementations = [jax.random.key_impl(leaf) if is_key(leaf) else None for leaf in leaves]

    def build(self, arrays: list[Any]) -> Any:
        """The module around these arrays."""
        pairs = zip(arrays, self._implementations, strict=True)
        leaves = [x if kind is None else jax.random.wrap_key_data(x, impl=kind) for x, kind in pairs]
        return nnx.merge(self.graph, jax.tree.unflatten(self._structure, leaves))


def _data(leaf: Any) -> jax.Array:
    return jax.random.key_data(leaf) if is_key(leaf) else jnp.asarray(leaf)


def _by_path(module: nnx.Module) -> dict[Any, Any]:
    return dict(jax.tree.leaves_with_path(nnx.state(module)))


@jax_op
def _call_nnx(blueprint: _Blueprint, arrays: list[Any], args: Any, kwargs: Any) -> tuple[Any, list[Any]]:
    """The module's result, and for each of its arrays the new value, or None if it has not changed."""
    module = blueprint.build(arrays)
    before = _by_path(module)
    output = module(*args, **kwargs)
    after = _by_path(module)
    return output, [None if after[path] is leaf else _data(after[path]) for path, leaf in before.items()]


class FromNNX(Module):
    """What `from_nnx` returns. Its tensors have the NNX module's own names, and it follows `train()` and `eval()`."""

    def __init__(self, module: nnx.Module) -> None:
        super().__init__()
        if not isinstance(module, nnx.Module):
            raise TypeError(f"from_nnx() takes an nnx.Module, not {type(module).__name__}")
        self._kind = type(module).__name__
        self._names: list[str] = []
        for path, variable in jax.tree.leaves_with_path(nnx.state(module), is_leaf=_is_variable):
            leaves = jax.tree.leaves(variable)
            for at, leaf in enumerate(leaves):
                name = jax.tree_util.keystr(path, simple=True, separator=".") + (f".{at}" if len(leaves) > 1 else "")
                self._add(name, from_jax(_data(leaf)), isinstance(variable, nnx.Param))
        given, twin = _Blueprint(module), nnx.clone(module)
        twin.train()
        self._blueprints = {True: _Blueprint(twin)}
        twin.eval()
        self._blueprints[False] = _Blueprint(twin)
        self.train(given.graph == self._blueprints[True].graph or given.graph != self._blueprints[False].graph)
        self._blueprints[self.training] = given

    def _add(self, name: str, tensor: Tensor, is_parameter: bool) -> None:
        *path, last = name.split(".")
        owner: Module = self
        # Straight into the tables, since NNX allows names that a Module has methods for.
        for part in path:
            owner = owner._modules.setdefault(part, Module())
        if is_parameter:
            owner._parameters[last] = Parameter(tensor, tensor.is_floating_point())
        else:
            owner._buffers[last] = tensor
        self._names.append(name)

    def _tensors(self) -> list[Tensor]:
        own: dict[str, Tensor] = dict(self.named_parameters(remove_duplicate=False))
        own.update(self.named_buffers(remove_duplicate=False))
        return [own[name] for name in self._names]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        tensors = self._tensors()
        output, changes = _call_nnx(self._blueprints[self.training], tensors, args, kwargs)
        for tensor, new in zip(tensors, changes, strict=True):
            if new is not None:
                tensor.data.copy_(new.detach())
        return output

    def to_nnx(self) -> Any:
        """A module of the original class, with this layer's present weights, state and mode."""
        return self._blueprints[self.training].build(list(map(to_jax, self._tensors())))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._kind})"
