import numpy as np
from jax.core import ShapedArray

from torchlike._engine.ir.symbols import Hinted


def test_a_symbolic_type_is_never_given_out_for_a_real_one():
    # JAX's table of types compares about one such pair in two hundred.
    for size in range(2, 2000):
        scope = Hinted((size,), (0,))
        with scope.answering():
            symbolic = ShapedArray((*scope.sizes, 3), np.float32)
            assert ShapedArray((size, 3), np.float32) is not symbolic and not scope.guards
