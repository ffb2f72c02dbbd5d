"""Run each workload on PyTorch and on torchlike in turn, check that the losses agree, and print a table of timings.

torchlike runs twice: with an empty disk cache, and then with the cache that the first run left. `torch.compile` starts
with an empty cache too. Flags that this script does not know, such as --large or --device, go to every workload.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

WORKLOADS = Path(__file__).with_name("workloads")
JOBS = [
    "mlp_digits.py --steps 300",
    "rnn_cascade.py --steps 300",
    "rnn_cascade.py --steps 300 --cell gru",
    "rnn_cascade.py --steps 300 --cell lstm",
    "gan_digits.py --steps 300",
    "resnet_transfer.py --train head",
    "resnet_transfer.py --train layer4",
    "resnet_transfer.py --train all",
    "bert_unfreeze.py --train top2",
    "bert_unfreeze.py --fixed-length --train top2",
    "bert_unfreeze.py --fixed-length --train all",
    "gpt_lora.py",
]
# What goes before a workload's name, and after it.
SIDES = {
    "eager": ([], []),
    "compile": ([], ["--compile"]),
    "cold": (["-m", "torchlike"], []),
    "warm": (["-m", "torchlike"], []),
}
FIGURES = ("step_ms", "first_step_s", "wall_s", "peak_rss_mb")
COMPARED_LOSSES = 10
TOLERANCE = 1e-3
Results = dict[str, dict[str, float]]


def run(side: str, job: list[str], cache: str) -> dict[str, Any]:
    before, after = SIDES[side]
    command = [sys.executable, *before, str(WORKLOADS / job[0]), *job[1:], *after]
    settings = {**os.environ, "TORCHLIKE_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=settings)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def loss_gap(theirs: dict[str, Any], ours: dict[str, Any]) -> float:
    pairs = zip(theirs["losses"][:COMPARED_LOSSES], ours["losses"][:COMPARED_LOSSES], strict=True)
    return max(abs(got - want) / abs(want) for want, got in pairs)


def measure(job: list[str], sides: list[str], count: int) -> tuple[Results, float]:
    """The median of each figure on each side, and the largest gap between torchlike's losses and PyTorch's."""
    rounds = []
    for _ in range(count):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append({side: run(side, job, cache) for side in sides})
    medians = {side: {name: statistics.median(one[side][name] for one in rounds) for name in FIGURES} for side in sides}
    return medians, max(loss_gap(one["eager"], one[side]) for one in rounds for side in ("cold", "warm"))


def speed(results: Results) -> float:
    """torchlike's step time over eager PyTorch's."""
    return results["warm"]["step_ms"] / results["eager"]["step_ms"]


def row(job: str, results: Results, gap: float) -> str:
    def cell(figure: str, form: str, *sides: str) -> str:
        return " / ".join(format(results[side][figure], form) if side in results else "-" for side in sides)

    cells = [
        f"`{job}`",
        f"{gap:.0e}",
        cell("step_ms", ".3g", "eager", "compile", "warm"),
        f"{speed(results):.2f}",
        cell("first_step_s", ".1f", "compile", "cold", "warm"),
        cell("wall_s", ".0f", "eager", "cold", "warm"),
        cell("peak_rss_mb", ".0f", "eager", "warm"),
    ]
    return f"| {' | '.join(cells)} |"


def draw(ratios: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.28 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    colors = ["tab:blue" if ratio < 1 else "tab:red" for ratio in ratios.values()]
    axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color=colors), fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("step time over eager PyTorch's (shorter is faster)")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="the jobs whose command line holds any of these words")
    parser.add_argument("--rounds", type=int, default=1, help="how many times to alternate; figures are medians")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes the longest")
    parser.add_argument("--chart", type=Path, help="where to draw the ratios")
    args, flags = parser.parse_known_args()
    sides = [side for side in SIDES if side != "compile" or not args.no_compile]
    print(
        "| job | loss gap | step (ms): eager / compile / torchlike | ratio | first step (s): compile / cold / warm "
        "| whole run (s): eager / cold / warm | peak (MB): eager / warm |\n" + "|---" * 7 + "|"
    )
    ratios, gaps = {}, []
    for job in JOBS:
        if any(word in job for word in args.only):
            results, gap = measure([*job.split(), *flags], sides, args.rounds)
            ratios[job] = speed(results)
            gaps.append(gap)
            print(row(job, results, gap), flush=True)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios.values()):.2f}")
    if args.chart:
        draw(ratios, args.chart)
    if max(gaps) > TOLERANCE:
        sys.exit(f"Some losses differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
