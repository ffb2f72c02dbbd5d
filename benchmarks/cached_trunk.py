"""Time head-only ResNet-18 training from its second epoch: PyTorch's ordinary loop, then the same with `cache_frozen`.

Usage: cached_trunk.py [--samples N] [--epochs N] [--size PIXELS] [--random-weights]
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

TARGET = 10
TOLERANCE = 1e-3


def train(args: argparse.Namespace) -> None:
    """Run the loop on whichever library `import torch` yields, and print its losses and the seconds of each epoch."""
    sys.path.insert(0, str(Path(__file__).with_name("workloads")))
    import harness
    import torch
    import torch.nn.functional as F
    from resnet_transfer import REPO, ResNet18

    torch.manual_seed(0)
    trunk = ResNet18(dropout=0.0)
    if not args.random_weights:
        trunk.load_state_dict(harness.pretrained(REPO))
    trunk.fc = torch.nn.Identity()
    trunk.requires_grad_(False).eval()
    if args.side == "cached":
        torch.cache_frozen(trunk)
    head = torch.nn.Linear(512, 10)
    optimizer = torch.optim.SGD(head.parameters(), lr=0.01, momentum=0.9)
    dataset = torch.utils.data.TensorDataset(*(tensor[: args.samples] for tensor in harness.digits()[0]))
    loader = torch.utils.data.DataLoader(dataset, batch_size=32, shuffle=True)

    losses, seconds = [], []
    for _ in range(args.epochs):
        start = time.perf_counter()
        for images, labels in loader:
            images = F.interpolate(images, size=args.size, mode="bilinear", align_corners=False)
            optimizer.zero_grad()
            loss = F.cross_entropy(head(trunk((images.expand(-1, 3, -1, -1) - 0.45) / 0.225)), labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"losses": losses, "seconds": seconds}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1437)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    parser.add_argument("--side", choices=["ordinary", "cached"], help="run only this loop, in this process")
    args = parser.parse_args()
    if args.epochs < 2:
        parser.error("--epochs must be at least 2")
    if args.side:
        train(args)
        return

    results = []
    for side, launcher in (("ordinary", []), ("cached", ["-m", "torchlike"])):
        command = [sys.executable, *launcher, __file__, *sys.argv[1:], "--side", side]
        results.append(json.loads(subprocess.check_output(command, text=True).splitlines()[-1]))
    theirs, ours = results
    print("| epoch | PyTorch (s) | cached (s) | times faster |\n|---|---|---|---|")
    for epoch, (slow, fast) in enumerate(zip(theirs["seconds"], ours["seconds"], strict=True), 1):
        print(f"| {epoch} | {slow:.2f} | {fast:.2f} | {slow / fast:.1f} |")
    gap = max(abs(got - want) / want for want, got in zip(theirs["losses"], ours["losses"], strict=True))
    gain = sum(theirs["seconds"][1:]) / sum(ours["seconds"][1:])
    print(f"From the second epoch: {gain:.1f} times faster. Largest relative loss gap: {gap:.0e}.")
    if gap > TOLERANCE or gain < TARGET:
        sys.exit(f"The target is {TARGET} times faster, with a gap under {TOLERANCE}.")


if __name__ == "__main__":
    main()
