import os
from pathlib import Path

# The tests, and the processes that they start, leave the user's own cache alone.
os.environ["TORCHLIKE_CACHE_DIR"] = str(Path(__file__).parent.parent / ".pytest_cache" / "torchlike")
