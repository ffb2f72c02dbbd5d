"""`utils.checkpoint`: what gets out of a block, what its arguments do, and the memory that it saves."""

import functools
import gc
import random
import weakref

import jax
import numpy as np
import pytest
import torch.utils.checkpoint
from oracle import agree, assert_same, both_raise, normal, observe

import torchlike
from torchlike._engine.compile import cache
from torchlike._functions import dropout_masks
from torchlike.utils.checkpoint import checkpoint

REENTRANT = pytest.mark.parametrize("reentrant", [False, True])


def wrapped(torch, function, *args, **options):
    return torch.utils.checkpoint.checkpoint(function, *args, **{"use_reentrant": False} | options)


def mlp(torch):
    nn = torch.nn
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 3)), torch.tensor(normal(2, 3), requires_grad=True)


def gradients(model, *others):
    return [x.grad for x in (*model.parameters(), *others)]


def cubed(torch):
    class Cubed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x, None, result := x**3)
            return result

        @staticmethod
        def backward(ctx, gradient):
            x, _, result = ctx.saved_tensors
            return gradient * 3 * result / x

    return Cubed.apply


def features_get_out(torch, call):
    (model, x), kept, seen = mlp(torch), [], []
    model[0].register_forward_hook(lambda module, _, output: kept.append(output))
    model[1].register_forward_hook(lambda module, _, output: setattr(module, "side", output[0].exp().sum()))
    model[2].register_full_backward_hook(lambda module, into, out: (into[0] * 2,))
    output = call(lambda x: call(model, x).sigmoid(), x)
    feature, side = kept[0], model[1].side
    feature.retain_grad()
    feature.register_hook(lambda gradient: seen.append(gradient) or gradient.clamp(min=0))
    found = torch.autograd.grad(output.sum() + feature.square().sum(), feature, retain_graph=True)
    output += 1
    (output.sum() + side).backward()
    return found, seen, feature.grad, gradients(model, x)


def passes_in_turn(torch, call):
    (model, x), sides, unused = mlp(torch), [], torch.nn.Linear(3, 3)

    def block(x):
        sides.append(model(x).sin().sum())
        return {"used": cubed(torch)(model(x.cos()).t()), "unused": unused(x)}

    output = call(block, x)["used"]
    (slope,) = torch.autograd.grad(output.sum(), x, create_graph=True)
    slope.square().sum().backward()
    sides[0].backward()
    return slope, gradients(model, x), gradients(unused)


@REENTRANT
@pytest.mark.parametrize("case", [features_get_out, passes_in_turn])
def test_inner_tensors_have_the_gradients_of_a_plain_call(case, reentrant):
    def run(torch):
        return case(torch, functools.partial(wrapped, torch, use_reentrant=reentrant and torch is torchlike))

    agree(run)


@pytest.mark.parametrize("seed", range(4))
def test_random_nestings_change_no_gradient(seed):
    def run(torch, call):
        choose, weight, kept = random.Random(seed), torch.tensor(normal(3, 3), requires_grad=True), []
        steps = [
            torch.tanh, lambda x: x @ weight, lambda x: x.t().relu() + x, lambda x: (x * 1).mul_(weight),
            lambda x: x * x.detach(), lambda x: cubed(torch)(x.sigmoid()), lambda x: x * kept[0],
        ]  # fmt: skip

        def block(depth, x):
            for _ in range(3):
                kept.append(x)
                x = call(functools.partial(block, depth - 1), x) if depth and choose.random() < 0.6 else x
                x = choose.choice(steps)(x).tanh()
            return x

        output = block(2, weight.cos())
        watched = choose.sample(kept, 3)
        watched[0].register_hook(lambda gradient: gradient * 3)
        watched[1].retain_grad()
        (output.sum() + watched[2].square().sum()).backward()
        return watched[1].grad, weight.grad

    want = observe(torch, run, lambda function, x: function(x))
    assert_same(want, observe(torchlike, run, functools.partial(wrapped, torchlike)))


@REENTRANT
@pytest.mark.parametrize("preserve", [False, True])
def test_preserve_rng_state(reentrant, preserve, monkeypatch):
    monkeypatch.setattr(dropout_masks, "_exact", True)

    def run(torch):
        model, x = mlp(torch)
        options = {"use_reentrant": reentrant, "preserve_rng_state": preserve}
        output = wrapped(torch, lambda x: model(x * torch.rand(3)).sin() + torch.rand(3), x, **options)
        layers = [model, torch.nn.Dropout(), torch.tanh, torch.sin]
        output = torch.utils.checkpoint.checkpoint_sequential(layers, 2, output, **options)
        output.sum().backward()
        return output, gradients(model, x), torch.rand(2)

    agree(run)


