"""Import this before torchvision, so that PyPI's build of it can be imported beside a CPU build of real PyTorch.

Its compiled ops then fail to load, and it goes on to describe two of them, which must at least have been declared.
"""

import importlib.util
from pathlib import Path

import torch

if torch.__name__ == "torch":
    try:
        torch.ops.load_library(next(Path(importlib.util.find_spec("torchvision").origin).parent.glob("_C*")))
    except OSError:
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
