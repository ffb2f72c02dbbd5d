"""An unseeded training script in which only process 0 logs and saves. It writes what it saw to a folder."""

import json
import random
import sys
from pathlib import Path

import jax
import numpy as np
import torch
from torch import nn

folder, process = Path(sys.argv[1]), jax.process_index()
seen = {"devices": jax.device_count(), "draws": [torch.rand(()).item(), random.random(), np.random.rand()]}

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Dropout(0.1), nn.Linear(8, 3))
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
data = torch.utils.data.TensorDataset(torch.randn(21, 6), torch.randint(3, (21,)))
total, log = 0, []
for epoch in range(2):
    for x, y in torch.utils.data.DataLoader(data, 8, shuffle=True):
        optimizer.zero_grad()
        scores = model(x)
        loss = nn.functional.cross_entropy(scores, y)
        if process == 0 and epoch and len(y) == 8:
            log.append(loss.item())
        loss.backward()
        optimizer.step()
        total += loss.detach()
        if process == 0:
            log += [loss.item(), (scores.argmax(1) == y).sum().item(), model[0].weight.abs().sum().item()]
seen |= {"log": log, "total": total.item(), "scores": scores.flatten().tolist()}
seen["bytes"] = model[0].weight._storage.value.cell.data.addressable_shards[0].data.nbytes

try:
    model(x + process).sum().item()
except RuntimeError as error:
    seen["error"] = str(error)

if process == 0:
    torch.save(model.state_dict(), folder / "model.pt")
    seen["saved"] = torch.load(folder / "model.pt")["3.weight"].flatten().tolist()
(folder / f"{process}.json").write_text(json.dumps(seen))
