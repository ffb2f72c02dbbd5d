"""Counts of the work done in this process."""

COUNTS = {"compiles": 0, "executions": 0}


def stats() -> dict[str, int]:
    """How many XLA programs this process has compiled (`compiles`), and how many times it ran one (`executions`).

    A program found on disk counts as compiled. Work that runs in NumPy on the host counts as neither.
    """
    return dict(COUNTS)
