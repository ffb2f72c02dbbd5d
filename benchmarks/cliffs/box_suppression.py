"""A detector's boxes are filtered by score, then by non-maximum suppression in a Python loop."""

import json
import random
import time

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)
detector = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 5))
torch.set_grad_enabled(False)


def suppress(boxes, scores):
    areas, order, kept = (boxes[:, 2:] - boxes[:, :2]).prod(1), scores.argsort(descending=True), []
    while len(order):
        best, order = order[0], order[1:]
        kept.append(best.item())
        sides = torch.minimum(boxes[best, 2:], boxes[order, 2:]) - torch.maximum(boxes[best, :2], boxes[order, :2])
        shared = sides.clamp(min=0).prod(1)
        order = order[shared / (areas[best] + areas[order] - shared) < 0.4]
    return kept


losses = []
start = time.perf_counter()
for _image in range(100):
    found = (4 * detector(torch.randn(random.randint(200, 400), 32))).sigmoid()
    found = found[found[:, 4] > found[:, 4].mean()]
    boxes = torch.cat([found[:, :2] - 0.15 * found[:, 2:4], found[:, :2] + 0.15 * found[:, 2:4]], 1)
    losses.append(found[suppress(boxes, found[:, 4]), 4].sum().item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
