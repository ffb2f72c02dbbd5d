"""The short ways that common calls take: each gives PyTorch's answer, and is in fact taken."""

import functools
import operator
import os
import random
import sys
import threading

import numpy as np
import pytest
from oracle import agree, both_raise, compiled, integers, normal, on_device, raised

import torchlike as torch
from torchlike._engine.record import tape
from torchlike._ops.core import plan


def functions_called(action):
    """The names of the Python functions that a repeat of the action enters."""
    action()
    names = []
    outer = sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        action()
    finally:
        sys.setprofile(outer)
    return names


def random_subscript(rng, shape):
    items = [
        rng.choice([rng.randrange(-size, size), slice(None), slice(rng.randrange(size), None, rng.randint(1, 2))])
        for size in shape[: rng.randint(0, len(shape))]
    ]
    for extra in (None, Ellipsis):
        if rng.random() < 0.3:
            items.insert(rng.randint(0, len(items)), extra)
    return items


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int32", "float16"])
def test_edits_through_random_subscripts(dtype):
    def case(torch):
        rng, seen = random.Random(0), []
        x = torch.tensor(integers(3, 3, 3, low=1).astype(dtype))
        for _ in range(120):
            items = random_subscript(rng, x.shape)
            at = tuple(torch.tensor(item) if type(item) is int and rng.random() < 0.5 else item for item in items)
            edit = rng.choice([operator.iadd, operator.isub, operator.imul, operator.itruediv])
            other = rng.choice([2, 0.5, True, torch.ones_like(x[at]), torch.tensor(2), x[at]])
            try:
                x[at] = edit(x[at], other)
                seen.append((x.clone(), x._version))
            except RuntimeError:
                seen.append("refused")
            x.nan_to_num_().clamp_(-9, 9)
        return seen

    agree(case)


def test_counting_into_a_matrix_applies_no_op():
    counts, i, j = torch.zeros(3, 3), torch.tensor(1), on_device(torch.tensor(2))

    def count():
        counts[i, j] += 1

    called = functions_called(count)
    assert not {"call", "record", "_parse", "fetch"} & set(called)
    assert counts[1, 2] == counts.sum() == 2


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int64", "bool", "bfloat16"])
def test_writes_through_index_tensors(accumulate, dtype):
    def case(torch):
        rng, seen, kind = random.Random(2), [], getattr(torch, dtype)
        for _ in range(40):
            x = torch.tensor(integers(5, 4, 3)).to(kind)
            target = rng.choice([x, x[1:], x.transpose(0, 1)])
            rows = rng.choice([torch.tensor([0, -1]), torch.tensor([[2], [1]]), torch.arange(len(target)) % 3 == 0])
            indices = rng.choice([(rows,), (rows, torch.tensor([1, 2])), (rows, torch.tensor([1, 2, 3]))])
            values = torch.full(rng.choice([(), (1,), (3,), (2, 3), (5,)]), 2).to(kind)
            refusal = raised(functools.partial(target.index_put_, indices, values, accumulate))
            seen.append((x, refusal or x._version))
        return seen

    agree(case)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("shape", [(4,), (4, 2)])
def test_a_bad_index_after_good_ones_writes_nothing(shape, accumulate):
    x = torch.zeros(shape)
    with pytest.raises(IndexError, match="index 4 is out of bounds for dimension 0 with size 4"):
        x.index_put_((torch.tensor([0] * 9000 + [4]),), torch.tensor(1.0), accumulate)
    assert not x.any() and x._version == 0


def test_a_write_to_some_rows_of_a_buffer_does_not_copy_it():
    buffer, rows = torch.zeros(100, 4), torch.tensor([3, 5])
    array = buffer._storage.array
    buffer[rows] = torch.ones(2, 4)
    buffer[rows] += 1
    assert buffer._storage.array is array and buffer.sum() == 16


@pytest.mark.parametrize("at", [slice(None), 0, [0]])
def test_a_direct_edit_passes_on_where_history_was_cut(at):
    total, term = torch.zeros(1), torch.ones(1, requires_grad=True).detach()
    total[at] += term[at]
    with pytest.raises(RuntimeError, match=r"detach\(\) at"):
        total.backward()


def test_a_mask_that_has_been_read_needs_no_more_runs():
    x = on_device(torch.arange(4.0))
    done = x > 1
    assert x[done].tolist() == [2, 3]
    kept = ~done
    assert not tape.current.tape.steps and x[kept].tolist() == [0, 1]
    twin = done.clone()
    done[0] = True
    assert (done.tolist(), twin.tolist()) == ([True, False, True, True], [False, False, True, True])


