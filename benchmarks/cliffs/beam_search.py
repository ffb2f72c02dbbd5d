"""Beam search with a GRU cell, in which finished beams leave the batch."""

import json
import random
import time

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)
embed, cell, head = nn.Embedding(500, 128), nn.GRUCell(128, 128), nn.Linear(128, 500)
torch.set_grad_enabled(False)
losses = []
start = time.perf_counter()
for _sentence in range(100):
    tokens, scores, h, done = torch.zeros(1, 1, dtype=torch.long), torch.zeros(1), torch.randn(1, 128), []
    while len(tokens) and tokens.shape[1] < 30:
        h = cell(embed(tokens[:, -1]), h)
        scores, best = (scores[:, None] + head(h).log_softmax(-1)).flatten().topk(8 - len(done))
        beam, word = best // 500, best % 500
        tokens, ended = torch.cat([tokens[beam], word[:, None]], 1), word % 12 == 0
        done += scores[ended].tolist()
        tokens, scores, h = tokens[~ended], scores[~ended], h[beam][~ended]
    losses.append(max(done + scores.tolist()))
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
