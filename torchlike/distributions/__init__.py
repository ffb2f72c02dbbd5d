"""Probability distributions. After the same seed, their samples are those that PyTorch draws on the CPU."""

import sys as _sys
import types as _types

from .._missing import missing_from as _missing_from
from . import _derived, constraints, kl, transforms, utils
from ._choices import Categorical, Multinomial, OneHotCategorical, OneHotCategoricalStraightThrough
from ._composite import Independent, MixtureSameFamily, TransformedDistribution
from ._continuous import Cauchy, Exponential, Laplace, Normal, Uniform
from ._derived import (
    Gumbel,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
    Pareto,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
    Weibull,
)
from ._discrete import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from ._gamma_family import Beta, Chi2, Dirichlet, Gamma, StudentT
from ._multivariate import LowRankMultivariateNormal, MultivariateNormal
from .constraint_registry import biject_to, transform_to
from .distribution import Distribution
from .kl import kl_divergence, register_kl
from .transforms import *

# PyTorch has a module for each family, and scripts import from those.
_MODULES: dict[str, list[type]] = {
    **{
        _kind.__name__.lower(): [_kind]
        for _kind in (
            Bernoulli, Beta, Binomial, Categorical, Cauchy, Chi2, Dirichlet, Exponential, Gamma, Geometric, Gumbel,
            Independent, Laplace, Multinomial, Normal, Pareto, Poisson, Uniform, Weibull,
        )
    },
    "half_cauchy": [HalfCauchy],
    "half_normal": [HalfNormal],
    "inverse_gamma": [InverseGamma],
    "log_normal": [LogNormal],
    "lowrank_multivariate_normal": [LowRankMultivariateNormal],
    "mixture_same_family": [MixtureSameFamily],
    "multivariate_normal": [MultivariateNormal],
    "negative_binomial": [NegativeBinomial],
    "one_hot_categorical": [OneHotCategorical, OneHotCategoricalStraightThrough],
    "relaxed_bernoulli": [RelaxedBernoulli, _derived.LogitRelaxedBernoulli],
    "relaxed_categorical": [RelaxedOneHotCategorical, _derived.ExpRelaxedCategorical],
    "studentT": [StudentT],
    "transformed_distribution": [TransformedDistribution],
}  # fmt: skip
for _name, _kinds in _MODULES.items():
    _module = globals()[_name] = _sys.modules[f"{__name__}.{_name}"] = _types.ModuleType(f"{__name__}.{_name}")
    vars(_module).update({_kind.__name__: _kind for _kind in _kinds})

__getattr__ = _missing_from(__name__)
