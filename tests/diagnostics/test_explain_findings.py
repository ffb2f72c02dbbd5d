"""Each mistake is reported with its names and its line, which is marked `# here`, and its healthy twins are not."""

import copy
import inspect
from collections import OrderedDict

import numpy as np
import pytest

import torchlike as torch
from torchlike import nn
from torchlike.nn import functional as F
from torchlike.optim import SGD, Adam

pytestmark = pytest.mark.filterwarnings("ignore:To copy construct")

X = torch.linspace(-1, 1, 12).view(4, 3)
FIRST, MIDDLE, HEAD = ([f"{part}.weight", f"{part}.bias"] for part in ("first", "middle", "head"))
MISTAKES, HEALTHY = [], []


def mistake(kind, names):
    return lambda case: MISTAKES.append(pytest.param(case, kind, names, id=case.__name__))


def healthy(case):
    HEALTHY.append(case)


def chain(**replaced):
    parts = {"first": nn.Linear(3, 3), "middle": nn.Linear(3, 3), "head": nn.Linear(3, 3), **replaced}
    return nn.Sequential(OrderedDict(parts))


def frozen_middle():
    model = chain()
    model.middle.requires_grad_(False)
    return model


def score(output):
    return output.square().mean()


def over(model):
    return SGD(model.parameters(), lr=0.1, momentum=0.9)


def usual(model, optimizer=None):
    return score(model(X)), model, optimizer or over(model)


def train(model, optimizer):
    optimizer.zero_grad()
    score(model(X)).backward()
    optimizer.step()


def trunk():
    return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.5))


def gan():
    nets = nn.ModuleDict({"g": nn.Linear(3, 3), "d": trunk()})
    return nets, over(nets.g), over(nets.d)


def tied():
    model = nn.Sequential(OrderedDict(embed=nn.Embedding(3, 3), body=nn.Linear(3, 3), head=nn.Linear(3, 3, False)))
    model.head.weight = model.embed.weight
    return model


def on_tokens(model):
    return score(model(torch.tensor([0, 1, 2, 1]))), model, over(model)


class LowRank(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base, self.a, self.b = base, nn.Parameter(torch.ones(1, 3)), nn.Parameter(torch.zeros(3, 1))

    def forward(self, x):
        return self.base(x) + x @ self.a.T @ self.b.T


# 1. Frozen, but in train mode.


@mistake("frozen_in_train_mode", ["first.1", "first.2"])
def frozen_trunk_in_train_mode():
    model = chain(first=trunk())
    model.first.requires_grad_(False)  # here
    return usual(model)


@mistake("frozen_in_train_mode", ["first.1", "first.2"])
def train_undoes_eval():
    model = chain(first=trunk())
    model.first.eval().requires_grad_(False)  # here
    return usual(model.train())


@mistake("frozen_in_train_mode", ["1", "2"])
def layers_without_weights_between_frozen_ones():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3, affine=False), nn.Dropout(), *chain()[:2])
    model[:4].requires_grad_(False)  # here
    return usual(model)


@mistake("frozen_in_train_mode", ["rnn"])
def frozen_rnn_with_dropout_after_its_own_training():
    model = nn.ModuleDict({"first": nn.Linear(3, 3), "rnn": nn.RNN(3, 3, 2, dropout=0.5)})
    earlier = over(model.rnn)
    earlier.step()
    model.rnn.requires_grad_(False)  # here
    model.earlier = earlier
    return score(model.rnn(model.first(X))[0]), model, over(model.first)


@healthy
def frozen_trunk_in_eval_mode():
    model = chain(first=trunk())
    model.first.requires_grad_(False).eval()
    return usual(model)


@healthy
def held_by_freeze():
    return usual(torch.freeze(chain(first=trunk()), "first").train())


@healthy
def statistics_held_and_weights_trainable():
    return usual(torch.freeze(chain(first=trunk()), "first", weights=False).train())


@healthy
def dropout_before_a_trainable_head():
    model = chain(middle=nn.Dropout())
    model.first.requires_grad_(False)
    return usual(model)


@healthy
def adapters_in_a_frozen_base_with_dropout():
    model = chain(first=nn.Sequential(nn.Linear(3, 3), nn.Dropout())).requires_grad_(False)
    model.middle = LowRank(model.middle)
    return usual(model)


@healthy
def critic_frozen_for_the_generator_step():
    nets, for_g, nets.for_d = gan()
    train(nets.d, nets.for_d)
    nets.d.requires_grad_(False)
    return score(nets.d(nets.g(X))), nets, for_g


# 2. Modes taken for flags.


@mistake("eval_does_not_freeze", FIRST)
def eval_taken_for_freezing():
    model = chain()
    model.first.eval()  # here
    return usual(model)


