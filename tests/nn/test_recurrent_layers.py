import copy
import pickle

import numpy as np
import pytest
from layer_checks import exact_masks, leaves, trained, variable
from oracle import agree, both_raise, check_op, compiled, normal

import torchlike
from torchlike._engine.record.tape import current
from torchlike._engine.stats import stats
from torchlike._engine.system import disk
from torchlike._ops.cpu import thin_products
from torchlike._ops.cpu.materializing import settled


def state_for(torch, layer, *batch):
    count = layer.num_layers * (1 + layer.bidirectional)
    h = variable(torch, count, *batch, layer.proj_size or layer.hidden_size, seed=1)
    return (h, variable(torch, count, *batch, layer.hidden_size, seed=2)) if layer.mode == "LSTM" else h


@pytest.mark.parametrize(
    ("kind", "options", "shape", "batch"),
    [
        ("RNN", {"num_layers": 2, "batch_first": True, "dropout": 0.4}, (2, 5, 3), None),
        ("RNN", {"nonlinearity": "relu", "bias": False}, (5, 3), ()),
        ("LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 2}, (5, 2, 3), (2,)),
        ("LSTM", {"batch_first": True}, (1, 3), None),
        ("GRU", {"bidirectional": True, "batch_first": True}, (2, 5, 3), (2,)),
    ],
)
@exact_masks()
def test_layers(kind, options, shape, batch):
    def case(torch):
        layer, x = getattr(torch.nn, kind)(3, 4, **options), variable(torch, *shape)
        layer.flatten_parameters()
        state = None if batch is None else state_for(torch, layer, *batch)
        results = layer(x, state)
        inputs = [x] if state is None else [x, *leaves(state)]
        return repr(layer), layer.all_weights, results[0].is_contiguous(), trained(torch, layer, results, *inputs)

    agree(case)


@pytest.mark.parametrize(
    ("kind", "options", "lengths"),
    [("LSTM", {"bidirectional": True}, [2, 4, 1]), ("GRU", {"num_layers": 2, "dropout": 0.5}, [4, 4, 2])],
)
@exact_masks()
def test_packed_input(kind, options, lengths):
    def case(torch):
        rnn, layer = torch.nn.utils.rnn, getattr(torch.nn, kind)(3, 4, **options)
        values = normal(3, 5, 3)
        values[:, 4] = np.nan
        x, state = torch.tensor(values, requires_grad=True), state_for(torch, layer, 3)
        output, last = layer(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=kind == "GRU"), state)
        padded, found = rnn.pad_packed_sequence(output, padding_value=-1, total_length=6)
        return found, trained(torch, layer, (padded, output.data, last), x, *leaves(state))

    agree(case)


def test_new_lengths_need_no_new_compile():
    rnn, layer, x = torchlike.nn.utils.rnn, torchlike.nn.GRU(3, 4), variable(torchlike, 5, 3, 3)

    def step(lengths):
        layer.zero_grad()
        _, last = layer(rnn.pack_padded_sequence(x.detach(), lengths, enforce_sorted=False))
        last.sum().backward()
        return layer.weight_hh_l0.grad.tolist()

    first = step([5, 2, 3]), step([5, 2, 3])
    compiles = stats()["compiles"]
    assert step([1, 4, 2]) != first[0]
    assert stats()["compiles"] == compiles


@pytest.mark.parametrize("total", [None, 12])
def test_packed_kernels_differ_only_in_their_sizes(total):
    rnn, layer, families = torchlike.nn.utils.rnn, torchlike.nn.GRU(3, 4), []
    for lengths in ([6, 2, 3], [2, 5, 3], [9, 4, 7]):
        packed = rnn.pack_sequence([variable(torchlike, length, 3) for length in lengths], enforce_sorted=False)
        padded, _ = rnn.pad_packed_sequence(layer(packed)[0], total_length=total)
        kernels = [kernel for kernel, *_ in current.tape.steps[-4:]]
        assert [kernel.name for kernel in kernels] == ["pad_sequence", "repadded", "rnn_layer", "repadded"]
        families.append([kernel.recipe.family for kernel in kernels])
        assert padded.tolist()
    # The first size alone keeps residuals.
    assert families[1] == families[2]


@pytest.mark.parametrize(("kind", "options", "batch"), [("LSTM", {"proj_size": 3}, 2), ("RNN", {}, 1)])
def test_wide_layers_keep_their_weight_on_the_left(kind, options, batch, monkeypatch):
    copies = []
    monkeypatch.setattr(thin_products, "_LARGE_MATRIX", 1)
    monkeypatch.setattr(thin_products, "settled", lambda x: copies.append(x.shape) or settled(x))
    monkeypatch.setattr(disk.cache, "folder", None)

    def case(torch):
        layer, x = getattr(torch.nn, kind)(2, 7, **options), variable(torch, 9, batch, 2)
        (slope,) = torch.autograd.grad(layer(x)[0].square().sum(), x, create_graph=kind == "RNN")
        return slope, trained(torch, layer, (layer(x)[0], slope * x), x)

    with compiled():
        agree(case)
    assert copies


def test_a_frozen_layer_in_eval_mode_passes_gradients_on():
    def case(torch):
        layer, x = torch.nn.RNN(3, 3, 2, dropout=0.5).eval().requires_grad_(False), variable(torch, 4, 2, 3)
        layer.weight_hh_l0 = torch.nn.Parameter(torch.tensor(normal(3, 3)), requires_grad=False)
        evaluated = trained(torch, layer, layer(x), x)
        layer.train().dropout = 0.0
        return evaluated, copy.deepcopy(layer)(x)

    agree(case)


