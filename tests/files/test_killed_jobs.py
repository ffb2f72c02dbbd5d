"""Jobs in processes of their own: killed with SIGKILL, and moved to other devices."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ENVIRONMENT = os.environ | {"PYTHONPATH": str(HERE.parent.parent), "JAX_PLATFORMS": "cpu"}


def output_of(script, *arguments):
    command = [sys.executable, HERE / script, *arguments]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            output, _ = process.communicate(timeout=600)
        finally:
            # The script's own children, if it hangs.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0
    return output


def test_a_job_that_is_killed_again_and_again_ends_bit_identical(tmp_path):
    report = json.loads(output_of("killed_job.py", tmp_path, "2", "0"))
    assert report["identical"] and report["kills"] >= 4 and report["mid_save"] >= 2
    assert [len(list((tmp_path / "killed").glob(kind))) for kind in ("checkpoint-*", "frozen-*")] == [2, 1]


def test_a_job_moves_between_device_counts(tmp_path):
    output_of("moved_job.py", tmp_path)
    first, same, eight, one = (
        json.loads((tmp_path / f"{n}.json").read_text()) for n in ("first", "same", "eight", "one")
    )
    assert same["losses"] == first["losses"]
    assert eight["losses"] == pytest.approx(first["losses"], abs=1e-6)
    assert one["losses"] == pytest.approx(first["losses"], abs=1e-6)
    assert (same["shares"], eight["shares"]) == ([2] * 3, [8] * 3)
    assert len(list((tmp_path / "job").glob("*/manifest.json"))) == 4
    assert len(list((tmp_path / "job").glob("frozen-*"))) == 1
