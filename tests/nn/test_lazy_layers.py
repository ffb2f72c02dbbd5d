import copy
import pickle

import pytest
from oracle import agree, both_raise

LAYERS = {
    "LazyLinear": ((3,), (2, 5)),
    "LazyConv1d": ((4, 2), (3, 5)),
    "LazyConv2d": ((4, 2, 1, 0, 1, 2), (1, 4, 3, 3)),
    "LazyConvTranspose2d": ((2, 2), (1, 3, 2, 2)),
    "LazyBatchNorm1d": ((), (4, 3)),
    "LazyBatchNorm2d": ((1e-3, 0.5, False), (2, 3, 2, 2)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_lazy_layer_trains_under_an_optimizer_made_before_the_first_batch(name):
    def case(torch):
        arguments, shape = LAYERS[name]
        layer = getattr(torch.nn, name)(*arguments).to("cpu").double()
        seen = [repr(layer), [repr(item) for item in layer.parameters()], list(layer.state_dict())]
        batch = torch.randn(shape).double().requires_grad_()
        optimizer = torch.optim.SGD([*layer.parameters(), batch], 0.1)
        layer(batch).pow(3).sum().backward()
        optimizer.step()
        return [seen, repr(layer), layer.state_dict(), [type(item).__name__ for item in layer.parameters()]]

    agree(case, tol=1e-6)


def test_a_state_dict_fills_lazy_layers():
    def case(torch):
        nn = torch.nn
        source = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3), nn.Linear(4, 2))
        model = nn.Sequential(nn.LazyConv1d(3, 1), nn.LazyBatchNorm1d(), nn.LazyLinear(2))
        model.load_state_dict(source.state_dict())
        return [model(torch.randn(2, 2, 4)), repr(model[2])]

    agree(case)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_takes_its_own_shape(duplicate):
    def case(torch):
        layer = torch.nn.LazyLinear(2)
        other = duplicate(layer)
        return [other(torch.ones(3)), layer.has_uninitialized_params(), layer(torch.ones(4)), other(torch.ones(3))]

    agree(case)


@pytest.mark.parametrize("use", [lambda weight: weight + 1, lambda weight: weight.numel(), lambda weight: weight.shape])
def test_a_weight_without_a_shape_cannot_be_used(use):
    both_raise(lambda torch: use(torch.nn.LazyLinear(2).weight), "uninitialized parameter")