@pytest.mark.parametrize("early_stop", [False, True])
def test_context_fn_runs_the_function_again(early_stop):
    def run(torch):
        (model, x), events = mlp(torch), []

        class Note:
            def __init__(self, name):
                self.name = name

            def __enter__(self):
                events.append(self.name)

            def __exit__(self, *_):
                events.append("left")

        def block(x):
            hidden = model(x * torch.rand(3)).float().exp()
            events.append("end")
            return hidden

        with torch.autocast("cpu", torch.bfloat16), torch.utils.checkpoint.set_checkpoint_early_stop(early_stop):
            output = wrapped(torch, block, x, context_fn=lambda: (Note("forward"), Note("again")))
        output.sum().backward()
        return events, gradients(model, x), torch.rand(2)

    agree(run, tol=2e-2)


def shrinking(torch):
    sizes = iter([3, 2])
    output = wrapped(
        torch, lambda x: (x[: next(sizes)] * torch.rand(1)).sin(), mlp(torch)[1][0], preserve_rng_state=False
    )
    output.sum().backward()


def twice(torch):
    loss = wrapped(torch, *mlp(torch)).sum()
    loss.backward()
    loss.backward()


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (shrinking, "different metadata"),
        (twice, "a second time"),
        (lambda t: wrapped(t, *mlp(t), use_reentrant=True, debug=True), "only supported when use_reentrant=False"),
    ],
)
def test_refuses_as_pytorch_does(case, phrase):
    both_raise(case, phrase)


@pytest.mark.parametrize("options", [{}, {"preserve_rng_state": False}])
def test_only_the_inputs_outlive_the_call(options):
    values = []

    def step(function, x):
        values.append(weakref.ref((x := function(x))._storage.value))
        return x

    def block(x):
        x = step(cubed(torchlike), step(torchlike.sin, x * torchlike.rand(1)))
        x.register_hook(lambda gradient: gradient)
        block.side = step(torchlike.cos, x).exp().sum()
        return wrapped(torchlike, lambda x: step(torchlike.exp, x).sin(), x)

    gc.disable()
    try:
        x = torchlike.ones(3, requires_grad=True)
        output = wrapped(torchlike, block, x, **options)
        assert len(values) == 4 and not any(value() for value in values)
        output.sum().backward(retain_graph=True)
        assert not any(value() for value in values) and x.grad is not None
    finally:
        gc.enable()


def deep(call, x, weights):
    def block(weight, x):
        return functools.reduce(lambda x, _: cubed(torchlike)((x @ weight).tanh()), range(2), x)

    return functools.reduce(lambda x, weight: call(functools.partial(block, weight), x), weights, x)


@pytest.mark.usefixtures("compiling")
def test_blocks_with_functions_and_their_own_weights_save_memory():
    def bytes_needed(call):
        weights = [torchlike.ones(8, 8, requires_grad=True) for _ in range(8)]
        deep(call, torchlike.ones(512, 8), weights).sum().backward()
        weights[0].grad.tolist()
        (program,) = next(reversed(cache._with_programs)).variants.values()
        return program.memory_analysis().temp_size_in_bytes

    assert bytes_needed(functools.partial(wrapped, torchlike)) < 0.5 * bytes_needed(lambda block, x: block(x))


def test_an_inner_tensor_keeps_its_gradient_under_transforms():
    class Block(torchlike.nn.Module):
        def __init__(self, call):
            super().__init__()
            self.call = call

        def forward(self, x):
            kept = []
            output = self.call(lambda x: self.call(lambda x: kept.append(x.sin()) or kept[0].exp(), x).cos(), x)
            kept[0].register_hook(lambda gradient: gradient * 3)
            return (output + kept[0].square()).sum()

    def slopes(call):
        model, x = Block(call), torchlike.tensor(normal(2, 3), requires_grad=True)
        slope = jax.grad(lambda x: torchlike.as_pure(model).apply({}, {}, x)[0])
        torchlike.vmap(model)(x).sum().backward()
        each = torchlike.vmap(torchlike.func.grad(model))(x.detach())
        return [slope(normal(2, 3)), x.grad.numpy(), each.numpy()], str(jax.make_jaxpr(slope)(1.0))

    got, text = slopes(functools.partial(checkpoint, use_reentrant=False))
    np.testing.assert_allclose(got, slopes(lambda block, x: block(x))[0], rtol=1e-5)
    assert text.count("remat") >= 2
