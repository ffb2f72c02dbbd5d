"""Run a workload so that it stops between steps until it is told to go on. `compare.py` starts it.

Usage: in_turns.py WORKLOAD [ITS FLAGS]. After each turn it prints WAITING and reads a line. Last of all it prints
a line of JSON with the seconds that it waited and its memory after import.
"""

import json
import runpy
import sys
import time
from pathlib import Path
from typing import Any

WAITING = "waiting"
TURN_SECONDS = 1.0
# Even a quick job has this many turns.
TURNS = 12


def main() -> None:
    sys.argv = sys.argv[1:]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    import harness
    import torch

    report = {"waited_s": 0.0, "baseline_mb": harness._peak_rss_mb()}
    end_step, turn = harness.Run.step, []

    def step(run: Any, loss: float) -> None:
        end_step(run, loss)
        turn.append(run.seconds[-1])
        if run.args.device != "cpu":
            report["device_mb"] = torch.cuda.max_memory_allocated() / 2**20
        if sum(turn) >= TURN_SECONDS or len(turn) * TURNS >= run.args.steps:
            turn.clear()
            stopped = time.perf_counter()
            print(WAITING, flush=True)
            sys.stdin.readline()
            report["waited_s"] += time.perf_counter() - stopped
            run.start()

    harness.Run.step = step
    runpy.run_path(sys.argv[0], run_name="__main__")
    print(json.dumps(report))


if __name__ == "__main__":
    main()
