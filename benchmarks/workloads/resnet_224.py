"""Train a ResNet-18 from scratch on images of 224 px, where convolutions over large maps take the time.

Each image is noise over a faint pattern of its class.
"""

import harness
import numpy as np
import torch
import torch.nn.functional as F
from resnet_transfer import ResNet18

SIZE, CLASSES = 224, 10


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--train", choices=["all", "head"], default="all")
    args = harness.parse(parser, batch_size=4, large_batch_size=128)
    run, rng = harness.Run(args), np.random.default_rng(0)
    torch.manual_seed(0)
    patterns = rng.standard_normal((CLASSES, 3, 7, 7), np.float32).repeat(SIZE // 7, 2).repeat(SIZE // 7, 3)

    net = ResNet18(args.dropout).to(args.device)
    if args.train == "head":
        net.eval().requires_grad_(False)
        net.fc.requires_grad_(True)
    # Small: with so few samples for BatchNorm, a faster start amplifies rounding noise into visibly different losses.
    optimizer = torch.optim.SGD([p for p in net.parameters() if p.requires_grad], 1e-4, momentum=0.9, weight_decay=1e-4)
    model = run.compile(net)

    run.start()
    while not run.done:
        labels = rng.integers(CLASSES, size=args.batch_size)
        images = patterns[labels] + rng.random((args.batch_size, 3, SIZE, SIZE), np.float32)
        images, labels = (torch.from_numpy(x).to(args.device) for x in (images, labels))
        optimizer.zero_grad()
        with run.autocast():
            loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        run.step(loss.item())
    run.finish()


if __name__ == "__main__":
    main()
