"""The first step of deep models and of optimizers over many tensors, from an empty cache, beside PyTorch's.

Usage: python compile_time.py [llama | layers | adamw]... Each figure is taken in a process of its own.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

STEPS = 6
LIBRARIES = {"PyTorch": [], "torchlike": ["-m", "torchlike"], "compiled": ["-m", "torchlike", "--executor", "compile"]}


def encoder(layers: str) -> Callable[[], float]:
    """A step of small transformer layers."""
    import torch

    model = torch.nn.Sequential(
        *[torch.nn.TransformerEncoderLayer(128, 4, 256, batch_first=True) for _ in range(int(layers))]
    )
    optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(4, 16, 128)

    def step() -> float:
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def adamw(shapes: str, clips: str) -> Callable[[], float]:
    """A step of AdamW over 5,000 small tensors, which have so many shapes among them."""
    import torch

    kinds = [at % int(shapes) for at in range(5000)]
    weights = [torch.nn.Parameter(torch.zeros(8 + kind % 70, 8 + kind // 70)) for kind in kinds]
    for weight in weights:
        weight.grad = torch.ones(weight.shape)
    optimizer = torch.optim.AdamW(weights)

    def step() -> float:
        if clips == "clipped":
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        return weights[-1].sum().item()

    return step


def timed(step: Callable[[], float]) -> dict[str, float]:
    """The figures that the workloads print."""
    seconds = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    return {"first_step_s": seconds[0], "step_ms": 1000 * min(seconds[1:]), "peak_rss_mb": peak}


def report(title: str, arguments: list[str], libraries: list[str]) -> dict[str, Any]:
    """Print a row for each library, and return the figures."""
    found = {}
    for library in libraries:
        command, empty = [sys.executable, *LIBRARIES[library], *arguments], {**os.environ, "TORCHLIKE_CACHE_DIR": ""}
        output = subprocess.run(command, env=empty, check=True, stdout=subprocess.PIPE, text=True).stdout
        found[library] = row = json.loads(output.splitlines()[-1])
        first, step, peak = row["first_step_s"], row["step_ms"], row["peak_rss_mb"]
        print(f"{title:40}{library:10} first step {first:6.2f} s, later {step:6.0f} ms, peak {peak:5} MB", flush=True)
    return found


def llama() -> None:
    script, compiling = str(Path(__file__).parent / "workloads" / "llm_lora.py"), []
    for layers in ("3", "30"):
        arguments = [script, "--tokens", "32", "--layers", layers, "--steps", str(STEPS)]
        row = report(f"llm_lora, {layers} layers", arguments, ["PyTorch", "compiled"])["compiled"]
        compiling.append(row["first_step_s"] - row["step_ms"] / 1000)
    print(f"30 layers compile in {compiling[1] / compiling[0]:.2f} times the time of 3. The target is at most 2.")


def layers() -> None:
    report("60 small transformer layers", [__file__, "--one", "encoder", "60"], list(LIBRARIES))


def many_tensors() -> None:
    for shapes, clips in [("1", "unclipped"), ("20", "clipped"), ("5000", "clipped")]:
        # A program has code for each shape, which takes minutes for 5,000.
        libraries = list(LIBRARIES)[: 2 if shapes == "5000" else 3]
        rows = report(f"AdamW, {shapes} shapes, {clips}", [__file__, "--one", "adamw", shapes, clips], libraries)
        ratio = rows["torchlike"]["first_step_s"] / rows["PyTorch"]["first_step_s"]
        print(f"The first step takes {ratio:.1f} times PyTorch's. The target is under 30, in under 1 GB.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        jobs: dict[str, Callable[..., Any]] = {"encoder": encoder, "adamw": adamw}
        print(json.dumps(timed(jobs[sys.argv[2]](*sys.argv[3:]))))
    else:
        parts = {"llama": llama, "layers": layers, "adamw": many_tensors}
        for name in sys.argv[1:] or parts:
            parts[name]()
