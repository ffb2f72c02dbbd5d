import os
from pathlib import Path

import pytest

# The tests, and the processes that they start, leave the user's own cache alone.
os.environ["TORCHLIKE_CACHE_DIR"] = str(Path(__file__).parent.parent / ".pytest_cache" / "torchlike")
# Optimizing machine code would take most of the suite's time. XLA's own rewrites of a program still run.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture
def optimized(monkeypatch):
    """Compile as a user's process does, here and in any process that the test starts."""
    monkeypatch.delenv("XLA_FLAGS")
