"""Pruning, orthogonal weights, folding, and the layers that PyTorch's test data leaves out."""

import importlib

import pytest
from oracle import agree, both_raise, normal


def pruning(torch):
    return importlib.import_module(f"{torch.__name__}.nn.utils.prune")


def test_pruning_in_turn_masks_the_same_weights():
    def case(torch):
        prune, conv, linear = pruning(torch), torch.nn.Conv1d(4, 6, 2), torch.nn.Linear(5, 3)
        prune.random_unstructured(conv, "weight", 0.2)
        prune.ln_structured(conv, "weight", 2, n=2, dim=0)
        prune.random_structured(conv, "weight", 0.3, dim=1)
        prune.l1_unstructured(conv, "weight", 3)
        prune.l1_unstructured(conv, "bias", 2, importance_scores=torch.arange(6.0))
        prune.identity(linear, "bias")
        prune.global_unstructured([(conv, "weight"), (linear, "weight")], prune.L1Unstructured, amount=0.4)
        conv(torch.tensor(normal(2, 4, 3))).square().sum().backward()
        seen = [
            dict(conv.state_dict()),
            conv.weight_orig.grad,
            [len(hook) for hook in [*conv._forward_pre_hooks.values()][1:]],
        ]
        prune.remove(prune.remove(linear, "weight"), "bias")
        return seen, dict(linear.named_parameters()), prune.is_pruned(conv), prune.is_pruned(linear)

    agree(case)
    both_raise(lambda torch: pruning(torch).l1_unstructured(torch.nn.Linear(2, 2), "weight", 5), "should be smaller")
    both_raise(lambda torch: pruning(torch).remove(torch.nn.Linear(2, 2), "weight"), "has to be pruned")


@pytest.mark.parametrize(
    ("sizes", "options"),
    [((3, 3), {}), ((4, 2), {"orthogonal_map": "cayley"}), ((2, 4), {"use_trivialization": False})],
)
def test_orthogonal_weights(sizes, options):
    def case(torch):
        layer = torch.nn.utils.parametrizations.orthogonal(torch.nn.Linear(*sizes), **options)
        original = layer.parametrizations.weight.original
        original.data += 0.3 * torch.tensor(normal(*original.shape)) * (1 - torch.eye(*original.shape))
        (layer.weight * torch.tensor(normal(*original.shape, seed=1))).sum().backward()
        return layer.weight, original.grad, dict(layer.state_dict())

    agree(case)


def test_folding_a_batch_norm():
    def case(torch):
        nn, norm = torch.nn, torch.nn.BatchNorm1d(3).eval()
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.5, 2)
        fused = [
            nn.utils.fuse_conv_bn_eval(nn.Conv1d(2, 3, 2, bias=False).eval(), norm),
            nn.utils.fuse_conv_bn_eval(nn.ConvTranspose1d(2, 3, 2).eval(), norm, transpose=True),
            nn.utils.fuse_linear_bn_eval(nn.Linear(2, 3).eval(), norm),
        ]
        return [list(layer.parameters()) for layer in fused]

    agree(case)


def test_skip_init_draws_nothing():
    def case(torch):
        layer = torch.nn.utils.skip_init(torch.nn.Linear, 3, 2, bias=False)
        return layer.weight.shape, layer.weight.device, layer.weight.requires_grad, torch.rand(2)

    agree(case)


def test_adaptive_softmax():
    def case(torch):
        layer = torch.nn.AdaptiveLogSoftmaxWithLoss(8, 12, [3, 6, 9], div_value=2.0, head_bias=True)
        x = torch.tensor(normal(6, 8), requires_grad=True)
        result = layer(x, torch.tensor([0, 4, 11, 3, 5, 2]))
        result.loss.backward()
        gradients = {name: weight.grad for name, weight in layer.named_parameters()}
        return result, x.grad, gradients, layer.log_prob(x), layer.predict(x), layer(x[0], torch.tensor(7))

    agree(case)
    both_raise(lambda torch: torch.nn.AdaptiveLogSoftmaxWithLoss(4, 6, [3, 2]), "cutoffs should be")
    both_raise(
        lambda torch: torch.nn.AdaptiveLogSoftmaxWithLoss(4, 6, [3])(torch.ones(1, 4), torch.tensor([6])),
        "Target values should be in [0, 5]",
    )


def test_lazy_instance_norm():
    def case(torch):
        layer = torch.nn.LazyInstanceNorm1d()
        return layer(torch.tensor(normal(2, 3, 5))), type(layer).__name__, dict(layer.state_dict())

    agree(case)


def test_choosing_an_attention_kernel_changes_no_result():
    def case(torch):
        attention, x = importlib.import_module(f"{torch.__name__}.nn.attention"), torch.tensor(normal(1, 2, 3, 4))
        with attention.sdpa_kernel([attention.SDPBackend.MATH]):
            return torch.nn.functional.scaled_dot_product_attention(x, x, x)

    agree(case)


def test_built_in_spellings():
    def case(torch):
        x, vectors = torch.tensor(normal(2, 3, 4)), [torch.rand(3) for _ in range(4)]
        return (
            torch.batch_norm(x, *vectors, False, 0.1, 1e-5, True),
            torch.instance_norm(x, *vectors, True, 0.1, 1e-5, True),
            torch.embedding(x[0], torch.tensor([2, 0])),
        )

    agree(case)
