"""A draw from NumPy or `random` is never baked into a traced function."""

import contextlib
import gc
import random
import secrets
import sys
import threading
import time

import jax
import numpy as np
import pytest
from oracle import layer

import torchlike as torch

X = np.ones(3, "float32")
SHARED, LEGACY = np.random.default_rng(0), np.random.RandomState(0)


@pytest.fixture(autouse=True, scope="module")
def _short_collections():
    """In place of the usual one, which would hide this file's generators from the collector's list."""
    gc.unfreeze()


def swallowed(_):
    with contextlib.suppress(RuntimeError):
        return np.random.rand() * torch.ones(())
    return 1


DRAWS = {
    "numpy": lambda self: np.random.rand(),
    "a cached normal": lambda self: LEGACY.randn(),
    "random": lambda self: random.uniform(0, 1),
    "a coin": lambda self: random.random() < 1e-9,
    "a global generator": lambda self: SHARED.random(),
    "an attribute": lambda self: self.stream.random(),
    "a new generator": lambda self: np.random.default_rng().random(),
    "a new Random": lambda self: random.Random().random(),
    "an old generator": lambda self: np.random.RandomState(None).rand(),
    "secrets": lambda self: secrets.randbits(8),
    "swallowed": swallowed,
}


def pure(forward, **members):
    apply = torch.as_pure(layer(forward, **members)).apply
    return lambda key: apply({}, {}, X, key=key)[0]


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_is_refused_at_its_line(name):
    function, profiler = pure(lambda self, x: x * DRAWS[name](self), stream=random.Random(0)), sys.getprofile()
    line = DRAWS[name].__code__.co_firstlineno + 2 * (name == "swallowed")
    with pytest.raises(RuntimeError, match=rf"test_host_draws.py:{line} draws a random number.*torch.rand"):
        jax.jit(function)(jax.random.key(0))
    assert sys.getprofile() is profiler and type(SHARED.bit_generator) is np.random.PCG64


def test_a_draw_from_bare_bits_is_refused():
    function = pure(lambda self, x: x * np.random.Generator(self.bits).random(), bits=np.random.PCG64(0))
    with pytest.raises(RuntimeError, match="through a PCG64, draws"):
        jax.jit(function)(None)
    with pytest.raises(RuntimeError, match="through a SeedSequence, draws"):
        jax.jit(pure(lambda self, x: x * SHARED.spawn(1)[0].random()))(None)


def test_only_a_trace_that_is_replayed_refuses():
    function, keys = pure(lambda self, x: x * np.random.rand()), jax.random.split(jax.random.key(0))
    assert function(None)[0] != function(None)[0]
    for replay in (jax.vmap(function), lambda keys: jax.lax.map(lambda _: function(None), keys)):
        with pytest.raises(RuntimeError, match="draws a random number"):
            replay(keys)


def test_a_seeded_draw_is_a_constant():
    def forward(self, x):
        LEGACY.seed(3)
        return x * LEGACY.rand() * np.random.default_rng(0).random() * np.random.RandomState(3).rand()

    want = np.random.RandomState(3).rand() ** 2 * np.random.default_rng(0).random()
    np.testing.assert_allclose(jax.jit(pure(forward))(None), want, rtol=1e-6)


def test_the_draws_of_another_thread_are_not_the_models():
    asked, drawn, stop = threading.Event(), threading.Event(), threading.Event()

    def load():
        while not stop.is_set():
            np.random.rand(), random.random(), np.random.default_rng()
            if asked.is_set():
                drawn.set()
            time.sleep(0.0005)

    def forward(self, x):
        # As when a model waits for a disk or a device, at the same line in every run.
        drawn.clear(), asked.set(), drawn.wait()
        return x * 2

    thread = threading.Thread(target=load)
    thread.start()
    try:
        assert jax.jit(pure(forward))(None).tolist() == [2, 2, 2]
    finally:
        stop.set()
        thread.join()


def test_errors_name_the_setting_behind_the_line():
    def masking(self, x):
        if self.training and self.mask_share > 0:
            x = x * torch.from_numpy(np.random.rand(3) > self.mask_share)
        return x

    def dropping(self, x):
        skip = False
        if self.skip_share:
            skip = torch.rand([]) < self.skip_share
        return x if skip else self.inner(x)

    model = layer(dropping, skip_share=0.1, inner=layer(masking, mask_share=0.5))
    with pytest.raises(RuntimeError, match=r"set model.skip_share = 0.0 \(it is 0.1\) before as_pure\(\)\.$"):
        torch.as_pure(model).apply({}, {}, X, key=jax.random.key(0))
    model.skip_share = 0.0
    with pytest.raises(RuntimeError, match=r"set model.inner.mask_share = 0.0 .*, or pass training=False"):
        jax.jit(torch.as_pure(model).apply)({}, {}, X)
