import numpy as np
import pytest
from oracle import agree, both_raise, check_op, integers, normal

CASES = {
    "matmul": lambda torch, b, m, v: [
        v @ v, m @ v, v @ m.t(), m @ m.t(), b @ v, b @ m.t(), v @ b.mT, m @ b.mT, b @ b.mT, b[:, None] @ b.mT,
        b[:1] @ b.mT, b[:0] @ m.t(), m[:, :0] @ m[:0],
    ],
    "named": lambda torch, b, m, v: [
        v.dot(v), m.mv(v), torch.mm(m, m.t()), b.bmm(b.mT), v.outer(m[:, 0]), v.ger(v), b.inner(m), v[0].inner(m),
        torch.kron(m, b), m.cross(b[0, :2], dim=1), b.cross(b.flip(0)), torch.linalg.cross(b, v.expand(1, 1, 3)),
    ],
    "sums": lambda torch, b, m, v: [
        v.addmm(m.t(), m), torch.addmm(v, m.t(), m, beta=0.5, alpha=-2), m[:, 0].addmv(m, v, alpha=3),
        v.addbmm(b.mT, b, beta=2), v.baddbmm(b.mT, b, alpha=0.5), m.addr(m[:, 0], v, beta=-1),
        m.clone().addmm_(m, m.t() @ m), torch.addmm(torch.full((3,), torch.nan), m.t(), m, beta=0),
    ],
    "einsum": lambda torch, b, m, v: [
        torch.einsum("bij,kj->bik", b, m), torch.einsum("bij, Aj", [b, m]), torch.einsum("...j,kj", b, m),
        torch.einsum("...j->j", b), torch.einsum("b...,...->...b", b, v), torch.einsum("ii", b[0, :3]),
        torch.einsum("bii->bi", b[:, :3]), torch.einsum("bij,kj,j->kb", b, m, v),
        torch.einsum("ij,ij->i", m, m[:1, :1]),
        torch.einsum(b, [..., 30], m, [1, 30], [1, ...]), torch.einsum(m, [5, 2]),
        torch.einsum("i,i->i", v, v.double()),
        torch.einsum("ij->", m > 0), torch.einsum(",i", v[0], v),
    ],
    "tensordot": lambda torch, b, m, v: [
        torch.tensordot(b, b[0]), torch.tensordot(b, m.t(), 1), torch.tensordot(m, v, 0),
        torch.tensordot(b, m, ([0, -1], [0, 1])), torch.tensordot(m, m[:1], ([0], [0])),
    ],
    "distances": lambda torch, b, m, v: [
        *[torch.cdist(b, m, p) for p in (0, 1, 2, 3, torch.inf)], torch.cdist(m, m), torch.pdist(b[0]),
        torch.cdist(b, m, compute_mode="use_mm_for_euclid_dist"),
    ],
    "covariances": lambda torch, b, m, v: [
        b[0].cov(), v.cov(correction=0), m.cov(fweights=torch.tensor([1, 2, 3]), aweights=v.abs()), b[1].t().corrcoef(),
    ],
}  # fmt: skip

