"""Intel GPUs, which scripts ask about when they choose a device."""

from ._missing import missing_from as _missing_from

__getattr__ = _missing_from(__name__)


def is_available() -> bool:
    """False: whatever accelerator JAX has is called `cuda`."""
    return False


def device_count() -> int:
    """Zero."""
    return 0
