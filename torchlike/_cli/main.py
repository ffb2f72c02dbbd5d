"""`python -m torchlike script.py`."""

from __future__ import annotations

import runpy
import sys

from . import alias


def main() -> None:
    """Run the script that the command line names."""
    alias.install()
    sys.argv = sys.argv[1:]
    sys.path.insert(0, __import__("os").path.dirname(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
