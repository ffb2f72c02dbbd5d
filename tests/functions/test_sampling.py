import copy
import pickle
import random
import threading
from unittest import mock

import pytest
import torch as pytorch
from oracle import agree, both_raise

import torchlike
from torchlike._tensor import draws

FLOAT_DRAWS = [
    lambda t, dtype, n: t.rand(n, dtype=dtype),
    lambda t, dtype, n: t.randn(n, dtype=dtype),
    lambda t, dtype, n: t.empty(n, dtype=dtype).uniform_(-0.3, 2.1),
    lambda t, dtype, n: t.empty(n, dtype=dtype).normal_(0.3, 2.1),
    lambda t, dtype, n: t.empty(n, dtype=dtype).random_(),
    lambda t, dtype, n: t.empty(n, dtype=dtype).exponential_(2),
    lambda t, dtype, n: t.empty(n, dtype=dtype).bernoulli_(0.3),
    lambda t, dtype, n: t.rand(n, dtype=dtype).bernoulli(),
    lambda t, dtype, n: t.randint(-4, 9, (n,), dtype=dtype),
    lambda t, dtype, n: t.randperm(n, dtype=dtype),
]
CASES = {
    "integer ranges": lambda t: [t.randint(high, (3,)) for high in (2, 2**28 - 1, 2**28, 2**62)],
    "randint keywords": lambda t: [
        t.randint(low=2, high=9, size=(3,)),
        t.randint(2, high=9, size=()),
        t.randint(9, size=[2]),
    ],
    "permutations": lambda t: [t.randperm(n) for n in (*range(40), 60000)],
    "random_": lambda t: [t.empty(3, dtype=kind).random_() for kind in (t.bool, t.uint8, t.int32, t.int64)],
    "random_ bounds": lambda t: [
        t.empty(3).random_(5),
        t.empty(3).random_(2, to=5),
        t.empty(3).long().random_(3, None),
    ],
    "from": lambda t: t.empty(3).uniform_(**{"from": -2, "to": 0}),
    "complex": lambda t: [t.randn(20, dtype=t.complex64), t.rand(3, dtype=t.complex128)],
    "transposed": lambda t: [
        t.empty(5, 7).t().uniform_(),
        t.empty(5, 7).t().normal_(),
        t.empty(5, 7)[:, ::2].normal_(),
    ],
    "through a view": lambda t: [(x := t.zeros(3, 20))[1].normal_(), x],
    "like": lambda t: [
        t.rand_like(x := t.empty(5, 7).t()),
        t.randn_like(x, requires_grad=True),
        t.randint_like(x, 2, 9),
    ],
    "bernoulli": lambda t: [t.empty(5, 7).t().bernoulli_(t.rand(5)), t.bernoulli(t.empty(9), 0.3)],
    "others": lambda t: [t.empty(5).log_normal_(0, 0.5), t.empty(5).cauchy_()],
    "normal": lambda t: [
        t.normal(2, 3, (4, 5)),
        t.normal(t.rand(20), 2.0),
        t.normal(1.0, t.rand(3)),
        t.normal(t.rand(2)),
    ],
    "normal gradients": lambda t: t.autograd.grad(t.normal(x := t.rand(3, requires_grad=True), x).sum(), x),
    "multinomial": lambda t: [t.multinomial(t.rand(3, 9), n, again) for n in (1, 4) for again in (False, True)],
    "multinomial of one row": lambda t: t.tensor([0.0, 3.0, 1.0, 0.0]).multinomial(20, replacement=True),
    "own generator": lambda t: [t.randn(3, generator=(g := t.Generator().manual_seed(-5))), g.initial_seed()],
    "unseeded generator": lambda t: t.rand(2, generator=t.Generator()),
    "copied generator": lambda t: [
        t.randn(1, generator=(g := t.Generator().manual_seed(2**40 + 3))),
        *[t.randn(2, generator=h) for h in (pickle.loads(pickle.dumps(g)), copy.deepcopy(g), g.clone_state(), g)],
    ],
    "put off": lambda t: [t.empty(70001).normal_(1, 2)[-40:], t.empty(300, 300).uniform_(-1, 1)[::50, ::50]],
    "put off and dropped": lambda t: [t.empty(70001, dtype=kind).normal_().shape for kind in (t.half, t.double)],
}
ERRORS = [
    (lambda t: t.rand(2, dtype=t.long), "not implemented for 'Long'"),
    (lambda t: t.arange(2).normal_(), "not implemented for 'Long'"),
    (lambda t: t.empty(2).uniform_(2, 1), "[from, to) range"),
    (lambda t: t.empty(2).normal_(0, -1), "std >= 0.0"),
    (lambda t: t.empty(2, requires_grad=True).normal_(), "leaf Variable"),
    (lambda t: t.randint(3, 3, (1,)), "less than 'to'"),
    (lambda t: t.randint(300, (1,), dtype=t.uint8), "out of bounds"),
    (lambda t: t.randint(0, 5, 3), "randint()"),
    (lambda t: t.randperm(-1), ""),
    (lambda t: t.tensor([1.5]).bernoulli(), "p_in <= 1"),
    (lambda t: t.ones(2).multinomial(3), "without replacement"),
    (lambda t: t.tensor([1.0, -1]).multinomial(1), "element < 0"),
    (lambda t: t.zeros(2).multinomial(1), "sum of probabilities <= 0"),
    (lambda t: t.set_rng_state(t.zeros(3)), "ByteTensor"),
    (lambda t: t.set_rng_state(t.zeros(3).byte()), "size"),
]


