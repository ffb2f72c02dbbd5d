"""An update is traced once for each kind, however many weights and shapes there are."""

from unittest import mock

import pytest
from oracle import agree, interpreted, normal

import torchlike
from torchlike._engine.record import tape
from torchlike.optim import _step


def stepped(torch, name, shapes):
    weights = [torch.ones(shape, requires_grad=True) for shape in shapes]
    for seed, weight in enumerate(weights):
        weight.grad = torch.tensor(normal(*weight.shape, seed=seed))
    norm = torch.nn.utils.clip_grad_norm_(weights, 1.0)
    getattr(torch.optim, name)(weights, lr=0.1).step()
    return norm, weights


@pytest.mark.parametrize("name", ["AdamW", "SGD", "RMSprop", "Adafactor"])
def test_new_shapes_are_not_traced(name):
    with interpreted():
        agree(stepped, name, [(20, 21)])
        with mock.patch.object(_step, "_advance", None):
            agree(stepped, name, [(22, 23 + at) for at in range(20)])


def test_a_full_tape_is_not_cut_within_an_update(monkeypatch):
    weights = [torchlike.ones(2, requires_grad=True) for _ in range(20)]
    for weight in weights:
        weight.grad = torchlike.ones(2)
    tape.current.tape.flush()
    with monkeypatch.context() as patch:
        patch.setattr(tape, "MAX_STEPS", 8)
        torchlike.optim.SGD(weights, lr=0.5).step()
    assert all(weight._storage.value.cell.data is None for weight in weights)
    assert weights[0].tolist() == [0.5, 0.5]
