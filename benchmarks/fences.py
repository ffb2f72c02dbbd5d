"""What the fences of `torchlike/_engine/ir/rounding.py` cost a workload.

Usage: python -m torchlike benchmarks/fences.py WORKLOAD [ITS FLAGS]. Steps with fences and steps without them alternate
in one process, so that a change in the machine's speed meets both alike.
"""

import contextlib
import io
import runpy
import statistics
import sys
from pathlib import Path
from typing import Any

import torchlike
from torchlike._engine.compile import cache, program, recompiles
from torchlike._engine.policy import programs


def main() -> None:
    sys.argv = sys.argv[1:]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    import harness

    torchlike.set_cache_dir(None)
    torchlike.set_executor("compile")
    recompiles.note_miss = lambda *_: None
    programs.RESTLESS_RUNS = 0
    sides = [(program.rounded_once, {}), (lambda function, **_: function, {})]
    end_step, seconds = harness.Run.step, []

    def step(run: Any, loss: float) -> None:
        end_step(run, loss)
        seconds.append(run.seconds[-1])
        program.rounded_once, cache._entries = sides[len(seconds) % 2]

    harness.Run.step = step
    with contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(sys.argv[0], run_name="__main__")
    pairs = list(zip(seconds[::2], seconds[1::2], strict=False))[len(seconds) // 8 :]
    ratio = statistics.median(fenced / bare for fenced, bare in pairs)
    print(f"{Path(sys.argv[0]).name} {' '.join(sys.argv[1:])}: {ratio:.3f} over {len(pairs)} pairs of steps")


if __name__ == "__main__":
    main()
