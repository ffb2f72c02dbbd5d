"""A job whose graphs and sizes keep changing. It prints the bits that it ends with, and how each graph ran, as JSON."""

import argparse
import json
import os
import random
import signal
import warnings
import zlib

import torchlike as torch
from torchlike import nn
from torchlike._engine.run import execute
from torchlike.nn import functional as F

parser = argparse.ArgumentParser()
parser.add_argument("folder")
parser.add_argument("--shard")
parser.add_argument("--steps", type=int, default=16)
parser.add_argument("--die-after", type=int)
options = parser.parse_args()
warnings.simplefilter("ignore", torch.RecompileWarning)
torch.set_executor("compile")
if options.shard:
    torch.shard(options.shard)

ways, program_for = [], execute.program_for


def watched(graph, *rest):
    program = program_for(graph, *rest)
    if program is None:
        ways.append(["stepwise"])
    else:
        way = "padded" if graph.is_padded else "spare" if len(program.outputs) > len(graph.outputs) else "exact"
        ways.append([way, sorted(program.outputs), program.placement and program.placement.layouts])
    return program


execute.program_for = watched
torch.manual_seed(0), random.seed(0)
model = nn.ModuleDict({"words": nn.Embedding(9, 8), "cell": nn.Linear(8, 8), "head": nn.Linear(8, 1)})
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
carried = torch.zeros(4, 8)


def decode():
    """Random teacher forcing: the same kernels, wired anew at nearly every step."""
    state, loss = torch.randn(4, 8), 0
    for _ in range(6):
        target = torch.randn(4, 8)
        guess = model["cell"](state)
        loss = loss + F.mse_loss(guess, target)
        state = guess if random.random() < 0.5 else target
    return loss


def read():
    """Lengths that change, with a state that goes from step to step."""
    hidden = (model["words"](torch.randint(9, (4, random.randint(5, 8)))).mean(1) + carried).tanh()
    carried.copy_(hidden.detach())
    return model["head"](hidden).square().mean()


def evaluate(step):
    """One structure, whose inner result is wanted only at first."""
    with torch.no_grad():
        hidden = model["cell"](carried)
        score = model["head"](hidden).sum()
    if step:
        del hidden
    return score.item()


checkpoints = torch.Checkpointer(options.folder, keep=None, model=model, optimizer=optimizer, carried=carried)
start = checkpoints.restore(step=0)["step"]
log = {}
for step in range(start, options.steps):
    ways.clear()
    numbers = []
    for work in [read] + [decode] * (not options.shard):
        loss = work()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        numbers.append(loss.item().hex())
        del loss
    numbers.append(evaluate(step).hex())
    weights = zlib.crc32(b"".join(weight.detach().clone().numpy().tobytes() for weight in model.parameters()))
    log[step] = {"ways": list(ways), "numbers": numbers, "weights": weights}
    checkpoints.save(step=step + 1)
    if step + 1 == options.die_after:
        checkpoints.wait()
        print(json.dumps(log), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
checkpoints.wait()
print(json.dumps(log))
