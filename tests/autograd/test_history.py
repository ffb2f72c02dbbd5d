"""Autograd's less travelled paths, against PyTorch."""

import pytest
from oracle import agree, normal, raised


def leaf(torch, *shape, seed=0):
    return torch.tensor(normal(*shape, seed=seed), requires_grad=True)


def case_hooks_run_in_pytorchs_order(torch):
    a, b, log = leaf(torch, 2), leaf(torch, 2, seed=1), []
    first = a * 2
    second = first * b
    third = second + a
    for name, tensor in {"a": a, "b": b, "first": first, "second": second, "third": third}.items():
        tensor.register_hook(lambda grad, name=name: log.append([name, grad.tolist()]))
    b.register_post_accumulate_grad_hook(lambda tensor: log.append(["b is done", tensor.grad.tolist()]))
    third.sum().backward()
    return log


def case_node_hooks(torch):
    w, log = leaf(torch, 2), []
    out = w.sin() * torch.ones(2)
    out.grad_fn.register_prehook(lambda grads: (grads[0] * 3,))
    out.grad_fn.register_hook(lambda into, out_of: log.append([into, out_of]))
    out.sum().backward()
    return log, w.grad, [type(node).__name__ for node, _ in out.grad_fn.next_functions]


def case_retain_grad_follows_an_edit_and_accumulates(torch):
    w = leaf(torch, 3)
    middle = w * 2
    middle.retain_grad()
    middle.add_(1)
    for _ in range(2):
        middle.square().sum().backward(retain_graph=True)
    return middle.grad, w.grad


def case_a_gradient_is_not_aliased(torch):
    a, b, seed = leaf(torch, 2), leaf(torch, 2, seed=1), torch.ones(2)
    (a + b).backward(seed)
    a.grad.mul_(5)
    return a.grad, b.grad, seed


def case_a_stale_view_of_a_leaf_follows_its_update(torch):
    w = leaf(torch, 2, 3)
    row = w[1]
    with torch.no_grad():
        w.mul_(2)
    row.square().sum().backward()
    return row, w.grad, type(row.grad_fn).__name__


def case_views_whose_history_cannot_be_rewritten(torch):
    hidden = leaf(torch, 2, 2) * 1
    with torch.no_grad():
        untracked = hidden[0]
    part = hidden.chunk(2)[0]
    refused = [raised(lambda: untracked.add_(1), "no_grad mode"), raised(lambda: part.add_(1), "multiple views")]
    hidden.add_(1)
    return refused, raised(lambda: part * 2, "multiple views"), raised(hidden[0].detach_, "detach views")


def case_backward_with_create_graph(torch):
    w = leaf(torch, 3)
    w.pow(3).sum().backward(create_graph=True)
    first = w.grad
    first.square().sum().backward(inputs=[w], retain_graph=True)
    return w.grad.detach(), first.requires_grad


def case_second_derivative_through_layers_with_residuals(torch):
    lstm, x = torch.nn.LSTM(2, 3), leaf(torch, 4, 1, 2)
    out = torch.nn.functional.cross_entropy(lstm(x)[0][:, 0], torch.tensor([0, 1, 2, 0]))
    (slope,) = torch.autograd.grad(out, x, create_graph=True)
    slope.square().sum().backward()
    return [parameter.grad for parameter in lstm.parameters()], x.grad


def case_meta_learning_step(torch):
    w, x = leaf(torch, 3, 2), torch.tensor(normal(4, 3, seed=1))
    fast = w
    for _ in range(2):
        (slope,) = torch.autograd.grad((x @ fast).tanh().square().mean(), fast, create_graph=True)
        fast = fast - 0.5 * slope
    (x @ fast).sin().sum().backward()
    return w.grad


def case_grad_options(torch):
    a, b = leaf(torch, 2), leaf(torch, 3)
    return (
        torch.autograd.grad(a.sum(), [a, b], materialize_grads=True),
        torch.autograd.grad(a, a, torch.ones(2) * 4),
        torch.autograd.grad([a.sum(), (a * a).sum()], [a, a]),
    )


def case_function_with_several_results(torch):
    class Pair(torch.autograd.Function):
        @staticmethod
        def forward(x, scale=2.0):
            return x.exp(), x * scale, x.argmax(), "text"

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output[0])
            ctx.scale = inputs[1]

        @staticmethod
        def backward(ctx, first, second, index, text):
            return first * ctx.saved_tensors[0] + second * ctx.scale, None

    x = leaf(torch, 3)
    results = Pair.apply(x, scale=3.0)
    (slope,) = torch.autograd.grad(results[0].sum(), x, create_graph=True)
    (slope.sum() + results[1].sum()).backward()
    return results, slope, x.grad, type(results[0].grad_fn).__name__


def case_function_that_edits_its_input(torch):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, grad):
            return grad * 7

    w = leaf(torch, 2, 2)
    hidden = w * 1
    Double.apply(hidden[0])
    hidden.sum().backward()
    return hidden, w.grad


def case_function_mistakes(torch):
    def returning(*gradients):
        class Wrong(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x, number: x * number)
            backward = staticmethod(lambda ctx, grad: gradients)

        return Wrong.apply(leaf(torch, 2), 3).sum().backward

    return [
        raised(returning(torch.ones(2)), "incorrect number of gradients"),
        raised(returning(torch.ones(3), None), "invalid gradient at index 0"),
        raised(returning(torch.ones(2), torch.ones(2)), "was not a Variable"),
        raised(returning(torch.ones(4, 2, dtype=torch.float64), None)),
    ]


def case_function_that_calls_backward_itself(torch):
    layer = torch.nn.Linear(3, 2)

    class Recompute(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return layer(x).tanh()

        @staticmethod
        def backward(ctx, grad):
            x = ctx.saved_tensors[0].detach().requires_grad_()
            with torch.enable_grad():
                layer(x).tanh().backward(grad)
            return x.grad

    x = leaf(torch, 2, 3)
    Recompute.apply(x * 2).sum().backward()
    return x.grad, layer.weight.grad


def case_an_exported_weight_follows_training(torch):
    layer = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1, momentum=0.5)
    exported, seen = layer.weight.detach().numpy(), []
    for _ in range(3):
        optimizer.zero_grad()
        layer(torch.ones(1, 2)).square().sum().backward()
        optimizer.step()
        exported[0, 0] += 1
        seen.append(exported.tolist())
    return seen, layer.weight


CASES = [case for name, case in list(globals().items()) if name.startswith("case_")]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_agrees_with_pytorch(case):
    agree(case)