def test_picking_through_small_results_goes_on_without_the_tape():
    def suppress(torch, found):
        order, kept = found[:, 0].argsort(), []
        while len(order):
            kept.append(order[0].item())
            order = order[1:][(found[order[1:], 1] - found[kept[-1], 1]).abs() > 0.3]
        return kept

    def case(torch):
        with torch.no_grad():
            return suppress(torch, torch.nn.Linear(40, 2)(torch.randn(30, 40)))

    agree(case)
    assert functions_called(lambda: case(torch)).count("flush") == 1


def test_picking_leaves_history_tangents_and_weights_to_the_graph():
    def case(torch):
        weight, picks = torch.nn.Parameter(torch.tensor(normal(4))), torch.tensor([0, 2])
        hidden = weight * 2
        hidden.tolist()
        constant = hidden.detach()[picks]
        (hidden[picks] * constant + hidden[1:3]).sum().backward()
        _, tangent = torch.func.jvp(lambda x: (y := x * x)[y > 0.1], (weight.detach(),), (torch.ones(4),))
        return weight.grad, weight.grad[picks], tangent

    agree(case)
    weight = torch.nn.Parameter(torch.ones(4))
    (weight * 2).sum().backward()
    weight.grad.tolist()
    assert not any(x[[0, 2]]._storage.host for x in (weight.detach(), weight.grad))


def test_an_agents_step_runs_the_tape_once():
    def step(torch, layer):
        choice = torch.distributions.Categorical(logits=layer(torch.randn(4)))
        action = choice.sample()
        return action.item(), choice.log_prob(action), choice.probs

    agree(lambda torch: [step(torch, torch.nn.Linear(4, 5)) for _ in range(20)])
    layer = torch.nn.Linear(4, 5)
    assert functions_called(lambda: step(torch, layer)).count("flush") == 1


def test_an_edit_where_the_data_lies_does_not_reach_recorded_work():
    x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    before = weight + x
    x += 1
    x[0] *= 5
    assert before.tolist() == [2, 2, 2]
    assert x.tolist() == [10, 2, 2]


def test_an_edit_where_the_data_lies_is_seen_by_numpy_and_by_backward():
    array = np.ones(3, np.float32)
    torch.from_numpy(array).mul_(3)
    assert array.tolist() == [3, 3, 3]

    def case(torch):
        x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
        loss = (weight * x).sum()
        x += 1
        x += 1
        loss.backward()

    both_raise(case, "modified by an inplace operation")


def test_an_edit_where_the_data_lies_is_undone_after_a_bad_index():
    counts, table = torch.zeros(2), torch.ones(2, requires_grad=True)
    picked = table[on_device(torch.tensor([5]))]
    with pytest.raises(IndexError):
        counts[[2]] = 1
    counts[0] += 1
    counts += 1
    with pytest.raises(IndexError):
        picked.tolist()
    assert counts.tolist() == [0, 0]


@pytest.mark.filterwarnings("error")
def test_host_arithmetic_neither_warns_nor_minds_numpys_error_state():
    def case(torch):
        x = torch.tensor([0.0, 1.0, 3e38])
        with np.errstate(all="raise"):
            seen = [x / 0, x.log(), x.clone().div_(0), x.clone().mul_(3e38), x.clone().true_divide_(0)]
            return [*seen, torch.tensor([1e300]), np.geterr()]

    agree(case)


def test_assigning_a_view_to_itself_keeps_the_refusals():
    def inference(torch):
        with torch.inference_mode():
            x = torch.zeros(2, 2)
        x[0] = x[0]

    def leaf(torch):
        x = torch.zeros(2, 2, requires_grad=True)
        x[0] = x[0]

    both_raise(inference, "inference tensor")
    both_raise(leaf, "leaf Variable")


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize("bad", [-6, -1, 4, 5])
@pytest.mark.parametrize("tracked", [False, True])
def test_indices_at_the_edges(size, bad, tracked):
    def case(torch):
        x, index = torch.tensor(normal(4, 5), requires_grad=tracked), torch.tensor([0] * size + [bad])
        uses = [
            lambda: x[index],
            lambda: x[:, index],
            lambda: x[index % 4, index],
            lambda: x.gather(0, index[:, None]),
            lambda: x.gather(-1, index[None]),
            lambda: x.index_select(1, index),
        ]
        return [raised(use) or use() for use in uses]

    agree(case)


