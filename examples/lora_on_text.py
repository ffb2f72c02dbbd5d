"""Fine-tune a pretrained language model with LoRA on a text file, save the adapter, and write a sample.

This is plain PyTorch, with transformers and peft. Run it on JAX with
`python -m torchlike examples/lora_on_text.py my.txt`.
"""

import argparse
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the text to learn from")
    parser.add_argument("--encoding", default="utf-8-sig")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face Hub, or a folder")
    parser.add_argument("--out", type=Path, default=Path("adapter"), help="a new folder for the adapter")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=128, help="the length of each passage")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists. Choose another folder with --out.")
    try:
        args.text = args.file.read_text(args.encoding)
    except (OSError, LookupError) as error:
        parser.error(str(error))
    except UnicodeError:
        parser.error(f"{args.file} is not {args.encoding} text. Name its encoding, as in --encoding cp1252 or utf-16.")
    if "\0" in args.text:
        parser.error(f"{args.file} has NUL bytes. If it is text in UTF-16, pass --encoding utf-16-le.")
    if not args.text.strip():
        parser.error(f"{args.file} is empty.")
    return args


def main() -> None:
    args = arguments()
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    ids = torch.tensor(tokenizer(args.text, verbose=False).input_ids)
    length = min(args.tokens, len(ids))
    if length < 2:
        raise SystemExit(f"A passage needs two tokens, but --tokens is {args.tokens} and {args.file} has {len(ids)}.")
    passages = ids.unfold(0, length, 1)

    base = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", r=8, target_modules="all-linear")).to(device).train()
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=2e-3)
    for step in range(1, args.steps + 1):
        batch = passages[torch.randint(len(passages), (args.batch_size,))].to(device)
        loss = model(input_ids=batch, labels=batch, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step in (1, args.steps) or step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    model.save_pretrained(args.out)
    print(f"Saved the adapter in {args.out}. A sample:")
    prompt = ids[None, :8].to(device)
    sample = model.eval().generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=30, do_sample=False)
    print(tokenizer.decode(sample[0], skip_special_tokens=True))


if __name__ == "__main__":
    main()
