"""An evaluation loop that counts each prediction into a confusion matrix, and reads it once an epoch."""

import json
import random
import time

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)
model = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 10))
torch.set_grad_enabled(False)
losses = []
start = time.perf_counter()
for _epoch in range(10):
    confusion = torch.zeros(10, 10)
    for _batch in range(100):
        labels, predictions = torch.randint(10, (64,)), model(torch.randn(64, 32)).argmax(1)
        for label, prediction in zip(labels, predictions, strict=True):
            confusion[label, prediction] += 1
    losses.append(confusion.trace().item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
