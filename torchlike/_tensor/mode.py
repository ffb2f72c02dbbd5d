"""The switches that each thread has to itself."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any


class _Mode(threading.local):
    # Whether ops keep history.
    grad = True
    # While they do not, the `Cut` that says which line switched history off.
    switch: Any = None
    # Whether new tensors are inference tensors.
    inference = False
    # Whether a batch is being loaded. Ops then run on the host, wherever their operands came from.
    loading = False
    # Whether some tensors are placeholders, as under `vmap` and `as_pure`.
    traced = False
    # Where random numbers come from then, if not from the host. See `keyed_sampling`.
    noise: Any = None
    # The half type of each kind of device for which autocast is on. It is replaced, never edited.
    autocast: Mapping[str, Any] = MappingProxyType({})


mode = _Mode()
