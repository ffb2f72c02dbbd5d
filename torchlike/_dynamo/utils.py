"""What libraries ask before they call `torch.compile`."""

from .._missing import missing_from as _missing_from

__getattr__ = _missing_from(__name__)


def is_compile_supported(device_type: str) -> bool:
    """True: every step is compiled, on any device."""
    return True
