"""`torch.func` and `utils.checkpoint`, against PyTorch."""

import functools
import gc
import operator
import weakref

import jax
import pytest
import torch.utils.checkpoint  # noqa: F401
from oracle import agree, both_raise, integers, normal

import torchlike
from torchlike._engine.compile import cache
from torchlike.utils.checkpoint import checkpoint, checkpoint_sequential


def per_sample_gradients(torch):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 5))

    def loss(weights, x, label):
        logits = torch.func.functional_call(model, weights, x[None])
        return torch.nn.functional.cross_entropy(logits, label[None]), logits[0]

    each = torch.vmap(torch.func.grad(loss, has_aux=True), in_dims=(None, 0, 0))
    gradients, chosen = each(dict(model.named_parameters()), torch.tensor(normal(6, 3)), torch.tensor(integers(6)))
    gradients["2.weight"].pow(2).sum().backward()
    return gradients, chosen, [weight.grad for weight in model.parameters()]


def ensemble(torch):
    models = [torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)) for _ in range(3)]
    weights, buffers = torch.func.stack_module_state(models)
    x = torch.tensor(normal(4, 3))
    outputs = torch.vmap(lambda *state: torch.func.functional_call(models[0], state, (x,)))(weights, buffers)
    outputs[:, 0].sum().backward()
    return outputs, buffers, weights["1.weight"].grad, models[0].state_dict()


def nested_maps(torch):
    x, y = torch.tensor(normal(2, 3, 4), requires_grad=True), torch.tensor(normal(3, seed=1), requires_grad=True)

    def inner(pair, scale):
        return {"product": pair[0] * pair[1].detach() * scale, "fixed": y, "place": pair[0].argmax()}

    dims = {"product": -1, "fixed": 0, "place": 1}
    outputs = torch.vmap(lambda row: torch.vmap(inner, (0, None))((row, y), 2.0), 0, dims, chunk_size=1)(x)
    outputs["product"].sum().backward()
    return outputs, x.grad, y.grad


def derivatives(torch):
    func, x, y = torch.func, torch.tensor(normal(3)), torch.tensor(normal(2, seed=1))

    def f(x, y):
        return {"outer": x.sin()[:, None] * y, "same": x}

    def branching(x):
        return (x**3).sum() if x.sum() > 0 else x.sum()

    output, pull = func.vjp(f, x, y)
    return [
        func.jacrev(f, (0, 1))(x, y), func.jacfwd(f, (0, 1))(x, y), func.jvp(f, (x, y), (x, y)), pull(output),
        func.hessian(branching)(x), func.grad_and_value(branching)(x), func.grad(func.grad(torch.sin))(x[0]),
        func.grad(lambda x, y: x.sum(), 1)(x, y),
    ]  # fmt: skip


def history_follows_the_caller(torch):
    weight, x = torch.tensor(normal(3), requires_grad=True), torch.tensor(normal(3, seed=1))
    gradient = torch.func.grad(lambda x: (x * x * weight).sum())
    with torch.no_grad():
        plain = gradient(x)
    (gradient(x).sum() + torch.func.jvp(lambda x: x * x * weight, (x,), (x,))[1].sum()).backward()
    return plain, weight.grad, x.requires_grad


def custom_backward(torch):
    class Reversed(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: x * 1)
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        backward = staticmethod(lambda ctx, gradient: -gradient)
        jvp = staticmethod(lambda ctx, tangent: 3 * tangent)

    x = torch.tensor(normal(2, 3), requires_grad=True)
    torch.vmap(Reversed.apply)(x).sum().backward()
    return x.grad, torch.func.jvp(Reversed.apply, (x.detach(),), (x.detach(),))


def tied_call(torch):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2, bias=False), torch.nn.Linear(2, 2, bias=False))
    model[1].weight = model[0].weight
    given, x = {"0.weight": torch.eye(2) * 2}, torch.ones(2)
    return [torch.func.functional_call(model, given, x, tie_weights=tie) for tie in (True, False)], model(x)


def checkpointed(torch):
    inner, unused = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
    x, kept = torch.tensor(normal(4, 3), requires_grad=True), []

    def block(x, *, scale):
        kept.append(hidden := inner(x).tanh())
        return (hidden * scale * (hidden.sum().item() > -100)).t(), unused(x), None

    output = torch.utils.checkpoint.checkpoint(block, x.flip(0), scale=2.0, use_reentrant=False)[0]
    (first,) = torch.autograd.grad(output.pow(2).sum() + kept[0].sum(), x, create_graph=True)
    first.sum().backward()
    cut_off = torch.utils.checkpoint.checkpoint(inner, x.detach(), use_reentrant=True)
    return output, first, x.grad, inner.weight.grad, unused.weight.grad, cut_off


