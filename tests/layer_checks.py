"""Helpers for comparing whole layers, gradients included, with PyTorch's."""

import contextlib

from oracle import normal

from torchlike._functions.dropout_masks import use_exact_masks


def leaves(value):
    return [x for item in value for x in leaves(item)] if isinstance(value, (tuple, list)) else [value]


def trained(torch, module, results, *inputs):
    """The results, and the gradients of a loss that weighs each of their elements differently."""
    weights = [torch.tensor(normal(*x.shape, seed=at), dtype=x.dtype) for at, x in enumerate(leaves(results))]
    torch.autograd.backward(leaves(results), weights)
    return results, {name: p.grad for name, p in module.named_parameters()}, [x.grad for x in inputs]


def variable(torch, *shape, seed=0):
    return torch.tensor(normal(*shape, seed=seed), requires_grad=True)


@contextlib.contextmanager
def exact_masks():
    use_exact_masks(True)
    try:
        yield
    finally:
        use_exact_masks(False)
