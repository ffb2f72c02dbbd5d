"""Every choice that goes by history is the policy's, so a resumed job runs the programs that an unbroken one does."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from oracle import compiled, on_device

import torchlike as torch
from torchlike._engine.compile import cache, recompiles
from torchlike._engine.passes import pipeline
from torchlike._engine.passes.interface import Pass
from torchlike._engine.policy import histories, programs
from torchlike._engine.run import execute
from torchlike._engine.system import disk

HERE = Path(__file__).parent


def run_job(folder, cache_folder, *options):
    settings = {"PYTHONPATH": str(HERE.parents[2]), "TORCHLIKE_CACHE_DIR": str(cache_folder)}
    if "--shard" in options:
        settings |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, HERE / "changing_job.py", folder, *map(str, options)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings, timeout=600, check=False)
    assert done.returncode == (-signal.SIGKILL if "--die-after" in options else 0), done.stderr
    return json.loads(done.stdout)


def ways_in(log):
    return {way[0] for step in log.values() for way in step["ways"]}


def test_a_job_whose_graphs_keep_changing_is_killed_and_resumes_to_the_same_bits(tmp_path):
    warm, broken = tmp_path / "cache", tmp_path / "broken"
    unbroken = run_job(tmp_path / "unbroken", warm, "--steps", 14)
    # The stops come just before padding starts, and just before kernels start to run alone.
    parts = [run_job(broken, warm, "--die-after", 2), run_job(broken, warm, "--die-after", 8)]
    parts.append(run_job(broken, tmp_path / "cold", "--steps", 14))
    assert parts[0] | parts[1] | parts[2] == unbroken
    assert [ways_in(part) - {"exact", "spare"} for part in parts] == [set(), {"padded"}, {"padded", "stepwise"}]
    assert all("spare" in ways_in(part) for part in parts)


def test_a_sharded_job_resumes_to_the_same_layouts_and_bits(tmp_path):
    def run(name, *options):
        return run_job(tmp_path / name, tmp_path / "cache", "--shard", "fsdp", "--steps", 5, *options)

    unbroken, before, after = run("unbroken"), run("broken", "--die-after", 3), run("broken")
    assert before | after == unbroken
    assert ways_in(after) == {"exact", "spare", "padded"}


@pytest.fixture
def ways(monkeypatch):
    """The outputs of each program that is asked for, or None for a graph that runs a kernel at a time."""
    seen = []

    def watched(*given):
        program = cache.program_for(*given)
        seen.append(program and sorted(program.outputs))
        return program

    monkeypatch.setattr(execute, "program_for", watched)
    monkeypatch.setattr(recompiles, "note_miss", lambda *_: None)
    with compiled():
        yield seen


def wired(number, keep=False):
    """One of 16 graphs of the same kernels."""
    x, y = on_device(torch.ones(2)), on_device(torch.ones(2))
    for bit in range(4):
        x, y = (x + y, x) if number >> bit & 1 else (y + x, x)
    y = y if keep else None
    return x.tolist()


def test_choices_go_by_neither_the_line_nor_the_programs_in_memory(ways, monkeypatch):
    rng = random.Random(0)
    graphs = [(rng.randrange(16), rng.random() < 0.5) for _ in range(24)]
    for graph in graphs:
        assert wired(*graph) == [8, 8]
    want = ways.copy(), histories.saved()
    assert None in ways

    ways.clear()
    histories.restore()
    for at, graph in enumerate(graphs):
        histories.restore(histories.saved())
        if at % 8 == 7:
            monkeypatch.setattr(cache, "_entries", {})
        # Another line each time.
        exec(compile("\n" * at + "wired(*graph)", f"cell{at}", "exec"), {"wired": wired, "graph": graph})
    assert (ways, histories.saved()) == want


def test_a_long_round_of_graphs_is_compiled_once_it_has_come_twice_alike(ways):
    for number in [*range(11)] * 3:
        wired(number)
    assert [way is None for way in ways] == [False] * 7 + [True] * 4 + [False] * 7 + [True] * 4 + [False] * 11


def test_a_program_with_spare_outputs_is_made_again_as_it_was(ways, monkeypatch):
    wired(0, keep=True)
    monkeypatch.setattr(cache, "_entries", {})
    assert wired(0) == [8, 8]
    histories.restore()
    wired(0)
    assert ways == [[2, 3], [2, 3], [3]]


def test_a_pass_that_failed_stays_out_until_the_job_goes_back(ways, monkeypatch):
    calls = []

    def plan(graph):
        return SimpleNamespace(bind=lambda graph: calls.append("bind") or 1 / 0, give_up=calls.append)

    monkeypatch.setattr(cache, "_entries", {})
    pipeline.active.insert(0, Pass("broken", plan=plan))
    assert wired(0) == wired(0) == [8, 8]
    histories.restore(histories.saved())
    monkeypatch.setattr(cache, "_entries", {})
    wired(0)
    assert list(map(type, calls)) == [str, ZeroDivisionError]
    histories.restore()
    wired(0)
    assert len(calls) == 4


class Count(histories.History):
    runs = 0


@pytest.fixture
def counts(monkeypatch):
    monkeypatch.setattr(histories, "_topics", dict(histories._topics))
    return histories.Histories("counts", Count, limit=2)


def test_a_plan_keeps_a_history_that_checkpoints_store(ways, counts, monkeypatch, tmp_path):
    class Counting:
        def __init__(self, graph):
            self.name = histories.name_of(graph)

        def bind(self, graph):
            counts[self.name].runs += 1

    monkeypatch.setattr(cache, "_entries", {})
    pipeline.active.insert(0, Pass("counting", plan=Counting))
    checkpoints = torch.Checkpointer(tmp_path)
    for number in (0, 1, 0):
        wired(number)
    checkpoints.save()
    wired(2)
    assert [count.runs for count in counts.values()] == [2, 1]
    checkpoints.restore()
    assert [count.runs for count in counts.values()] == [1, 2]
    with pytest.raises(ValueError, match="histories of 'counts' already"):
        histories.Histories("counts", Count)


def test_histories_outlast_a_change_of_settings_but_not_of_release(counts, monkeypatch):
    counts["one"].runs = 3
    saved = histories.saved()
    monkeypatch.setattr(disk.cache, "settings", "others")
    histories.restore(saved)
    assert counts["one"].runs == 3
    monkeypatch.setattr(disk, "_SOURCE", "another")
    histories.restore(saved)
    assert counts.values() == []


def test_the_forms_of_a_structure_are_bounded(ways, monkeypatch):
    monkeypatch.setattr(programs, "MAX_FORMS", 1)
    for keep in (False, True, False):
        wired(0, keep)
    assert ways == [[3], [2, 3], [2, 3]]