@pytest.mark.parametrize(
    "case",
    [per_sample_gradients, ensemble, nested_maps, derivatives, history_follows_the_caller, custom_backward, tied_call,
     checkpointed],
)  # fmt: skip
def test_agrees_with_pytorch(case):
    agree(case)


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (lambda t: t.vmap(lambda x: x * x.item())(t.ones(2)), "calling .item() on a Tensor"),
        (lambda t: t.vmap(lambda x: x if x > 0 else -x)(t.ones(2)), "data-dependent control flow"),
        (lambda t: t.vmap(t.nn.Dropout())(t.ones(2, 3)), "randomness error mode"),
        (lambda t: t.vmap(t.zeros(3).copy_)(t.ones(2, 3)), "inplace arithmetic"),
        (lambda t: t.vmap(t.add)(t.ones(2), t.ones(3)), "same size in the mapped dimension"),
        (lambda t: t.vmap(t.add)(t.ones(2), 1), "cannot vmap over non-Tensor"),
        (lambda t: t.vmap(t.add, (0,))(t.ones(2), t.ones(2)), "in_dims is not compatible"),
        (lambda t: t.vmap(t.nn.Embedding(2, 2))(t.tensor([[0], [2]])).tolist(), "index out of range"),
        (lambda t: t.vmap(t.linalg.inv)(t.zeros(2, 1, 1)).tolist(), "singular"),
        (lambda t: t.func.grad(t.sin)(t.ones(2)), "scalar Tensor"),
        (lambda t: t.func.grad(t.sum, 1)(t.ones(2)), "but only 1 positional inputs"),
        (lambda t: t.func.functional_call(t.nn.Linear(1, 1), {}, t.ones(1), strict=True), "Missing key(s): 'bias'"),
        (lambda t: t.utils.checkpoint.checkpoint(t.sum, t.ones(1), dim=0, use_reentrant=True), "Unexpected keyword"),
    ],
)
def test_refuses_as_pytorch_does(case, phrase):
    both_raise(case, phrase)


def test_randomness_under_vmap():
    def distinct_rows(randomness):
        rows = torchlike.vmap(lambda x: x + torchlike.rand(2), randomness=randomness)(torchlike.zeros(3, 2))
        return len(set(map(tuple, rows.tolist())))

    assert (distinct_rows("same"), distinct_rows("different")) == (1, 3)


def test_a_traced_number_can_index():
    rows, places = torchlike.tensor([[1, 2], [3, 4]]), torchlike.tensor([1, 0])
    assert torchlike.vmap(lambda row, place: row[place])(rows, places).tolist() == [2, 3]


def test_an_escaped_tensor_says_so():
    kept = []
    torchlike.vmap(lambda x: kept.append(x * 2) or x)(torchlike.ones(2))
    with pytest.raises(RuntimeError, match="escaped"):
        kept[0] + 1


def test_new_closures_are_neither_stale_nor_kept_nor_compiled_again():
    compiles, x = [], torchlike.ones(2, 3)
    for scale in (2.0, 3.0, 4.0):
        shift = torchlike.full((3,), scale)
        assert torchlike.vmap(lambda x, k=scale, b=shift: (x * k + b).sum())(x).tolist() == [6 * scale] * 2
        compiles.append(torchlike.stats()["compiles"])
    storage = weakref.ref(shift._storage)
    del shift
    gc.collect()
    assert len(set(compiles)) == 1 and storage() is None


def test_checkpointed_training_is_the_same_and_compiles_once():
    def train(forward):
        torchlike.manual_seed(0)
        nn = torchlike.nn
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
        optimizer, compiles = torchlike.optim.SGD(model.parameters(), 0.1), []
        for _ in range(3):
            optimizer.zero_grad()
            (loss := forward(model, torchlike.randn(5, 3)).pow(2).mean()).backward()
            optimizer.step()
            loss.item()
            compiles.append(torchlike.stats()["compiles"])
        assert compiles[1] == compiles[2]
        return [x for tensor in model.state_dict().values() for x in tensor.flatten().tolist()]

    def in_segments(model, x):
        return checkpoint_sequential([model[:3], model[3]], 2, x, use_reentrant=False)

    assert train(in_segments) == pytest.approx(train(lambda model, x: model(x)), abs=1e-6)


def test_checkpoint_is_jaxs_own_in_a_pure_function():
    class Block(torchlike.nn.Module):
        def forward(self, x):
            return checkpoint(lambda x: x.sin().sin().sin(), x, use_reentrant=False)

    apply = torchlike.as_pure(Block()).apply
    assert "remat" in str(jax.make_jaxpr(jax.grad(lambda x: apply({}, {}, x)[0]))(1.0))


@pytest.mark.usefixtures("compiling")
def test_checkpointing_lowers_the_memory_of_a_step():
    def bytes_needed(call):
        x, weight = torchlike.ones(512, 8), torchlike.ones(8, 8, requires_grad=True)
        for _ in range(4):
            x = call(lambda x: functools.reduce(lambda x, _: (x @ weight).tanh(), range(3), x), x)
        x.sum().backward()
        del x
        weight.grad.tolist()
        (program,) = next(reversed(cache._with_programs)).variants.values()
        return program.memory_analysis().temp_size_in_bytes

    assert bytes_needed(functools.partial(checkpoint, use_reentrant=False)) < 0.7 * bytes_needed(operator.call)
