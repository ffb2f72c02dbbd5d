"""`python -m torchlike`, in real processes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(*arguments, cwd=None):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment, timeout=300, check=False)


def script(folder, text):
    path = folder / "train.py"
    path.write_text(text)
    return path


def test_the_script_sees_torchlike_its_own_flags_and_its_neighbours(tmp_path):
    (tmp_path / "neighbour.py").write_text("import torch.nn.functional as F")
    path = script(
        tmp_path,
        "import pickle, sys, neighbour, torch, torchlike\n"
        "from torch.utils.data import DataLoader\n"
        "class Net(torch.nn.Linear): pass\n"
        "pickle.loads(pickle.dumps(Net(1, 1)))\n"
        "print(__name__, torch is torchlike, neighbour.F is torchlike.nn.functional, torch.nn.__name__, sys.argv[1:])\n"
        "sys.exit(3)",
    )
    done = python("-m", "torchlike", path, "--help", "--exact-rng", "-m", "--", "a b")
    assert done.stdout == "__main__ True True torchlike.nn ['--help', '--exact-rng', '-m', '--', 'a b']\n", done.stderr
    assert done.returncode == 3


def test_a_module_can_be_run(tmp_path):
    script(tmp_path, "import sys, torch; print(torch.__name__, sys.argv[1:])")
    assert python("-m", "torchlike", "-m", "train", "-x", cwd=tmp_path).stdout == "torchlike ['-x']\n"


def test_errors_start_at_the_script_and_name_what_is_missing(tmp_path):
    done = python("-m", "torchlike", script(tmp_path, "import torch.absent"))
    assert done.returncode == 1
    assert done.stderr.splitlines()[1].endswith('train.py", line 1, in <module>')
    assert "No module named 'torch.absent': torchlike does not implement it" in done.stderr


def test_a_bad_index_that_was_never_read_still_fails_the_run(tmp_path):
    text = "import torch\nx = torch.nn.Linear(2, 2)(torch.ones(2))\nx[x.argmax().view(1) + 5]"
    done = python("-m", "torchlike", script(tmp_path, text))
    assert done.returncode == 1
    assert "IndexError" in done.stderr and "train.py:3" in done.stderr


@pytest.mark.parametrize(("arguments", "message"), [([], "name a script"), (["absent.py"], "can't open file")])
def test_usage_mistakes(arguments, message):
    done = python("-m", "torchlike", *arguments)
    assert done.returncode == 2 and message in done.stderr


def test_exact_rng_gives_pytorchs_losses_under_dropout(tmp_path):
    path = script(
        tmp_path,
        "import torch\n"
        "torch.manual_seed(1)\n"
        "model = torch.nn.Sequential(torch.nn.Linear(4, 20), torch.nn.Dropout(0.4), torch.nn.Linear(20, 1))\n"
        "optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []\n"
        "for _ in range(4):\n"
        "    loss = model(torch.randn(8, 4)).square().mean()\n"
        "    optimizer.zero_grad(); loss.backward(); optimizer.step(); losses.append(loss.item())\n"
        "print(losses)",
    )
    want, got = (json.loads(python(*launcher, path).stdout) for launcher in ([], ["-m", "torchlike", "--exact-rng"]))
    assert got == pytest.approx(want, rel=1e-4)


def test_the_demo_prints_pytorchs_accuracy():
    def results(*launcher):
        lines = python(*launcher, ROOT / "examples" / "digits_transfer.py", "--epochs", "3").stdout.splitlines()
        assert lines[-1] == "  frozen trunk unchanged: True"
        return [float(line.split()[-1].rstrip("%")) for line in lines if "accuracy" in line]

    got = results("-m", "torchlike")
    assert got == pytest.approx(results(), abs=1.2)
    assert min(got) > 85
