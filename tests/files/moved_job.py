"""Saves a sharded job in two processes, and restores it on other devices. Each run leaves a report as JSON.

Each process is a child that is forked before JAX has started, so that it pays for no imports.
"""

import functools
import json
import os
import socket
import sys
from pathlib import Path

import jax
import jaxlib._jax as xla
import optax  # noqa: F401
import orbax.checkpoint  # noqa: F401

import torchlike as torch
from torchlike import nn

# The processes' own traffic keeps to the loopback interface.
xla.make_gloo_tcp_collectives = functools.partial(xla.make_gloo_tcp_collectives, hostname="127.0.0.1")


def train(root, name, devices, number, environment):
    os.environ.update(environment)
    jax.config.update("jax_num_cpu_devices", devices)
    torch.shard("fsdp")
    model = nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 8))
    torch.freeze(model, "0")
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    checkpoints = torch.Checkpointer(root / "job", keep=None, model=model, optimizer=optimizer)
    losses = checkpoints.restore(number, losses=[])["losses"]
    tensors = [model[0].weight, model[1].weight, *optimizer.state[model[1].weight].values()]
    arrays = [tensor._storage.value.cell.data for tensor in tensors] if losses else []
    shares = [array.size // array.addressable_data(0).size for array in arrays if isinstance(array, jax.Array)]
    del arrays
    while len(losses) < 4:
        loss = model(torch.randn(8, 8)).square().mean()
        loss.backward(), optimizer.step(), optimizer.zero_grad()
        losses.append(loss.item())
        if len(losses) == 2:
            checkpoints.save(losses=losses), checkpoints.wait()
        elif len(losses) == 3:
            # Nothing waits for this one but the end of the process.
            checkpoints.save(losses=losses)
    if jax.process_index() == 0:
        (root / f"{name}.json").write_text(json.dumps({"losses": losses, "shares": shares}))


def run(root, name, processes, devices, number):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    job = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    children = []
    for index in range(processes):
        if not (child := os.fork()):
            place = {"JAX_NUM_PROCESSES": str(processes), "JAX_PROCESS_ID": str(index)}
            train(root, name, devices, number, job | place)
            sys.exit()
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * processes


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    run(folder, "first", processes=2, devices=1, number=None)
    run(folder, "same", processes=2, devices=1, number=1)
    run(folder, "eight", processes=1, devices=8, number=1)
    run(folder, "one", processes=1, devices=1, number=None)
