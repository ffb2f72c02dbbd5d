"""`--profile`, in real processes."""

import re
import sys
from types import SimpleNamespace

import jax
import pytest
from engine.passes.padding_sweep import from_scratch
from oracle import on_device
from test_command_line import python, script

import torchlike as torch
from torchlike._diagnostics import profile
from torchlike._engine import stats

TRAINING = """\
import sys, time, torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(5):
    loss = model(torch.ones(2, 4)).square().mean()
    loss.item()
    optimizer.zero_grad(), loss.backward(), optimizer.step()
    model.weight.tolist()
for x in torch.utils.data.DataLoader(torch.ones(3, 4)):
    y = model(x).tanh()
time.sleep(0.5)
print(torch.stats()["executions"], torch.stats()["compiles"])
sys.exit(3)
"""


COMPILING = "Lines that caused compiling or loading"


def table(report, heading):
    return report.partition(heading)[2].partition("\n\n")[0]


def rows(report, heading):
    """The whole numbers of each row that counts something, by its line of the script."""
    found = re.findall(r"^([ \d]+) [\d.]+ s  train\.py:(\d+)  ", table(report, heading), re.MULTILINE)
    return {int(line): list(map(int, counts.split())) for counts, line in found if counts.strip(" 0")}


def test_time_is_split_up_and_reads_and_compiles_are_traced_to_their_lines(tmp_path):
    flags = "--profile", "--executor=compile"
    done = python("-m", "torchlike", *flags, script(tmp_path, TRAINING).name, cwd=tmp_path)
    assert done.returncode == 3, done.stderr
    runs, compiles = done.stdout.split()
    assert f"Programs: {compiles}. Runs: {runs}." in done.stderr
    assert rows(done.stderr, "Lines that ran programs") == {6: [5, 5], 8: [5, 5], 9: [3, 0]}
    made = rows(done.stderr, COMPILING)
    assert made.keys() == {6, 8, 9} and sum(count for (count,) in made.values()) == int(compiles)
    seconds = {name: float(value) for name, value in re.findall(r"^  (\w[\w ]+?) +([\d.]+) s +\d+%", done.stderr, re.M)}
    assert seconds["other Python"] >= 0.45
    assert seconds["compiling"] + seconds["loading programs"] > 0
    assert {"recording", "running", "data work", "importing"} < seconds.keys()


@pytest.fixture
def ticking(monkeypatch):
    """A profile with no clock, on which each sample that the test takes lasts a second."""
    made, seconds = profile.Profile(), iter(range(1, 10**6))
    made._last_sample = 0
    monkeypatch.setattr(profile, "time", SimpleNamespace(perf_counter=lambda: next(seconds)))
    monkeypatch.setattr(stats, "observers", [made._count])
    return made


def test_the_rows_add_up_however_many_lines_trace(ticking, tmp_path):
    trace = stats.activity(stats.COMPILING)(eval("lambda: ticking._sample(0, sys._getframe())", globals() | locals()))
    exec(compile("trace()\n" * 50, str(tmp_path / "train.py"), "exec"))
    del stats.ACTIVITIES[trace.__code__]
    *lines, rest, total = table("\n".join(ticking._report()), COMPILING).splitlines()[2:]
    assert [line.split()[:2] for line in lines] == [["0", "1.00"]] * 24 and all("train.py:" in line for line in lines)
    assert rest.endswith(" 26.00 s  26 other lines") and total.endswith(" 50.00 s  in all")


def test_what_jax_traces_counts_as_compiling_but_for_what_is_imported_meanwhile(ticking, tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text("import sys\nsys.sample(0, sys._getframe())")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "sample", ticking._sample, raising=False)
    jax.make_jaxpr(lambda: [sys.sample(0, sys._getframe()), __import__("slow_to_import")] and 1)()
    del sys.modules["slow_to_import"]
    report = "\n".join(ticking._report())
    assert re.search(r"importing +1.00 s", report) and report.endswith(" 1.00 s  in all")


def test_each_program_is_put_down_to_what_made_it_new(ticking, tmp_path, monkeypatch):
    source = """\
for size, kind, more in ((37, "float", 0), (41, "float", 0), (41, "double", 0), (41, "double", 1)):
    x = on_device(torch.ones(size, 19, dtype=getattr(torch, kind))).sinh()
    x = x.cosh() if more else x
    x.sum().item()
"""
    monkeypatch.chdir(tmp_path)
    with from_scratch():
        torch.set_padding(False)
        exec(compile(source, str(tmp_path / "train.py"), "exec"), {"torch": torch, "on_device": on_device})
    report = "\n".join(ticking._report())
    assert rows(report, COMPILING) == {4: [4]}
    assert re.findall(r"^ {20} +1 +0.00 s  (.*)", report, re.MULTILINE) == [
        "the first program at this line",
        "new sizes, first in `sinh` at train.py:2",
        "another dtype, first in `sinh` at train.py:2",
        "other ops, from `cosh` at train.py:3",
    ]


def test_a_script_that_fails_is_profiled_and_keeps_its_error(tmp_path):
    done = python("-m", "torchlike", "--profile", script(tmp_path, "raise KeyError('mine')"))
    assert done.returncode == 1
    assert "Programs: 0. Runs: 0." in done.stderr and done.stderr.endswith("KeyError: 'mine'\n")


LARGE = """\
import torch, torch.nn.functional as F
x, words, labels = torch.ones(1024, 2), torch.ones(4096, 2, requires_grad=True), torch.zeros(1024).long()
F.cross_entropy(F.linear(x, words), labels).item()
F.cross_entropy(F.linear(x, words).cumsum(1), labels).item()
for shape in ((8, 512, 2), (128, 128, 2)):
    F.scaled_dot_product_attention(*[torch.ones(shape)] * 3).sum().item()
layer = torch.nn.MultiheadAttention(8, 8)
layer(*[torch.ones(512, 1, 8)] * 3)[1].sum().item()
"""


def test_rewrites_are_listed_and_a_large_op_that_got_none_is_told_why(tmp_path):
    done = python("-m", "torchlike", "--profile", "--executor=compile", script(tmp_path, LARGE).name, cwd=tmp_path)
    table = done.stderr.partition("Rewrites, and large ops that got none.")[2]
    for row in (
        r"`cross_entropy` at train.py:3 ran in tiles",
        r"`cross_entropy` at train.py:\d took .* whole: `cumsum` at train.py:4 needs the logits whole",
        r"train.py:6: .*\[8, 512, 512\] ran in blocks",
        r"train.py:6: .*\[128, 128, 128\] held them whole: blocks save little",
        r"train.py:8: .* its weights were used",
    ):
        assert re.search(row, table), done.stderr
