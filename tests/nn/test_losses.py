import warnings

import numpy as np
import pytest
import torch as pytorch
from oracle import agree, both_raise, check_op, integers, normal, on_device, uniform

import torchlike

REDUCTIONS = ("none", "mean", "sum")
X, Y, Z = (normal(4, 3, seed=seed) for seed in range(3))
P, Q = uniform(4, 3), uniform(4, 3, seed=1)
SIGNS = np.array([1, -1, -1, 1])
LABELS = np.array([2, -100, 0, 2])
WEIGHT = np.array([0.5, 2.0, 1.0], "float32")
LOG_PROBS = normal(6, 3, 4) - 2
TEXT = np.array([[1, 1, 2], [3, 0, 0], [2, 2, 2]])


def case(name, *arrays, label="", **options):
    return pytest.param(name, arrays, options, id=f"{name}-{label or '-'.join(options)}")


CASES = [
    case("mse_loss", X, Y),
    case("mse_loss", X, Y[0].astype("float64"), label="broadcast"),
    case("mse_loss", X, Y, weight=P),
    case("l1_loss", X, np.where(Y > 0, X, Y)),
    case("l1_loss", X, Y, weight=P),
    case("smooth_l1_loss", X, Y, beta=0.7),
    case("smooth_l1_loss", X, Y, beta=0, label="sharp"),
    case("huber_loss", X, Y, delta=0.7, weight=P),
    case("binary_cross_entropy", P, Q, weight=WEIGHT),
    case("binary_cross_entropy", np.float32([0, 1, 0, 1]), np.float32([0, 0, 1, 1]), label="ends"),
    case("binary_cross_entropy_with_logits", X, Q, weight=P, pos_weight=WEIGHT),
    case("binary_cross_entropy_with_logits", np.float32([-200, 0, 200]), np.float32([1, 1, 0]), label="extreme"),
    case("kl_div", X, P),
    case("kl_div", X, Y, log_target=True),
    case("poisson_nll_loss", X, 4 * P, full=True),
    case("poisson_nll_loss", P, Q, log_input=False),
    case("gaussian_nll_loss", X, Y, P[:, 0], full=True, eps=0.3),
    case("gaussian_nll_loss", X, Y, var=0.5),
    case("soft_margin_loss", X, np.sign(Y).astype("int64")),
    case("multilabel_soft_margin_loss", X, Q.round(), weight=WEIGHT),
    case("cross_entropy", X, LABELS),
    case("cross_entropy", X + 1e4, LABELS, label="offset"),
    case("cross_entropy", np.where(np.arange(3) == 1, -np.inf, X).astype("float32"), LABELS, label="masked"),
    case("cross_entropy", X, np.full(4, -100), weight=WEIGHT, label_smoothing=0.1, label="all ignored"),
    case("cross_entropy", X, LABELS, weight=WEIGHT, label_smoothing=0.2),
    case("cross_entropy", normal(2, 3, 4, 2), integers(2, 4, 2, high=3), weight=WEIGHT, ignore_index=1),
    case("cross_entropy", X[0], np.array(1), label_smoothing=0.3),
    case("cross_entropy", normal(2, 3, 4), uniform(2, 3, 4), weight=WEIGHT, label_smoothing=0.2, label="soft"),
    case("nll_loss", X, LABELS, weight=WEIGHT),
    case("nll_loss", X, integers(4, high=3, dtype="uint8"), label="bytes"),
    case("margin_ranking_loss", X[:, 0], np.append(Y[:3, 0], X[3, 0]), SIGNS),
    case("hinge_embedding_loss", X, SIGNS[:, None], margin=0.5),
    case("cosine_embedding_loss", X, Y, SIGNS, margin=-0.4),
    case("triplet_margin_loss", X, Y, Z, p=3, swap=True),
    case("triplet_margin_with_distance_loss", X, Y, Z, margin=2.0, swap=True),
    case("multi_margin_loss", X, integers(4, high=3), p=2, margin=0.8, weight=WEIGHT),
    case("multi_margin_loss", X[0], np.array(1), label="unbatched"),
    case("multilabel_margin_loss", X, np.array([[2, -1, 0], [0, 1, -1], [-1, 0, 0], [1, 1, 2]])),
]


def as_tensors(torch, options):
    return {name: torch.tensor(x) if isinstance(x, np.ndarray) else x for name, x in options.items()}


@pytest.mark.parametrize(("name", "arrays", "options"), CASES)
def test_values_and_gradients(name, arrays, options):
    def losses(torch, *tensors):
        loss = getattr(torch.nn.functional, name)
        return [loss(*tensors, reduction=reduction, **as_tensors(torch, options)) for reduction in ("none", "mean")]

    check_op(losses, *arrays)


