"""Weight normalization, spectral normalization and parametrizations, against PyTorch's."""

import copy
import pickle

import pytest
from oracle import agree, both_raise, normal


def remove(utils, layer):
    return utils.parametrize.remove_parametrizations(layer, "weight")


FORMS = {
    "weight hook": (lambda u, m: u.weight_norm(m), lambda u, m: u.remove_weight_norm(m)),
    "weight": (lambda u, m: u.parametrizations.weight_norm(m, dim=None), remove),
    "spectral hook": (lambda u, m: u.spectral_norm(m, n_power_iterations=2), lambda u, m: u.remove_spectral_norm(m)),
    "spectral": (lambda u, m: u.parametrizations.spectral_norm(m), remove),
}


@pytest.mark.parametrize("form", FORMS)
def test_two_passes_per_step_then_eval_then_removal(form):
    def case(torch):
        add, take_off = FORMS[form]
        layer = add(torch.nn.utils, torch.nn.ConvTranspose1d(2, 3, 2))
        optimizer, x = torch.optim.SGD(layer.parameters(), 0.1), torch.tensor(normal(2, 2, 3))
        for _ in range(2):
            optimizer.zero_grad()
            (layer(x) * layer(x + 1)).mean().backward()
            optimizer.step()
        seen = [repr(layer), layer.eval()(x), copy.deepcopy(layer.state_dict())]
        return seen, repr(take_off(torch.nn.utils, layer)), dict(layer.named_parameters())

    agree(case)


def test_a_checkpoint_of_the_hook_form_loads_into_the_parametrized_form():
    def case(torch):
        old = torch.nn.utils.weight_norm(torch.nn.Linear(3, 2))
        new = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(3, 2))
        new.load_state_dict(old.state_dict())
        return new.weight

    agree(case)


def test_chaining_assignment_caching_and_copying():
    def case(torch):
        class Doubled(torch.nn.Module):
            def forward(self, x):
                return 2 * x

            def right_inverse(self, x):
                return x / 2

        parametrize, layer = torch.nn.utils.parametrize, torch.nn.Linear(3, 2)
        weight = layer.weight
        parametrize.register_parametrization(layer, "weight", Doubled())
        parametrize.register_parametrization(layer, "bias", torch.nn.Tanh())
        seen = [copy.deepcopy(layer).state_dict(), layer.parametrizations.weight.original is weight]
        layer.weight = torch.ones(2, 3)
        parametrize.register_parametrization(layer, "weight", torch.nn.Tanh())
        with parametrize.cached():
            seen += [layer.weight, layer.weight is layer.weight]
        seen += [layer.weight is layer.weight, parametrize.type_before_parametrizations(layer).__name__]
        parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
        return seen, layer.state_dict(), parametrize.is_parametrized(layer), layer.weight is weight

    agree(case)


@pytest.mark.parametrize(
    ("mistake", "phrase"),
    [
        (lambda nn, m: nn.utils.remove_weight_norm(m), "weight_norm of 'weight' not found"),
        (lambda nn, m: nn.utils.spectral_norm(nn.utils.spectral_norm(m)), "Cannot register two spectral_norm hooks"),
        (lambda nn, m: nn.utils.spectral_norm(m, n_power_iterations=0), "to be positive"),
        (lambda nn, m: nn.utils.parametrize.register_parametrization(m, "w", nn.Tanh()), "does not have a parameter"),
        (lambda nn, m: nn.utils.parametrize.register_parametrization(m, "weight", nn.Flatten(0)), "change the shape"),
        (lambda nn, m: remove(nn.utils, m), "does not have a parametrization"),
        (lambda nn, m: pickle.dumps(nn.utils.parametrizations.spectral_norm(m)), "only supported through state_dict"),
    ],
)
def test_mistakes(mistake, phrase):
    both_raise(lambda torch: mistake(torch.nn, torch.nn.Linear(3, 2)), phrase)
