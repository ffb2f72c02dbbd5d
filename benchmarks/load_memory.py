"""Peak memory of loading a model's weights, as a multiple of their size. Linux only.

Each way of loading runs in a process of its own. The figure is the rise in peak resident memory over building the
model and loading it.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import orbax.checkpoint  # noqa: F401  Imported first, so that its code is not counted.

import torchlike as torch
from torchlike._cli import alias


def with_safetensors_torch(folder, model):
    model.load_state_dict(sys.modules["safetensors.torch"].load_file(folder / "single.safetensors"))


WAYS = {
    "torch.load": lambda folder, model: model.load_state_dict(torch.load(folder / "zip.pt")),
    "torch.load, legacy": lambda folder, model: model.load_state_dict(torch.load(folder / "legacy.pt")),
    "load_safetensors": lambda folder, model: model.load_state_dict(torch.load_safetensors(folder)),
    "safetensors.torch.load_file": with_safetensors_torch,
    "Checkpointer.restore": lambda folder, model: torch.Checkpointer(folder / "job", model=model).restore(),
}


def build(options):
    width = int((options.megabytes * 2**20 / 4 / options.layers) ** 0.5)
    return torch.nn.Sequential(*[torch.nn.Linear(width, width, bias=False) for _ in range(options.layers)])


def write(folder, model):
    for weight in model.parameters():
        torch.nn.init.ones_(weight)
    state = model.state_dict()
    torch.save(state, folder / "zip.pt")
    torch.save(state, folder / "legacy.pt", _use_new_zipfile_serialization=False)
    torch.save_safetensors(state, folder, max_shard_size="64MiB")
    torch.save_safetensors(state, folder / "single.safetensors")
    with torch.Checkpointer(folder / "job", model=model) as checkpoints:
        checkpoints.save()


def kilobytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(options):
    alias.install()
    import safetensors.torch  # noqa: F401

    before = kilobytes("VmRSS")
    model = build(options)
    WAYS[options.way](options.folder, model)
    assert all(weight[-1, -1].item() == 1 for weight in model.state_dict().values())
    print(f"{options.way:30}{(kilobytes('VmHWM') - before) / 1024 / options.megabytes:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=256)
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--way", choices=WAYS, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.way:
        return measure(options)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), build(options))
        for way in WAYS:
            subprocess.run([sys.executable, *sys.argv, "--way", way, "--folder", folder], check=True)


if __name__ == "__main__":
    main()
