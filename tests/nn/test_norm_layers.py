import numpy as np
import pytest
from layer_checks import trained, variable
from oracle import agree, both_raise, check_op, normal, uniform

LAYERS = [
    ("BatchNorm1d", (3,), {}, (5, 3)),
    ("BatchNorm1d", (3,), {"affine": False, "track_running_stats": False}, (2, 3, 4)),
    ("BatchNorm2d", (3,), {"momentum": None, "eps": 0.1}, (2, 3, 2, 4)),
    ("BatchNorm2d", (3,), {}, (2, 3, 5, 4)),
    ("BatchNorm3d", (2,), {"momentum": 0.7, "bias": False}, (1, 2, 2, 3, 2)),
    ("InstanceNorm1d", (3,), {}, (3, 5)),
    ("InstanceNorm2d", (3,), {"affine": True, "track_running_stats": True}, (2, 3, 2, 4)),
    ("GroupNorm", (2, 4), {}, (3, 4, 2, 2)),
    ("LayerNorm", (4,), {}, (2, 3, 4)),
    ("LayerNorm", ([3, 4],), {"bias": False, "eps": 0.1}, (2, 3, 4)),
    ("RMSNorm", (4,), {}, (2, 3, 4)),
    ("LocalResponseNorm", (4,), {"alpha": 0.5, "k": 2.0}, (2, 5, 3)),
]


@pytest.mark.parametrize(("name", "sizes", "options", "shape"), LAYERS, ids=[entry[0] for entry in LAYERS])
def test_two_training_passes_then_eval(name, sizes, options, shape):
    def run(torch):
        layer = getattr(torch.nn, name)(*sizes, **options)
        fresh = {key: value.clone() for key, value in layer.state_dict().items()}
        for seed, parameter in enumerate(layer.parameters()):
            parameter.data.copy_(torch.tensor(normal(*parameter.shape, seed=seed)))
        inputs = [variable(torch, *shape, seed=seed) for seed in range(3)]
        results = [layer(inputs[0]), layer(inputs[1]), layer.eval()(inputs[2])]
        return repr(layer), fresh, trained(torch, layer, results, *inputs), layer.state_dict()

    agree(run)


@pytest.mark.parametrize("seed", range(15))
def test_random_shapes_on_the_host(seed):
    rng = np.random.default_rng(seed)
    shape = [int(rng.integers(1, 3)), 4, *rng.integers(2, 4, rng.integers(1, 4)).tolist()]

    def run(torch):
        F, x = torch.nn.functional, torch.tensor(3 * normal(*shape, seed=seed) + 5)
        mean, variance, weight, bias = (torch.tensor(uniform(4, seed=seed + at)) for at in range(4))
        return [
            F.batch_norm(x, mean, variance, weight, bias, training=bool(seed % 2)),
            F.instance_norm(x, mean, variance, weight, bias, eps=0.01),
            F.group_norm(x, 2 ** (seed % 3), weight, bias, 0.01),
            F.layer_norm(x, shape[1 + seed % 2 :], eps=0.01),
            F.rms_norm(x, shape[1:]),
            mean,
            variance,
        ]

    agree(run)


def test_a_mean_far_larger_than_the_spread():
    def run(torch, x):
        F = torch.nn.functional
        return F.layer_norm(x, (4,)), F.batch_norm(x.t(), None, None, training=True)

    check_op(run, np.float32([[1000, 1000.25, 1000.5, 1000.25]]), tol=2e-3)


