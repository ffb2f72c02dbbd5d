"""Runs each file of plain PyTorch cases on PyTorch and under `python -m torchlike`, and compares what they saw."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_every_case_agrees_with_pytorch(optimized):
    environment = os.environ | {"PYTHONPATH": str(HERE.parent.parent)}
    command = [sys.executable, HERE / "compare.py", HERE / "cases"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=900, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
