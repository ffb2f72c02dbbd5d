"""REINFORCE: sample an action per step with .item(), keep the log-probs, and learn from episodes of changing length."""

import json
import random
import time

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)
policy = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 2))
optimizer = torch.optim.Adam(policy.parameters(), 1e-3)
losses = []
start = time.perf_counter()
for _episode in range(80):
    log_probs, rewards = [], []
    for _ in range(random.randint(10, 60)):
        state = torch.randn(4)
        choice = torch.distributions.Categorical(logits=policy(state))
        action = choice.sample()
        log_probs.append(choice.log_prob(action))
        rewards.append(float(action.item() == (state[0].item() > 0)))
    loss = torch.stack([-log_prob * reward for log_prob, reward in zip(log_probs, rewards, strict=True)]).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
