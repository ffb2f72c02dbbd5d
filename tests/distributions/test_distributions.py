"""Distributions, transforms and divergences against PyTorch, with the same seed."""

import importlib

import pytest
from oracle import agree, both_raise, normal, uniform

import torchlike


def spd(x):
    return x.unsqueeze(-1) * x.unsqueeze(-2) + x.diag_embed()


# Each is built from `a` in (0.1, 0.9) and `b` in (0.5, 4), both of shape (2, 3).
FAMILIES = {
    "normal": lambda D, a, b: D.Normal(a, b),
    "laplace": lambda D, a, b: D.Laplace(a, b),
    "cauchy": lambda D, a, b: D.Cauchy(a, b),
    "uniform": lambda D, a, b: D.Uniform(-a, b),
    "exponential": lambda D, a, b: D.Exponential(b),
    "gamma": lambda D, a, b: D.Gamma(b, a),
    "chi2": lambda D, a, b: D.Chi2(b),
    "beta": lambda D, a, b: D.Beta(a + 0.5, b),
    "dirichlet": lambda D, a, b: D.Dirichlet(b),
    "student": lambda D, a, b: D.StudentT(b, a, 2.0),
    "bernoulli": lambda D, a, b: D.Bernoulli(a),
    "bernoulli logits": lambda D, a, b: D.Bernoulli(logits=b - 2),
    "geometric": lambda D, a, b: D.Geometric(a),
    "binomial": lambda D, a, b: D.Binomial(7, a),
    "large binomial": lambda D, a, b: D.Binomial(60, logits=a - 0.5),
    "negative binomial": lambda D, a, b: D.NegativeBinomial(b, a),
    "poisson": lambda D, a, b: D.Poisson(b * 8),
    "categorical": lambda D, a, b: D.Categorical(a),
    "categorical logits": lambda D, a, b: D.Categorical(logits=b),
    "one hot": lambda D, a, b: D.OneHotCategorical(logits=b),
    "straight through": lambda D, a, b: D.OneHotCategoricalStraightThrough(a),
    "multinomial": lambda D, a, b: D.Multinomial(5, a),
    "covariance": lambda D, a, b: D.MultivariateNormal(a, spd(b)),
    "precision": lambda D, a, b: D.MultivariateNormal(a, precision_matrix=spd(b[0])),
    "factor": lambda D, a, b: D.MultivariateNormal(a[0], scale_tril=spd(b).tril()),
    "low rank": lambda D, a, b: D.LowRankMultivariateNormal(a, a.T, b),
    "independent": lambda D, a, b: D.Independent(D.Normal(a, b), 1),
    "mixture": lambda D, a, b: D.MixtureSameFamily(D.Categorical(a), D.Normal(b, a)),
    "vector mixture": lambda D, a, b: D.MixtureSameFamily(D.Categorical(a[:, 0]), D.Independent(D.Normal(b, a), 1)),
    "log normal": lambda D, a, b: D.LogNormal(b, a),
    "half normal": lambda D, a, b: D.HalfNormal(b),
    "half cauchy": lambda D, a, b: D.HalfCauchy(b),
    "gumbel": lambda D, a, b: D.Gumbel(a, b),
    "weibull": lambda D, a, b: D.Weibull(a, b),
    "pareto": lambda D, a, b: D.Pareto(a, b),
    "inverse gamma": lambda D, a, b: D.InverseGamma(b, a),
    "relaxed bernoulli": lambda D, a, b: D.RelaxedBernoulli(b[0, 0], a),
    "relaxed one hot": lambda D, a, b: D.RelaxedOneHotCategorical(b[0, 0], logits=a),
    "squashed": lambda D, a, b: D.TransformedDistribution(D.Normal(a, a), [D.TanhTransform(cache_size=1)]),
    "affine": lambda D, a, b: D.TransformedDistribution(D.Normal(a[0], 1), D.AffineTransform(a, -b, event_dim=1)),
}
DIFFERENTIATED = ["normal", "gamma", "beta", "dirichlet", "categorical logits", "squashed"]


def parameters(torch, seed=0):
    a, b = uniform(2, 3, seed=seed, dtype="float64"), uniform(2, 3, low=0.5, high=4, seed=seed + 1, dtype="float64")
    return torch.tensor(a), torch.tensor(b)


