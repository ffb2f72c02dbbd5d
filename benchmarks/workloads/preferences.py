"""Direct preference optimization with LoRA, on a small Llama with random weights and a hand-written loss.

The reference is the same model with its adapter switched off. Every token's log-probability is taken, and then masked.
"""

import sys

import harness
import numpy as np
import torch
import torch.nn.functional as F

sys.modules["torchvision"] = None  # transformers imports it if it can, and its build may not match PyTorch's

from peft import LoraConfig, get_peft_model  # noqa: E402
from transformers import LlamaConfig, LlamaForCausalLM  # noqa: E402

WORDS = 128256


def answer_scores(model, ids, prompt):
    """The log-probability of each row's answer."""
    logits = model(input_ids=ids).logits[:, :-1].float()
    scores = logits.log_softmax(-1).gather(-1, ids[:, 1:, None]).squeeze(-1)
    return (scores * (torch.arange(1, ids.shape[1], device=ids.device) >= prompt)).sum(-1)


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--tokens", type=int, default=128)
    args = harness.parse(parser, batch_size=2, large_batch_size=16)
    positions, prompt = np.arange(args.tokens), 3 * args.tokens // 8
    run, rng = harness.Run(args), np.random.default_rng(0)
    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 4, "num_attention_heads": 4}
    base = LlamaForCausalLM(LlamaConfig(vocab_size=WORDS, attention_dropout=args.dropout, use_cache=False, **sizes))
    model = get_peft_model(base, LoraConfig(r=16, target_modules="all-linear")).to(args.device).train()
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-4)
    forward = run.compile(model)

    run.start()
    while not run.done:
        # The chosen answers count on from their prompts, and the rejected ones do not.
        chosen = rng.integers(1000, 1200, (args.batch_size, 1)) + positions
        rejected = np.where(positions < prompt, chosen, rng.integers(2000, 3000, chosen.shape))
        ids = torch.from_numpy(np.concatenate([chosen, rejected])).to(args.device)
        with run.autocast():
            with torch.no_grad(), model.disable_adapter():
                reference = answer_scores(forward, ids, prompt)
            better, worse = (answer_scores(forward, ids, prompt) - reference).chunk(2)
        loss = -F.logsigmoid(0.1 * (better - worse)).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        run.step(loss.item())
    run.finish()


if __name__ == "__main__":
    main()
