"""Memory that is shared in less usual ways, and conversions at the edges of the constructors."""

import numpy as np
import torch
from kit import data, raised

OVERLAP = "single memory location"


def case_overlapping_writes_are_refused():
    x, square = data(4), data(2, 2)
    return [
        raised(lambda: x[1:].copy_(x[:-1]), OVERLAP),
        raised(lambda: square.add_(square.t()), OVERLAP),
        x[:2].add_(x[2:]),
        x.mul_(x),
        x[::2].copy_(x[1::2]),
    ]


def case_an_operand_in_the_edited_memory_is_guarded():
    hidden = data(3, requires_grad=True) * 1
    return raised(hidden.mul_(hidden).sum().backward, "modified by an inplace operation")


def case_out_is_resized_in_its_own_memory():
    out = torch.zeros(6)
    earlier = out[:]
    torch.add(data(2, 3), 1, out=out)
    return out, earlier


def case_old_constructors():
    array = np.ones(2, "float32")
    shared = torch.Tensor(array)
    array[0] = 3
    return shared, raised(lambda: torch.LongTensor(data(2))), torch.tensor([-1], dtype=torch.uint8)


def case_one_element_under_a_mask():
    x = torch.zeros(3)
    x[x == 0] = torch.tensor([1])
    return x, raised(lambda: x.__delitem__(0))


def case_subclasses_share_memory():
    class Tagged(torch.Tensor):
        pass

    source = data(2)
    viewed, made = source.as_subclass(Tagged), torch.Tensor._make_subclass(Tagged, source, True)
    source.zero_()
    return [[type(t).__name__, t.requires_grad, t.tolist()] for t in (viewed, made)]


def case_gradients_by_name():
    w = data(2, requires_grad=True)
    return torch.autograd.grad(w.square().sum(), {"w": w})


def case_large_integer_exponents():
    bases = (data(70000, requires_grad=True) * 0).long() + torch.tensor([0, 1, -1, 2]).repeat(17500)
    return bases.pow(torch.tensor([64, 65, 129, 62]).repeat(17500))[:4]
