"""Finding the user's line on the call stack."""

from __future__ import annotations

import os
import sys
import warnings
from types import CodeType, FrameType
from typing import NamedTuple

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Line(NamedTuple):
    """A line of the user's code."""

    code: CodeType
    number: int

    def __str__(self) -> str:
        return f"{self.code.co_filename}:{self.number}"


def _user_frame() -> tuple[FrameType, int]:
    frame, depth = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_line() -> Line:
    """The innermost line being run that is not part of this package."""
    frame, _ = _user_frame()
    return Line(frame.f_code, frame.f_lineno)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning that points at the user's line."""
    warnings.warn(message, category, stacklevel=_user_frame()[1])
