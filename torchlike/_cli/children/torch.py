"""What `import torch` finds in a process that was started under the alias. It puts another module in its own place."""

import importlib
import importlib.util
import os
import sys

_folder = os.path.dirname(__file__)
del sys.modules[__name__]
if os.environ.get("TORCHLIKE_ALIAS") == sys.prefix:
    if importlib.util.find_spec("torchlike") is None:
        # The parent ran from a source tree.
        sys.path.append(os.path.abspath(os.path.join(_folder, "..", "..", "..")))
    importlib.import_module("torchlike").install()
else:
    # This is another Python installation, or the parent asked for PyTorch itself.
    sys.path[:] = [entry for entry in sys.path if entry != _folder]
    importlib.import_module("torch")