def test_second_derivatives():
    def case(torch):
        layer, x = torch.nn.GRU(2, 2), variable(torch, 3, 1, 2)
        first = torch.autograd.grad(layer(x)[0].sum(), [x, layer.weight_hh_l0], create_graph=True)
        return trained(torch, layer, first, x)

    agree(case)


@pytest.mark.parametrize(
    ("kind", "options", "batch"),
    [("RNNCell", {"nonlinearity": "relu", "bias": False}, (2,)), ("LSTMCell", {}, (2,)), ("GRUCell", {}, ())],
)
def test_cells(kind, options, batch):
    def case(torch):
        cell, x = getattr(torch.nn, kind)(3, 4, **options), variable(torch, *batch, 3)
        return repr(cell), trained(torch, cell, cell(x, cell(x)), x)

    agree(case)


@pytest.mark.parametrize(
    ("action", "phrase"),
    [
        (lambda nn, z: nn.GRU(2, 3, proj_size=1), "only supported for LSTM"),
        (lambda nn, z: nn.GRU(2, 3, dropout=2), "dropout should be a number in range [0, 1]"),
        (lambda nn, z: nn.GRU(2, 0), "hidden_size must be greater than zero"),
        (lambda nn, z: nn.GRU(2, 2.0), "hidden_size should be of type int"),
        (lambda nn, z: nn.LSTM(2, 2, proj_size=2), "smaller than hidden_size"),
        (lambda nn, z: nn.RNN(2, 2, nonlinearity="gelu"), "Unknown nonlinearity"),
        (lambda nn, z: nn.LSTM(2, 3)(z(2)), "LSTM: Expected input to be 2D or 3D, got 1D"),
        (lambda nn, z: nn.GRU(2, 3)(z(2, 1, 2).double()), "does not match weight dtype"),
        (lambda nn, z: nn.GRU(2, 3)(z(2, 1, 3)), "must be equal to input_size. Expected 2, got 3"),
        (lambda nn, z: nn.GRU(2, 3)(z(0, 1, 2)), "larger than 0"),
        (lambda nn, z: nn.GRU(2, 3)(z(2, 1, 2), z(1, 3)), "hx should also be 3-D but got 2-D tensor"),
        (lambda nn, z: nn.GRU(2, 3)(z(2, 1, 2), z(1, 2, 3)), "Expected hidden size (1, 1, 3), got [1, 2, 3]"),
        (lambda nn, z: nn.LSTM(2, 3)(z(2, 1, 2), (z(1, 1, 3), z(1, 2, 3))), "Expected hidden[1] size"),
        (lambda nn, z: nn.LSTMCell(2, 3)(z(1, 2), z(2, 1, 3)), "must be tuple of Tensors"),
        (lambda nn, z: nn.GRUCell(2, 3)(z(1, 1, 2)), "GRUCell: Expected input to be 1D or 2D"),
        (lambda nn, z: nn.GRUCell(2, 3)(z(1, 2), z(2, 3)), "doesn't match hidden0 batch size 2"),
        (lambda nn, z: nn.GRUCell(2, 3)(z(1, 3)), "inconsistent input_size"),
        (lambda nn, z: nn.utils.rnn.pack_padded_sequence(z(3, 2), [1, 2]), "sorted in decreasing order"),
        (lambda nn, z: nn.utils.rnn.pack_padded_sequence(z(3, 2), [1, 0]), "greater than 0"),
        (lambda nn, z: nn.utils.rnn.pack_padded_sequence(z(3, 2), [1]), "equal to batch_size"),
        (lambda nn, z: nn.utils.rnn.pad_packed_sequence(nn.utils.rnn.pack_sequence([z(2)]), total_length=1), "least"),
        (lambda nn, z: nn.utils.rnn.pad_sequence([]), "empty list of sequences"),
        (lambda nn, z: nn.utils.rnn.pad_sequence([z(1)], padding_side="up"), "one of left or right"),
        (lambda nn, z: nn.utils.rnn.pad_sequence([z(1, 2), z(1, 3)]), "at non-singleton dimension 1"),
    ],
)
def test_errors(action, phrase):
    both_raise(lambda torch: action(torch.nn, torch.zeros), phrase)


def test_padding_and_packing_with_gradients():
    def case(torch, *sequences):
        rnn = torch.nn.utils.rnn
        packed = rnn.pack_sequence(sequences, enforce_sorted=False)
        doubled = packed._replace(data=packed.data * 2)
        return rnn.pad_sequence(sequences, True, 7, "left"), tuple(packed), rnn.unpack_sequence(doubled)

    check_op(case, normal(2, 3), normal(4, 3, seed=1), normal(1, 3, seed=2))


@pytest.mark.parametrize("seed", range(10))
def test_random_batches_on_the_host(seed):
    rng = np.random.default_rng(seed)
    trailing, batch_first = rng.integers(1, 3, rng.integers(3)), bool(rng.integers(2))
    arrays = [rng.integers(9, size=(length, *trailing)) for length in rng.integers(1, 6, rng.integers(1, 9))]

    def case(torch):
        rnn, lengths = torch.nn.utils.rnn, torch.tensor([len(array) for array in arrays])
        padded = rnn.pad_sequence([torch.tensor(array) for array in arrays], batch_first, -100)
        packed = rnn.pack_padded_sequence(padded, lengths, batch_first, enforce_sorted=False).float()
        again = rnn.pad_packed_sequence(packed, batch_first)
        copied = pickle.loads(pickle.dumps(packed))
        restored = rnn.pad_packed_sequence(copied, batch_first)
        return again, restored, repr(packed), packed[0], rnn.unpad_sequence(padded, lengths, batch_first), padded

    before = stats()
    with compiled():
        agree(case)
    assert stats() == before
