"""A graph is compiled when that will pay, and runs in NumPy until then."""

import random
import warnings

import pytest
from oracle import agree, compiled, normal
from simulated import accelerators

import torchlike as torch
from torchlike import nn
from torchlike._engine import stats
from torchlike._engine.compile import cache
from torchlike._engine.passes import residuals
from torchlike._engine.policy import executors, histories
from torchlike._engine.run import execute


class Job:
    def __init__(self, width=32):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(8, width), nn.Tanh(), nn.Linear(width, 1))
        self.optimizer = torch.optim.Adam(self.model.parameters())

    def step(self, rows=16):
        """The loss, and whether a program computed it."""
        before = stats._counts["executions"]
        loss = self.model(torch.tensor(normal(rows, 8))).square().mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item(), stats._counts["executions"] > before


@pytest.fixture
def cheap_compiles(monkeypatch):
    """A step of `Job` earns its program within a few dozen runs."""
    monkeypatch.setattr(executors, "_COMPILE", 40_000.0)
    monkeypatch.setattr(executors, "_LINE", 0.0)
    monkeypatch.setattr(executors, "_START", 0.0)
    cache._entries.clear()
    yield
    cache._entries.clear()


def test_a_step_that_repeats_is_compiled_once_it_has_paid():
    job = Job(4096)
    ways = [job.step(64)[1] for _ in range(100)]
    assert not ways[0] and ways[-1] and ways == sorted(ways)


def test_graphs_that_never_repeat_compile_nothing_and_do_not_warn():
    def trees(torch):
        draw, join = random.Random(0), torch.nn.Linear(8, 4)
        optimizer = torch.optim.Adam(join.parameters())

        def encode(leaves):
            left = draw.randrange(leaves)
            return join(torch.cat([encode(left), encode(leaves - left)])).tanh() if left else torch.ones(4)

        for _ in range(40):
            optimizer.zero_grad()
            join(torch.cat([encode(draw.randint(5, 25)), encode(9)])).sum().backward()
            optimizer.step()
        return join.weight

    before = torch.stats()["compiles"]
    agree(trees, tol=1e-4)
    with warnings.catch_warnings(action="error"):
        trees(torch).tolist()
    assert torch.stats()["compiles"] == before


def test_changing_sizes_earn_a_padded_program_and_no_exact_one(cheap_compiles, monkeypatch):
    monkeypatch.setattr(executors, "_PADDING", 1)
    job, draw, before = Job(), random.Random(0), torch.stats()["compiles"]
    ways = [job.step(draw.randint(17, 32))[1] for _ in range(200)]
    assert not ways[0] and all(ways[-20:])
    assert torch.stats()["compiles"] - before == 1


def test_a_second_padded_program_has_to_be_earned_too(cheap_compiles, monkeypatch):
    monkeypatch.setattr(executors, "_PADDING", 0)
    monkeypatch.setattr(executors.Costs, "patience", 4.0)
    job, before = Job(), torch.stats()["compiles"]

    def ways(sizes):
        return [job.step(rows)[1] for rows in sizes], torch.stats()["compiles"] - before

    assert ways([37, 33, 60, 34]) == ([False, False, False, True], 1)
    assert ways([35, 36, 45, 62]) == ([True] * 4, 1)
    assert ways([70, 71]) == ([False] * 2, 1)
    assert ways([72, 73]) == ([True] * 2, 2)


def test_sizes_that_cannot_be_padded_stay_in_numpy(cheap_compiles, monkeypatch):
    monkeypatch.setattr(executors, "_PADDING", 1)
    torch.set_padding(False)
    job = Job()
    assert not any(job.step(rows)[1] for rows in range(2, 150))


@pytest.mark.parametrize("sizes", [(5, 9), (5, 9, 13)])
def test_a_few_sizes_that_take_turns_each_earn_a_program(cheap_compiles, monkeypatch, sizes):
    monkeypatch.setattr(executors, "_PADDING", 0)
    torch.set_padding(len(sizes) == 2)
    job = Job()
    assert all([job.step(rows)[1] for rows in sizes * 80][-9:])


