"""Running cases on both libraries, and saying how they compare. A case is a function of a `Port`."""

import contextlib
import warnings
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
import torch as pytorch
from breadth.porting import Port
from oracle import Seen, compiled, interpreted, normal, plain

import torchlike
from torchlike._engine.policy import programs
from torchlike._engine.record import tape
from torchlike._functions import dropout_masks

RTOL, ATOL = 1e-4, 1e-5
# Past those, torchlike may be this many times as far from PyTorch's float64 answer as PyTorch's float32 one is.
ROUNDING_FACTOR = 8
EXECUTORS = {"interpreted": interpreted, "compiled": compiled}
# This many cases are recorded before any is read, so that they share a program.
BATCH = 16


@dataclass
class Verdict:
    """How many of an entry's cases ended in each way, and what the first few that did not match showed."""

    counts: Counter = field(default_factory=Counter)
    refusals: list = field(default_factory=list)
    faults: list = field(default_factory=list)

    @property
    def status(self):
        matched = self.counts["matched"] + self.counts["matched compiled"]
        if self.faults:
            return "differs"
        return ("partial" if self.refusals else "passes") if matched else "absent"


def tensors_in(value):
    if isinstance(value, (list, tuple, dict)):
        return [found for item in (value.values() if isinstance(value, dict) else value) for found in tensors_in(item)]
    return [value] if isinstance(value, (pytorch.Tensor, torchlike.Tensor)) else []


def _observe(torch, cases, tracked, wide=False):
    """The results of each case, and the gradients of a seeded random projection of them."""
    ports, results, outputs, seeds = [Port(torch, tracked, wide) for _ in cases], [], [], []
    for case, port in zip(cases, ports, strict=True):
        torch.random.default_generator.manual_seed(42) if torch is pytorch else torch.manual_seed(42)
        results.append(case(port))
        for at, output in enumerate([found for found in tensors_in(results[-1]) if tracked and found.requires_grad]):
            outputs.append(output)
            seeds.append(torch.tensor(normal(*output.shape, seed=at), dtype=output.dtype))
    if outputs:
        torch.autograd.backward(outputs, seeds)
    return [
        plain({"values": result, "gradients": [leaf.grad for leaf in port.leaves]})
        for result, port in zip(results, ports, strict=True)
    ]


def _outcomes(torch, cases, tracked, wide=False):
    """`_observe`, with an exception in the place of each case that raises one."""
    try:
        return _observe(torch, cases, tracked, wide)
    except Exception as error:
        with contextlib.suppress(Exception):
            tape.synchronize()
        return [error] if len(cases) == 1 else [_outcomes(torch, [case], tracked, wide)[0] for case in cases]


def _pairs(want, got, where=""):
    """The leaves of two results, side by side."""
    if isinstance(want, dict) and isinstance(got, dict) and list(want) == list(got):
        return [pair for key in want for pair in _pairs(want[key], got[key], f"{where}.{key}".lstrip("."))]
    if isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        return [pair for at in range(len(want)) for pair in _pairs(want[at], got[at], f"{where}[{at}]")]
    return [(where, want, got)]


def _kind(value):
    if isinstance(value, Seen):
        return f"{value.dtype}{list(value.shape)}" + " with grad" * value.requires_grad
    if isinstance(value, (list, dict)):
        return f"keys {list(value)}" if isinstance(value, dict) else f"{len(value)} items"
    return type(value).__name__


def _close(want, got, slack=0.0):
    if want.dtype.kind not in "fc":
        return want == got
    return np.isclose(got, want, RTOL, ATOL + slack, equal_nan=True)


def _rounding_allowance(want, exact):
    """How far from the float64 answer a float32 one may be."""
    if not isinstance(exact, Seen) or exact.values.shape != want.shape or want.dtype.kind not in "fc":
        return None
    errors = np.abs(want - exact.values)
    # An error that is small beside its own element says nothing of cancellation, which is what the others suffer.
    errors = np.where(np.abs(exact.values) > 1e4, 0, errors)
    return ROUNDING_FACTOR * errors[np.isfinite(errors)].max(initial=0)


def difference(want, got, in_float64):
    """The first way in which two results differ, or None. `in_float64()` gives PyTorch's more exact result."""
    exact = None
    for where, theirs, ours in _pairs(want, got):
        if _kind(theirs) != _kind(ours):
            return f"{where}: PyTorch gave {_kind(theirs)}, torchlike {_kind(ours)}"
        a, b = (np.asarray(x.values if isinstance(x, Seen) else x) for x in (theirs, ours))
        close = _close(a, b)
        if not np.all(close):
            exact = exact or {place: value for place, _, value in _pairs(want, in_float64())}
            if (slack := _rounding_allowance(a, exact.get(where))) is not None:
                close |= _close(exact[where].values, b, slack)
        if not np.all(close):
            at = np.argmin(close)
            return f"{where}: {np.sum(~close)} of {a.size} differ: PyTorch gave {a.flat[at]}, torchlike {b.flat[at]}"
    return None


def _is_refusal(error):
    lacks_method = isinstance(error, AttributeError) and hasattr(pytorch.Tensor, error.name or "")
    return lacks_method or isinstance(error, NotImplementedError) or "torchlike does not implement" in str(error)


@contextlib.contextmanager
def _setting():
    with (
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
        mock.patch.object(dropout_masks, "_exact", True),
        # No graph here repeats, and each should still be compiled whole.
        mock.patch.object(programs, "RESTLESS_RUNS", 0),
    ):
        warnings.simplefilter("ignore")
        yield


def judge(verdict, cases, tracked):
    """Add labelled cases to a verdict: with gradients on each executor if `tracked`, and otherwise as they come."""
    with _setting():
        expected = [(label, case, _outcomes(pytorch, [case], tracked)[0]) for label, case in cases]
        valid = [item for item in expected if not isinstance(item[2], Exception)]
        verdict.counts["run compiled" if tracked else "run"] += len(expected)
        verdict.counts["raised by PyTorch"] += len(expected) - len(valid)
        for start in range(0, len(valid), BATCH):
            batch = valid[start : start + BATCH]
            for executor in EXECUTORS if tracked else [""]:
                with EXECUTORS.get(executor, contextlib.nullcontext)():
                    outcomes = _outcomes(torchlike, [case for _, case, _ in batch], tracked)
                for (label, case, want), got in zip(batch, outcomes, strict=True):
                    _note(verdict, label, case, executor, want, got)


def _note(verdict, label, case, executor, want, got):
    if not isinstance(got, Exception):
        fault = difference(want, got, lambda: _outcomes(pytorch, [case], bool(executor), wide=True)[0])
    elif _is_refusal(got):
        verdict.counts["refused"] += 1
        if (reason := str(got).partition("\n")[0]) not in verdict.refusals:
            verdict.refusals.append(reason)
        return
    else:
        fault = f"{type(got).__name__}: {got}"
    verdict.counts["differed" if fault else f"matched {executor}".strip()] += 1
    if fault and len(verdict.faults) < 8:
        verdict.faults.append(f"{fault} <- {executor} {label}")