def test_second_derivatives():
    def penalty(torch):
        F, x = torch.nn.functional, variable(torch, 4, 3)
        result = F.layer_norm(x, (3,)) + torch.nn.BatchNorm1d(3)(x)
        (slope,) = torch.autograd.grad((result * torch.tensor(normal(4, 3, seed=1))).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    agree(penalty, tol=2e-4)


def test_half_inputs_with_float32_parameters():
    def run(torch):
        nn, x = torch.nn, torch.tensor(normal(4, 3)).bfloat16().requires_grad_()
        layers = nn.ModuleList([nn.BatchNorm1d(3), nn.LayerNorm(3), nn.GroupNorm(1, 3), nn.RMSNorm(3)])
        return trained(torch, layers, [layer(x) for layer in layers], x), layers.state_dict()

    agree(run, tol=4e-2)


def test_running_statistics_keep_their_version_and_have_no_history():
    def run(torch):
        layer = torch.nn.BatchNorm1d(3)
        alias, version = layer.running_mean.detach(), layer.running_mean._version
        layer(variable(torch, 5, 3))
        return alias, layer.running_var, layer.running_mean._version - version

    agree(run)


def test_tracking_switched_off_later_and_empty_batches():
    def run(torch):
        layer, x = torch.nn.BatchNorm1d(3), variable(torch, 5, 3)
        results = [layer(x), layer(x[:0])]
        layer.track_running_stats = False
        return results, layer(x), layer.eval()(x), layer.state_dict()

    agree(run)


def test_a_checkpoint_without_the_counter_loads():
    def run(torch):
        layer = torch.nn.BatchNorm1d(2)
        names = ("weight", "bias", "running_mean", "running_var")
        return tuple(layer.load_state_dict({name: torch.full((2,), 3.0) for name in names})), layer.state_dict()

    agree(run)


def test_distances():
    def run(torch, x, y):
        F = torch.nn.functional
        return [
            F.normalize(x),
            F.normalize(x, 1, (0, 1), eps=100.0),
            F.normalize(y, dim=-1, eps=0.5),
            torch.nn.CosineSimilarity(eps=0.5)(x, y),
            torch.cosine_similarity(x[:, None], y, -1, 1.0),
            F.cosine_similarity(x, x[:, :1]),
            torch.nn.PairwiseDistance(1, keepdim=True)(x, y),
            F.pairwise_distance(x, y[1]),
            F.pdist(x),
        ]

    check_op(run, normal(4, 3), normal(4, 3, seed=1) * np.float32([[0], [0.1], [1], [2]]))


MISTAKES = {
    "more than 1 value per channel": lambda nn, x: nn.BatchNorm1d(3)(x[:1]),
    "expected 4D input (got 2D input)": lambda nn, x: nn.BatchNorm2d(3)(x),
    "expected 2D or 3D input": lambda nn, x: nn.BatchNorm1d(3)(x[0]),
    "running_mean should contain 3 elements not 2": lambda nn, x: nn.BatchNorm1d(2)(x),
    "mixed dtype": lambda nn, x: nn.BatchNorm1d(3)(x.double()),
    "eps must be positive": lambda nn, x: nn.BatchNorm1d(3, eps=0)(x),
    "must be defined in evaluation mode": lambda nn, x: nn.functional.batch_norm(x, None, None),
    "more than 1 spatial element": lambda nn, x: nn.InstanceNorm1d(3)(x[..., None]),
    "to match num_features": lambda nn, x: nn.InstanceNorm1d(3, affine=True)(x),
    "must be divisible by num_groups": lambda nn, x: nn.GroupNorm(2, 3),
    "to be divisible by num_groups": lambda nn, x: nn.functional.group_norm(x, 2),
    "equal to the number of channels": lambda nn, x: nn.GroupNorm(1, 2)(x),
    "expected input with shape [*, 4], but got input of size[4, 3]": lambda nn, x: nn.LayerNorm(4)(x),
    "same shape as normalized_shape": lambda nn, x: nn.functional.layer_norm(x, (3,), x),
    "not implemented for 'Long'": lambda nn, x: nn.functional.layer_norm(x.long(), (3,)),
}


@pytest.mark.parametrize("phrase", MISTAKES)
def test_mistakes(phrase):
    both_raise(lambda torch: MISTAKES[phrase](torch.nn, torch.tensor(normal(4, 3))), phrase)
