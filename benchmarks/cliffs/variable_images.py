"""A small U-Net trained on one image of a new size at each step."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
down1, down2, up = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1), nn.Conv2d(48, 3, 3, padding=1)
optimizer = torch.optim.Adam([*down1.parameters(), *down2.parameters(), *up.parameters()], 1e-3)
losses = []
start = time.perf_counter()
for _step in range(100):
    x = torch.randn(1, 3, random.randint(48, 96), random.randint(48, 96))
    fine = down1(x).relu()
    coarse = down2(F.max_pool2d(fine, 2)).relu()
    loss = F.mse_loss(up(torch.cat([fine, F.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)), x)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
