"""`--profile`, in real processes."""

import re

from test_command_line import python, script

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


def rows(report, heading):
    """The whole numbers of each row under a heading, by its line of the script."""
    table = report.partition(heading)[2].partition("\n\n")[0]
    found = re.findall(r"^([ \d]+) [\d.]+ s  train\.py:(\d+)  ", table, re.MULTILINE)
    return {int(line): list(map(int, counts.split())) for counts, line in found}


def test_time_is_split_up_and_reads_and_compiles_are_traced_to_their_lines(tmp_path):
    done = python("-m", "torchlike", "--profile", script(tmp_path, TRAINING).name, cwd=tmp_path)
    assert done.returncode == 3, done.stderr
    runs, compiles = done.stdout.split()
    assert f"Programs: {compiles}. Runs: {runs}." in done.stderr
    assert rows(done.stderr, "Lines that ran programs") == {6: [5, 5], 8: [5, 5], 9: [3, 0]}
    assert rows(done.stderr, "Lines that needed new programs") == {6: [1], 8: [2], 9: [1]}
    seconds = {name: float(value) for name, value in re.findall(r"^  (\w[\w ]+?) +([\d.]+) s +\d+%", done.stderr, re.M)}
    assert seconds["other Python"] >= 0.45
    assert seconds["compiling"] + seconds["loading programs"] > 0
    assert {"recording", "running", "data work", "importing"} < seconds.keys()


def test_a_script_that_fails_is_profiled_and_keeps_its_error(tmp_path):
    done = python("-m", "torchlike", "--profile", script(tmp_path, "raise KeyError('mine')"))
    assert done.returncode == 1
    assert "Programs: 0. Runs: 0." in done.stderr and done.stderr.endswith("KeyError: 'mine'\n")
