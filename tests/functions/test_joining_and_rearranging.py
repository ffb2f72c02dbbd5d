import numpy as np
import pytest
from oracle import agree, both_raise, check_op, integers, normal

CASES = {
    "cat": lambda torch, x, y: [
        torch.cat([x, y]), torch.concat((x, y[:, :1], x), dim=-1), torch.concatenate([x, y], axis=1),
        torch.cat([torch.tensor([]), x], 1), torch.cat([x, y.double(), torch.ones(1, 3).long()]), torch.cat([x[:0], y]),
        torch.cat([torch.tensor([]), torch.tensor([])], 3),
    ],
    "stack": lambda torch, x, y: [
        torch.stack([x, y]), torch.stack((x, y), -1), torch.stack([x, y], axis=1),
        torch.stack([x[0, 0], y[1, 1].double()]),
        torch.stack([x[1], y[0], x[0], x[0]]), torch.stack([x[:, 0], y[:, 2]]), torch.stack([x[:0], y[:0]]),
        torch.stack([x[0, 1], x[1, 0]]),
    ],
    "named stacks": lambda torch, x, y: [
        [join([x, y]), join([x[0], y[0]]), join([x[0, 0], y[0, 0]])]
        for join in (torch.hstack, torch.vstack, torch.dstack, torch.column_stack)
    ],
    "ranks and splits": lambda torch, x, y: [
        torch.atleast_1d(x[0, 0]), torch.atleast_2d(x[0], y), torch.atleast_3d([x, y[0], y[0, 0]]), x.hsplit(3),
        torch.vsplit(x, [1]), x[0].hsplit([1, 2]), x[None].dsplit(3),
    ],
    "grids": lambda torch, x, y: [
        torch.meshgrid(x[0], y[:, 0], indexing="ij"), torch.meshgrid([x[0], y[:, 0], x[1, 1]], indexing="xy"),
        torch.cartesian_prod(x[0], y[:, 1]), torch.block_diag(x, y[0], x[0, 0]), torch.block_diag(),
        torch.combinations(x[0]), torch.combinations(y[0], 3, True), torch.combinations(y[0], 4),
    ],
    "repeats": lambda torch, x, y: [
        x.repeat(2, 1), x.repeat((2, 1, 2)), x.repeat(0, 1), x.tile(2), torch.tile(y, (2, 1, 1)),
        x.repeat_interleave(2),
        x.repeat_interleave(3, dim=-1), y.repeat_interleave(torch.tensor([2, 0, 1]), 1, output_size=3),
        y.repeat_interleave(torch.tensor(2), 0), torch.repeat_interleave(torch.tensor([1, 0, 3])),
    ],
    "turns": lambda torch, x, y: [
        x.flip(0), x.flip(0, -1), torch.flip(x, dims=[1]), x.flip([]), x[0, 0].flip(0), x.fliplr(), x.flipud(),
        y.roll(1),
        y.roll(-1, 1), torch.roll(y, shifts=(1, 2), dims=(0, 1)), y.rot90(), y.rot90(-2, [1, 0]), reversed(y),
    ],
    "diagonals": lambda torch, x, y: [
        x.tril(), x.triu(1), x[None].tril(-1), x.clone().triu_(), (x > 0).tril(), x.diag(), x.diag(1), x[0].diag(-1),
        y.diag_embed(), y.diag_embed(1, 2, 0), y.diagflat(1), y.trace(), y.int().trace(), y.clone().fill_diagonal_(7),
        y.repeat(4, 1).fill_diagonal_(1, wrap=True), torch.zeros(2, 2, 2).fill_diagonal_(1),
        torch.tril_indices(3, 4, -1), torch.triu_indices(4, 3, 1, dtype=torch.int32),
    ],
}  # fmt: skip

MISTAKES = [
    (lambda torch, x: torch.cat([]), "non-empty list"),
    (lambda torch, x: torch.stack([]), "non-empty TensorList"),
    (lambda torch, x: torch.cat(x), "Tensor"),
    (lambda torch, x: torch.stack(x), "must be tuple of Tensors"),
    (lambda torch, x: torch.stack([x, 1.0]), "expected Tensor as element 1"),
    (lambda torch, x: torch.cat([x, None]), "expected Tensor as element 1"),
    (lambda torch, x: torch.cat([x.sum(), x.sum()]), "zero-dimensional tensor (at position 0)"),
    (lambda torch, x: torch.cat([x, x[0]]), "same number of dimensions"),
    (lambda torch, x: torch.cat([x, x.t()]), "Sizes of tensors must match except in dimension 0"),
    (lambda torch, x: torch.cat([x, x], 2), "Dimension out of range"),
    (lambda torch, x: torch.stack([x, x.t()]), "equal size"),
    (lambda torch, x: x.hsplit(2), "not divisible"),
    (lambda torch, x: torch.meshgrid(x[0], x[0].long()), "same dtype"),
    (lambda torch, x: x.repeat(2), "can not be smaller"),
    (lambda torch, x: x.repeat(2, -1), "negative dimension"),
    (lambda torch, x: x.repeat_interleave(torch.tensor([1, 2]), 1), "same size as input along dim"),
    (lambda torch, x: x.repeat_interleave(torch.tensor([1, -2]), 0), "can not be negative"),
    (lambda torch, x: x.flip(0, 0), "multiple times"),
    (lambda torch, x: x.roll((1, 1), 0), "must align"),
    (lambda torch, x: x[0].tril(), "at least 2 dimensions"),
    (lambda torch, x: x[0].trace(), "expected a matrix"),
    (lambda torch, x: x[None].diag(), "1D or 2D"),
]


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    check_op(CASES[name], normal(2, 3), normal(2, 3, seed=1))


@pytest.mark.parametrize(("mistake", "phrase"), MISTAKES)
def test_mistakes(mistake, phrase):
    both_raise(lambda torch: mistake(torch, torch.ones(2, 3)), phrase)


def test_results_are_copies():
    def case(torch):
        x = torch.ones(2, 2)
        for copy in (torch.cat([x]), torch.stack([x]), x.repeat(1, 1), x.flip([]), x.roll(0), x.diag(), x.rot90(0)):
            copy.zero_()
        return x

    agree(case)


@pytest.mark.parametrize("seed", range(10))
def test_collating_any_views(seed):
    def case(torch):
        rng = np.random.default_rng(seed)
        dtype = getattr(torch, rng.choice(["float32", "bfloat16", "int64", "bool"]))
        blocks = [torch.tensor(integers(3, 3, 3, seed=at)).to(dtype) for at in range(2)]
        picks = rng.integers(0, [2, 3, 3], (8, 3)).tolist()
        return torch.stack([blocks[block].select(dim, index) for block, dim, index in picks])

    agree(case)
