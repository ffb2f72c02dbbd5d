"""Train a small network on the digits 0 to 4, freeze its trunk, and fine-tune a new head on the digits 5 to 9.

This is plain PyTorch. Run it on JAX with `python -m torchlike examples/digits_transfer.py`.
"""

import argparse
import time

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

CLASSES = 5
FEATURES = 128


def loaders(first_digit: int, batch_size: int) -> tuple[DataLoader, DataLoader]:
    """Training and test batches of five digits, labelled from 0."""
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    labels = torch.tensor(digits.target, dtype=torch.int64) - first_digit
    chosen = (labels >= 0) & (labels < CLASSES)
    train, test = random_split(TensorDataset(images[chosen], labels[chosen]), [0.8, 0.2])
    return DataLoader(train, batch_size, shuffle=True, drop_last=True), DataLoader(test, len(test))


@torch.no_grad()
def accuracy(model: nn.Module, loader: DataLoader, device: str) -> float:
    model.eval()
    correct = sum((model(x.to(device)).argmax(1) == y.to(device)).sum().item() for x, y in loader)
    return correct / len(loader.dataset)


def fit(model: nn.Module, loader: DataLoader, epochs: int, lr: float, device: str) -> None:
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    total = sum(parameter.numel() for parameter in model.parameters())
    print(f"  training {sum(parameter.numel() for parameter in trainable):,} of {total:,} weights")
    optimizer = torch.optim.AdamW(trainable, lr=lr)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=epochs * len(loader))
    for epoch in range(1, epochs + 1):
        started, running = time.perf_counter(), 0.0
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            schedule.step()
            running += loss.item()
        seconds = time.perf_counter() - started
        print(f"  epoch {epoch:2}/{epochs}  loss {running / len(loader):.4f}  {seconds:.2f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10, help="in each of the two stages")
    parser.add_argument("--batch-size", type=int, default=32)
    args = parser.parse_args()
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"

    trunk = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, FEATURES),
        nn.Tanh(),
    )
    print(f"Stage 1: the whole network learns the digits 0 to 4, with {torch.__name__} on {device}")
    model = nn.Sequential(trunk, nn.Linear(FEATURES, CLASSES)).to(device)
    train, test = loaders(0, args.batch_size)
    fit(model, train, args.epochs, 1e-3, device)
    print(f"  test accuracy {accuracy(model, test, device):.1%}")

    print("Stage 2: the trunk is frozen, and a new head learns the digits 5 to 9")
    # The flag stops the weights from learning. Only eval() stops BatchNorm's statistics from drifting.
    trunk.requires_grad_(False).eval()
    before = {name: tensor.clone() for name, tensor in trunk.state_dict().items()}
    model = nn.Sequential(trunk, nn.Linear(FEATURES, CLASSES)).to(device)
    train, test = loaders(5, args.batch_size)
    fit(model, train, args.epochs, 5e-2, device)
    print(f"  test accuracy {accuracy(model, test, device):.1%}")
    unchanged = all(torch.equal(before[name], tensor) for name, tensor in trunk.state_dict().items())
    print(f"  frozen trunk unchanged: {unchanged}")


if __name__ == "__main__":
    main()
