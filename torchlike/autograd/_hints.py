"""The likely cause of an autograd error, and its fix, to follow PyTorch's key phrase."""

from __future__ import annotations

from .._tensor.cuts import by_likelihood, describe, reads, remedy
from .._tensor.history import Node
from .._tensor.mode import mode
from .._tensor.tensor import Tensor

_USE_DETACH = "To use it as a constant, take its .detach()."


def why_not_a_leaf(tensor: Tensor, edge: tuple[Node, int], wanted: bool) -> str:
    """Advice for someone who set `requires_grad` on a tensor with history."""
    base, (node, index) = tensor._base, edge
    if base is None or base._edge is not None:
        what = f"This tensor was computed from one that requires grad (its grad_fn is {node.name()})."
        return f"{what} It requires grad already." if wanted else f"{what} {_USE_DETACH}"
    whole = f"{tuple(base.shape)} {'tensor' if type(base) is Tensor else 'parameter'}"
    verb = "unfreeze" if wanted else "freeze"
    if not node.name().startswith("Unbind"):
        return (
            f"This tensor is a view of a {whole}, and the flag belongs to the whole of that.\n"
            f"To {verb} it all, call .requires_grad_({wanted}) on it. To hold a part still, zero that part of its "
            f"gradient in a hook. {_USE_DETACH}"
        )
    return (
        f"This tensor is {'row' if tensor.ndim else 'element'} {index} of a {whole}: looping over a tensor yields its "
        f"rows.\nTo {verb} the whole of it, call .requires_grad_({wanted}) on it, with no loop. To loop over several "
        f"parameters, take a slice of the list, such as parameters[-1:] or parameters[:-1]. {_USE_DETACH}"
    )


def why_no_history(loss: Tensor) -> str:
    """Advice for someone who called `backward()` on a tensor with no history."""
    if loss._cuts:
        cut = by_likelihood(list(loss._cuts))[0]
        return f"Its history was cut by {describe(cut)}.\n{remedy(cut)}"
    if not mode.grad and mode.switch is not None:
        return f"Grad mode is off, because of {describe(mode.switch)}.\n{remedy(mode.switch)}"
    text = (
        "Nothing that it was computed from requires grad. Either every parameter is frozen, or an op with no gradient, "
        "such as argmax or a comparison, lies on the way.\nUnfreeze what should learn with requires_grad_(True), which "
        "train() and set_grad_enabled(True) do not do. torchlike.explain(loss, model) gives each parameter's reason."
    )
    if reads.recent:
        text += f"\nA value also left its history behind through {describe(by_likelihood(list(reads.recent))[0])}."
    return text
