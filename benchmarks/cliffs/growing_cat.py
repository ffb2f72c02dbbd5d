"""Features are gathered over an evaluation set with torch.cat onto a growing tensor."""

import json
import random
import time

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)
model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 32))
torch.set_grad_enabled(False)
losses = []
start = time.perf_counter()
for _epoch in range(2):
    features = torch.empty(0, 32)
    for _batch in range(600):
        features = torch.cat([features, model(torch.randn(32, 256))])
    losses.append(features.square().mean().item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
