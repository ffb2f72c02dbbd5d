"""CutMix on hidden maps: a random box of each batch is overwritten from another sample."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU())
rest = nn.Sequential(nn.Conv2d(16, 16, 3, 2, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))
optimizer = torch.optim.SGD([*stem.parameters(), *rest.parameters()], 0.05, momentum=0.9)
losses = []
start = time.perf_counter()
for _step in range(100):
    maps = stem(torch.randn(16, 3, 32, 32)).clone()
    (top, bottom), (left, right) = sorted(random.sample(range(33), 2)), sorted(random.sample(range(33), 2))
    maps[:, :, top:bottom, left:right] = maps[torch.randperm(16), :, top:bottom, left:right]
    loss = F.cross_entropy(rest(maps), torch.arange(16) % 10)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
