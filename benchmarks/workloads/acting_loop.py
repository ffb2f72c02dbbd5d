"""Deep Q-learning: the agent reads its small network for each of eight moves, then learns from a replayed batch.

The game is to steer a drifting point to the origin. A frozen copy, renewed now and then, gives the targets.
"""

import copy

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

MOVES, EPISODE, AXES = 8, 50, 4
# Each action pushes the point along one axis, one way or the other.
PUSHES = 0.1 * np.concatenate([np.eye(AXES), -np.eye(AXES)]).astype(np.float32)


def main():
    args = harness.parse(harness.parser(__doc__), batch_size=64, large_batch_size=512)
    run, rng = harness.Run(args), np.random.default_rng(0)
    torch.manual_seed(0)
    width = 1024 if args.large else 128
    layers = nn.Linear(AXES, width), nn.ReLU(), nn.Dropout(args.dropout), nn.Linear(width, width), nn.ReLU()
    online = nn.Sequential(*layers, nn.Linear(width, len(PUSHES))).to(args.device)
    target = copy.deepcopy(online).eval().requires_grad_(False)
    optimizer = torch.optim.Adam(online.parameters(), lr=1e-3)
    values, later_values = run.compile(online), run.compile(target)
    memory = []

    run.start()
    while not run.done:
        for _ in range(MOVES):
            if len(memory) % EPISODE == 0:
                state = rng.uniform(-1, 1, AXES).astype(np.float32)
            with torch.no_grad():
                best = values(torch.as_tensor(state, device=args.device)[None]).argmax(1).item()
            action = best if rng.random() > 0.1 else int(rng.integers(len(PUSHES)))
            after = state + PUSHES[action] + 0.01 * rng.standard_normal(AXES, np.float32)
            memory.append((state, action, -np.abs(after).sum(), after))
            state = after

        replayed = zip(*(memory[at] for at in rng.integers(len(memory), size=args.batch_size)), strict=True)
        states, actions, rewards, afters = (torch.as_tensor(np.array(part), device=args.device) for part in replayed)
        with run.autocast():
            goal = rewards + 0.9 * later_values(afters).max(1).values
            loss = F.smooth_l1_loss(values(states).gather(1, actions[:, None]).squeeze(1), goal)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if len(run.losses) % 25 == 24:
            target.load_state_dict(online.state_dict())
        run.step(loss.item())
    run.finish(last_reward=float(np.mean([reward for _, _, reward, _ in memory[-EPISODE:]])))


if __name__ == "__main__":
    main()
