"""The switches that each thread has to itself."""

from __future__ import annotations

import threading


class _Mode(threading.local):
    # Whether ops keep history.
    grad = True
    # Whether new tensors are inference tensors.
    inference = False
    # Whether a batch is being loaded. Ops then run on the host, wherever their operands came from.
    loading = False


mode = _Mode()
