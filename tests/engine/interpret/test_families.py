"""A kernel is traced once for a family of sizes, and that trace is right wherever it is used."""

import gc
import math
import pickle
import random
import weakref

import jax
import numpy as np
import pytest
import torch.utils.checkpoint  # noqa: F401
from oracle import agree, both_raise, compiled, interpreted, normal, on_device

import torchlike
import torchlike.utils.checkpoint
from torchlike._engine import stats
from torchlike._engine.interpret.scripts import host_form
from torchlike._engine.ir import derivative, facts
from torchlike._engine.ir.kernel import Kernel
from torchlike._engine.ir.symbols import Hinted
from torchlike._engine.passes import residuals
from torchlike._engine.record.tape import current
from torchlike._engine.run import stepwise
from torchlike._engine.system import disk
from torchlike._ops.core.define import OPS, Array, op
from torchlike._ops.core.xp import on_cpu, xp
from torchlike._tensor.dispatch import call
from torchlike._transforms import batching


@pytest.fixture(autouse=True)
def _interpreting():
    with interpreted():
        yield


@pytest.fixture
def traces(monkeypatch):
    """The names of the kernels that are traced, in a process that knows none."""
    names, trace = [], Kernel.trace
    monkeypatch.setattr(Kernel, "trace", lambda kernel: names.append(kernel.name) or trace(kernel))
    monkeypatch.setitem(vars(disk.cache), "folder", None)
    monkeypatch.setattr(residuals, "STEADY_SIZES", 0)
    forget()
    return names


def forget():
    facts._variants.clear()
    facts._scopes.clear()
    for defined in OPS:
        defined.plans.clear()


def step(torch, batch, length):
    functional = torch.nn.functional
    table, weight = (torch.tensor(normal(*shape), requires_grad=True) for shape in ((50, 6), (7, 6)))
    tokens = torch.tensor(np.arange(batch * length).reshape(batch, length) % 50)
    hidden = functional.layer_norm(functional.embedding(tokens, table), (6,))
    hidden = functional.scaled_dot_product_attention(hidden, hidden, hidden, is_causal=True)
    rows = torch.stack(hidden.unbind(1)[1:], 1)
    logits = functional.gelu(functional.linear(torch.cat([rows, hidden[:, :1]], 1), weight))
    loss = functional.cross_entropy(logits.flatten(0, 1), tokens.flatten() % 7) + logits.topk(2).values.std()
    loss.backward()
    return [loss.item(), table.grad.tolist(), weight.grad.tolist()]


def test_a_new_size_neither_traces_nor_compiles(traces):
    compiles = torchlike.stats()["compiles"]
    step(torchlike, 3, 11)
    assert traces
    traces.clear()
    for batch, length in [(4, 13), (5, 9), (9, 17), (3, 30)]:
        agree(step, batch, length)
    assert traces == []
    assert torchlike.stats()["compiles"] == compiles


def test_sizes_that_are_equal_by_chance_need_no_trace_of_their_own(traces):
    def layers(torch, batch, channels, height, width, filters):
        shapes = (batch, channels, height, width), (filters, channels, 3, 3), (batch, filters), (filters,)
        x, weight, head, bias = (torch.tensor(normal(*shape), requires_grad=True) for shape in shapes)
        functional, optimizer = torch.nn.functional, torch.optim.Adam([weight, head], eps=0.1)
        maps = functional.conv2d(x, weight, bias, padding=1).relu()
        loss = functional.cross_entropy(functional.linear(maps.mean((2, 3)), head), torch.arange(batch))
        loss.backward()
        optimizer.step()
        return loss, x.grad, weight, head

    agree(layers, 4, 4, 4, 4, 4, tol=1e-4)
    assert traces
    traces.clear()
    draw = random.Random(0)
    for _ in range(12):
        agree(layers, *draw.choices(range(3, 7), k=5), tol=1e-4)
    assert traces == []


def test_the_plain_form_of_a_host_op_holds_no_jit(traces, monkeypatch):
    names, trace = set(), Kernel.trace

    def listing(kernel):
        closed = trace(kernel)
        names.update(equation.primitive.name for equation in closed.eqns)
        return closed

    monkeypatch.setattr(Kernel, "trace", listing)
    x = torchlike.ones(3, 4, requires_grad=True)
    torchlike.where(x > 0, x, 0).cumsum(0)
    assert "select_n" in names and not names & {"jit", "pjit"}


