"""Sampling from a small transformer with top-k and top-p, a token at a time, over a cache that grows."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
embed, head = nn.Embedding(1000, 128), nn.Linear(128, 1000)
attentions = nn.ModuleList(nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 384)) for _ in range(2))
mixers = nn.ModuleList(nn.Sequential(nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128)) for _ in range(2))
torch.set_grad_enabled(False)


def next_logits(tokens, cache):
    h = embed(tokens)
    for at, (attention, mixer) in enumerate(zip(attentions, mixers, strict=True)):
        q, k, v = attention(h).view(1, -1, 3, 4, 32).permute(2, 0, 3, 1, 4)
        if at in cache:
            k, v = (torch.cat(pair, 2) for pair in zip(cache[at], (k, v), strict=True))
        cache[at] = k, v
        h = h + F.scaled_dot_product_attention(q, k, v, is_causal=len(tokens) > 1).transpose(1, 2).reshape(-1, 128)
        h = h + mixer(h)
    return head(h[-1])


losses = []
start = time.perf_counter()
for _prompt in range(20):
    tokens, cache, surprise = torch.randint(1000, (random.randint(4, 30),)), {}, 0.0
    for _ in range(random.randint(20, 60)):
        logits, words = (next_logits(tokens, cache) / 0.7).topk(50)
        shares = logits.softmax(0)
        shares = shares[shares.cumsum(0) - shares < 0.9]
        drawn = (shares.cumsum(0) < random.random() * shares.sum()).sum()
        tokens, surprise = words[drawn][None], surprise - shares[drawn].log().item()
    losses.append(surprise)
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
