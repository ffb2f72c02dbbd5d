"""A top-2 mixture of 8 experts, routed with torch.where and index_add_ as in Mixtral."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
gate = nn.Linear(64, 8)
experts = nn.ModuleList(nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 64)) for _ in range(8))
optimizer = torch.optim.Adam([*gate.parameters(), *experts.parameters()], 1e-3)
losses = []
start = time.perf_counter()
for _step in range(100):
    x = torch.randn(256, 64)
    weights, chosen = gate(x).softmax(-1).topk(2)
    out = torch.zeros_like(x)
    for number, expert in enumerate(experts):
        rows, slots = torch.where(chosen == number)
        out.index_add_(0, rows, expert(x[rows]) * weights[rows, slots, None])
    loss = F.mse_loss(out, x.roll(1, 1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
