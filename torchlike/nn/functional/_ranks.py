"""Deriving the 1d, 2d and 3d forms of a function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def by_rank(template: Callable[..., Any]) -> list[Callable[..., Any]]:
    """`name1d`, `name2d` and `name3d`, for a function `_name` that first takes the number of spatial dimensions."""
    forms: list[Any] = [functools.partial(template, rank) for rank in (1, 2, 3)]
    for rank, form in enumerate(forms, 1):
        form.__name__ = form.__qualname__ = f"{template.__name__.removeprefix('_')}{rank}d"
        form.__doc__ = template.__doc__
    return forms
