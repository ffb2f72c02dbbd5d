"""Run each workload on PyTorch and on torchlike in turn, check that the losses agree, and print a table of timings.

Usage: compare.py [--rounds N] [WORD ...], where the words choose the jobs whose command line holds any of them.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

WORKLOADS = Path(__file__).with_name("workloads")
JOBS = [
    "mlp_digits.py --steps 300",
    "rnn_cascade.py --steps 100",
    "rnn_cascade.py --steps 100 --cell gru",
    "rnn_cascade.py --steps 100 --cell lstm",
    "gan_digits.py --steps 100",
    "resnet_transfer.py --train head",
    "resnet_transfer.py --train layer4",
    "resnet_transfer.py --train all",
    "bert_unfreeze.py --train top2",
    "bert_unfreeze.py --fixed-length --train top2",
    "bert_unfreeze.py --fixed-length --train all",
    "gpt_lora.py",
]
COMPARED_LOSSES = 10
TOLERANCE = 1e-3


def run(launcher: list[str], job: str) -> dict[str, Any]:
    script, *flags = job.split()
    command = [sys.executable, *launcher, str(WORKLOADS / script), *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def loss_gap(theirs: dict[str, Any], ours: dict[str, Any]) -> float:
    pairs = zip(theirs["losses"][:COMPARED_LOSSES], ours["losses"][:COMPARED_LOSSES], strict=True)
    return max(abs(got - want) / abs(want) for want, got in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rounds", type=int, default=1, help="how many times to alternate; figures are medians")
    args = parser.parse_args()
    print("| job | loss gap | PyTorch (ms) | torchlike (ms) | ratio | first step (s) | whole run (s) | peak (MB) |")
    print("|---" * 8 + "|")
    agreed = True
    for job in JOBS:
        if args.words and not any(word in job for word in args.words):
            continue
        rounds = [(run([], job), run(["-m", "torchlike"], job)) for _ in range(args.rounds)]
        step, first, whole, peak = (
            [statistics.median(result[figure] for result in side) for side in zip(*rounds, strict=True)]
            for figure in ("step_ms", "first_step_s", "wall_s", "peak_rss_mb")
        )
        gap = max(loss_gap(*pair) for pair in rounds)
        agreed &= gap <= TOLERANCE
        print(
            f"| `{job}` | {gap:.0e} | {step[0]:.4g} | {step[1]:.4g} | {step[1] / step[0]:.2f} "
            f"| {first[0]:.2f} / {first[1]:.1f} | {whole[0]:.0f} / {whole[1]:.0f} | {peak[0]:.0f} / {peak[1]:.0f} |",
            flush=True,
        )
    if not agreed:
        sys.exit(f"Some losses differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