@mistake("eval_does_not_freeze", MIDDLE)
def eval_and_left_out_of_the_optimizer():
    model = chain()
    model.middle.train(False)  # here
    return usual(model, over(model.first))


@mistake("grad_mode_does_not_unfreeze", MIDDLE)
def grad_mode_taken_for_unfreezing():
    model = frozen_middle()
    with torch.set_grad_enabled(True):  # here
        return usual(model)


@mistake("no_history", FIRST + MIDDLE + HEAD)
def everything_frozen():
    return usual(chain().requires_grad_(False).train())  # here


@healthy
def grad_mode_follows_the_phase():
    model, phase = frozen_middle(), "train"
    with torch.set_grad_enabled(phase == "train"):
        return usual(model)


@healthy
def norms_in_eval_mode_with_trainable_weights():
    model = chain(first=trunk())
    model.first[1].eval()
    return usual(model)


@healthy
def whole_model_in_eval_mode_over_a_frozen_trunk():
    model = chain(first=trunk()).eval()
    model.first.requires_grad_(False)
    return usual(model)


# 3. Cuts.


@mistake("cut", FIRST)
def no_grad_around_the_frozen_part():
    model = frozen_middle()
    hidden = model.first(X)
    logged = hidden.detach().mean(), hidden.mean().item()
    with torch.no_grad():  # here
        hidden = model.middle(hidden)
    loss = F.mse_loss(model.head(hidden), torch.tensor(X.tolist()))
    assert repr(loss) and logged
    return loss, model, over(model)


@mistake("cut", FIRST)
def no_grad_around_both():
    model = frozen_middle()
    with torch.no_grad():  # here
        hidden = model[:2](X)
    return score(model.head(hidden)), model, None


@mistake("cut", FIRST)
def no_grad_in_place_of_freezing_leaves_no_history():
    model = chain()
    hidden = model.first(X)
    with torch.inference_mode():  # here
        loss = score(model[1:](hidden.view(4, 3)))
    loss.item()
    return loss, model, None


@mistake("cut", FIRST + MIDDLE + HEAD)
def grad_mode_left_off():
    model = chain()
    with torch.set_grad_enabled(False):  # here
        return usual(model)


@mistake("cut", FIRST + MIDDLE + HEAD)
def loss_rebuilt_from_a_number():
    model = chain()
    loss = torch.tensor(score(model(X)).item(), requires_grad=True)  # here
    return loss, model, over(model)


@mistake("cut", HEAD)
def second_loss_added_as_a_number():
    model = chain()
    hidden = model[:2](X)
    loss = score(hidden) + 0.1 * score(model.head(hidden)).item()  # here
    return loss, model, over(model)


@mistake("cut", HEAD)
def divided_by_a_second_loss_as_a_number():
    model = chain()
    hidden = model[:2](X)
    loss = score(hidden) / score(model.head(hidden)).item()  # here
    return loss, model, over(model)


@mistake("cut", FIRST)
def written_into_a_buffer():
    model, buffer = frozen_middle(), torch.zeros(4, 3)
    buffer[:2] = model[:2](X)[:2].data  # here
    return score(model.head(buffer)), model, over(model)


@mistake("cut", FIRST + MIDDLE)
def detach_in_forward():
    class Net(nn.Sequential):
        def forward(self, x):
            return self.head(self.middle(self.first(x)).detach())  # here

    model = Net(OrderedDict(chain().named_children()))
    return score(model(X)), model, None


@mistake("cut", FIRST)
def no_grad_as_a_decorator():
    @torch.no_grad()  # here
    def judge(hidden):
        return model.middle(hidden)

    model = frozen_middle()
    return score(model.head(judge(model.first(X)))), model, over(model)


@mistake("cut", FIRST)
def one_term_of_the_loss_under_no_grad():
    model = frozen_middle()
    hidden = model.first(X)
    with torch.no_grad():  # here
        judged = model.middle(hidden)
    return score(model.head(hidden)) + 0.1 * score(judged), model, over(model)


@mistake("cut", FIRST)
def detached_term_added_in_place():
    model = frozen_middle()
    hidden = model.first(X)
    loss = score(model.head(hidden))
    loss += score(model.middle(hidden.detach()))  # here
    return loss, model, over(model)


@healthy
def target_and_weight_from_a_frozen_network():
    model = frozen_middle()
    hidden = model.first(X)
    with torch.no_grad():
        target = score(model.middle(hidden))
    return score(score(model.head(hidden)) - target) + target * score(hidden), model, over(model)


@mistake("no_history", FIRST + MIDDLE + HEAD)
def everything_frozen_after_an_unrelated_read():
    chain()(X).detach().numpy()
    model = chain().requires_grad_(False)  # here
    return score(model(torch.tensor(X.tolist()))), model, None


