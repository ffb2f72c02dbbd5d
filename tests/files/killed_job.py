"""Runs one training job unbroken, and then again through a series of real kills. Prints what happened, as JSON.

Each run is a child that is forked before JAX has started, so that it pays for no imports.
"""

import hashlib
import json
import os
import random
import signal
import sys
import threading
import traceback
from pathlib import Path

import numpy as np
import optax  # noqa: F401
import orbax.checkpoint  # noqa: F401

import torchlike as torch
from torchlike import nn

EPOCHS = 4


def train(root, arm):
    """Only a run that starts from nothing is seeded, so any other must get all of its state from the checkpoint."""
    if not any(root.glob("*/manifest.json")):
        torch.manual_seed(0), np.random.seed(0)
    model = nn.Sequential(nn.Linear(8, 64), nn.Dropout(0.2), nn.Linear(64, 1))
    torch.freeze(model, "0")
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95)
    x = torch.arange(160.0).reshape(20, 8).sin()
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x.sum(1, keepdim=True)), 4, shuffle=True)

    checkpoints = torch.Checkpointer(root, keep=2, model=model, optimizer=optimizer, scheduler=scheduler, loader=loader)
    for epoch in range(checkpoints.restore(epoch=0)["epoch"], EPOCHS):
        for inputs, targets in loader:
            (model(inputs + np.random.rand()) - targets).square().mean().backward()
            optimizer.step(), optimizer.zero_grad(), scheduler.step()
            checkpoints.save(epoch=epoch)
            arm()
            torch.save(model.state_dict(), root / "model.pt")
    checkpoints.wait()
    tensors = [*model.parameters(), *optimizer.state[model[2].weight].values(), torch.get_rng_state()]
    (root / "result").write_text(hashlib.sha256(repr([t.tolist() for t in tensors]).encode()).hexdigest())


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def killer(moment):
    """A function that arms the kill: after so many seconds, or just before a file operation on a matching path."""
    armed = []

    def arm():
        if moment is None or armed:
            return
        armed.append(True)
        if isinstance(moment, float):
            threading.Timer(moment, die).start()
        else:
            sys.addaudithook(lambda event, arguments: event == moment[0] and moment[1] in str(arguments) and die())

    return arm


def run(root, moment):
    """Whether the run was killed, and whether it left a save unfinished."""
    if not (child := os.fork()):
        try:
            train(root, killer(moment))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    if (root / "model.pt").exists():
        assert len(torch.load(root / "model.pt")) == 4
    return code != 0, any(not (folder / "manifest.json").exists() for folder in root.glob("checkpoint-*"))


def main(root, timed_kills, seed):
    chance = random.Random(seed)
    moments = [
        ("os.rename", "manifest.json"),
        ("os.rename", "checkpoint-tmp"),
        ("os.rename", "model.pt"),
        ("os.rmdir", ""),
        *[chance.uniform(0, 0.1) for _ in range(timed_kills)],
    ]
    run(root / "unbroken", None)
    outcomes = [run(root / "killed", moment) for moment in [*moments, None]]
    results = [(root / name / "result").read_text() for name in ("unbroken", "killed")]
    kills, unfinished = map(sum, zip(*outcomes, strict=True))
    print(json.dumps({"kills": kills, "mid_save": unfinished, "identical": results[0] == results[1]}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
