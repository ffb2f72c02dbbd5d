"""Apple GPUs, which scripts ask about when they choose a device, and seed whether or not they have one."""

from ._missing import missing_from as _missing_from
from .xpu import device_count, is_available

__all__ = ["device_count", "is_available", "manual_seed"]
__getattr__ = _missing_from(__name__)


def manual_seed(seed: int) -> None:
    """Do nothing, as in a PyTorch that was built without this backend."""