def positive_definite(torch, x):
    return x @ x.T + torch.eye(len(x))


AT_ANY_SIZE = {
    "cumprod": lambda torch, x: (x * (x.abs() > 0.2)).cumprod(1),
    "prod": lambda torch, x: (x * (x.abs() > 0.1)).prod(1, keepdim=True) + x[:, 0].prod(),
    "logcumsumexp": lambda torch, x: (40 * x).logcumsumexp(1),
    "spectra": lambda torch, x: (
        torch.fft.irfft(torch.fft.rfft(x, norm="ortho").abs()) + torch.fft.ifft2(x, (4, 3)).real.sum()
    ),
    "shifts": lambda torch, x: torch.fft.fftshift(x) * torch.fft.ifftshift(x, 1) + x.roll(len(x) + 2),
    "pairs": lambda torch, x: torch.pdist(x).sum() + torch.corrcoef(x) + torch.pdist(x)[-2],
    "cholesky": lambda torch, x: torch.cholesky_solve(x, torch.linalg.cholesky(positive_definite(torch, x))),
    "solve": lambda torch, x: torch.linalg.solve(a := positive_definite(torch, x), x) + a.logdet(),
    "spectrum": lambda torch, x: torch.linalg.svdvals(x) + torch.linalg.eigvalsh(x @ x.T),
    "gamma": lambda torch, x: x.exp().lgamma() + x.exp().digamma(),
}


@pytest.mark.parametrize("name", AT_ANY_SIZE)
def test_ops_that_jax_ties_to_their_sizes_neither_trace_nor_compile(name, traces):
    def case(torch, rows, columns):
        x = torch.tensor(normal(rows, columns, dtype="float64"), requires_grad=True)
        result = AT_ANY_SIZE[name](torch, x)
        return result, torch.autograd.grad(result.sin().sum(), x)

    compiles = torchlike.stats()["compiles"]
    agree(case, 9, 26, tol=1e-7)
    traces.clear()
    agree(case, 11, 30, tol=1e-7)
    assert traces == []
    assert torchlike.stats()["compiles"] == compiles


def test_a_checkpoint_at_a_new_size_is_not_traced(traces):
    def case(torch, length):
        x, weight = (torch.tensor(normal(*shape), requires_grad=True) for shape in ((length, 6), (6, 6)))

        def block(x):
            return (0.5 * torch.nn.functional.linear(x, weight).tanh()[1:] + 2).softmax(1).square()

        result = torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)
        return result, torch.autograd.grad(result.sum(), [x, weight])

    agree(case, 9)
    traces.clear()
    agree(case, 13)
    assert traces == []


def per_sample(torch, batch, chunk=None):
    x, weight = (torch.tensor(normal(*shape), requires_grad=True) for shape in ((batch, 4), (3, 4)))

    def loss(weight, x, label):
        return torch.nn.functional.cross_entropy(weight @ x.tanh() + weight.detach()[:, 0], label)

    slopes = torch.vmap(torch.func.grad(loss), (None, 0, 0), chunk_size=chunk)(weight, x, torch.arange(batch) % 3)
    return slopes, torch.autograd.grad(slopes.square().sum(), [x, weight])


def test_vmap_over_a_new_batch_size_is_not_traced(traces):
    agree(per_sample, 9)
    traces.clear()
    agree(per_sample, 13)
    assert traces == []
    for batch, chunk in [(1, None), (4, None), (9, 4), (8, 4)]:
        agree(per_sample, batch, chunk)


def test_vmap_over_changing_batches_is_padded():
    before = torchlike.stats()["compiles"]
    with compiled():
        for batch in range(9, 15):
            agree(per_sample, batch)
    assert torchlike.stats()["compiles"] - before <= 4


def test_vmap_over_samples_of_changing_shape_warns_once(monkeypatch):
    monkeypatch.setattr(batching, "SHAPES_BEFORE_WARNING", 3)
    with pytest.warns(torchlike.RecompileWarning, match=f"`vmap` at {__file__}:.* each shape of its samples") as caught:
        for width in range(2, 7):
            torchlike.vmap(lambda x: x.asinh().amax())(torchlike.ones(2, width))
    assert len(caught) == 1


def test_a_tuple_repeated_by_a_size_pins_it(traces):
    def repeated(x: "Array") -> "Array":
        return sum((x[0],) * x.shape[0])

    assert [general(repeated)(np.ones(size, "float32")).item() for size in (2, 3)] == [2, 3]
    assert not any(variant.fact is None for variants in facts._variants.values() for variant in variants)


