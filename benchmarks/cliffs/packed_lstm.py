"""An LSTM classifier on pack_padded_sequence batches with random lengths."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
embed, lstm, head = nn.Embedding(100, 32), nn.LSTM(32, 64, batch_first=True), nn.Linear(64, 2)
optimizer = torch.optim.Adam([*embed.parameters(), *lstm.parameters(), *head.parameters()], 1e-3)
losses = []
start = time.perf_counter()
for _step in range(100):
    lengths = torch.randint(5, 40, (16,))
    tokens = torch.randint(100, (16, int(lengths.max())))
    packed = nn.utils.rnn.pack_padded_sequence(embed(tokens), lengths, batch_first=True, enforce_sorted=False)
    _, (h, _) = lstm(packed)
    loss = F.cross_entropy(head(h[-1]), tokens[:, 0] % 2)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