@pytest.mark.parametrize("name", CASES)
def test_draw_and_the_stream_after_it(name):
    agree(lambda t: [CASES[name](t), t.rand(1)])


@pytest.mark.parametrize(("case", "phrase"), ERRORS)
def test_error(case, phrase):
    both_raise(case, phrase)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_random_sequences_of_draws(dtype):
    def sequence(t):
        choose = random.Random(0)
        sizes = [0, 1, 2, 3, 15, 16, 17, 32, 45]
        return [choose.choice(FLOAT_DRAWS)(t, getattr(t, dtype), choose.choice(sizes)) for _ in range(150)]

    agree(sequence)


def test_a_large_fill_that_is_overwritten_is_never_computed():
    with mock.patch.object(draws, "uniform", side_effect=AssertionError):
        weight = torchlike.nn.Linear(300, 300, bias=False).weight
        twin = copy.deepcopy(weight)
        twin.data.copy_(torchlike.ones(300, 300))
        assert twin[0, 0].item() == 1


def test_states_pass_between_the_libraries():
    for source, target in ((pytorch, torchlike), (torchlike, pytorch)):
        for drawn in (0, 3):
            source.manual_seed(4)
            source.randn(drawn)
            target.set_rng_state(target.tensor(source.get_rng_state().tolist(), dtype=target.uint8))
            assert target.randn(3).tolist() == pytest.approx(source.randn(3).tolist())


def test_fork_rng():
    def forked(t):
        with t.random.fork_rng():
            inside = t.rand(2)
        return inside, t.rand(2)

    agree(forked)


def test_seed_is_unpredictable_and_repeatable():
    first, drawn = torchlike.seed(), torchlike.rand(2).tolist()
    assert torchlike.seed() != first
    assert torchlike.rand(2, generator=torchlike.manual_seed(first)).tolist() == drawn


def test_threads_draw_whole_stretches_of_the_stream():
    torchlike.manual_seed(0)
    wanted = sorted(torchlike.rand(70000)[-1].item() for _ in range(8))
    torchlike.manual_seed(0)
    got = []
    threads = [threading.Thread(target=lambda: got.append(torchlike.rand(70000)[-1].item())) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(got) == wanted