@pytest.mark.parametrize(
    ("targets", "lengths", "options"),
    [
        (TEXT, ([6, 4, 5], [3, 1, 0]), {}),
        (np.array([1, 1, 2, 0, 2, 2, 2]), ([6, 4, 4], [3, 1, 3]), {"zero_infinity": True, "blank": 3}),
        (TEXT, ([6, 4, 4], [3, 1, 3]), {"reduction": "none"}),
    ],
)
def test_ctc(targets, lengths, options):
    def loss(torch, x):
        return torch.nn.CTCLoss(**options)(x, torch.tensor(targets), *map(tuple, lengths))

    check_op(loss, LOG_PROBS)


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_of_random_texts_with_repeats_some_empty_and_some_too_long(zero_infinity):
    rng = np.random.default_rng(0)
    frames, letters, text = rng.integers(0, 31, 40), rng.integers(0, 19, 40), rng.integers(0, 3, (40, 18))
    frames[:2], letters[:2] = 0, (0, 1)

    def losses(torch, x):
        given = map(torch.tensor, (text, frames, letters))
        return torch.nn.functional.ctc_loss(x.log_softmax(2), *given, 3, "none", zero_infinity)

    check_op(losses, 3 * normal(30, 40, 4), tol=1e-4)


def test_ctc_of_one_sequence():
    def loss(torch):
        lengths = torch.tensor(5), torch.tensor(2)
        return torch.nn.CTCLoss(reduction="none")(torch.tensor(LOG_PROBS[:, 0]), torch.tensor([1, 2]), *lengths)

    agree(loss)


MODULES = [
    ("MSELoss", {}, X, Y),
    ("L1Loss", {}, X, Y),
    ("SmoothL1Loss", {"beta": 0.5}, X, Y),
    ("HuberLoss", {"delta": 0.5}, X, Y),
    ("BCELoss", {"weight": WEIGHT}, P, Q),
    ("BCEWithLogitsLoss", {"weight": P, "pos_weight": WEIGHT}, X, Q),
    ("NLLLoss", {"weight": WEIGHT, "ignore_index": 0}, X, integers(4, high=3)),
    ("CrossEntropyLoss", {"weight": WEIGHT, "label_smoothing": 0.1}, X, LABELS),
    ("KLDivLoss", {"log_target": True}, X, Y),
    ("PoissonNLLLoss", {"log_input": False, "full": True, "eps": 0.1}, P, 4 * Q),
    ("GaussianNLLLoss", {"full": True, "eps": 0.4}, X, Y, P),
    ("SoftMarginLoss", {}, X, np.sign(Y)),
    ("MultiLabelSoftMarginLoss", {"weight": WEIGHT}, X, Q),
    ("MultiLabelMarginLoss", {}, X[0], np.array([1, -1, 0])),
    ("MultiMarginLoss", {"p": 2, "margin": 0.5, "weight": WEIGHT}, X, integers(4, high=3)),
    ("MarginRankingLoss", {"margin": 0.3}, X, Y, np.sign(Z)),
    ("CosineEmbeddingLoss", {}, X, Y, SIGNS),
    ("HingeEmbeddingLoss", {}, X, np.sign(Y)),
    ("TripletMarginLoss", {"p": 1, "swap": True}, X, Y, Z),
    ("TripletMarginWithDistanceLoss", {"distance_function": lambda a, b: (a * b).sum(1)}, X, Y, Z),
]


@pytest.mark.parametrize("entry", MODULES, ids=lambda entry: entry[0])
def test_modules(entry):
    name, options, *arrays = entry

    def losses(torch):
        modules = [getattr(torch.nn, name)(reduction=one, **as_tensors(torch, options)) for one in REDUCTIONS]
        return [(repr(loss), loss.state_dict(), loss(*map(torch.tensor, arrays))) for loss in modules]

    agree(losses)


def test_kl_div_of_a_target_with_zeros():
    def loss(torch):
        x = torch.tensor(X, requires_grad=True)
        result = torch.nn.functional.kl_div(x, torch.tensor(P.round()), reduction="batchmean")
        return result, torch.autograd.grad(result, x)

    agree(loss)


def test_second_derivatives():
    def penalty(torch):
        F, x = torch.nn.functional, torch.tensor(X, requires_grad=True)
        loss = F.cross_entropy(x, torch.tensor(LABELS)) + F.binary_cross_entropy_with_logits(x, torch.tensor(Q))
        loss = loss + F.binary_cross_entropy(x.sigmoid(), torch.tensor(P))
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        return torch.autograd.grad(100 * slope.square().sum(), x)

    agree(penalty)


@pytest.mark.parametrize("seed", range(25))
def test_cross_entropy_with_random_options(seed):
    rng = np.random.default_rng(seed)
    batch, classes, *rest = rng.integers(1, 5, rng.integers(2, 6)).tolist()
    logits, labels = normal(batch, classes, *rest, seed=seed), integers(batch, *rest, high=classes, seed=seed)
    options = {
        "weight": uniform(classes, seed=seed) if rng.random() < 0.5 else None,
        "ignore_index": int(rng.integers(-1, classes)),
        "label_smoothing": float(rng.choice([0, 0.3, 1])),
        "reduction": REDUCTIONS[seed % 3],
    }
    agree(lambda t: t.nn.functional.cross_entropy(t.tensor(logits), t.tensor(labels), **as_tensors(t, options)))


