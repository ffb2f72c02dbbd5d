"""Learning rate schedules, against PyTorch's."""

import copy
import random
import warnings

import pytest
from oracle import agree, both_raise


class Halving:
    def __init__(self):
        self.base = 0.5

    def __call__(self, step):
        return self.base**step


def users_own(lrs, optimizer, **options):
    class Root(lrs._LRScheduler):
        def get_lr(self):
            return [rate / (1 + self.last_epoch) ** 0.5 for rate in self.base_lrs]

    return Root(optimizer, **options)


SIMPLE = {
    "lambda": lambda lrs, o, **k: lrs.LambdaLR(o, [lambda n: min(n / 3, 1), Halving()], **k),
    "multiplicative": lambda lrs, o, **k: lrs.MultiplicativeLR(o, lambda n: 0.9, **k),
    "step": lambda lrs, o, **k: lrs.StepLR(o, 3, 0.5, **k),
    "milestones": lambda lrs, o, **k: lrs.MultiStepLR(o, [0, 2, 5, 5], 0.5, **k),
    "constant": lambda lrs, o, **k: lrs.ConstantLR(o, 0.25, 4, **k),
    "linear": lambda lrs, o, **k: lrs.LinearLR(o, 0.2, 0.9, 7, **k),
    "exponential": lambda lrs, o, **k: lrs.ExponentialLR(o, 0.8, **k),
    "polynomial": lambda lrs, o, **k: lrs.PolynomialLR(o, 9, 2.0, **k),
    "cosine": lambda lrs, o, **k: lrs.CosineAnnealingLR(o, 5, 0.01, **k),
    "restarts": lambda lrs, o, **k: lrs.CosineAnnealingWarmRestarts(o, 3, **k),
    "longer restarts": lambda lrs, o, **k: lrs.CosineAnnealingWarmRestarts(o, 2, 2, 0.01, **k),
    "triangles": lambda lrs, o, **k: lrs.CyclicLR(o, 0.01, [0.1, 0.2], 2, 3, "triangular2", **k),
    "shrinking": lambda lrs, o, **k: lrs.CyclicLR(o, 0.01, 0.1, 2, mode="exp_range", gamma=0.9, **k),
    "scaled": lambda lrs, o, **k: lrs.CyclicLR(o, 0.01, 0.1, 3, scale_fn=Halving(), cycle_momentum=False, **k),
    "one cycle": lambda lrs, o, **k: lrs.OneCycleLR(o, [0.5, 0.2], epochs=2, steps_per_epoch=7, **k),
    "three phases": lambda lrs, o, **k: lrs.OneCycleLR(o, 0.5, 14, anneal_strategy="linear", three_phase=True, **k),
    "subclass": users_own,
}
SCHEDULES = SIMPLE | {
    "sequential": lambda lrs, o: lrs.SequentialLR(o, [lrs.LinearLR(o, 0.1), lrs.CosineAnnealingLR(o, 6)], [4]),
    "chained": lambda lrs, o: lrs.ChainedScheduler([lrs.ConstantLR(o), lrs.ExponentialLR(o, 0.9)]),
}


def two_groups(torch, kind="SGD", lr=0.3):
    first, second = (torch.tensor([1.0], requires_grad=True) for _ in range(2))
    return getattr(torch.optim, kind)([{"params": [first]}, {"params": [second], "lr": 0.1}], lr=lr)


def settings(optimizer):
    return copy.deepcopy(optimizer.state_dict()["param_groups"])


def follow(optimizer, schedule, steps):
    seen = [settings(optimizer)]
    for _ in range(steps):
        optimizer.step()
        schedule.step()
        seen.append([settings(optimizer), schedule.get_last_lr()])
    return seen


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_through_an_edit_and_a_checkpoint(name, kind):
    def case(torch):
        optimizer, resumed = two_groups(torch, kind), two_groups(torch, kind)
        schedule, twin = (SCHEDULES[name](torch.optim.lr_scheduler, each) for each in (optimizer, resumed))
        seen = follow(optimizer, schedule, 3)
        optimizer.param_groups[0]["lr"] *= 0.7
        seen += follow(optimizer, schedule, 3)
        resumed.load_state_dict(optimizer.state_dict())
        twin.load_state_dict(copy.deepcopy(schedule.state_dict()))
        return seen, follow(resumed, twin, 8), twin.state_dict()

    agree(case, tol=1e-14)


@pytest.mark.parametrize("name", SIMPLE)
def test_last_epoch_and_jumps(name):
    def case(torch):
        optimizer = two_groups(torch)
        follow(optimizer, SIMPLE[name](torch.optim.lr_scheduler, optimizer), 2)
        schedule = SIMPLE[name](torch.optim.lr_scheduler, optimizer, last_epoch=2)
        seen = follow(optimizer, schedule, 3)
        for epoch in (1, 9, 6.5, 0):
            schedule.step(epoch)
            seen += follow(optimizer, schedule, 1)
        return seen

    agree(case, tol=1e-14)


