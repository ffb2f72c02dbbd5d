"""A recursive network over a different random binary tree at each step."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
embed, join, head = nn.Embedding(100, 64), nn.Linear(128, 64), nn.Linear(64, 2)
optimizer = torch.optim.Adam([*embed.parameters(), *join.parameters(), *head.parameters()], 1e-3)


def encode(leaves):
    if leaves == 1:
        return embed(torch.tensor([random.randrange(100)]))
    left = random.randrange(1, leaves)
    return join(torch.cat([encode(left), encode(leaves - left)], 1)).tanh()


losses = []
start = time.perf_counter()
for step in range(300):
    loss = F.cross_entropy(head(encode(random.randint(5, 25))), torch.tensor([step % 2]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