def test_half_precision():
    def losses(torch):
        F, x = torch.nn.functional, torch.tensor(X).bfloat16()
        return F.cross_entropy(x, torch.tensor(LABELS)), F.mse_loss(x, torch.tensor(Y)), F.l1_loss(x, -x)

    agree(losses)


MISTAKES = [
    ("mse_loss", (X, Y[:, :2]), {}, "must match the size"),
    ("mse_loss", (X, Y), {"reduction": "average"}, "not a valid value"),
    ("mse_loss", (X, Y), {"weight": WEIGHT}, "same size"),
    ("mse_loss", (LABELS, LABELS), {}, "not implemented for 'Long'"),
    ("l1_loss", (LABELS, LABELS), {}, "floating point"),
    ("huber_loss", (X, Y), {"delta": 0}, "non-positive"),
    ("smooth_l1_loss", (X, Y), {"beta": -1}, "negative values"),
    ("binary_cross_entropy", (X, Q), {}, "input should be between 0 and 1"),
    ("binary_cross_entropy", (P, Y), {}, "target should be between 0 and 1"),
    ("binary_cross_entropy", (P[:, 0], LABELS), {}, "Found dtype Long but expected Float"),
    ("binary_cross_entropy", (P, Q[0]), {}, "target size"),
    ("binary_cross_entropy_with_logits", (X, Q[0]), {}, "Target size"),
    ("binary_cross_entropy_with_logits", (X[:, 0], LABELS), {}, "output type Long"),
    ("cross_entropy", (X, np.array([0, 1, 3, 0])), {}, "Target 3 is out of bounds."),
    ("nll_loss", (X, SIGNS), {}, "Target -1 is out of bounds."),
    ("cross_entropy", (X, LABELS[:3]), {}, "Expected input batch_size (4) to match target batch_size (3)"),
    ("cross_entropy", (X, LABELS[:, None]), {}, "multi-target not supported"),
    ("cross_entropy", (X, Y[:, 0]), {}, "Long or Byte, but got Float"),
    ("cross_entropy", (X, integers(4, 3)), {}, "class probabilities"),
    ("cross_entropy", (normal(4, 3, 2), LABELS), {}, "Expected target size [4, 2], got [4]"),
    ("cross_entropy", (X, LABELS), {"weight": WEIGHT[:2]}, "for all 3 classes"),
    ("cross_entropy", (X, LABELS), {"weight": WEIGHT.astype("float64")}, "Float but found Double"),
    ("cross_entropy", (X, LABELS), {"label_smoothing": 1.5}, "between 0.0 and 1.0"),
    ("cross_entropy", (X, P), {"ignore_index": 0}, "not supported for floating point target"),
    ("gaussian_nll_loss", (X, Y, Z), {}, "negative entry"),
    ("gaussian_nll_loss", (X, Y, P[:2]), {}, "incorrect size"),
    ("margin_ranking_loss", (X, Y, SIGNS), {}, "same dimension"),
    ("cosine_embedding_loss", (X[0], Y[0], SIGNS), {}, "expects 2D input"),
    ("triplet_margin_loss", (X, Y, Z[0]), {}, "same number of dimensions"),
    ("triplet_margin_loss", (X, Y, Z), {"margin": 0}, "greater than 0"),
    ("multi_margin_loss", (X, SIGNS), {}, "out of range"),
    ("multilabel_margin_loss", (X, integers(4, 3) + 3), {}, "out of range"),
    ("ctc_loss", (LOG_PROBS, TEXT, np.full(3, 7), np.full(3, 1)), {}, "at most 6"),
    ("ctc_loss", (LOG_PROBS, TEXT, np.full(2, 6), np.full(3, 1)), {}, "batch_size"),
]


@pytest.mark.parametrize(("name", "arrays", "options", "phrase"), MISTAKES, ids=[entry[3] for entry in MISTAKES])
def test_mistakes(name, arrays, options, phrase):
    both_raise(lambda t: getattr(t.nn.functional, name)(*map(t.tensor, arrays), **as_tensors(t, options)), phrase)


def test_a_bad_label_made_on_the_device_raises_at_the_read():
    def loss(torch):
        return torch.nn.functional.cross_entropy(torch.tensor(X), on_device(torch.tensor([0, 5, 1, 1]))).item()

    both_raise(loss, "Target 5 is out of bounds.")


@pytest.mark.parametrize("torch", [pytorch, torchlike])
def test_warnings(torch):
    F, x = torch.nn.functional, torch.tensor(P)
    with pytest.warns(UserWarning, match="target size"):
        F.mse_loss(x, x[0])
    with pytest.warns(UserWarning, match="batchmean"):
        F.kl_div(x, x)
    with pytest.warns(UserWarning, match="reduction='sum'"):
        assert torch.nn.L1Loss(size_average=False).reduction == "sum"
    with pytest.warns(UserWarning, match="reduction='none'"):
        assert F.mse_loss(x, x, reduce=False).shape == x.shape
    with warnings.catch_warnings(action="error"):
        F.mse_loss(x, x)
