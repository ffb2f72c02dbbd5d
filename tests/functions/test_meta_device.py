"""Tensors with no data, and the default device."""

import copy
import threading

import pytest
from oracle import agree

import torchlike


def described(x):
    return repr(x).partition(", grad_fn")[0], x.stride(), x.is_meta, x.is_cuda, x.requires_grad, x.data_ptr()


@pytest.mark.parametrize(
    "make",
    [
        lambda t: t.empty(10**6, 10**6),
        lambda t: t.tensor([1, 2]),
        lambda t: t.arange(0, 8, 2).float() ** 2 / 3,
        lambda t: t.randn(2, 3).t().clone(),
        lambda t: t.zeros_like(t.ones(2, 3, device="cpu").t().to("meta", t.float64)),
        lambda t: t.cat([t.ones(2, 3), t.ones(1, 3)]).softmax(0).sum(1, keepdim=True),
        lambda t: t.ones(4, 3)[t.tensor([0, 1])].add_(1).normal_().fill_(2).copy_(t.ones(3, device="cpu")),
        lambda t: t.nn.init.trunc_normal_(t.empty(3, 4)),
        lambda t: t.nn.Conv2d(3, 4, 3)(t.rand(2, 3, 8, 8)),
        lambda t: copy.deepcopy(t.nn.Embedding(5, 2, padding_idx=0)).weight,
    ],
)
def test_shapes_without_data(make):
    def run(t):
        with t.device("meta"):
            return described(make(t))

    agree(run)


def test_a_model_on_meta_draws_nothing_runs_nothing_and_can_be_given_weights():
    def run(t):
        def build():
            return t.nn.Sequential(t.nn.Linear(3, 4), t.nn.BatchNorm1d(4), t.nn.Linear(4, 2))

        t.manual_seed(0)
        with t.device("meta"):
            model = build()
            model(t.ones(5, 3)).square().sum().backward()
        gradient, real = described(model[0].weight.grad), build()
        with pytest.warns(UserWarning, match="no-op"):
            model.load_state_dict(real.state_dict())
        model.load_state_dict(real.state_dict(), assign=True)
        return gradient, model.state_dict()["2.weight"], str(build().to("meta").to_empty(device="cpu")[0].bias.device)

    torchlike.cuda.synchronize()
    before = torchlike.stats()["executions"]
    agree(run)
    assert torchlike.stats()["executions"] == before


@pytest.mark.parametrize(
    "read", [lambda x: x.item(), lambda x: x.cpu(), lambda x: x.tolist(), lambda x: torchlike.ones(1).copy_(x)]
)
def test_there_is_nothing_to_read(read):
    with pytest.raises(NotImplementedError, match="Cannot copy out of meta tensor"):
        read(torchlike.ones(1, device="meta"))


def test_the_default_device_nests_and_belongs_to_one_thread():
    def run(t):
        seen = []

        def look():
            seen.append([str(x) for x in (t.get_default_device(), t.ones(1).device, t.Tensor([1.0]).device)])

        t.set_default_device("meta")
        try:
            look()
            with t.device("cpu"):
                look()
            thread = threading.Thread(target=look)
            thread.start()
            thread.join()
        finally:
            t.set_default_device(None)
        look()
        return seen

    agree(run)
