"""Notes on a library's errors whose own advice would mislead under torchlike."""

from __future__ import annotations

import traceback

_EXTENSION_CHECKS = ("_assert_has_ops", "_assert_has_image_ops")


def name_compiled_op(error: BaseException) -> None:
    """Name the op for which torchvision missed its extension. Its own message blames the installation."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if len(frames) < 2 or frames[-1].f_code.co_name not in _EXTENSION_CHECKS:
        return
    module = frames[-2].f_globals.get("__name__", "")
    if module.startswith("torchvision."):
        op = f"{module.rpartition('.')[0]}.{frames[-2].f_code.co_name}"
        error.add_note(f"torchlike cannot run {op}, which is compiled for PyTorch. Reinstalling will not help.")
