"""Which arrays XLA's CPU programs write to memory, and what is left in their loops."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_command_line import python

import torchlike as torch
from torchlike._engine.compile import cache
from torchlike._ops.cpu.materializing import settled, settled_gradient, settled_value

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="describes the CPU's compiler")

SPLIT = """
import jax, numpy as np
from torchlike._ops.cpu.materializing import settled
jax.config.update("jax_num_cpu_devices", 2)
by_rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "rows"), jax.P("rows"))
x = jax.device_put(np.ones((4, 3, 5), "float32"), by_rows)
compiled = jax.jit(lambda x: settled(x.swapaxes(1, 2)) + 1).lower(x).compile()
print("all-gather" in compiled.as_text(), compiled(x).addressable_data(0).shape)
"""


def computations(work):
    """The text of each computation in the programs that `work` needs."""
    cache._entries.clear()
    work()
    programs = [program for entry in cache._entries.values() for program in entry.variants.values()]
    return [text for program in programs for text in program._executable.as_text().split("\n\n")]


@pytest.mark.parametrize("hold", [settled, lambda x: settled_value(x, 0, 2), lambda x: settled_gradient(x, 1)])
def test_settling_changes_no_result_under_any_transformation(hold):
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")

    def results(hold):
        def loss(x):
            return jnp.sin(hold(x.swapaxes(0, 2)) * x.T).sum()

        gradient = jax.grad(loss)
        exported = jax.export.export(jax.jit(gradient))(x)
        batched = jax.jit(jax.vmap(gradient, 1))(np.stack([x, -x], 1))
        return loss(x), exported.call(x), batched, jax.jvp(gradient, [x], [x])[1]

    for got, wanted in zip(results(hold), results(lambda x: x), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_settled_array_stays_split_over_devices():
    done = python("-c", SPLIT)
    assert done.stdout.strip() == "False (2, 5, 3)", done.stderr


def test_an_activation_is_not_computed_inside_the_padding_of_a_depthwise_layer():
    x, first, second = torch.rand(2, 4, 9, 9), torch.nn.Conv2d(4, 4, 1), torch.nn.Conv2d(4, 4, 3, 1, 1, groups=4)
    with torch.no_grad():
        loops = [text for text in computations(lambda: second(first(x).exp()).tolist()) if " exponential(" in text]
    assert loops and not any(" pad(" in text for text in loops)


def test_a_dropout_key_is_not_derived_inside_the_loop_that_applies_the_mask():
    x = torch.ones(7, 33)
    texts = computations(lambda: torch.dropout(x, 0.5, True).tolist())
    loops = [text for text in texts if re.search(r"u32\[7,33\]\S* xor", text)]
    assert loops and not any("u32[] shift-left" in text for text in loops)


def test_a_settled_transpose_is_one_loop_over_its_own_shape():
    step = jax.jit(lambda x: settled(jnp.tanh(x).swapaxes(0, 1)).reshape(5, -1) + 1).lower(np.ones((3, 5, 32), "f"))
    text = step.compile({"xla_disable_hlo_passes": "cse_barrier_expander"}).as_text()
    assert re.search(r"f32\[5,3,32\]\{2,1,0\} opt-barrier", text)


@pytest.mark.parametrize("shapes", [((33, 70), (70, 40)), ((70,), (70, 9)), ((3, 5, 70), (3, 70, 1)), ((0, 4), (4, 2))])
def test_bfloat16_products_add_up_in_float32_and_round_once(shapes):
    # Whole numbers make every sum exact in float32, whatever its order.
    arrays = [np.random.default_rng(at).integers(-20, 20, shape).astype("float32") for at, shape in enumerate(shapes)]

    def results(dtype):
        left, right = (torch.tensor(array).to(dtype).requires_grad_() for array in arrays)
        product = left @ right
        product.backward(torch.full_like(product, 3))
        return [x.bfloat16().tolist() for x in (product, left.grad, right.grad)]

    assert results(torch.bfloat16) == results(torch.float32)


def test_a_bfloat16_product_runs_when_xla_must_rearrange_its_operands():
    values, weights = torch.ones(2, 3, 16, 8, dtype=torch.bfloat16), torch.ones(2, 3, 1, 16, 16, dtype=torch.bfloat16)
    assert torch.einsum("bhse,bhgts->bhegt", values, weights).float().unique().tolist() == [16]
