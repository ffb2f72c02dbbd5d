"""A residual network that skips each of its twelve blocks at random, so hardly two steps run the same layers."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
blocks = nn.ModuleList(
    nn.Sequential(nn.LayerNorm(96), nn.Linear(96, 192), nn.GELU(), nn.Linear(192, 96)) for _ in range(12)
)
head = nn.Linear(96, 10)
optimizer = torch.optim.AdamW([*blocks.parameters(), *head.parameters()], 1e-3)
losses = []
start = time.perf_counter()
for _step in range(120):
    h = torch.randn(64, 96)
    labels = h[:, :10].argmax(1)
    for depth, block in enumerate(blocks):
        if random.random() > 0.2 + 0.3 * depth / len(blocks):
            h = h + block(h)
    loss = F.cross_entropy(head(h), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