def test_a_step_that_comes_back_by_chance_is_not_compiled():
    costs = executors.Costs(saving=10_000.0, price=500_000.0, trains=True, alone=())

    def verdict(name):
        return executors.appraise(name, lambda: name, costs)

    assert [verdict(name) for name in "abcdefa"] == [executors.Verdict.INTERPRETER] * 7
    assert verdict("a") is executors.Verdict.PROGRAM


def verdicts(costs, names, family=None):
    return [executors.appraise(name, lambda: family or name, costs).name for name in names]  # noqa: B023


def test_a_size_that_comes_twice_among_others_is_not_compiled():
    costs = executors.Costs(saving=10_000.0, price=500_000.0, trains=True, alone=())
    assert set(verdicts(costs, "abbcbb", "sizes")) == {"INTERPRETER"}


def test_an_evaluation_is_compiled_once_it_has_lost_half_the_price():
    costs = executors.Costs(saving=50_000.0, price=2_000_000.0, trains=False, alone=())
    assert verdicts(costs, "e" * 30).index("PROGRAM") == 19


def test_a_rare_step_is_not_compiled_at_its_first_return():
    costs = executors.Costs(saving=100_000.0, price=1_500_000.0, trains=True, alone=())
    for turn in range(3):
        (verdict,) = verdicts(costs, "r")
        assert verdict == ("PROGRAM" if turn == 2 else "INTERPRETER")
        verdicts(costs._replace(saving=1.0), "u" * 10)


@pytest.mark.parametrize("way", ["dropped", "held", "held by a view"])
def test_a_graph_that_writes_much_is_compiled_at_once_only_if_it_holds_much(monkeypatch, way):
    x, kept = torch.ones(1 << 17, requires_grad=True), []
    monkeypatch.setattr(executors, "MAX_WRITTEN_BYTES", 8 * x.nbytes)
    monkeypatch.setattr(executors, "MAX_HELD_BYTES", 4 * x.nbytes)
    y, before = x.tanh().detach(), stats._counts["executions"]
    for _ in range(12):
        y = y.sin()
        kept.append(y.sum() if way == "dropped" else y if way == "held" else y[:2])
    if way == "held by a view":
        kept = [torch.cat(kept)]
    del y
    sum(part.sum() for part in kept).item()
    assert (stats._counts["executions"] > before) == (way != "dropped")


def test_a_forward_pass_that_is_read_before_backward_counts_as_training():
    costs = executors.Costs(saving=10_000.0, price=900_000.0, trains=False, alone=())
    for name, has_history, wanted in [("step", True, "PROGRAM"), ("evaluation", False, "INTERPRETER")]:
        found = [executors.appraise(name, name.upper, costs, has_history).name for _ in range(2)]
        assert found == ["INTERPRETER", wanted]


def test_a_step_is_not_compiled_first_in_pieces_and_then_whole():
    costs = executors.Costs(saving=10_000.0, price=900_000.0, trains=True, alone=("attention",))
    assert verdicts(costs, "s") == ["PROGRAM"]
    assert verdicts(costs._replace(trains=False), "l") == ["INTERPRETER"]


def test_an_agent_reads_its_small_network_without_the_tape():
    def acts(torch):
        net = torch.nn.Sequential(torch.nn.Linear(4, 128), torch.nn.LayerNorm(128), torch.nn.Linear(128, 3))
        optimizer, seen = torch.optim.SGD(net.parameters(), 0.1), []
        for _ in range(3):
            net(torch.randn(8, 4)).square().mean().backward()
            optimizer.step()
            for _ in range(4):
                with torch.no_grad():
                    seen.append(net(torch.randn(1, 4)))
                    assert torch.__name__ == "torch" or seen[-1]._storage.host
        return seen

    agree(acts, tol=1e-5)


