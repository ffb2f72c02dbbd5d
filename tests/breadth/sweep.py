"""Judge the entries of PyTorch's test data. `make coverage` runs this. It fails if one differs by accident."""

import argparse
import fnmatch
import json
import sys
from pathlib import Path

from breadth import page
from breadth.entries import SECTIONS


def _count(text):
    return None if text == "all" else int(text)


def _options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="patterns of entries or sections; the rest keep their last results")
    parser.add_argument("--plain", type=_count, help="samples of each entry to run forward (default: all)")
    parser.add_argument("--compiled", type=_count, default=3, help="samples of each to compile and differentiate")
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples")
    parser.add_argument("--results", type=Path, default=page.PAGE.parents[1] / "build" / "coverage.json")
    parser.add_argument("--page", action="store_true", help="write docs/coverage.md, if every entry has a result")
    return parser.parse_args()


def main():
    options, accidents = _options(), []
    resume = options.names and options.results.exists()
    results = json.loads(options.results.read_text()) if resume else {section: {} for section in SECTIONS}
    options.results.parent.mkdir(exist_ok=True)
    for section, entries in SECTIONS.items():
        for name, run in entries.items():
            if options.names and not any(fnmatch.filter([section, name], pattern) for pattern in options.names):
                continue
            verdict = run(options.plain, options.compiled, options.seed)
            results[section][name] = {"status": verdict.status, **vars(verdict)}
            options.results.write_text(json.dumps(results))
            print(f"{verdict.status:8} {name}", *verdict.refusals, *verdict.faults, sep="\n    ", flush=True)
            if verdict.faults and name not in page.DELIBERATE:
                accidents.append(name)
    if options.page and all(results[section].keys() == entries.keys() for section, entries in SECTIONS.items()):
        page.write(results)
    return f"These differ from PyTorch: {', '.join(accidents)}" if accidents else None


if __name__ == "__main__":
    sys.exit(main())