def test_second_derivatives_of_products_with_zeros():
    def case(torch):
        x = torch.tensor([2.0, 0.0, 3.0, 0.0, 0.5], requires_grad=True)
        (slope,) = torch.autograd.grad(x.cumprod(0).sum() + x.prod(), x, create_graph=True)
        return slope, torch.autograd.grad((slope * torch.arange(5)).sum(), x)

    agree(case)


def test_bits_do_not_depend_on_which_sizes_came_first(traces):
    sizes = [(batch, length) for batch in (1, 2, 6, 7) for length in (2, 6, 7)]
    seen = []
    for seed in range(2):
        forget()
        random.Random(seed).shuffle(sizes)
        seen.append({size: step(torchlike, *size) for size in sizes})
    assert seen[0] == seen[1]


def test_a_later_process_finds_the_scripts_on_disk(traces, tmp_path):
    vars(disk.cache)["folder"] = tmp_path
    first = step(torchlike, 3, 11)
    forget()
    traces.clear()
    assert step(torchlike, 3, 11) == first
    step(torchlike, 4, 13)
    assert traces == []


def general(function):
    made = op(expose="none", host=False)(function)
    made.label = f"tests.{function.__name__}"
    OPS.remove(made)
    return lambda *arrays: call(made, [on_device(torchlike.tensor(array)) for array in arrays])


def test_each_question_about_a_size_leaves_a_guard(traces):
    def choosy(x: "Array") -> "Array":
        rows, columns = x.shape
        scale = 2.0 if rows == columns else 3.0 if rows > 5 else 5.0 if not rows % 2 else 7.0
        return (x * scale + sum(range(columns)) + math.sqrt(columns))[: min(rows, 4)]

    for rows in (3, 4, 5, 6, 2, 9, 3):
        for columns in (3, 4, 9):
            x = normal(rows, columns)
            np.testing.assert_allclose(general(choosy)(x).numpy(), choosy(x), rtol=1e-6)
    assert not hasattr(jax.export.symbolic_shape("a")[0], "__index__")


def test_a_formula_that_comes_to_one_broadcasts(traces):
    def shifted(x: "Array", y: "Array") -> "Array":
        return xp.stack([x[1:] * 2 + xp.zeros_like(y), (xp.exp(x[1:]) + y) * 3, xp.broadcast_to(x[1:], y.shape)])

    for rows, others in [(2, 5), (4, 3), (2, 3), (3, 2), (2, 2)]:
        x, y = normal(rows, 4), normal(others, 4, seed=1)
        wanted = np.stack([x[1:] * 2 + 0 * y, (np.exp(x[1:]) + y) * 3, x[1:] + 0 * y])
        np.testing.assert_allclose(general(shifted)(x, y).numpy(), wanted, rtol=1e-5)


def test_an_op_that_looks_a_size_up_is_traced_at_each(traces):
    def tabled(x: "Array") -> "Array":
        return x * {3: 2.0}.get(x.shape[0], 5.0)

    assert [general(tabled)(np.ones(size, "float32")).sum().item() for size in (4, 3, 2)] == [20, 6, 10]


def test_tracing_or_compiling_at_each_size_warns_once(traces, monkeypatch):
    def keyed(x: "Array") -> "Array":
        return x * {3: 2.0}.get(x.shape[0], 5.0)

    monkeypatch.setattr(facts, "TRACES_BEFORE_WARNING", 4)
    monkeypatch.setattr(stepwise, "COMPILES_BEFORE_WARNING", 2)
    with pytest.warns(torchlike.RecompileWarning) as caught:
        for size in range(2, 9):
            general(keyed)(np.ones(size, "float32"))
        for size in range(2, 5):
            torchlike.geqrf(torchlike.eye(size))[0].tolist()
    traced, compiled = (str(one.message) for one in caught)
    assert f"An op at {__file__}:" in traced and "is traced again for each size" in traced
    assert f"at {__file__}:" in compiled and "since NumPy has no form of `geqrf`" in compiled


def test_a_kernel_with_no_sizes():
    def case(torch):
        whole, part = torch.ones(1, requires_grad=True), torch.ones((), requires_grad=True)
        torch.as_strided_scatter(whole * 2, part * 3, (), ()).sum().backward()
        return part.grad

    agree(case)


