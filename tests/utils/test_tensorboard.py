"""What SummaryWriter stores, read back by TensorBoard, against what PyTorch's stores."""

import importlib
import io

import numpy as np
import pytest
from oracle import agree, both_raise, normal, uniform
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata
from tensorboard.util.tensor_util import make_ndarray

import torchlike


def writer_of(torch, folder):
    return importlib.import_module(f"{torch.__name__}.utils.tensorboard").SummaryWriter(folder / torch.__name__)


def stored(folder):
    events = EventAccumulator(str(folder)).Reload()

    def counts(h):
        return [h.min, h.max, h.num, h.sum, h.sum_squares, h.bucket_limit, h.bucket]

    readers = {
        "scalars": (events.Scalars, lambda e: e.value),
        "histograms": (events.Histograms, lambda e: counts(e.histogram_value)),
        "images": (events.Images, lambda e: np.array(Image.open(io.BytesIO(e.encoded_image_string)))),
        "audio": (events.Audio, lambda e: e.encoded_audio_string),
        "tensors": (events.Tensors, lambda e: make_ndarray(e.tensor_proto)),
    }
    return {
        tag: [(event.step, value(event)) for event in find(tag)]
        for kind, (find, value) in readers.items()
        for tag in sorted(events.Tags()[kind])
    }


def test_events_are_those_of_pytorch(tmp_path):
    def case(torch):
        x, images = torch.tensor(normal(40)), torch.tensor(uniform(10, 1, 3, 4))
        with writer_of(torch, tmp_path) as writer:
            for step in range(3):
                writer.add_scalar("loss/train", x[step], torch.tensor(step))
            writer.add_scalar("exact", 0.1, 1, new_style=True, double_precision=True)
            writer.add_scalars("a/b", {"one": 1, "two": x[:1]}, 5)
            writer.add_histogram("spread", x, 2)
            writer.add_histogram("coarse", x, 2, bins=20, max_bins=6)
            writer.add_image("grey", images[0, 0], 1, dataformats="HW")
            writer.add_image("bytes", (images[:3, 0] * 255).byte())
            writer.add_images("grid", images)
            writer.add_audio("sound", x.tanh(), sample_rate=8000)
            writer.add_text("note", "naïve *text*", 4)
            writer.add_pr_curve("curve", x > 0, images.flatten()[:40], num_thresholds=5)
            writer.add_embedding(x.view(10, 4), list("abcdefghij"), images[..., :3], 3, "a/b")
        tables = {str(path.relative_to(writer.log_dir)): path.read_text() for path in writer.log_dir.rglob("meta*.tsv")}
        vectors = [np.loadtxt(path) for path in writer.log_dir.rglob("tensors.tsv")]
        sprites = [np.array(Image.open(path)) for path in writer.log_dir.rglob("sprite.png")]
        return stored(writer.log_dir), stored(writer.log_dir / "a_b_two"), tables, vectors, sprites

    agree(case)


def test_hyperparameters(tmp_path):
    def case(torch):
        with writer_of(torch, tmp_path) as writer:
            writer.add_hparams({"lr": 0.5, "name": "sgd", "wide": True}, {"score": 0.25}, {"name": ["sgd"]}, "run")
        events = EventAccumulator(str(writer.log_dir / "run")).Reload()
        start = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
        settings = metadata.parse_session_start_info_plugin_data(start).hparams
        return settings["lr"].number_value, settings["name"].string_value, events.Scalars("score")[0].value

    agree(case)


def test_the_graph_follows_the_modules_and_leaves_the_model_alone(tmp_path):
    nn = torchlike.nn
    model = nn.Sequential(nn.Linear(2, 3).requires_grad_(False), nn.ReLU())
    with writer_of(torchlike, tmp_path) as writer:
        writer.add_graph(model, torchlike.ones(1, 2))
    nodes = {node.op: node for node in EventAccumulator(str(writer.log_dir)).Reload().Graph().node}
    assert nodes["Relu"].name.startswith("Sequential/1/") and nodes["Relu"].input == [nodes["Addmm"].name]
    assert set(nodes["Addmm"].input) == {"input/0", "Sequential/0/weight", "Sequential/0/bias"}
    assert model.training and not model[0].weight.requires_grad


@pytest.mark.parametrize(
    ("log", "phrase"),
    [
        (lambda torch, writer: writer.add_scalar("x", torch.ones(2)), "one element"),
        (lambda torch, writer: writer.add_scalar("x", None), "numpy array or torch tensor"),
        (lambda torch, writer: writer.add_image("x", torch.ones(2, 2)), "input format"),
        (lambda torch, writer: writer.add_histogram("x", torch.ones(0)), "no element"),
    ],
)
def test_bad_values_are_refused(log, phrase, tmp_path):
    def case(torch):
        with writer_of(torch, tmp_path) as writer:
            log(torch, writer)

    both_raise(case, phrase)
