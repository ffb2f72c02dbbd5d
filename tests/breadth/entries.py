"""The entries of PyTorch's `op_db`, `module_db` and `optim_db`, and its schedulers, as cases to judge."""

import functools
import random

import numpy as np
import torch as pytorch
from breadth.fair_views import VIEWS
from breadth.judging import Verdict, judge, tensors_in
from breadth.porting import find
from oracle import normal
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db

from torchlike._tensor.mode import mode

OPTIMIZER_STEPS = 6
SCHEDULER_STEPS = 24


def _brief(value):
    if isinstance(value, pytorch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, dict):
        return ", ".join(f"{key}={_brief(item)}" for key, item in value.items())
    return f"({', '.join(map(_brief, value))})" if isinstance(value, (list, tuple)) else repr(value)


def _some(cases, count, seed):
    return cases if count is None or len(cases) <= count else random.Random(seed).sample(cases, count)


def _function_of(entry, port):
    if port.torch is pytorch:
        return entry.op
    if (getattr(entry.op, "__module__", None) or "").startswith("torch.testing"):
        return port(entry.op)
    is_method = getattr(pytorch.Tensor, entry.name, None) is entry.op
    return find(port.torch, f"Tensor.{entry.name}" if is_method else entry.name.removeprefix("torch."))


def _op_case(entry, sample, port):
    function = _function_of(entry, port)
    args, kwargs = port((sample.input, *sample.args)), port(sample.kwargs)
    result = function(*args, **kwargs)
    if entry.name in VIEWS:
        result = VIEWS[entry.name][1](port.torch, result, *args, **kwargs)
    return {"result": result, "arguments": [tensor.detach() for tensor in tensors_in([args, kwargs])]}


def _op_cases(entry, tracked):
    samples = entry.sample_inputs("cpu", pytorch.float32, requires_grad=tracked and entry.supports_autograd)
    return [
        (_brief([sample.input, *sample.args, sample.kwargs]), functools.partial(_op_case, entry, sample))
        for sample in samples
    ]


def _module_case(entry, sample, training, port):
    made, called = sample.constructor_input, sample.forward_input
    layer = port(entry.module_cls)(*port(made.args), **port(made.kwargs)).train(training)
    layer = layer.double() if port.wide else layer.float()
    # Untracked layers run in NumPy where they can, as they do in a dataset's transform.
    loading, mode.loading = mode.loading, not port.tracked
    try:
        with port.torch.set_grad_enabled(port.tracked):
            result = layer(*port(called.args), **port(called.kwargs))
    finally:
        mode.loading = loading
    port.leaves.extend(layer.parameters() if port.tracked else ())
    return {"result": result, "state": dict(layer.state_dict())}


def _module_cases(entry, tracked):
    cases = []
    for training in (True, False) if entry.train_and_eval_differ else (True,):
        pytorch.manual_seed(0)
        options = {"device": "cpu", "dtype": pytorch.float32, "requires_grad": tracked, "training": training}
        for sample in entry.module_inputs_func(entry, **options):
            made, called = sample.constructor_input, sample.forward_input
            if called is not None:
                label = _brief([*made.args, made.kwargs]) + _brief([*called.args, called.kwargs]) + f" {training=}"
                cases.append((label, functools.partial(_module_case, entry, sample, training)))
    return cases


def _advance(scheduler, step):
    scheduler.step(1 + abs(step - 3)) if type(scheduler).__name__ == "ReduceLROnPlateau" else scheduler.step()


def _optimizer_case(entry, settings, schedulers, port):
    shapes = [(3, 4), (4, 2)] if entry.name == "Muon" else [(3, 4), (4,), (2, 3, 2), ()]
    weights = [port(pytorch.tensor(normal(*shape, seed=at))).requires_grad_() for at, shape in enumerate(shapes)]
    optimizer = port(entry.optim_cls)(weights, **port(settings))
    schedulers = [port(make)(optimizer) for make in schedulers]

    def closure():
        optimizer.zero_grad()
        loss = sum(((weight - 0.5) ** 2 * (2 + weight.tanh())).sum() for weight in weights)
        loss.backward()
        return loss

    losses = []
    for step in range(OPTIMIZER_STEPS):
        losses.append(optimizer.step(closure).detach())
        losses[-1].item()  # A read, so that each step runs as the same program.
        for scheduler in schedulers:
            _advance(scheduler, step)
    saved = optimizer.state_dict()
    state = {} if entry.name == "LBFGS" else {at: dict(sorted(held.items())) for at, held in saved["state"].items()}
    groups = [dict(sorted(group.items())) for group in saved["param_groups"]]
    return {"weights": weights, "losses": losses, "state": state, "groups": groups}


