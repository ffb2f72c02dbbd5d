"""The update rules, against PyTorch's."""

import random

import pytest
from oracle import agree, normal

SHAPES = [(3, 2), (4,), ()]

VARIANTS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.4, "maximize": True, "weight_decay": 0.2}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1, "fused": True}),
    ("ASGD", {"lambd": 0.3, "t0": 3, "weight_decay": 0.1}),
    ("Adam", {"foreach": True}),
    ("Adam", {"betas": (0.8, 0.5), "eps": 0.1, "weight_decay": 0.3, "amsgrad": True, "maximize": True}),
    ("AdamW", {"weight_decay": 0.4, "maximize": True}),
    ("Adamax", {"weight_decay": 0.1, "eps": 0.01}),
    ("NAdam", {"weight_decay": 0.1, "momentum_decay": 0.5}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "maximize": True}),
    ("RAdam", {"weight_decay": 0.1, "eps": 0.01}),
    ("RAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "betas": (0.5, 0.9)}),
    ("RMSprop", {"eps": 0.01}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "weight_decay": 0.1, "alpha": 0.8}),
    ("Adagrad", {"lr_decay": 0.2, "initial_accumulator_value": 0.3, "eps": 0.01, "weight_decay": 0.1}),
    ("Adadelta", {"rho": 0.7, "eps": 0.01, "weight_decay": 0.1}),
    ("Rprop", {"step_sizes": (0.02, 0.15), "maximize": True}),
]


def trajectory(torch, name, options, dtype, steps=9, lr=0.1):
    params = [torch.tensor(normal(*shape), dtype=getattr(torch, dtype), requires_grad=True) for shape in SHAPES]
    optimizer = getattr(torch.optim, name)(params, lr=lr, **options)
    for step in range(steps):
        for at, param in enumerate(params):
            param.grad = torch.tensor(normal(*param.shape, seed=10 * step + at + 1), dtype=param.dtype)
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
        params[0].tolist()
    return params, optimizer.state_dict(), repr(optimizer)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_rule_in_double_precision(name, options):
    agree(trajectory, name, options, "float64", tol=1e-12)


@pytest.mark.parametrize(("name", "dtype"), [("AdamW", "float32"), ("NAdam", "float32"), ("Adam", "bfloat16")])
def test_rule_in_lower_precision(name, dtype):
    agree(trajectory, name, {}, dtype, tol=2e-7 if dtype == "float32" else None)


@pytest.mark.parametrize("seed", range(5))
def test_random_settings(seed):
    draw = random.Random(seed).random
    options = {"betas": (draw(), draw()), "eps": draw() ** 8, "weight_decay": draw(), "maximize": True}
    agree(trajectory, "AdamW", options, "float64", 5, draw())