def test_a_negative_index_of_a_narrow_type_is_not_taken_for_a_large_one():
    labels = torch.full((100,), -3, dtype=torch.int8)
    assert not plan._are_indices(labels.numpy(), 1000)
    assert plan._are_indices(labels.abs().numpy(), 1000)


def test_picking_from_host_data_applies_no_op_and_makes_a_copy():
    x, index = torch.zeros(4, 5), torch.tensor([0, 3])
    mask = index > 0
    assert "call" not in functions_called(lambda: (x[:, index].add_(1), x[index, index], x[:2][mask, None]))
    assert not x.any()


def test_indices_that_are_plainly_in_range_build_no_conditions():
    x, index = torch.zeros(4, 5, requires_grad=True), torch.tensor([0, 3])
    assert "_conditions" not in functions_called(lambda: (x[:, index], x[index, index], x.index_select(1, index)))


def test_a_small_result_is_fetched_once_and_cannot_be_written_through_its_copy():
    with compiled():
        x = on_device(torch.arange(4.0)) * 2
        assert "fetch" not in functions_called(lambda: [element.item() for element in x])
        twin = x.clone()
        x.numpy()[0] = 7
    assert (x.tolist(), twin.tolist()) == ([7, 2, 4, 6], [0, 2, 4, 6])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_draws_in_any_order(dtype):
    def case(torch):
        rng, kind = random.Random(1), getattr(torch, dtype)
        draws = [torch.randn, torch.rand, lambda size, dtype: torch.empty(size, dtype=dtype).normal_(2, 3)]
        return [rng.choice(draws)(rng.choice([0, 1, 2, 3, 7, 8, 15, 16, 17, 48]), dtype=kind) for _ in range(80)]

    agree(case)


@pytest.mark.parametrize("size", [0, 1, 2, 256, 257])
def test_permutations_short_and_long(size):
    agree(lambda torch: [torch.randperm(size), torch.rand(1)])


@pytest.mark.parametrize("weights", [[1, float("nan")], [float("nan"), 1], [1, -1, 3], [1, float("inf")], [0, 0]])
def test_a_few_bad_weights_are_refused(weights):
    both_raise(lambda torch: torch.multinomial(torch.tensor([[1.0] * len(weights), weights]), 1), "probabilit")


def test_checking_a_small_distribution_records_nothing():
    loc, scale, value = (on_device(torch.ones(3)) for _ in range(3))
    called = functions_called(lambda: torch.distributions.Normal(loc, scale)._validate_sample(value))
    assert "call" not in called


def test_gradients_are_summed_without_tensors():
    def case(torch):
        weight = torch.tensor(normal(3), requires_grad=True)
        (weight.sin() * weight.cos() + weight).sum().backward()
        return weight.grad

    agree(case)
    weight = torch.ones(3, requires_grad=True)
    loss = (weight.sin() * weight.cos()).sum()

    def backward():
        weight.grad = None
        loss.backward(retain_graph=True)

    assert "call" not in functions_called(backward)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_frees_the_lock_of_another_threads_tape():
    other, held, done = tape.Tape(), threading.Event(), threading.Event()

    def hold():
        with other.lock:
            held.set()
            done.wait()

    thread = threading.Thread(target=hold)
    thread.start()
    held.wait()
    if not (child := os.fork()):
        os._exit(0 if other.lock.acquire(blocking=False) else 1)
    done.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_weight_that_an_agent_reads_is_fetched_once_and_still_updated_in_its_own_memory(monkeypatch):
    layer, fetched, fetch = torch.nn.Linear(128, 128, bias=False), [], tape.execute.contents
    optimizer, addresses = torch.optim.SGD(layer.parameters(), 0.5), set()
    monkeypatch.setattr(tape.execute, "contents", lambda cell: fetched.append(cell.aval.size) or fetch(cell))
    for _ in range(4):
        with compiled():
            optimizer.zero_grad()
            layer(torch.ones(1, 128)).sum().backward()
            optimizer.step()
            torch.cpu.synchronize()
        fetched.clear()
        with torch.no_grad():
            moves = [layer(torch.ones(1, 128)).tolist() for _ in range(3)]
        assert fetched == [128 * 128]
        np.testing.assert_allclose(moves[2][0], np.sum(layer.weight.tolist(), 1), rtol=1e-5)
        addresses.add(layer.weight._storage.value.cell.data.unsafe_buffer_pointer())
    assert len(addresses) == 1
