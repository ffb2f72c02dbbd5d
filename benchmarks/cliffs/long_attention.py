"""Causal attention over 2,048 positions, where PyTorch never holds the whole score matrix."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
layers = nn.ModuleList(nn.Linear(128, 384) for _ in range(2))
optimizer = torch.optim.AdamW(layers.parameters(), 1e-3)
losses = []
start = time.perf_counter()
for _step in range(6):
    h = torch.randn(1, 2048, 128)
    for layer in layers:
        q, k, v = layer(h).view(1, 2048, 3, 8, 16).permute(2, 0, 3, 1, 4)
        h = h + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
    loss = h.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
