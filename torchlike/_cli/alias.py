"""Making `import torch`, and `import torch.anything`, yield torchlike's modules."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] != "torch":
            return None
        ours = "torchlike" + fullname.removeprefix("torch")
        try:
            module = importlib.import_module(ours)
        except ModuleNotFoundError as error:
            if error.name is None or not ours.startswith(error.name):
                raise
            message = f"No module named '{fullname}': torchlike does not implement it"
            raise ModuleNotFoundError(message, name=fullname) from None
        return importlib.machinery.ModuleSpec(
            fullname, self, loader_state=module, is_package=hasattr(module, "__path__")
        )

    def exec_module(self, module: ModuleType) -> None:
        # The importer returns whatever it finds here, so there is only ever one copy of each module.
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


def install() -> None:
    """Put the alias in force for this process."""
    if "torch" in sys.modules and sys.modules["torch"].__name__ != "torchlike":
        raise RuntimeError("PyTorch has already been imported, so `import torch` can no longer yield torchlike.")
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())
    importlib.import_module("torch")
