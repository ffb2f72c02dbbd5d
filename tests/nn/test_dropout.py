from unittest import mock

import numpy as np
import pytest
from oracle import agree, both_raise, check_op, normal

import torchlike
from torchlike._functions.dropout_masks import keep_mask, use_exact_masks
from torchlike._tensor.mode import mode
from torchlike.nn import functional as F

LAYERS = ["Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "AlphaDropout", "FeatureAlphaDropout"]


@pytest.fixture
def exact_masks():
    use_exact_masks(True)
    yield
    use_exact_masks(False)


def test_exact_masks(exact_masks):
    def forms(t, x):
        layers = [getattr(t.nn, name)(0.3)(x[0] if name == "Dropout1d" else x) for name in LAYERS]
        strided = [t.dropout(view, 0.4, True) for view in (x.permute(3, 0, 2, 1), x.mT[:, ::2], x[:1].expand_as(x))]
        edited = [t.nn.functional.dropout(x * 1, 0.2, inplace=True), t.nn.Dropout1d(inplace=True)(x[0, 0] * 1)]
        return layers, strided, edited, t.dropout(x.bfloat16(), 0.5, True).detach(), t.rand(1)

    check_op(forms, normal(3, 4, 2, 5))


def test_edges():
    def edges(t):
        x, dropout = t.ones(3, requires_grad=True), t.nn.functional.dropout
        same = [dropout(x, 0.0) is x, dropout(x, 0.5, False) is x, t.nn.Dropout().eval()(x) is x]
        return same, dropout(x, 1.0), dropout(t.ones(0)), [repr(getattr(t.nn, name)(0.1)) for name in LAYERS], t.rand(1)

    agree(edges)
    both_raise(lambda t: t.nn.Dropout(1.5), "between 0 and 1")
    both_raise(lambda t: t.nn.functional.dropout(t.ones(1), -0.1), "between 0 and 1")
    both_raise(lambda t: t.nn.functional.dropout(t.arange(3)), "can't be cast")
    both_raise(lambda t: t.nn.functional.dropout1d(t.ones(1)), "Expected 2D or 3D")


def masks(*rates):
    return np.array([keep_mask((400, 500), p).numpy() for p in rates])


def test_masks_have_the_right_rate_and_no_pattern():
    torchlike.manual_seed(0)
    drawn = masks(0, 0.1, 0.5, 0.5, 1)
    assert drawn.mean(axis=(1, 2)) == pytest.approx([1, 0.9, 0.5, 0.5, 0], abs=0.005)
    assert drawn[0].all() and not drawn[4].any()
    flat = drawn[2].reshape(-1)
    for other in (drawn[3].reshape(-1), *(np.roll(flat, lag) for lag in (1, 2, 500, 1024, 65536))):
        assert (flat == other).mean() == pytest.approx(0.5, abs=0.005)


def test_masks_follow_the_seed_and_the_state_without_compiling_again():
    torchlike.manual_seed(1)
    first, state, second = masks(0.5), torchlike.get_rng_state(), masks(0.5)
    compiles, after = torchlike.stats()["compiles"], torchlike.rand(1).item()
    torchlike.set_rng_state(state)
    assert np.array_equal(masks(0.5), second)
    torchlike.manual_seed(1)
    assert torchlike.rand(1).item() == after
    assert np.array_equal(masks(0.5), first)
    torchlike.manual_seed(2)
    assert not np.array_equal(masks(0.5, 0.3)[:1], first)
    assert torchlike.stats()["compiles"] == compiles


def test_backward_uses_the_same_mask():
    x = torchlike.ones(100, requires_grad=True)
    dropped = F.dropout(x, 0.2)
    values = dropped.tolist()
    dropped.backward(torchlike.ones(100))
    assert x.grad.tolist() == values and set(values) == {0, 1.25}


def test_a_dataset_transform_stays_on_the_host():
    with mock.patch.object(mode, "loading", True):
        assert F.dropout(torchlike.ones(9))._storage.host
        assert F.alpha_dropout(torchlike.ones(9), training=True)._storage.host
