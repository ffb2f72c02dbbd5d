"""Per-sample random crop, resize, rotation and blur in Dataset.__getitem__."""

import json
import random
import time

import torch
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
images = torch.rand(400, 3, 64, 64)


class Augmented(torch.utils.data.Dataset):
    def __len__(self):
        return len(images)

    def __getitem__(self, at):
        x = images[at, None, :, : random.randint(40, 64), : random.randint(40, 64)]
        x = F.interpolate(x, (48, 48), mode="bilinear", antialias=True)
        turn = random.uniform(-0.3, 0.3)
        grid = F.affine_grid(torch.tensor([[[1, turn, 0], [-turn, 1, 0]]]), x.shape, align_corners=False)
        x = F.conv2d(F.grid_sample(x, grid, align_corners=False), torch.ones(3, 1, 5, 5) / 25, padding=2, groups=3)
        return x[0].flip(-1).clamp(0, 1)


losses = []
start = time.perf_counter()
for _epoch in range(4):
    for batch in torch.utils.data.DataLoader(Augmented(), 32):
        losses.append(batch.mean().item())
print(json.dumps({"losses": losses[:: max(1, len(losses) // 20)], "seconds": time.perf_counter() - start}))
