"""Running out of device memory."""

from __future__ import annotations


class OutOfMemoryError(RuntimeError):
    """The device has too little free memory for the pending work."""

    __module__ = "torchlike"
