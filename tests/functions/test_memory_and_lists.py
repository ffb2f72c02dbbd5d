"""`set_`, the `_foreach_` functions, and others that PyTorch's test data leaves out."""

import pytest
import torch as pytorch
from oracle import agree, both_raise, normal

import torchlike


def test_set_shares_memory():
    def case(torch):
        source, whole, part, stored = torch.arange(6.0), torch.empty(1), torch.empty(0), torch.empty(0)
        whole.set_(source.view(2, 3))
        part.set_(source, 1, (2, 2), (1, 2))
        stored.set_(source.untyped_storage(), 2, (2, 2))
        source.add_(10)
        bits = torch.empty(0, dtype=torch.int32).set_(source.untyped_storage())
        weight = torch.nn.Parameter(torch.zeros(2))
        with torch.no_grad():
            weight.set_(source)
        turned = torch.arange(6).as_strided_((2, 2), (1, 3))
        return whole, part, stored, bits, weight, torch.ones(3).set_(), whole._version, turned

    agree(case)
    both_raise(lambda torch: torch.zeros(2).set_(torch.arange(2)), "Could not set tensor of type")
    both_raise(lambda torch: torch.zeros(2, requires_grad=True).set_(torch.ones(2)), "leaf Variable")


FOREACH = [
    name[len("_foreach_") :]
    for name in dir(torchlike)
    if name.startswith("_foreach_") and not name.endswith("_") and hasattr(pytorch, name + "_")
]


@pytest.mark.parametrize("name", FOREACH)
def test_foreach_functions(name):
    def case(torch):
        a, b, c = ([torch.rand(2, 3), torch.rand(4)] for _ in range(3))
        if name.startswith("addc"):
            calls = [(b, c), (b, c, 0.5), (b, c, [2, 3]), (b, c, torch.tensor([2.0, 3.0]))]
        elif name == "lerp":
            calls = [(b, 0.3), (b, c), (b, [0.1, 0.6])]
        elif name in ("add", "sub", "mul", "div", "pow", "clamp_min", "clamp_max", "minimum", "maximum"):
            calls = [(b,), (0.5,), ([0.25, 0.75],)]
        else:
            calls = [()]
        results = [getattr(torch, f"_foreach_{name}")(a, *rest) for rest in calls]
        for rest in calls:
            getattr(torch, f"_foreach_{name}_")(a, *rest)
        return results, a

    agree(case)


def test_foreach_in_an_averaging_and_clipping_step():
    def case(torch):
        weights, means = ([torch.tensor(normal(size, seed=seed)) for size in (3, 5)] for seed in (0, 1))
        torch._foreach_add_(means, weights, alpha=0.1)
        norms = [torch._foreach_norm(means), torch._foreach_norm(means, ord=1), torch._foreach_max(means)]
        torch._foreach_mul_(means, norms[0][0])
        copies = torch._foreach_pow(2.0, weights)
        torch._foreach_copy_(weights, means)
        torch._foreach_zero_(means)
        return norms, copies, weights, means

    agree(case)
    both_raise(lambda torch: torch._foreach_add([torch.ones(1)], [torch.ones(1)] * 2), "same number of tensors")


def test_other_spellings():
    def case(torch):
        x = torch.tensor(normal(3, 3))
        return (
            torch.vander(x[0]), torch.vander(torch.arange(3), 2, increasing=True), torch.chain_matmul(x, x, x),
            torch.slice_copy(x, 1, 1), torch.select_copy(x, 0, 1), x.clone().swapaxes_(0, 1), x.t().dim_order(),
            x.double().float_power_(2), x.clone().put_(torch.tensor([-1, 2]), x[0, :2]), x.is_conj(),
            torch.special.multigammaln(x.abs() + 1, 2), torch.special.gammainc(x.abs(), x.t().abs()),
        )  # fmt: skip

    agree(case)


@pytest.mark.parametrize("name", ["bartlett", "blackman", "hamming", "hann", "kaiser"])
def test_windows(name):
    def case(torch):
        make = getattr(torch, f"{name}_window")
        return [make(length, periodic) for length in (0, 1, 6, 7) for periodic in (True, False)]

    agree(case)


def test_histograms_have_no_history():
    assert not torchlike.histogram(torchlike.rand(4, requires_grad=True), 2).hist.requires_grad
    with pytest.raises(RuntimeError, match="not implemented"):
        pytorch.histogram(pytorch.rand(4, requires_grad=True), 2).hist.sum().backward()
