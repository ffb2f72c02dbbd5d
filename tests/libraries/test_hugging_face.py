"""Unmodified transformers, accelerate and peft, against the same code under PyTorch."""

import json
import os
import site
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
CASES = Path(__file__).with_name("hugging_face_cases.py")


def observe(library, suite, folder, cases, script=CASES):
    """Run the cases where one library cannot be found: PyTorch under torchlike, and torchvision under PyTorch.

    torchvision fails to import beside a build of PyTorch other than its own, and transformers then fails too.
    """
    hidden, launcher = (
        ("torchvision", []) if library == "torch" else ("torch", ["-m", "torchlike", "--executor", "compile"])
    )
    packages = folder / f"without-{hidden}"
    packages.mkdir()
    installed = {entry.name: entry for place in site.getsitepackages() for entry in Path(place).glob("*")}
    for name, entry in installed.items():
        if name.partition("-")[0] != hidden:
            (packages / name).symlink_to(entry)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(packages)])}
    command = [sys.executable, "-S", *launcher, script, suite, folder, *cases]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=3000, check=False)
    assert done.returncode == 0, done.stderr
    seen = json.loads((folder / library / "seen.json").read_text())
    assert seen and not (errors := [case["error"] for case in seen.values() if "error" in case]), "\n".join(errors)
    return seen


def compare(suite, folder, cases=()):
    ours, theirs = (observe(library, suite, folder, cases) for library in ("torchlike", "torch"))
    assert ours.keys() == theirs.keys()
    for case, got in ours.items():
        want = theirs[case]
        if case != "trainer":
            compiles, executions = got.pop("work")
            # T5 looks up its frozen embedding twice, which is taken for a loop of inference and cut.
            assert compiles == 0 and executions <= (2 if case == "t5" else 1), case
            np.testing.assert_allclose(want["reloaded"], got["logits"], rtol=0, atol=1e-3, err_msg=case)
            # The loss ignores a shift common to all logits, so Adam turns rounding into a drift in that direction.
            for seen in (got, want):
                seen["logits"] -= np.mean(seen["logits"], axis=1, keepdims=True)
        for name, values in got.items():
            np.testing.assert_allclose(values, want[name], rtol=0, atol=1e-3, err_msg=f"{case}: {name}")
        assert len(set(got["losses"])) > len(got["losses"]) // 2, f"{case} did not train"


def test_tiny_models_match_pytorch(tmp_path):
    compare("tiny", tmp_path)


def test_models_as_pure_functions_match_pytorch(tmp_path):
    script = CASES.with_name("pure_cases.py")
    ours, theirs = (observe(library, "tiny", tmp_path, (), script) for library in ("torchlike", "torch"))
    assert ours.keys() == theirs.keys()
    for case, got in ours.items():
        np.testing.assert_allclose(got, theirs[case], rtol=2e-3, atol=2e-5, err_msg=case)


def test_the_example_learns_a_text_file_and_names_a_wrong_encoding(tmp_path):
    text = "the film was a joy\r\na dull and tired story\r\n" * 8
    (tmp_path / "windows.txt").write_bytes(text.encode("utf-8-sig"))
    (tmp_path / "wide.txt").write_bytes(text.encode("utf-16"))
    script = f"""
import runpy, sys
from pathlib import Path
model = runpy.run_path({str(CASES)!r})["source"]("llama", "tiny", Path())
for name in ("windows", "wide"):
    sys.argv = ["", name + ".txt", "--out", name, "--model", str(model), "--steps", "20", "--tokens", "8"]
    runpy.run_path({str(ROOT / "examples/lora_on_text.py")!r}, run_name="__main__")
"""
    (tmp_path / "run.py").write_text(script)
    command, environment = [sys.executable, "-m", "torchlike", "run.py"], os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment, check=False)
    assert done.returncode == 2 and "wide.txt is not utf-8-sig text" in done.stderr, done.stderr
    losses = [float(line.split()[-1]) for line in done.stdout.splitlines() if line.startswith("step")]
    assert losses[-1] < losses[0] - 0.2 and (tmp_path / "windows/adapter_model.safetensors").exists()


@pytest.mark.pretrained
@pytest.mark.parametrize("case", ["bert", "distilbert", "gpt2", "t5", "vit", "llama", "lora", "trainer"])
def test_pretrained_models_match_pytorch(case, tmp_path, optimized):
    compare("pretrained", tmp_path, [case])
