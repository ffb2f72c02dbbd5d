"""Message passing with index_add_, on a graph with a new number of nodes and of edges at each step."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
messages = nn.ModuleList(nn.Linear(128, 64) for _ in range(3))
updates = nn.ModuleList(nn.Sequential(nn.Linear(128, 64), nn.LayerNorm(64), nn.ReLU()) for _ in range(3))
head = nn.Linear(64, 5)
optimizer = torch.optim.Adam([*messages.parameters(), *updates.parameters(), *head.parameters()], 1e-3)
losses = []
start = time.perf_counter()
for _step in range(150):
    nodes = random.randint(30, 200)
    h, (source, sink) = torch.randn(nodes, 64), torch.randint(nodes, (2, random.randint(2 * nodes, 6 * nodes)))
    labels, degree = h[:, :5].argmax(1), torch.bincount(sink, minlength=nodes).clamp(min=1)
    for message, update in zip(messages, updates, strict=True):
        sent = message(torch.cat([h[source], h[sink]], 1)).relu()
        h = h + update(torch.cat([h, torch.zeros_like(h).index_add_(0, sink, sent) / degree[:, None]], 1))
    known = torch.rand(nodes) < 0.5
    loss = F.cross_entropy(head(h)[known], labels[known])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
