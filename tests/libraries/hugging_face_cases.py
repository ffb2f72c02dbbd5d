"""Uses of transformers and peft, to run under either library: `python hugging_face_cases.py SUITE FOLDER [CASE ...]`.

Each case returns what it saw, and may leave models in its folder. The sentences are model-written.
"""

import functools
import json
import sys
import traceback
from pathlib import Path

import peft
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

STEPS = 10
SENTENCES = [
    "the film was a joy", "a dull and tired story", "the cast was a joy to watch", "the story was dull",
    "a warm and clever film", "tired jokes and a dull cast", "clever and warm", "the jokes were tired",
]  # fmt: skip
LABELS = [1, 0] * 4
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
TOKENS = {"vocab_size": 24, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
# For each architecture: its task, a tiny configuration and a pretrained model.
MODELS = {
    "bert": (
        hf.AutoModelForSequenceClassification,
        lambda: hf.BertConfig(**SIZES, **TOKENS),
        "sentence-transformers/all-MiniLM-L6-v2",
    ),
    "distilbert": (
        hf.AutoModelForSequenceClassification,
        lambda: hf.DistilBertConfig(dim=16, hidden_dim=32, n_heads=2, n_layers=1, **TOKENS),
        "distilbert/distilbert-base-uncased",
    ),
    "gpt2": (
        hf.AutoModelForCausalLM,
        lambda: hf.GPT2Config(n_embd=16, n_head=2, n_layer=1, n_positions=32, initializer_range=0.3, **TOKENS),
        "distilbert/distilgpt2",
    ),
    "t5": (
        hf.AutoModelForSeq2SeqLM,
        lambda: hf.T5Config(d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0, **TOKENS),
        "google-t5/t5-small",
    ),
    "vit": (
        hf.AutoModelForImageClassification,
        lambda: hf.ViTConfig(image_size=8, patch_size=4, **SIZES),
        "google/vit-base-patch16-224",
    ),
    "llama": (
        hf.AutoModelForCausalLM,
        lambda: hf.LlamaConfig(num_key_value_heads=1, initializer_range=0.3, **SIZES, **TOKENS),
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ),
}


def source(name, suite, folder):
    """Where to load a model from. A tiny one is made and saved first, with a tokenizer."""
    task, configure, pretrained = MODELS[name]
    if suite == "pretrained":
        return pretrained
    task.from_config(configure()).save_pretrained(folder / "source")
    words = ["[PAD]", "[EOS]", *sorted({word for sentence in SENTENCES for word in sentence.split()})]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "[PAD]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="[EOS]").save_pretrained(folder / "source")
    return folder / "source"


def load(name, suite, folder):
    """A model in float32, and a padded batch with labels."""
    task, path = MODELS[name][0], source(name, suite, folder)
    model = task.from_pretrained(path, dtype=torch.float32)
    if name == "vit":
        size = model.config.image_size
        return model, {"pixel_values": torch.randn(2, 3, size, size), "labels": torch.tensor(LABELS[:2])}
    causal = task is hf.AutoModelForCausalLM
    tokenizer = hf.AutoTokenizer.from_pretrained(path, padding_side="left" if causal else "right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.convert_ids_to_tokens(0)
    batch = dict(tokenizer(SENTENCES, padding=True, return_token_type_ids=False, return_tensors="pt"))
    targets = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return model, {**batch, "labels": targets if model.can_generate() else torch.tensor(LABELS)}


def logits(model, batch):
    with torch.no_grad():
        found = model.eval()(**batch).logits
    return (found[:, -1] if found.ndim == 3 else found)[:, :32].tolist()


def counts():
    """How many programs torchlike has compiled and run."""
    return [torch.stats()[name] for name in ("compiles", "executions")] if hasattr(torch, "stats") else [0, 0]


def train(model, batch, rate):
    """The losses of a hand-written loop without dropout, and the work that its last step took."""
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=rate)
    schedule = hf.get_linear_schedule_with_warmup(optimizer, 2, STEPS)
    losses = []
    for _ in range(STEPS):
        before = counts()
        loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return {"losses": losses, "work": [now - then for now, then in zip(counts(), before, strict=True)]}


def fine_tune(name, suite, folder):
    model, batch = load(name, suite, folder)
    seen = {}
    if model.can_generate():
        prompts = {key: batch[key][:2] for key in ("input_ids", "attention_mask")}
        length = 3 if suite == "tiny" else 6
        tokens = model.generate(**prompts, do_sample=False, max_new_tokens=length, pad_token_id=0, suppress_tokens=[0])
        seen["generated"] = tokens.tolist()
    parameters = list(model.parameters())
    for parameter in parameters[: len(parameters) // 2 if suite == "tiny" else -12]:
        parameter.requires_grad = False
    frozen = parameters[0].clone()
    seen |= train(model, batch, 1e-2 if suite == "tiny" else 1e-4)
    assert parameters[0].grad is None and torch.equal(parameters[0], frozen)
    model.save_pretrained(folder / "saved")
    return {**seen, "logits": logits(model, batch)}


def lora(suite, folder):
    model, batch = load("gpt2", suite, folder)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, target_modules=["c_attn"], fan_in_fan_out=True)
    model = peft.get_peft_model(model, config).eval()
    seen = {**train(model, batch, 1e-2 if suite == "tiny" else 1e-3), "logits": logits(model, batch)}
    model.save_pretrained(folder / "saved")
    return {**seen, "trainable": model.get_nb_trainable_parameters()}


def trainer(suite, folder):
    model, batch = load("bert", suite, folder)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    rows = [{key: column[at] for key, column in batch.items()} for at in range(len(LABELS))]
    arguments = hf.TrainingArguments(
        folder / "run",
        max_steps=STEPS,
        per_device_train_batch_size=4,
        learning_rate=1e-2 if suite == "tiny" else 5e-5,
        weight_decay=0.01,
        logging_steps=1,
        save_steps=STEPS - 2,
        disable_tqdm=True,
    )

    def losses(**options):
        run = hf.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)
        run.train(**options)
        return run, [entry["loss"] for entry in run.state.log_history if "loss" in entry]

    _, whole = losses()
    run, resumed = losses(resume_from_checkpoint=str(folder / "run" / f"checkpoint-{STEPS - 2}"))
    return {"losses": whole, "resumed": resumed, "evaluated": run.evaluate()["eval_loss"]}


def reload(case, suite, folder, saved):
    """The logits of what a run of this case saved, perhaps under the other library."""
    name = "gpt2" if case == "lora" else case
    model, batch = load(name, suite, folder)
    if case == "lora":
        return logits(peft.PeftModel.from_pretrained(model, saved), batch)
    return logits(MODELS[name][0].from_pretrained(saved), batch)


CASES = {**{name: functools.partial(fine_tune, name) for name in MODELS}, "lora": lora, "trainer": trainer}


def main(suite, folder, *chosen):
    """Write `seen.json` in this library's folder. PyTorch also loads what torchlike has saved beside it."""
    seen, own = {}, Path(folder, torch.__name__)
    for case in chosen or CASES:
        try:
            torch.manual_seed(0)
            seen[case] = CASES[case](suite, own / case)
            if torch.__name__ == "torch" and (saved := Path(folder, "torchlike", case, "saved")).exists():
                torch.manual_seed(0)
                seen[case]["reloaded"] = reload(case, suite, own / case, saved)
        except Exception:
            seen[case] = {"error": traceback.format_exc()}
    own.mkdir(exist_ok=True)
    (own / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
