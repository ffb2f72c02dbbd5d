"""Code that is scripted or traced gives PyTorch's results."""

import pytest
from oracle import agree

import torchlike


def clipped(x, limit: float = 0.5):
    return x.clamp(-limit, limit) if x.sum() > 0 else -x


def test_scripted_and_traced_code_trains():
    def case(torch):
        model, x = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh()), torch.randn(3, 2)
        scripted, traced = torch.jit.script(model), torch.jit.trace(model, x)
        (scripted(x).sum() + torch.jit.script(clipped)(traced(x)).sum()).backward()
        frozen = torch.jit.freeze(scripted.eval())
        return model[0].weight.grad, frozen(x), torch.jit.is_scripting(), torch.jit.wait(torch.jit.fork(clipped, x))

    agree(case)


def test_isinstance_looks_into_containers():
    def case(torch):
        values = [[1, 2], [1, "a"], {"a": [1]}, (1, "a"), None]
        kinds = [list[int], dict[str, list[int]], tuple[int, str], int | None]
        return [torch.jit.isinstance(value, kind) for value in values for kind in kinds]

    agree(case)


def test_marks_leave_a_function_as_it_is():
    jit = torchlike.jit
    assert all(mark(clipped) is clipped for mark in (jit.ignore, jit.ignore(drop=True), jit.unused, jit.export))


@pytest.mark.parametrize("name", ["save", "load"])
def test_torchscript_files_are_refused_by_name(name):
    with pytest.raises(NotImplementedError, match=f"torch.jit.{name}"):
        getattr(torchlike.jit, name)("model.pt")
