"""Judge every entry of PyTorch's test data, and write docs/coverage.md. `make coverage` runs this."""

import argparse
import fnmatch
import json
import sys
import time
from collections import Counter
from pathlib import Path

from breadth.entries import SECTIONS

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "build" / "coverage.json"


def _count(text):
    return None if text == "all" else int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="patterns of entries or sections; the rest keep their last results")
    parser.add_argument("--plain", type=_count, default=None, help="samples per entry to run forward (default all)")
    parser.add_argument("--compiled", type=_count, default=4, help="samples per entry to compile and differentiate")
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples")
    parser.add_argument("--failed", action="store_true", help="only entries that have no result or did not pass")
    options = parser.parse_args()

    resume = RESULTS.exists() and (options.names or options.failed)
    results = json.loads(RESULTS.read_text()) if resume else {section: {} for section in SECTIONS}
    RESULTS.parent.mkdir(exist_ok=True)
    for section, entries in SECTIONS.items():
        for name, run in entries.items():
            if options.names and not any(fnmatch.filter([section, name], pattern) for pattern in options.names):
                continue
            if options.failed and results[section].get(name, {}).get("status") == "passes":
                continue
            start = time.process_time()
            verdict = run(options.plain, options.compiled, options.seed)
            results[section][name] = {"status": verdict.status, **vars(verdict)}
            RESULTS.write_text(json.dumps(results))
            print(f"{verdict.status:8} {name} ({time.process_time() - start:.1f} s)", dict(+verdict.counts))
            print(*[f"    {line}\n" for line in verdict.refusals + verdict.faults], sep="", end="", flush=True)
        print(section, dict(Counter(result["status"] for result in results[section].values())))


if __name__ == "__main__":
    sys.exit(main())
