"""Time the scripts in `cliffs/`, whose graphs or sizes keep changing, on PyTorch and on torchlike with an empty cache.

Each script times its own loop, so imports do not count. The exit status says whether all ended with PyTorch's losses.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from reporting import processor, show, show_heading

CLIFFS = Path(__file__).with_suffix("")
# A script reports about twenty losses, evenly spaced. Training amplifies rounding, so the later ones may differ.
COMPARED_LOSSES = 5
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 2e-3, 1e-4
AGREE, UNFINISHED = "agree", "unfinished"


class Timing(NamedTuple):
    """A script's seconds on each side, and a word on its losses. One that was stopped has the limit for its time."""

    theirs: float
    ours: float
    verdict: str

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def run(launcher: list[str], script: Path, limit: float | None) -> dict[str, Any]:
    """The line of JSON that a script prints last."""
    with tempfile.TemporaryDirectory() as cache:
        command, settings = [sys.executable, *launcher, script], os.environ | {"TORCHLIKE_CACHE_DIR": cache}
        done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=limit)
    if done.returncode:
        sys.exit(f"{done.stderr}\n{' '.join(map(str, command))} failed.")
    return json.loads(done.stdout.splitlines()[-1])


def agree(theirs: list[float], ours: list[float]) -> bool:
    pairs = zip(theirs[:COMPARED_LOSSES], ours, strict=False)
    close = (math.isclose(*pair, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE) for pair in pairs)
    return len(theirs) == len(ours) and all(close)


def measure(script: Path, limit: float) -> Timing:
    theirs = run([], script, None)
    try:
        ours = run(["-m", "torchlike"], script, limit)
    except subprocess.TimeoutExpired:
        return Timing(theirs["seconds"], limit, UNFINISHED)
    return Timing(theirs["seconds"], ours["seconds"], AGREE if agree(theirs["losses"], ours["losses"]) else "differ")


def summed_up(rounds: list[Timing]) -> Timing:
    """The median times, and the verdict of any round that went wrong."""
    theirs, ours, verdicts = zip(*rounds, strict=True)
    verdict = next((verdict for verdict in verdicts if verdict != AGREE), AGREE)
    return Timing(statistics.median(theirs), statistics.median(ours), verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="the scripts whose name holds any of these words")
    parser.add_argument("--rounds", type=int, default=1, help="how many times to alternate; figures are medians")
    parser.add_argument("--limit", type=float, default=60, help="the seconds after which torchlike is stopped")
    args = parser.parse_args()
    scripts = [path for path in sorted(CLIFFS.glob("*.py")) if any(word in path.name for word in args.only)]
    if not scripts:
        parser.error("no script matches --only")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    print(f"On {processor()}.\n")
    show_heading("script", "PyTorch (s)", "torchlike, empty cache (s)", "ratio", "losses")
    found = {}
    for script in scripts:
        found[script.name] = timing = summed_up([measure(script, args.limit) for _ in range(args.rounds)])
        show(f"`{script.name}`", f"{timing.theirs:.2f}", f"{timing.ours:.2f}", f"{timing.ratio:.1f}", timing.verdict)
    mean = statistics.geometric_mean(timing.ratio for timing in found.values())
    bound = "at least " if any(timing.verdict == UNFINISHED for timing in found.values()) else ""
    worst = max(found, key=lambda name: found[name].ratio)
    print(f"\nGeometric mean of the ratios: {bound}{mean:.2f}. Worst: {found[worst].ratio:.1f} (`{worst}`).")
    if wrong := [name for name, timing in found.items() if timing.verdict != AGREE]:
        sys.exit(f"These did not end with PyTorch's losses: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
