"""Gradient clipping and flat parameter vectors, against PyTorch's."""

import math

import pytest
from oracle import agree, both_raise, compiled, normal


def with_gradients(torch, dtypes=("float32", "float32", "float32")):
    params = [torch.zeros(shape, dtype=getattr(torch, d)) for shape, d in zip([(2, 3), (4,), ()], dtypes, strict=True)]
    for seed, param in enumerate(params):
        param.grad = torch.tensor(normal(*param.shape, seed=seed), dtype=param.dtype)
    return [*params, torch.zeros(2)]


def by_norm(torch):
    seen = []
    for max_norm, order in [(0.5, 2), (100, 2), (0.5, 1), (0.5, "inf"), (0.01, -math.inf), (1, 0), (0.5, 3.5)]:
        params = with_gradients(torch)
        held = [param.grad for param in params]
        seen.append([torch.nn.utils.clip_grad_norm_(iter(params), max_norm, order), held])
    return seen


def by_value(torch):
    params = with_gradients(torch)
    params[1].grad[0] = math.nan
    return torch.nn.utils.clip_grad_value_(params, 0.3), [param.grad for param in params]


def in_two_parts(torch):
    params = with_gradients(torch)
    norm = torch.nn.utils.get_total_norm([param.grad for param in params[:2]], error_if_nonfinite=True)
    torch.nn.utils.clip_grads_with_norm_(params, 0.5, norm)
    return norm, [param.grad for param in params]


def mixed_dtypes(torch):
    params = with_gradients(torch, ("float32", "bfloat16", "float16"))
    return torch.nn.utils.clip_grad_norm_(params, 0.5), [param.grad for param in params]


def unusual_lists(torch):
    params, clip = with_gradients(torch), torch.nn.utils.clip_grad_norm_
    norms = [clip([], 1), clip(params[3], 1), clip(params[0], 1), clip(params + params[:1], 0.5)]
    return norms, [param.grad for param in params]


def complex_and_shared(torch):
    params = [torch.zeros(2, dtype=torch.complex64), torch.zeros(2), torch.zeros(2)]
    whole = torch.tensor([3.0, -4.0, 0.1, 5.0])
    params[0].grad, params[1].grad, params[2].grad = torch.tensor([3 + 4j, 1j]), whole[:2], whole[2:]
    torch.nn.utils.clip_grad_value_(params[1:], 2)
    return torch.nn.utils.clip_grad_norm_(params, 1), whole, params[0].grad


def infinite(torch, **options):
    params = with_gradients(torch)
    params[1].grad[0] = math.inf
    return torch.nn.utils.clip_grad_norm_(params, 1, **options), [param.grad for param in params]


@pytest.mark.parametrize(
    "case", [by_norm, by_value, in_two_parts, mixed_dtypes, unusual_lists, complex_and_shared, infinite]
)
def test_clipping(case):
    agree(case)
    with compiled():
        agree(case)


def test_an_infinite_norm_can_be_an_error():
    both_raise(lambda torch: infinite(torch, error_if_nonfinite=True), "is non-finite, so it cannot be clipped")


def test_flat_vectors():
    def case(torch):
        layer = torch.nn.Linear(3, 2)
        flat = torch.nn.utils.parameters_to_vector(layer.parameters())
        doubled = 2 * flat.detach()
        torch.nn.utils.vector_to_parameters(doubled, layer.parameters())
        doubled[0] = 5
        return flat, layer.state_dict()

    agree(case)