def test_a_small_decoder_leaves_the_tape_after_its_prompt():
    def decodes(torch):
        cell, mix = torch.nn.GRUCell(64, 64), torch.nn.Linear(64, 64)
        with torch.no_grad():
            state, cache, seen = torch.randn(1, 64), mix(torch.randn(1, 40, 64)), []
            cache.sum().item()
            for _ in range(4):
                cache = torch.cat([cache, mix(state)[None]], 1)
                looked_up = torch.nn.functional.scaled_dot_product_attention(state[None], cache, cache)
                seen.append(state := cell(looked_up[0], state))
                assert torch.__name__ == "torch" or state._storage.host
        return seen

    agree(decodes, tol=1e-5)


def test_a_large_batch_or_layer_or_a_pending_weight_is_recorded():
    small, large = nn.Linear(4, 8), nn.Linear(4, 1 << 17)
    with torch.no_grad():
        assert not small(torch.ones(300, 4))._storage.host
        assert not large(torch.ones(1, 4))._storage.host
        small.weight.mul_(2)
        assert not small(torch.ones(1, 4))._storage.host


def test_a_job_resumes_to_the_same_bits_across_the_switch(cheap_compiles):
    def run(job, steps):
        return [job.step() for _ in range(steps)]

    whole = run(Job(), 40)
    switch = [way for _, way in whole].index(True)
    assert switch > 2
    histories.restore()
    job = Job()
    first, state = run(job, switch - 1), histories.saved()
    histories.restore()
    run(Job(), 7)
    cache._entries.clear()
    histories.restore(state)
    assert first + run(job, 41 - switch) == whole


def test_a_graph_with_a_huge_array_is_compiled_at_once(monkeypatch):
    monkeypatch.setattr(executors, "MAX_ARRAY_BYTES", 4 * 32 * 19 - 1)
    assert Job().step(19)[1] and not Job().step(18)[1]


def test_sizes_just_small_enough_to_interpret_share_the_program_of_larger_ones(monkeypatch):
    monkeypatch.setattr(executors, "MAX_ARRAY_BYTES", 4 * 256 * 30)
    job, before = Job(256), torch.stats()["compiles"]
    ways = [job.step(rows)[1] for rows in (26, 27, 32, 28, 29, 31, 25, 30)]
    assert not ways[1] and all(ways[5:]) and torch.stats()["compiles"] - before <= 2


def test_a_few_tokens_of_a_large_vocabulary_compile_nothing(monkeypatch):
    monkeypatch.setattr(executors, "MAX_ARRAY_BYTES", 1 << 20)
    table, before = nn.Embedding(5000, 64), torch.stats()["compiles"]
    tokens = [1, 2]
    with torch.no_grad():
        for _ in range(6):
            tokens.append((table(torch.tensor(tokens)).tanh() @ table.weight.T).log_softmax(1)[-1].argmax().item())
    hidden = torch.randn(3, 64, requires_grad=True)
    (hidden @ table.weight.detach().T).log_softmax(1).mean().backward()
    assert hidden.grad.isfinite().all()
    assert torch.stats()["compiles"] == before


def test_heavy_work_stays_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(executors, "own_target", lambda: "cuda")
    assert Job().step()[1]


def test_set_executor():
    torch.set_executor("compile")
    assert Job().step()[1]
    torch.set_executor("interpret")
    assert not Job().step()[1]
    with pytest.raises(ValueError, match="'auto', 'compile', 'interpret', not 'eager'"):
        torch.set_executor("eager")


