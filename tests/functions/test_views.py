import pytest
from oracle import agree, both_raise, check_op, compiled, normal, on_device

VIEWS = {
    "row": lambda x: x[1],
    "element": lambda x: x[-1, 2, 0],
    "stepped": lambda x: x[:, 1::2, ::3],
    "ellipsis": lambda x: x[..., None, 1:],
    "empty": lambda x: x[:, 3:1],
    "permute": lambda x: x.permute(2, 0, 1)[1:, :, ::2],
    "view of slice": lambda x: x[:, 1:].view(3, -1)[:, 2:9],
    "flat stretch": lambda x: x.view(-1)[7:49].view(6, 7)[1:, 2:],
    "diagonal": lambda x: x.diagonal(1, 1, 2),
    "chunk": lambda x: x.chunk(2, 2)[1],
    "unbind": lambda x: x.unbind(1)[2],
    "unflatten": lambda x: x.transpose(0, 1).unflatten(0, (2, 2)),
    "squeeze": lambda x: x[:1, :, 2:3].squeeze(),
    "narrow": lambda x: x.narrow(-1, -3, 2).mT,
    "tensor_split": lambda x: x.tensor_split(3, 2)[1],
    "windows apart": lambda x: x.unfold(2, 2, 3),
    "movedim": lambda x: x.movedim((0, 1), (2, 0)),
}
READ_ONLY = {
    "expand": lambda x: x[:, :1].expand(2, -1, 3, 5),
    "windows overlapping": lambda x: x.unfold(2, 3, 1),
    "as_strided": lambda x: x.as_strided((4, 3), (2, 5), 3),
    "reshape copy": lambda x: x.transpose(0, 2).reshape(10, 6),
    "pointwise keeps order": lambda x: (x.transpose(0, 2) * 2).transpose(0, 2).view(-1),
}
SUBSCRIPTS = [
    [0, 2], ([0, 1], [3, 3]), (slice(None), [1, 1]), ([[0], [2]], slice(1, 3), [1, 4]), (1, slice(None), [0, -1]),
    (..., [True, False, True, False, True]), True, (None, [1]), ([], 0),
]  # fmt: skip


@pytest.mark.parametrize("name", [*VIEWS, *READ_ONLY])
def test_values_strides_and_gradients(name):
    view = (VIEWS | READ_ONLY)[name]
    check_op(lambda torch, x: [view(x), view(x).stride(), view(x).is_contiguous()], normal(3, 4, 5))


@pytest.mark.parametrize("name", [n for n in VIEWS if n not in ("chunk", "unbind")])
def test_writes_reach_the_base_and_its_history(name):
    def case(torch, x, scale):
        base = x * 1
        earlier = base[0]
        VIEWS[name](base).mul_(scale)
        return base, earlier

    check_op(case, normal(3, 4, 5), normal(seed=1))


@pytest.mark.parametrize("subscript", SUBSCRIPTS, ids=str)
def test_index_tensors(subscript):
    def case(torch, x, value):
        written = x * 1
        written[subscript] = value
        return x[subscript], written

    check_op(case, normal(3, 4, 5), normal(seed=1))


def test_masks_read_and_write():
    def case(torch):
        x = on_device(torch.tensor(normal(2, 3)))
        mask = torch.tensor(normal(2, 3) > 0)
        picked = x[mask]
        x[mask] = picked * 2
        x[:, mask[0]] = 7
        return picked, x

    with compiled():
        agree(case)


@pytest.mark.parametrize(
    ("mistake", "phrase"),
    [
        (lambda x: x[2], "out of bounds"),
        (lambda x: x[0, 0, 0], "too many indices"),
        (lambda x: x[[0, 2]], "out of bounds"),
        (lambda x: x[[True, False, True]], "shape of the mask"),
        (lambda x: x[[0, 1], [0, 1, 2]], "shape mismatch"),
        (lambda x: x.t().view(6), "view size is not compatible"),
        (lambda x: x.view(4, -1), "invalid for input of size 6"),
        (lambda x: x.expand(4, 3), "must match the existing size"),
        (lambda x: x[:1].expand(2, 3).add_(1), "single memory location"),
        (lambda x: x.split([1, 2]), "sum exactly"),
        (lambda x: x.narrow(1, 2, 2), "exceeds dimension size"),
    ],
)
def test_mistakes(mistake, phrase):
    both_raise(lambda torch: mistake(torch.tensor(normal(2, 3))), phrase)