@pytest.mark.parametrize("seed", range(40))
def test_random_compositions(seed):
    def case(torch):
        draw, lrs, optimizer = random.Random(seed), torch.optim.lr_scheduler, two_groups(torch)
        parts = [SIMPLE[name](lrs, optimizer) for name in draw.sample(sorted(SIMPLE), 3)]
        if seed % 3:
            return follow(optimizer, lrs.SequentialLR(optimizer, parts, sorted(draw.sample(range(1, 9), 2))), 12)
        return follow(optimizer, lrs.ChainedScheduler([lrs.SequentialLR(optimizer, parts[:2], [3]), parts[2]]), 12)

    agree(case, tol=1e-14)


@pytest.mark.parametrize("name", ["step", "lambda", "cosine", "sequential"])
def test_a_tensor_rate_is_written_in_place(name):
    def case(torch):
        rate = torch.tensor(0.3)
        optimizer = two_groups(torch, lr=rate)
        seen = follow(optimizer, SCHEDULES[name](torch.optim.lr_scheduler, optimizer), 6)
        return seen, optimizer.param_groups[0]["lr"] is rate

    agree(case)


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
def test_plateau(mode, threshold_mode):
    def case(torch):
        draw, optimizer = random.Random(1), two_groups(torch)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, mode, 0.5, 1, 0.2, threshold_mode, 1, 0.01)
        optimizer.add_param_group({"params": torch.tensor(1.0), "lr": 1.0})
        seen = []
        for _ in range(30):
            schedule.step(torch.tensor(draw.uniform(-1, 3)))
            seen.append(copy.deepcopy(schedule.state_dict()))
        return seen

    agree(case, tol=1e-14)


def test_warnings():
    def case(torch):
        def heard(action, phrase):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                action()
            return [(each.category.__name__, phrase in str(each.message)) for each in caught]

        early, late = two_groups(torch), two_groups(torch)
        early.step()
        first, second = (torch.optim.lr_scheduler.StepLR(each, 1) for each in (early, late))
        late.step()
        return [
            *[heard(schedule.step, "before `optimizer.step()`") for schedule in (first, first, second)],
            heard(second.get_lr, "get_last_lr()"),
            heard(lambda: second.step(3), "The epoch parameter"),
        ]

    agree(case)


MISTAKES = [
    (lambda lrs, o: lrs.StepLR([], 1), "list is not an Optimizer"),
    (lambda lrs, o: lrs.StepLR(o, 1, last_epoch=3), "'initial_lr' is not specified"),
    (lambda lrs, o: lrs.LambdaLR(o, [abs]), "Expected 2 lr_lambdas"),
    (lambda lrs, o: lrs.MultiplicativeLR(o, 0.5), "should be a function"),
    (lambda lrs, o: lrs.ConstantLR(o, 2), "between 0 and 1"),
    (lambda lrs, o: lrs.LinearLR(o, 0), "greater than 0"),
    (lambda lrs, o: lrs.CosineAnnealingWarmRestarts(o, 2.0), "positive integer T_0"),
    (lambda lrs, o: lrs.CyclicLR(o, 0.1, [1.0]), "same length as optimizer.param_groups"),
    (lambda lrs, o: lrs.CyclicLR(o, 0.1, 1, mode="saw"), "mode is invalid"),
    (lambda lrs, o: lrs.OneCycleLR(o, 0.1), "total_steps OR"),
    (lambda lrs, o: lrs.OneCycleLR(o, 0.1, 9, anneal_strategy="saw"), "anneal_strategy must"),
    (lambda lrs, o: follow(o, lrs.OneCycleLR(o, 0.1, 9), 10), "Tried to step 10 times"),
    (lambda lrs, o: lrs.ReduceLROnPlateau(o, factor=1), "Factor should be < 1.0"),
    (lambda lrs, o: lrs.SequentialLR(o, [lrs.StepLR(o, 1)], [1]), "one more than the number of milestone"),
    (lambda lrs, o: lrs.ChainedScheduler([lrs.ReduceLROnPlateau(o)]), "does not support `ReduceLROnPlateau`"),
    (lambda lrs, o: lrs.ChainedScheduler([lrs.StepLR(o, 1)], copy.deepcopy(o)), "same optimizer"),
    (lambda lrs, o: lrs.LRScheduler(o), ""),
]


@pytest.mark.parametrize(("build", "phrase"), MISTAKES)
def test_mistakes(build, phrase):
    both_raise(lambda torch: build(torch.optim.lr_scheduler, two_groups(torch)), phrase)
