"""Markdown tables, and the name of the machine that their figures are from."""

import os
import platform
from pathlib import Path

# Widest first. A virtual machine often hides its processor's name, and these tell much of its speed.
EXTENSIONS = {"amx_bf16": "AMX", "avx512f": "AVX-512", "avx2": "AVX2"}


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def show_heading(*cells: str) -> None:
    show(*cells)
    print("|---" * len(cells) + "|")


def processor() -> str:
    """The processor, and how many of its cores this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    facts = {name.strip(): fact.strip() for name, _, fact in (line.partition(":") for line in lines)}
    details = [
        f"{word} {facts[name]}" for name, word in (("cpu family", "family"), ("model", "model")) if name in facts
    ]
    details += [word for flag, word in EXTENSIONS.items() if flag in facts.get("flags", "").split()][:1]
    name = facts.get("model name") or platform.processor() or platform.machine()
    return f"{cores} cores of {name}" + (f" ({', '.join(details)})" if details else "")
