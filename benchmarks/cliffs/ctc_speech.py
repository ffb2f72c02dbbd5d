"""A speech recognizer trained with CTC, on batches with new lengths of sound and of text at each step."""

import json
import random
import time

import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
front = nn.Sequential(nn.Conv1d(40, 96, 5, 2, 2), nn.GELU(), nn.Conv1d(96, 96, 3, padding=1), nn.GELU())
head = nn.Linear(96, 29)
optimizer = torch.optim.AdamW([*front.parameters(), *head.parameters()], 1e-3)
losses = []
start = time.perf_counter()
for _step in range(100):
    frames, letters = torch.randint(80, 240, (8,)), torch.randint(5, 30, (8,))
    sound = nn.utils.rnn.pad_sequence([torch.randn(int(count), 40) for count in frames], batch_first=True)
    text = torch.randint(1, 29, (8, int(letters.max())))
    log_probs = head(front(sound.transpose(1, 2)).permute(2, 0, 1)).log_softmax(-1)
    loss = F.ctc_loss(log_probs, text, (frames + 1) // 2, letters)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