def _optimizer_cases(entry):
    inputs = [given.kwargs for given in entry.optim_inputs_func(device="cpu", dtype=pytorch.float32)]
    runs = [*[(settings, []) for settings in inputs], *[({}, schedulers) for schedulers in entry.scheduler_inputs]]
    return [(_brief(run), functools.partial(_optimizer_case, entry, *run)) for run in runs]


def _parts(schedules, optimizer):
    return [schedules.ConstantLR(optimizer, 0.5, 4), schedules.ExponentialLR(optimizer, 0.9)]


# PyTorch ships no inputs for most schedulers, so these are our own. A function gets the namespace and the optimizer.
_SCHEDULER_SETTINGS = {
    "ChainedScheduler": lambda *given: {"schedulers": _parts(*given)},
    "ConstantLR": {"factor": 0.3, "total_iters": 5},
    "CosineAnnealingLR": {"T_max": 7, "eta_min": 0.01},
    "CosineAnnealingWarmRestarts": {"T_0": 3, "T_mult": 2, "eta_min": 0.01},
    "CyclicLR": {"base_lr": 0.01, "max_lr": 0.2, "step_size_up": 3, "step_size_down": 5, "mode": "triangular2"},
    "ExponentialLR": {"gamma": 0.9},
    "LambdaLR": {"lr_lambda": lambda step: 1 / (1 + step)},
    "LinearLR": {"start_factor": 0.2, "end_factor": 0.9, "total_iters": 6},
    "MultiStepLR": {"milestones": [2, 5, 5, 11], "gamma": 0.5},
    "MultiplicativeLR": {"lr_lambda": lambda step: 0.8 + step / 200},
    "OneCycleLR": {"max_lr": 0.5, "total_steps": SCHEDULER_STEPS + 1, "three_phase": True},
    "PolynomialLR": {"total_iters": 9, "power": 2.0},
    "ReduceLROnPlateau": {"patience": 2, "cooldown": 1, "factor": 0.5},
    "SequentialLR": lambda *given: {"schedulers": _parts(*given), "milestones": [6]},
    "StepLR": {"step_size": 4, "gamma": 0.5},
}


def _scheduler_case(name, port):
    torch, schedules = port.torch, port.torch.optim.lr_scheduler
    groups = [{"params": [torch.zeros(1, requires_grad=True)], "lr": rate} for rate in (0.1, 0.4)]
    optimizer = torch.optim.SGD(groups, momentum=0.9)
    settings = _SCHEDULER_SETTINGS[name]
    settings = settings(schedules, optimizer) if callable(settings) else settings
    scheduler, seen = find(schedules, name)(optimizer=optimizer, **settings), []
    for step in range(SCHEDULER_STEPS):
        optimizer.step()
        _advance(scheduler, step)
        seen.append([(np.log(group["lr"] + 1e-12), group["momentum"]) for group in optimizer.param_groups])
    return seen


def _sampled(cases_of, entry, plain, compiled, seed):
    verdict = _whole(functools.partial(cases_of, tracked=False), entry, plain, compiled, seed)
    if verdict.status != "absent":
        judge(verdict, _some(cases_of(entry, tracked=True), compiled, seed), tracked=True)
    return verdict


def _whole(cases_of, entry, plain, compiled, seed):
    cases, verdict = cases_of(entry), Verdict()
    verdict.counts["samples"] = len(cases)
    judge(verdict, _some(cases, plain, seed), tracked=False)
    return verdict


def _scheduler_cases(name):
    return [(name, functools.partial(_scheduler_case, name))]


def _section(run, cases_of, entries):
    return {name: functools.partial(run, cases_of, entry) for name, entry in entries}


# By section and name, a function `(plain, compiled, seed) -> Verdict` that judges so many samples, or with None all.
SECTIONS = {
    "operators": _section(
        _sampled, _op_cases, [(op.full_name, op) for op in op_db if pytorch.float32 in op.supported_dtypes("cpu")]
    ),
    "modules": _section(_sampled, _module_cases, [(module.name, module) for module in module_db]),
    "optimizers": _section(
        _whole, _optimizer_cases, [(one.name, one) for one in optim_db if not one.only_supports_sparse_grads]
    ),
    "schedulers": _section(
        _whole,
        _scheduler_cases,
        [(name, name) for name in sorted(pytorch.optim.lr_scheduler.__all__) if name != "LRScheduler"],
    ),
}
