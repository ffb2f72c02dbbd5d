"""A word-level language model: a wide LSTM with a tied head, whose state is detached and carried between batches."""

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

LENGTH = 35


class LanguageModel(nn.Module):
    def __init__(self, words, width, dropout):
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.lstm = nn.LSTM(width, width, 2, dropout=dropout)
        self.drop = nn.Dropout(dropout)
        self.head = nn.Linear(width, words)
        self.head.weight = nn.init.uniform_(self.embed.weight, -0.1, 0.1)

    def forward(self, tokens, state):
        states, state = self.lstm(self.drop(self.embed(tokens)), state)
        return self.head(self.drop(states)), state


def main():
    args = harness.parse(harness.parser(__doc__), batch_size=20, large_batch_size=128)
    run, rng = harness.Run(args), np.random.default_rng(0)
    torch.manual_seed(0)
    words, width = (33000, 1500) if args.large else (2000, 512)
    # Each column is a text whose words are as unevenly frequent as a language's.
    text = torch.from_numpy(rng.zipf(1.3, (args.steps * LENGTH + 1, args.batch_size)) % words).to(args.device)

    net = LanguageModel(words, width, args.dropout).to(args.device)
    optimizer, model = torch.optim.SGD(net.parameters(), lr=1.0), run.compile(net)
    state = tuple(torch.zeros(2, args.batch_size, width, device=args.device) for _ in range(2))

    run.start()
    for at in range(0, len(text) - 1, LENGTH):
        optimizer.zero_grad()
        with run.autocast():
            logits, state = model(text[at : at + LENGTH], tuple(part.detach() for part in state))
            loss = F.cross_entropy(logits.flatten(0, 1), text[at + 1 : at + 1 + LENGTH].flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 0.25)
        optimizer.step()
        run.step(loss.item())
    run.finish()


if __name__ == "__main__":
    main()
