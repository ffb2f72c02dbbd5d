"""Distil a frozen vision transformer into a smaller one, both from transformers and with random weights."""

import sys

import harness
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

sys.modules["torchvision"] = None  # transformers imports it if it can, and its build may not match PyTorch's

from transformers import ViTConfig, ViTForImageClassification  # noqa: E402

TEMPERATURE = 2.0


def vit(size, width, layers, dropout):
    config = ViTConfig(
        image_size=size,
        patch_size=16 if size > 32 else 4,
        num_channels=1,
        num_labels=10,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // 32,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    return ViTForImageClassification(config)


def main():
    args = harness.parse(harness.parser(__doc__), batch_size=16, large_batch_size=128)
    run = harness.Run(args)
    torch.manual_seed(0)
    loader = DataLoader(TensorDataset(*harness.digits()[0]), batch_size=args.batch_size, shuffle=True, drop_last=True)

    size, width, layers = (224, 384, 12) if args.large else (32, 96, 4)
    teacher = vit(size, 2 * width, layers + 2, args.dropout).to(args.device).eval().requires_grad_(False)
    student = vit(size, width, layers, args.dropout).to(args.device).train()
    optimizer = torch.optim.AdamW(student.parameters(), lr=3e-4, weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=10)
    teach, learn = run.compile(teacher), run.compile(student)

    run.start()
    while not run.done:
        for images, labels in loader:
            images, labels = F.interpolate(images.to(args.device), size=size), labels.to(args.device)
            with run.autocast():
                with torch.no_grad():
                    targets = (teach(pixel_values=images).logits / TEMPERATURE).softmax(-1)
                output = learn(pixel_values=images, labels=labels)
                soft = F.kl_div((output.logits / TEMPERATURE).log_softmax(-1), targets, reduction="batchmean")
            loss = output.loss + TEMPERATURE**2 * soft
            loss.backward()
            torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            run.step(loss.item())
            if run.done:
                break
    run.finish(teacher_grads=sum(p.grad is not None for p in teacher.parameters()))


if __name__ == "__main__":
    main()
