"""A call that keeps coming takes a shortcut, and nothing can tell."""

import contextlib
import math
import random

import numpy as np
import pytest
from oracle import normal, on_device
from simulated import accelerators

import torchlike as torch
from torchlike._engine.policy import histories
from torchlike._engine.run import execute
from torchlike._ops.core.define import OPS
from torchlike._tensor import dispatch, shortcuts

F = torch.nn.functional
STATEMENTS = [
    "a + b", "a * k", "k - a", "a * 3", "a * 2**70", "torch.add(a, b, alpha=k)", "torch.add(a, b, alpha=1)", "a > k",
    "a.relu()", "a.sum(0)", "a.sum((0, -1), True)", "a.sum(0.0)", "a.mean()", "a.max(0).values", "a.argmax()",
    "a.clamp(min=k)", "a.clamp(-1, None)", "a.double()", "torch.where(a > k, a, b)", "a @ b.t()", "a.softmax(-1)",
    "F.linear(a, weight, bias)", "F.linear(a, frozen)", "F.layer_norm(a, (3,), bias)", "F.mse_loss(a, b)",
    "F.cross_entropy(a, labels)", "a.gather(0, labels[:, None] + 1)", "F.embedding(labels, weight)", "a.t()", "a[0]",
    "a[..., ::2]", "a.detach()", "a.clone().mul_(b)", "a.mul_(k)", "a.sum().item()", "a.tolist()", "a.sum().item()",
    "a.sum().backward(retain_graph=True)", "optimizer.step()",
]  # fmt: skip
MODES = [torch.enable_grad] * 3 + [torch.no_grad] * 3 + [torch.inference_mode, lambda: torch.autocast("cpu")]


@contextlib.contextmanager
def written_after(calls):
    """A block that starts with no shortcuts, and gives the list of the calls that take none."""
    general, slow = dispatch.plan_for, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortcuts, "CALLS_BEFORE_WRITING", calls)
        patch.setattr(dispatch, "plan_for", lambda op, arguments: slow.append(op.name) or general(op, arguments))
        for op in OPS:
            patch.setattr(op, "shortcuts", {})
        yield slow


def shown(x):
    """All about a tensor that can be seen without a read."""
    return x.shape, x.stride(), x.dtype, x.device, x._storage.host, type(x.grad_fn).__name__, list(x._cuts or ())


def run(seed, device, monkeypatch):
    """What each statement of a random program gave, the graphs that ran, and the bits that were left."""
    draw, seen, prepare = random.Random(seed), [], execute.prepare
    torch.cpu.synchronize()
    histories.restore()
    pool = [torch.tensor(normal(*shape, seed=at)) for at, shape in enumerate([(2, 3), (3,), (3, 3), ()] * 2)]
    pool = [x.to(device).requires_grad_(at < 3) if at % 3 else on_device(x) for at, x in enumerate(pool)]
    weight, bias, frozen = (torch.nn.Parameter(torch.tensor(normal(*x), device=device)) for x in [(3, 3), (3,), (3, 3)])
    names = {"torch": torch, "F": F, "weight": weight, "bias": bias, "frozen": frozen.requires_grad_(False)}
    names |= {"labels": torch.tensor([1, 0], device=device), "optimizer": torch.optim.SGD([weight, bias], 0.1)}
    with monkeypatch.context() as patch:
        patch.setattr(execute, "prepare", lambda graph, *rest: seen.append(graph.structure) or prepare(graph, *rest))
        for _ in range(150):
            names.update(a=draw.choice(pool[-12:]), b=draw.choice(pool), k=draw.uniform(-1, 1))
            try:
                with draw.choice(MODES)():
                    result = eval(draw.choice(STATEMENTS), names)
            except (RuntimeError, IndexError, TypeError, ValueError, OverflowError) as error:
                result = error
            if isinstance(result, torch.Tensor):
                pool.append(result)
            seen.append(shown(result) if isinstance(result, torch.Tensor) else repr(result))
    left = [weight, bias, *pool, *(x.grad for x in pool[:3] if x.grad is not None)]
    return seen, [bits_of(x) for x in left]


def bits_of(x):
    try:
        return x.detach().cpu().double().numpy().tobytes()
    except (RuntimeError, IndexError) as error:
        return type(error)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("seed", "device"), [*((seed, "cpu") for seed in range(12)), (0, "cuda")])
def test_random_programs_are_the_same_with_and_without(seed, device, monkeypatch):
    with accelerators() if device == "cuda" else contextlib.nullcontext():
        with written_after(math.inf) as all_calls:
            wanted = run(seed, device, monkeypatch)
        with written_after(1) as slow:
            assert run(seed, device, monkeypatch) == wanted
    assert len(slow) < 0.8 * len(all_calls)


def test_an_agent_takes_shortcuts_for_all_its_calls():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(4, 128), torch.nn.ReLU(), torch.nn.Linear(128, 2))
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    with written_after(2) as slow:
        for _ in range(4):
            slow.clear()
            with torch.no_grad():
                network(torch.as_tensor(normal(4))[None]).argmax(1).item()
            F.smooth_l1_loss(network(torch.ones(8, 4)), torch.zeros(8, 2)).backward()
            optimizer.step()
            optimizer.zero_grad()
    assert slow == []


def test_a_late_error_names_the_users_line():
    table, index = torch.ones(3, 2, requires_grad=True), on_device(torch.tensor([1]))
    with written_after(1) as slow:
        F.embedding(index, table).tolist()
        bad = on_device(torch.tensor([3]))
        slow.clear()
        with pytest.raises(IndexError, match=r"called at .*test_shortcuts.py"):
            F.embedding(bad, table).tolist()
    assert slow == []


def test_a_saved_leaf_is_an_operand_like_any_other():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t):
        y = (x * x).sum()
    with written_after(1):
        for _ in range(3):
            (y.grad_fn.next_functions[0][0]._saved_self * 2).sum().backward()
            with torch.no_grad():
                assert (y.grad_fn.next_functions[0][0]._saved_self * 2).tolist() == [2, 4]
    assert x.grad.tolist() == [6, 6]


@pytest.mark.parametrize("shapes", [((1, 1), (3, 1)), ((3, 1), (1, 1)), ((2, 1), (3, 1)), ((1, 2), (3, 2))])
def test_a_zero_times_an_infinite_weight_is_nan(shapes):
    for left, right in [(0.0, math.inf), (math.inf, 0.0)]:
        assert np.isnan(F.linear(torch.full(shapes[0], left), torch.full(shapes[1], right)).numpy()).all()
