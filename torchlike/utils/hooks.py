"""The handle that registering a hook returns."""

from .._tensor.hooks import RemovableHandle

__all__ = ["RemovableHandle"]
