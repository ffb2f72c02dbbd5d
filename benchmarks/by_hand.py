"""Time torchlike's step beside the same step written by hand as one `jax.jit`, from the same weights and batch.

Usage: by_hand.py [JOB ...]. Prints a table. The two steps alternate in one process, and their losses must agree.
"""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from alternating import median_milliseconds
from jax import lax

import torchlike as torch
from torchlike import nn

torch.install()
sys.path.insert(0, str(Path(__file__).with_name("workloads")))

import bert_unfreeze  # noqa: E402
import resnet_transfer  # noqa: E402
import rnn_cascade  # noqa: E402

SECONDS = 8
LEARNING_RATE = 1e-4
Weights = dict[str, Any]
# A model, its loss, the same loss in JAX, and a batch.
Job = tuple[nn.Module, Callable[..., Any], Callable[..., Any], list[np.ndarray]]
rng = np.random.default_rng(0)


def linear(w: Weights, name: str, x: Any) -> Any:
    rows = x.reshape(-1, x.shape[-1]) @ w[f"{name}.weight"].T + w[f"{name}.bias"]
    return rows.reshape(*x.shape[:-1], -1)


def cross_entropy(logits: Any, labels: Any) -> Any:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def mlp() -> Job:
    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))

    def loss(w: Weights, x: Any, y: Any) -> Any:
        return cross_entropy(linear(w, "4", jax.nn.relu(linear(w, "2", jax.nn.relu(linear(w, "0", x))))), y)

    batch = [rng.random((64, 64), "float32"), rng.integers(10, size=64)]
    return model, lambda x, y: nn.functional.cross_entropy(model(x), y), loss, batch


def rnn() -> Job:
    model = nn.Sequential(*[rnn_cascade.Filter("rnn", 32, 2, 0.0) for _ in range(2)])
    model[1].requires_grad_(False)

    def layer(w: Weights, name: str, x: Any) -> Any:
        ih, hh, *biases = (w[name.format(part)] for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
        start = jnp.zeros((x.shape[1], len(hh)))
        return lax.scan(lambda h, drive: (jnp.tanh(drive + h @ hh.T),) * 2, start, x @ ih.T + sum(biases))[1]

    def loss(w: Weights, x: Any) -> Any:
        y = x = x.swapaxes(0, 1)
        for part in "01":
            y = linear(w, f"{part}.out", layer(w, part + ".rnn.{}_l1", layer(w, part + ".rnn.{}_l0", y)))
        return jnp.square(y - x).mean()

    return model, lambda x: nn.functional.mse_loss(model(x), x), loss, [rng.standard_normal((32, 50, 2), "float32")]


def resnet() -> Job:
    """The head alone is trained, and BatchNorm is in eval mode."""
    model = resnet_transfer.ResNet18(0.0).requires_grad_(False).eval()
    model.fc = nn.Linear(512, 10)

    def unit(w: Weights, conv: str, norm: str, x: Any, stride: int) -> Any:
        kernel = w[f"{conv}.weight"].transpose(2, 3, 1, 0)
        padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layout)
        scale = w[f"{norm}.weight"] * lax.rsqrt(w[f"{norm}.running_var"] + 1e-5)
        return (x - w[f"{norm}.running_mean"]) * scale + w[f"{norm}.bias"]

    def loss(w: Weights, x: Any, y: Any) -> Any:
        x = jax.nn.relu(unit(w, "conv1", "bn1", x.transpose(0, 2, 3, 1), 2))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
        for name in (f"layer{stage}.{at}." for stage in range(1, 5) for at in range(2)):
            stride = 2 if name + "downsample.0.weight" in w else 1
            inner = jax.nn.relu(unit(w, name + "conv1", name + "bn1", x, stride))
            short = unit(w, name + "downsample.0", name + "downsample.1", x, 2) if stride == 2 else x
            x = jax.nn.relu(unit(w, name + "conv2", name + "bn2", inner, 1) + short)
        return cross_entropy(linear(w, "fc", x.mean((1, 2))), y)

    batch = [rng.standard_normal((32, 3, 64, 64), "float32"), rng.integers(10, size=32)]
    return model, lambda x, y: nn.functional.cross_entropy(model(x), y), loss, batch


def transformer() -> Job:
    """Six layers of BERT, of which the top two are trained."""
    model = nn.ModuleList(bert_unfreeze.Layer(384, 0.0) for _ in range(6))
    model[:4].requires_grad_(False)

    def norm(w: Weights, name: str, x: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        scale = lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-12)
        return centred * scale * w[f"{name}.weight"] + w[f"{name}.bias"]

    def loss(w: Weights, x: Any, y: Any) -> Any:
        for at in range(6):
            parts = (linear(w, f"{at}.{name}", x) for name in ("query", "key", "value"))
            q, k, v = (part.reshape(*x.shape[:2], 12, -1).swapaxes(1, 2) for part in parts)
            context = (jax.nn.softmax(q @ k.mT * q.shape[-1] ** -0.5) @ v).swapaxes(1, 2).reshape(x.shape)
            x = norm(w, f"{at}.norm1", x + linear(w, f"{at}.mix", context))
            wide = jax.nn.gelu(linear(w, f"{at}.up", x), approximate=False)
            x = norm(w, f"{at}.norm2", x + linear(w, f"{at}.down", wide))
        return jnp.square(x - y).mean()

    def ours(x: Any, y: Any) -> Any:
        return nn.functional.mse_loss(functools.reduce(lambda x, layer: layer(x, None), model, x), y)

    return model, ours, loss, [rng.standard_normal((16, 48, 384), "float32") for _ in range(2)]


def steps(job: Job) -> tuple[Callable[[], float], Callable[[], float]]:
    """The step by hand, and torchlike's."""
    model, our_loss, loss, batch = job
    fixed = {name: jnp.array(tensor.numpy()) for name, tensor in model.state_dict().items()}
    trained = {name: fixed.pop(name) for name, parameter in model.named_parameters() if parameter.requires_grad}
    adam, optimizer = optax.adam(LEARNING_RATE), torch.optim.Adam(model.parameters(), LEARNING_RATE)
    state, tensors = [trained, adam.init(trained)], [torch.tensor(array) for array in batch]

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def jitted(trained: Weights, moments: Any, fixed: Weights, *batch: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            value, gradients = jax.value_and_grad(lambda trained: loss(fixed | trained, *batch))(trained)
        updates, moments = adam.update(gradients, moments)
        return optax.apply_updates(trained, updates), moments, value

    def by_hand() -> float:
        *state[:], value = jitted(*state, fixed, *batch)
        return float(value)

    def recorded() -> float:
        optimizer.zero_grad()
        value = our_loss(*tensors)
        value.backward()
        optimizer.step()
        return value.item()

    return by_hand, recorded


def main() -> None:
    jobs = {job.__name__: job for job in (mlp, rnn, resnet, transformer)}
    print("| step | by hand (ms) | torchlike (ms) | ratio |\n|---|---|---|---|")
    for name in sys.argv[1:] or jobs:
        torch.manual_seed(0)
        pair = steps(jobs[name]())
        for _ in range(3):
            np.testing.assert_allclose(*[step() for step in pair], rtol=1e-3)
        theirs, ours = median_milliseconds(pair, SECONDS)
        print(f"| {name} | {theirs:.3g} | {ours:.3g} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