@pytest.mark.parametrize("reads_first", [False, True])
def test_a_small_scan_is_not_repeated_within_a_program(monkeypatch, reads_first):
    texts, program_for = [], execute.program_for

    def watched(graph, *rest):
        texts.append((program := program_for(graph, *rest)).lower(graph, None, "cpu").as_text())
        return program

    def case(torch):
        layer = torch.nn.GRU(3, 4)
        loss = layer(torch.tensor(normal(9, 2, 3)))[0].square().sum()
        early = loss.item() if reads_first else None
        loss.backward()
        return early, [weight.grad for weight in layer.parameters()]

    monkeypatch.setattr(execute, "program_for", watched)
    monkeypatch.setattr(residuals, "STEADY_SIZES", 0)
    with compiled():
        agree(case)
        assert reads_first or texts[0].count("stablehlo.while") == 2
        texts.clear()
        torch.set_pass("residuals", False)
        agree(case)
        assert reads_first or texts[0].count("stablehlo.while") == 3


@pytest.mark.parametrize("look", [torch.median, lambda x: x.sort().values.sum(), lambda x: x.quantile(0.25)])
def test_a_large_sort_stays_in_numpy_where_it_is_faster(look):
    weight, before = torch.tensor(normal(1 << 19), requires_grad=True), stats._counts["executions"]
    results = {look(weight * 2).item() for _ in range(6)}
    assert len(results) == 1 and stats._counts["executions"] == before


def test_a_small_weight_that_numpy_updates_is_not_moved_for_each_program(monkeypatch):
    job = Job()
    monkeypatch.setattr(execute.jax, "device_put", lambda *given: pytest.fail("moved"))
    for _ in range(6):
        with compiled():
            job.model(torch.ones(8, 8)).sum().item()
        assert not job.step()[1]


def test_a_forward_pass_is_no_step_while_the_backward_passes_keep_changing(cheap_compiles):
    job, compiles = Job(256), torch.stats()["compiles"]
    for rows in range(2, 22):
        output = job.model(torch.tensor(normal(64, 8)))
        output.tolist()
        sum(output[:rows].unbind()).backward()
        job.model[0].weight.grad.tolist()
    assert torch.stats()["compiles"] == compiles


def looks(torch, turns):
    """Scores from a layer that is too large for the host, and the share of them above each of some limits."""
    torch.manual_seed(0)
    with torch.no_grad():
        scores = torch.nn.Linear(40, 50)(torch.tensor(normal(60, 40)))
    return [(scores > turn / turns).float().mean().item() for turn in range(turns)]


@pytest.fixture
def graphs(monkeypatch):
    """The graphs that the tape has run."""
    seen, prepare = [], execute.prepare
    monkeypatch.setattr(execute, "prepare", lambda graph, *rest: seen.append(graph) or prepare(graph, *rest))
    return seen


def test_a_script_that_keeps_reading_leaves_the_tape(graphs):
    agree(looks, 20)
    assert len(graphs) == executors.PICKING_AFTER


def test_a_training_step_ends_the_picking_and_a_checkpoint_keeps_it(graphs):
    looks(torch, 5)
    saved = histories.saved()
    Job().step()
    assert not executors.is_picking()
    histories.restore(saved)
    assert executors.is_picking()


def test_picking_leaves_weights_history_and_pending_work_on_the_tape():
    job = Job()
    job.step()
    result = job.model(torch.ones(3, 8))
    plain = result.detach() * 2
    plain.tolist()
    looks(torch, 5)
    assert (plain + 1)._storage.host
    with torch.no_grad():
        assert not (job.model[0].weight + 1)._storage.host
    assert not (plain + 1)._storage.host
    torch.cpu.synchronize()
    assert (result + 1).grad_fn is not None


def test_replicas_never_pick(graphs, monkeypatch):
    monkeypatch.setattr(executors.setting, "has_replicas", True)
    looks(torch, 8)
    assert len(graphs) == 8


def test_picking_leaves_a_cards_floats_on_the_card():
    with accelerators():
        x = torch.ones(3, device="cuda")
        for _ in range(executors.PICKING_AFTER):
            (x * 2).tolist()
        mask = torch.tensor([True, False], device="cuda")
        assert executors.is_picking() and mask._storage.host
        assert not mask.float()._storage.host