def unless_undefined(compute):
    try:
        return compute()
    except NotImplementedError:
        return "undefined"


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_agrees(name):
    def case(torch):
        a, b = parameters(torch)
        made = FAMILIES[name](torch.distributions, a, b)
        x, wide = made.sample((4,)), made.expand((5, *made.batch_shape))
        return {
            "shapes": [made.batch_shape, made.event_shape, wide.batch_shape, made.has_rsample],
            "samples": [x, made.sample(), wide.sample(), torch.rand(1)],
            "log_prob": [made.log_prob(x), wide.log_prob(x[0])],
            "cdf": unless_undefined(lambda: made.cdf(x)),
            "icdf": unless_undefined(lambda: made.icdf(a)),
            "entropy": unless_undefined(made.entropy),
            "events": unless_undefined(made.enumerate_support),
            **{fact: unless_undefined(lambda fact=fact: getattr(made, fact)) for fact in ("mean", "stddev", "mode")},
        }

    agree(case, tol=1e-5)


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_gradients_agree(name):
    def case(torch):
        a, b = [x.float().requires_grad_() for x in parameters(torch)]
        made = FAMILIES[name](torch.distributions, a, b)
        x = made.rsample((3,)) if made.has_rsample else made.sample((3,))
        (made.log_prob(x).sum() + (x * x).sum()).backward()
        return x, a.grad, b.grad

    # PyTorch approximates the slope of a gamma or beta sample.
    agree(case, tol=2e-3)


@pytest.mark.parametrize(
    "pair",
    [(name, name) for name in FAMILIES]
    + [(name, "normal") for name in ("beta", "exponential", "gamma", "gumbel", "laplace", "uniform")]
    + [("normal", "laplace"), ("gamma", "exponential"), ("low rank", "covariance"), ("precision", "low rank")],
    ids=str,
)
def test_a_divergence_agrees_or_is_refused(pair):
    def case(torch):
        p, q = (FAMILIES[name](torch.distributions, *parameters(torch, seed)) for seed, name in enumerate(pair))
        return unless_undefined(lambda: torch.distributions.kl_divergence(p, q))

    if pair[0] == "pareto":
        assert case(torchlike) == "undefined"
    else:
        agree(case, tol=1e-6)


@pytest.mark.parametrize("registry", ["biject_to", "transform_to"])
def test_transforms_onto_constraints(registry):
    def case(torch):
        C, x, seen = torch.distributions.constraints, torch.tensor(normal(3, 3)), []
        for wanted in (C.real_vector, C.positive, C.less_than(2.0), C.interval(-1.0, 3.0), C.simplex):
            transform = getattr(torch.distributions, registry)(wanted)
            y = transform(x)
            seen += [y, transform.inv(y), wanted.check(y), wanted.check(x)]
            seen.append(unless_undefined(lambda transform=transform, y=y: transform.log_abs_det_jacobian(x, y)))
        return seen

    agree(case)


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (lambda torch, D: D.Normal(0.0, -1.0), "Expected parameter scale"),
        (lambda torch, D: D.Normal(torch.tensor([float("nan")]), 1.0), "Expected parameter loc"),
        (lambda torch, D: D.Uniform(2.0, 1.0), "Expected parameter low"),
        (lambda torch, D: D.Categorical(torch.tensor([-1.0, 2.0])), "Simplex()"),
        (lambda torch, D: D.Bernoulli(), "Either `probs` or `logits`"),
        (lambda torch, D: D.Bernoulli(0.3).log_prob(torch.tensor(2.0)), "within the support"),
        (lambda torch, D: D.Normal(0.0, 1.0).log_prob(0.5), "must be a Tensor"),
        (lambda torch, D: D.Normal(torch.zeros(3), 1.0).log_prob(torch.zeros(2)), "not broadcastable"),
        (lambda torch, D: D.MultivariateNormal(torch.zeros(2), -torch.eye(2)), "PositiveDefinite()"),
        (lambda torch, D: D.kl_divergence(D.Normal(0.0, 1.0), D.Poisson(1.0)), ""),
        (lambda torch, D: torch.poisson(torch.tensor([-1.0])), "invalid Poisson rate"),
    ],
)
def test_bad_input_is_refused(case, phrase):
    both_raise(lambda torch: case(torch, torch.distributions), phrase)


def test_a_users_own_family():
    def case(torch):
        D = torch.distributions

        class Shifted(D.Normal):
            pass

        D.register_kl(Shifted, D.Normal)(lambda p, q: p.loc + 7)
        return D.kl_divergence(Shifted(1.0, 2.0).expand((2,)), Shifted(0.0, 1.0)), repr(D.Normal(0.0, -1.0, False))

    agree(case)


def test_each_family_has_its_module():
    assert importlib.import_module("torchlike.distributions.normal").Normal is torchlike.distributions.Normal
