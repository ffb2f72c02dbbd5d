"""Apple's GPUs, which torchlike does not use."""

from .._missing import missing_from as _missing_from

__getattr__ = _missing_from(__name__)


def is_available() -> bool:
    """False."""
    return False


is_built = is_available
