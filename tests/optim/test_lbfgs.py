"""L-BFGS, against PyTorch's."""

import copy

import pytest
from oracle import agree, both_raise, normal


def minimize(torch, seed, options):
    x, unused = (torch.tensor(normal(4, seed=seed, dtype="float64"), requires_grad=True) for _ in range(2))
    losses = []

    def closure():
        x.grad = None
        loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
        loss.backward()
        losses.append(loss.item())
        return loss

    optimizer, resumed = (torch.optim.LBFGS([x, unused], **options) for _ in range(2))
    first = optimizer.step(closure)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    second = resumed.step(closure)
    return losses, first, second, x, unused, [resumed.state[x][name] for name in ("n_iter", "func_evals")]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.3, "max_iter": 6, "history_size": 3},
        {"line_search_fn": "strong_wolfe"},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 5, "max_eval": 15},
        {"line_search_fn": "strong_wolfe", "lr": 0.001, "max_iter": 4},
    ],
)
def test_every_evaluation(seed, options):
    agree(minimize, seed, options, tol=1e-7)


def test_an_unknown_line_search():
    both_raise(lambda torch: minimize(torch, 0, {"line_search_fn": "armijo"}), "only 'strong_wolfe' is supported")