def test_errors_give_the_real_sizes():
    for size in (5, 6):
        torchlike.ones(size, 3, requires_grad=True) @ torchlike.ones(3, 2)
        both_raise(lambda torch, n=size: torch.ones(n, 3, requires_grad=True) @ torch.ones(4, 2), f"({size}x3 and 4x2)")
        with pytest.raises(IndexError, match=f"index 9 is out of bounds for dimension 0 with size {size}"):
            torchlike.ones(size)[on_device(torchlike.tensor([9]))].tolist()


def test_a_lowering_cannot_need_more_than_the_plain_form():
    def two_faced(x: "Array") -> "Array":
        return xp.sin(x) if on_cpu() else x * 2

    made = op(expose="none", host=False)(two_faced)
    made.label = "tests.two_faced"
    OPS.remove(made)
    call(made, [torchlike.ones(3, requires_grad=True)])
    rule = derivative.derivative(current.tape.steps[-1][0], (True,))
    with pytest.raises(AssertionError, match="needs more inputs"):
        rule.pullback((True,), False).trace()


def test_a_kernel_with_no_numpy_form_is_a_program_of_its_own():
    def case(torch):
        x = torch.tensor(normal(4, 4), requires_grad=True)
        loss = (x * torch.geqrf(x.detach() + 1)[0]).sum().tanh()
        return loss, torch.autograd.grad(loss, x)

    before = stats._counts["executions"]
    agree(case)
    assert stats._counts["executions"] > before


def test_a_script_pickles_after_it_has_run():
    result = torchlike.ones(3, requires_grad=True).softmax(0)
    form = host_form(current.tape.steps[-1][0])
    result.tolist()
    with np.errstate(all="ignore"):
        again = pickle.loads(pickle.dumps(form._script)).bind(3)
    np.testing.assert_allclose(again(np.ones(3, "float32"))[0], [1 / 3] * 3, rtol=1e-6)


def test_hints_answer_only_during_a_trace():
    scope = Hinted([4, 9, 4], [0, 1, 0])
    with scope.answering():
        assert scope.sizes[0] is scope.sizes[2] and scope.sizes[0] + 5 == scope.sizes[1]
    assert scope.sizes[0] != 4
    assert list(scope.guards) == ["s0 + 5 == s1"]


@pytest.mark.parametrize("seed", range(20))
def test_views_and_joins_have_pytorchs_gradients(seed):
    def case(torch):
        draw = random.Random(seed)
        leaf = torch.tensor(normal(4, 5, 6), requires_grad=True)
        x = leaf * 1
        moves = [
            lambda x: x.transpose(0, -1),
            lambda x: x[draw.randrange(x.shape[0]) :, ..., :: draw.randint(1, 2)],
            lambda x: x[:1].expand(3, *x.shape[1:]),
            lambda x: x.unfold(-1, min(2, x.shape[-1]), 1).flatten(-2),
            lambda x: torch.cat([x.chunk(2, dim := draw.randrange(-3, 3))[-1], x], dim),
            lambda x: torch.stack(x.unbind(draw.randrange(3))[::2], draw.randrange(-3, 3)),
            lambda x: (y := x.clone(), y[-1:, :, ::2].mul_(3))[0],
        ]
        for move in draw.choices(moves, k=5):
            x = move(x)
        (x * torch.tensor(normal(*x.shape, seed=1))).sum().backward()
        return x, leaf.grad

    agree(case)


def test_a_trace_keeps_no_tensor_alive(traces):
    gc.disable()
    try:
        tensor = torchlike.ones(2, 3, requires_grad=True) * 2
        held = weakref.ref(tensor)
        tensor.mean(1)
        del tensor
        assert "mean" in traces and held() is None
    finally:
        gc.enable()


def test_a_second_derivative_at_a_new_size_traces_nothing(traces):
    def inner_step(torch, rows):
        weight = torch.tensor(normal(7, 6), requires_grad=True)
        x = torch.tensor(normal(rows, 6))
        (slope,) = torch.autograd.grad(torch.nn.functional.linear(x, weight).tanh().sum(), weight, create_graph=True)
        slope.square().sum().backward()
        return weight.grad

    inner_step(torchlike, 9).tolist()
    traces.clear()
    inner_step(torchlike, 11).tolist()
    assert not traces
    agree(inner_step, 11, tol=1e-4)
