"""Count the compiles of jobs whose sizes keep changing, and time them.

Usage: python -m torchlike changing_sizes.py (lengths | padding | generate). `generate` also runs on PyTorch itself.
"""

import json
import random
import sys
import time
from pathlib import Path

import torch
from torch import nn


def compiles() -> int:
    return torch.stats()["compiles"] if hasattr(torch, "stats") else 0


def lengths() -> dict[str, object]:
    """A transformer trained over 60 lengths between 8 and 128, with a short last batch."""
    layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 2)
    embed, head = nn.Embedding(100, 64), nn.Linear(64, 100)
    optimizer = torch.optim.AdamW(nn.ModuleList([embed, layers, head]).parameters())
    for at, length in enumerate(random.Random(0).sample(range(8, 129), 60)):
        ids = torch.randint(100, (5 if at == 59 else 16, length))
        logits = head(layers(embed(ids), src_key_padding_mask=ids == 0))
        loss = nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        last = loss.item()
    return {"loss": last}


def padding() -> dict[str, object]:
    """The time of `bert_unfreeze`'s padded steps over that of exact ones, on the same batches, all compiled already."""
    sys.path.insert(0, str(Path(__file__).with_name("workloads")))
    import bert_unfreeze as bert
    import harness
    import numpy as np

    tickets = bert.Tickets(16 * 8, np.random.default_rng(0), harness.tokenizer(bert.SMALL["repo"], False), 48, 3)
    batches = list(torch.utils.data.DataLoader(tickets, 16, collate_fn=bert.collate))
    model = bert.Tagger(bert.SMALL["width"], bert.SMALL["depth"], 0.0)
    torch.freeze(model, model.embeddings, model.layers[:-2])
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)

    def seconds(batch: dict[str, torch.Tensor], padded: bool) -> float:
        torch.set_padding(padded)
        start = time.perf_counter()
        loss = nn.functional.binary_cross_entropy_with_logits(
            model(*bert.inputs(batch, "cpu")), batch["targets"].float()
        )
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        loss.item()
        return time.perf_counter() - start

    # The first two sizes get exact programs, so they are kept out of the comparison.
    for length in (20, 21):
        seconds({name: x if name == "targets" else x[:, :length] for name, x in batches[0].items()}, True)
    rounds = [[[seconds(batch, padded) for padded in (True, False)] for batch in batches] for _ in range(4)]
    padded, exact = np.median(rounds[1:], axis=0).sum(0)
    return {"lengths": [batch["ids"].size(1) for batch in batches], "ratio": round(padded / exact, 2)}


def generate() -> dict[str, object]:
    """100 greedy tokens from GPT-2."""
    # PyPI's torchvision, which GPT-2 does not need, cannot be imported beside a CPU build of PyTorch.
    sys.modules["torchvision"] = None  # type: ignore[assignment]
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "openai-community/gpt2"
    model, tokenizer = AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    prompt = tokenizer("The history of the bicycle begins", return_tensors="pt")
    start = time.perf_counter()
    tokens = model.generate(**prompt, max_new_tokens=100, min_new_tokens=100, do_sample=False)[0].tolist()
    return {"generate_s": round(time.perf_counter() - start, 2), "tokens": tokens}


if __name__ == "__main__":
    torch.manual_seed(0)
    started = time.perf_counter()
    result = {"lengths": lengths, "padding": padding, "generate": generate}[sys.argv[1]]()
    print(json.dumps({"compiles": compiles(), "seconds": round(time.perf_counter() - started, 1), **result}))
