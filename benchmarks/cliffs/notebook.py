"""One-off looks at a model and its gradients, each made once, as in a notebook."""

import json
import random
import time

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)
model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 10))
losses = []
start = time.perf_counter()
for rows in (1000, 300, 2000):
    x = torch.randn(rows, 64)
    for depth in range(1, 6):
        h = model[:depth](x)
        for look in (h.mean, h.std, h.max, h.norm, h.median):
            losses.append(look().item())
        losses.append(h.softmax(1).amax(1).mean().item())
        losses.append((h @ h.T).trace().item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