@mistake("no_history", FIRST + MIDDLE + HEAD)
def cut_in_another_model():
    return score(chain()(X).detach()), chain(), None  # here


CUTS = [
    lambda t: t.detach(),
    lambda t: t.clone().detach_(),
    lambda t: t.data,
    lambda t: t.detach().clone().requires_grad_(),
    lambda t: torch.tensor(t),
    lambda t: torch.tensor(t.tolist()),
    lambda t: torch.from_numpy(t.detach().numpy()),
    lambda t: torch.Tensor(np.tanh(t.data.cpu().numpy())),
]


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("ending", ["head", "no head"])
@pytest.mark.parametrize("optimizer", [over, lambda model: None], ids=["optimizer", "none"])
def test_each_way_to_cut(cut, ending, optimizer):
    model = frozen_middle()
    hidden = cut(model[:2](X))
    loss = score(model.head(hidden) if ending == "head" else hidden)
    report = torch.explain(loss, model, optimizer(model))
    (finding,) = report.findings
    assert (finding.kind, finding.names, finding.line) == ("cut", FIRST, cut.__code__.co_firstlineno)
    assert f"{__file__}:{finding.line}" in report.parameters["first.weight"]


@healthy
def gradient_passes_through_the_frozen_part():
    return usual(frozen_middle())


@healthy
def frozen_trunk_under_no_grad():
    model = chain()
    with torch.no_grad():
        hidden = model.first.requires_grad_(False)(X)
    return score(model[1:](hidden)), model, over(model)


@pytest.mark.parametrize("passed", ["none exist", "none", "own", "both"])
def test_a_gan_in_one_container(passed):
    nets, for_g, for_d = gan()
    if passed == "none exist":
        for_g = for_d = None
    fake = nets.g(X)
    report = torch.explain(score(nets.d(fake.detach())), nets, {"own": for_d, "both": [for_g, for_d]}.get(passed))
    assert report.findings == []
    assert report.parameters["g.weight"].status == "cut" and "detach()" in report.parameters["g.weight"]
    assert torch.explain(score(nets.d(fake)), nets, {"own": for_g, "both": [for_g, for_d]}.get(passed)).findings == []


@pytest.mark.parametrize("optimized", ["", "student", "both"])
def test_a_teacher_under_no_grad(optimized):
    pair = nn.ModuleDict({"teacher": trunk().eval(), "student": chain()})
    with torch.no_grad():
        target = pair.teacher(X)
    optimizer = {"student": over(pair.student), "both": over(pair)}[optimized] if optimized else None
    report = torch.explain(F.mse_loss(pair.student(X), target), pair, optimizer)
    assert report.findings == []
    assert not report.parameters["teacher.0.weight"].learns and "no_grad()" in report.parameters["teacher.0.weight"]


@healthy
def unused_head_that_is_validated_and_logged():
    model = chain()
    optimizer = over(model)
    with torch.no_grad():
        score(model(X)).item()
    norms = [parameter.norm().item() for parameter in model.parameters()]
    hidden = model[:2](X)
    norms += [score(model.head(hidden)).item(), model.head(hidden).detach()]
    return score(hidden), model, optimizer


@healthy
def truncated_backpropagation_with_accumulation():
    model, state = chain(), X
    for _ in range(3):
        state = model(state.detach())
        score(state).backward()
    return score(model(state.detach())), model, over(model)


@healthy
def partly_cut_parameter():
    model = chain()
    hidden = model.first(X)
    return score(model[1:](hidden.detach())) + score(hidden), model, over(model)


@healthy
def moving_average_copy():
    pair = nn.ModuleDict({"online": chain()})
    optimizer = over(pair)
    pair["average"] = copy.deepcopy(pair.online)
    with torch.no_grad():
        for mean, weight in zip(pair.average.parameters(), pair.online.parameters(), strict=True):
            mean.lerp_(weight, 0.1)
    return F.mse_loss(pair.online(X), pair.average(X).detach()), pair, optimizer


@healthy
def optimizing_the_input_of_a_frozen_model():
    model, image = chain().requires_grad_(False), X.clone().requires_grad_()
    return score(model(image)), model, Adam([image])


# 5. Attributes that nothing reads.


@mistake("flag_does_nothing", FIRST)
def flag_on_a_module():
    model = chain()
    model.first.requires_grad = False  # here
    return usual(model)


@mistake("flag_does_nothing", FIRST)
def misspelt_flag():
    model = chain()
    for parameter in model.first.parameters():
        parameter.require_grad = False  # here
    return usual(model)


@mistake("flag_does_nothing", ["middle.bias"])
def assigning_to_the_method():
    model = frozen_middle()
    model.middle.bias.requires_grad_ = True  # here
    return usual(model)


@healthy
def module_that_stores_its_own_flag():
    model = chain()
    model.first.requires_grad = False
    model.first.requires_grad_(model.first.requires_grad)
    return usual(model)


