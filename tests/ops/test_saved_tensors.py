"""Which edits in place make backward refuse to run, and what a result's `grad_fn` is called."""

import pytest
from oracle import agree, raised, uniform


def labels(torch):
    return torch.tensor([0, 2, 1])


CASES = {
    "cross_entropy": lambda torch, F, x, y: F.cross_entropy(x, labels(torch)),
    "soft cross_entropy": lambda torch, F, x, y: F.cross_entropy(x, y),
    "l1_loss": lambda torch, F, x, y: F.l1_loss(x, y),
    "mse_loss": lambda torch, F, x, y: F.mse_loss(x, y),
    "margin_ranking_loss": lambda torch, F, x, y: F.margin_ranking_loss(x, y, torch.ones(3, 3)),
    "triplet_margin_loss": lambda torch, F, x, y: F.triplet_margin_loss(x, y, y * 2, swap=True),
    "pairwise_distance": lambda torch, F, x, y: F.pairwise_distance(x, y),
    "max": lambda torch, F, x, y: x.max(1).values,
    "median": lambda torch, F, x, y: x.median(1).values,
    "number over tensor": lambda torch, F, x, y: 2 / x,
    "remainder": lambda torch, F, x, y: x % 0.3,
    "power": lambda torch, F, x, y: x**y,
    "power of a number": lambda torch, F, x, y: x**1.7,
    "inverse": lambda torch, F, x, y: torch.linalg.inv(x),
    "solve": lambda torch, F, x, y: torch.linalg.solve(x, y),
}


@pytest.mark.parametrize("name", CASES)
def test_backward_refuses_the_same_edits(name):
    def outcome(torch, edited):
        leaves = [torch.tensor(uniform(3, 3, seed=seed), requires_grad=True) for seed in (1, 2)]
        x, y = (leaf.clone() for leaf in leaves)
        result = CASES[name](torch, torch.nn.functional, x, y)
        with torch.no_grad():
            (x, y, result)[edited].mul_(3)
        errors = [raised(lambda: result.backward(torch.ones_like(result)), "inplace") for _ in range(2)]
        return type(result.grad_fn).__name__, errors[0] or [errors[1], leaves[0].grad]

    agree(lambda torch: [outcome(torch, edited) for edited in range(3)], tol=1e-4)