MISTAKES = [
    (lambda torch, x: x @ x, "mat1 and mat2 shapes cannot be multiplied (2x3 and 2x3)"),
    (lambda torch, x: x.repeat(5, 1, 1) @ x, "(10x3 and 2x3)"),
    (lambda torch, x: x[None] @ x.repeat(5, 1, 1), "batch2 tensor to be: [5, 3] but got: [5, 2]"),
    (lambda torch, x: x.repeat(4, 1, 1) @ x.t().repeat(5, 1, 1), "must match the size of tensor b"),
    (lambda torch, x: x @ x[:, 0], "size mismatch"),
    (lambda torch, x: x[0] @ x[:, 0], "inconsistent tensor size"),
    (lambda torch, x: x @ x.sum(), "at least 1D"),
    (lambda torch, x: x @ x.t().double(), "same dtype"),
    (lambda torch, x: x.bool() @ x.t().bool(), "not implemented for 'Bool'"),
    (lambda torch, x: x.mm(x[0]), "mat2 must be a matrix"),
    (lambda torch, x: x.bmm(x), "batch1 must be a 3D tensor"),
    (lambda torch, x: x.dot(x), "1D tensors expected"),
    (lambda torch, x: x.addmm(x, x.t()), "expanded size"),
    (lambda torch, x: torch.einsum("ij,jk", x, x), "does not broadcast"),
    (lambda torch, x: torch.einsum("ij,jk", x), "fewer operands"),
    (lambda torch, x: torch.einsum("i", x), "number of subscripts"),
    (lambda torch, x: torch.einsum("ij->k", x), "does not appear"),
    (lambda torch, x: torch.einsum("ii", x), "is repeated"),
    (lambda torch, x: torch.einsum("i1", x), "invalid subscript"),
    (lambda torch, x: torch.einsum("ij,kj", x, x.double()), "expected scalar type"),
    (lambda torch, x: torch.tensordot(x, x, 1), "contracted dimensions need to match"),
    (lambda torch, x: torch.cdist(x, x.t()), "same number of columns"),
    (lambda torch, x: x.cov(fweights=torch.tensor([1, -1, 1])), "cannot be negative"),
]


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    check_op(CASES[name], normal(2, 4, 3), normal(2, 3, seed=1), normal(3, seed=2))


@pytest.mark.parametrize("dtype", ["int32", "float16", "bfloat16"])
def test_other_dtypes(dtype):
    def case(torch, x):
        x = x.to(getattr(torch, dtype))
        return [x @ x, x[None] @ x[0], x.addmm(x, x, alpha=2), torch.einsum("ij,kj", x, x), x.inner(x)]

    check_op(case, integers(3, 3))


def test_an_array_on_the_right():
    agree(lambda torch: torch.ones(2, 3) @ normal(3, dtype="float64"))


def test_grad_fn_follows_the_ranks():
    def case(torch):
        m = torch.ones(2, 2, requires_grad=True)
        return [type(result.grad_fn).__name__ for result in (m @ m, m @ m[0], m[0] @ m[0], m[None] @ m)]

    agree(case)


@pytest.mark.parametrize(("mistake", "phrase"), MISTAKES)
def test_mistakes(mistake, phrase):
    both_raise(lambda torch: mistake(torch, torch.ones(2, 3)), phrase)


@pytest.mark.parametrize("seed", range(20))
def test_any_equation(seed):
    rng = np.random.default_rng(seed)
    sizes = {"a": 2, "B": 3, "c": 1, "d": 2}
    terms = ["".join(rng.choice(list(sizes), rng.integers(0, 4))) for _ in range(rng.integers(1, 4))]
    kept = [letter for letter in rng.permutation(list(sizes)) if letter in "".join(terms) and rng.random() < 0.5]
    equation = ",".join(terms) + ("->" + "".join(kept) if seed % 2 else "")
    arrays = [normal(*[sizes[letter] for letter in term], seed=at) for at, term in enumerate(terms)]
    agree(lambda torch: torch.einsum(equation, *map(torch.tensor, arrays)))


@pytest.mark.parametrize("rows", [1, 3, 64, 65])
def test_few_rows_by_a_large_matrix(rows):
    def case(torch, x, w):
        return torch.nn.functional.linear(x, w), x @ w.view(384, 400), torch.addmm(x[:, :1], x, w.T)

    check_op(case, normal(rows, 384, dtype="float64") / 20, normal(400, 384, seed=1, dtype="float64"))
    check_op(case, normal(rows, 384) / 20, normal(400, 384, seed=1), tol=1e-4)


def test_few_rows_by_a_large_matrix_twice_differentiated():
    def case(torch):
        x, w = (torch.tensor(normal(rows, 384, seed=rows) / 20, requires_grad=True) for rows in (2, 384))
        y = torch.nn.functional.linear(x, w).tanh()[:1] @ w
        (slope,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), (x, w))

    agree(case, tol=1e-4)