# 6. The optimizer is out of date.


@mistake("not_in_optimizer", MIDDLE)
def unfrozen_after_the_optimizer_was_built():
    model = frozen_middle()
    model.earlier = over(model)
    optimizer = Adam(parameter for parameter in model.parameters() if parameter.requires_grad)
    model.middle.requires_grad_(True)  # here
    return usual(model, optimizer)


@mistake("not_in_optimizer", HEAD)
def head_replaced_after_the_optimizer_was_built():
    model, head = chain(), nn.Linear(3, 3)
    optimizer = over(model)
    model.head = head  # here
    return usual(model, optimizer)


@mistake("not_in_optimizer", FIRST + MIDDLE + HEAD)
def optimizer_of_another_model():
    model = chain()
    return usual(model, SGD(chain().parameters()))  # here


@healthy
def unfrozen_and_added():
    model = frozen_middle()
    optimizer = Adam(parameter for parameter in model.parameters() if parameter.requires_grad)
    optimizer.add_param_group({"params": model.middle.requires_grad_(True).parameters()})
    return usual(model, optimizer)


@healthy
def an_optimizer_for_each_part():
    model = chain()
    optimizers = [over(part) for part in model]
    model.requires_grad_(True).others = optimizers[1:]
    return usual(model, optimizers[0])


# 7. Stale gradients.


def frozen_mid_run(optimizer_type, set_to_none, **settings):
    model = chain()
    optimizer = optimizer_type(model.parameters(), lr=0.1, **settings)
    train(model, optimizer)
    model.first.requires_grad_(False)
    if set_to_none is not None:
        optimizer.zero_grad(set_to_none)
    return model, optimizer


@pytest.mark.parametrize(
    ("optimizer_type", "set_to_none", "settings", "moves"),
    [
        (SGD, False, {"momentum": 0.9}, True),
        (SGD, False, {"weight_decay": 0.1}, True),
        (SGD, None, {}, True),
        (SGD, False, {}, False),
        (SGD, True, {"momentum": 0.9}, False),
    ],
)
def test_a_stale_gradient_is_reported_exactly_when_the_weight_moves(optimizer_type, set_to_none, settings, moves):
    model, optimizer = frozen_mid_run(optimizer_type, set_to_none, **settings)
    findings = torch.explain(*usual(model, optimizer)).findings
    line = frozen_mid_run.__code__.co_firstlineno + 4
    assert [(f.kind, f.names, f.line) for f in findings] == ([("stale_gradient", FIRST, line)] if moves else [])
    before = model.first.weight.tolist()
    optimizer.step()
    assert (model.first.weight.tolist() != before) == moves


# 8. Tied weights.


@mistake("tied_weight_frozen", ["embed.weight", "head.weight"])
def tie_frozen_through_the_embedding():
    model = tied()
    model.embed.requires_grad_(False)  # here
    return on_tokens(model)


@mistake("tied_weight_frozen", ["embed.weight", "head.weight"])
def tie_frozen_through_the_head():
    model = tied()
    model.head.weight.requires_grad = False  # here
    return on_tokens(model)


@mistake("tied_weight_frozen", ["embed.weight", "head.weight"])
def tie_frozen_by_a_filter_on_names():
    model = tied()
    for name, parameter in model.named_parameters():
        parameter.requires_grad = not name.startswith("embed")  # here
    return on_tokens(model)


@healthy
def tie_that_learns():
    return on_tokens(tied())


@healthy
def tie_frozen_through_both_names():
    return on_tokens(torch.freeze(tied(), "embed", "head"))


@healthy
def tie_frozen_with_the_whole_model():
    model = tied().requires_grad_(False)
    model.body.requires_grad_(True)
    return on_tokens(model)


@pytest.mark.parametrize(("case", "kind", "names"), MISTAKES)
def test_mistake(case, kind, names):
    (finding,) = torch.explain(*case()).findings
    source, first = inspect.getsourcelines(case)
    (line,) = [number for number, text in enumerate(source, first) if text.endswith("# here\n")]
    assert (finding.kind, finding.names, finding.file, finding.line) == (kind, names, __file__, line)
    assert f"{__file__}:{line}" in finding.message and finding.fix in finding.message


@pytest.mark.parametrize("case", HEALTHY, ids=lambda case: case.__name__)
def test_healthy(case):
    loss, model, optimizer = case()
    assert torch.explain(loss, model).findings == []
    report = torch.explain(loss, model, optimizer)
    assert report.findings == []
    model.zero_grad()
    loss.backward()
    graded = {name: reason.status in ("learns", "not_in_optimizer") for name, reason in report.parameters.items()}
    assert graded == {name: parameter.grad is not None for name, parameter in model.named_parameters()}
