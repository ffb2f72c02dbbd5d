"""Warning, once, of work that is done again and again where once should do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from .location import user_line, warn

_counts: Counter[Hashable] = Counter()


class RecompileWarning(UserWarning):
    """One line of the program has needed many different compiled programs, or many traces."""


def note_repeated(family: Hashable, limit: int, cause: str, subject: str = "") -> None:
    """Count a trace or a compile for a family of kernels. The subject is by default the op at the user's line."""
    _counts[family, cause] += 1
    if _counts[family, cause] == limit:
        subject = subject or f"An op at {user_line()}"
        warn(
            f"{subject} {cause} ({limit} times so far). Bucket its inputs so that a few shapes recur.", RecompileWarning
        )
