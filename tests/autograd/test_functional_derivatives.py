import pytest
from oracle import agree, both_raise, check_op, normal


def pair(x, y):
    return x.exp() * y.sum(), x[:2] ** 2


def scalar(x, y):
    return (x**3).sum() * y.sin().sum()


CALLS = {
    "jacobian": lambda api, x, y, **options: api.jacobian(pair, (x, y), **options),
    "one input": lambda api, x, y, **options: api.jacobian(lambda x: x.outer(x), x, **options),
    "hessian": lambda api, x, y, **options: api.hessian(scalar, (x, y), **options),
    "vjp": lambda api, x, y, **options: api.vjp(pair, (x, y), (x, y), **options),
    "jvp": lambda api, x, y, **options: api.jvp(pair, (x, y), (x, y), **options),
    "hvp": lambda api, x, y, **options: api.hvp(scalar, (x, y), (x, y), **options),
}


@pytest.mark.parametrize("name", CALLS)
def test_values(name):
    check_op(lambda torch, *inputs: CALLS[name](torch.autograd.functional, *inputs), normal(3), normal(2), grad=False)


def test_a_jacobian_can_be_trained_through():
    def case(torch):
        x = torch.randn(3, requires_grad=True)
        torch.autograd.functional.jacobian(lambda x: x.tanh() * x.sum(), x, create_graph=True).square().sum().backward()
        return x.grad

    agree(case)


def test_strict_mode_refuses_an_unused_input():
    both_raise(
        lambda torch: torch.autograd.functional.jacobian(pair, (torch.ones(3), torch.ones(2)), strict=True),
        "independent of",
    )
