"""Safetensors, single and sharded, against the `safetensors` package."""

import json

import pytest
import safetensors.torch
import torch

import torchlike
from torchlike._files import safetensors as ours

DTYPES = "bool uint8 uint16 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64"


def described(tensors):
    return {name: (str(tensor.dtype), tuple(tensor.shape), tensor.tolist()) for name, tensor in tensors.items()}


def layers(value):
    return {f"layer{at}": torchlike.full((10,), float(value + at)) for at in range(5)}


def test_both_ways(tmp_path):
    grid = torchlike.arange(6.0).reshape(2, 3)
    tensors = {name: torchlike.tensor([0, 1, 3]).to(getattr(torchlike, name)) for name in DTYPES.split()}
    tensors |= {"grid": grid, "tied": grid, "view": grid.t()[1:], "empty": grid[:0], "scalar": grid[1, 1]}
    tensors["computed"] = torchlike.nn.Parameter(grid.clone()) * 2
    torchlike.save_safetensors(tensors, tmp_path / "a.safetensors", {"step": "3"})
    theirs = safetensors.torch.load_file(tmp_path / "a.safetensors")
    assert described(theirs) == described(tensors)
    with safetensors.safe_open(tmp_path / "a.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt", "step": "3"}
    safetensors.torch.save_file({name: tensor.clone() for name, tensor in theirs.items()}, tmp_path / "b.safetensors")
    for load in (torchlike.load_safetensors, torchlike.load):
        assert described(load(tmp_path / "b.safetensors")) == described(tensors)


def test_shards_are_those_of_hugging_face(tmp_path):
    from huggingface_hub import load_torch_model, save_torch_state_dict

    model = torch.nn.ParameterDict({name: torch.zeros(10) for name in layers(0)})
    torchlike.save_safetensors(layers(0), tmp_path, max_shard_size=80)
    index = json.loads((tmp_path / "model.safetensors.index.json").read_text())
    assert index["metadata"] == {"total_size": 200}
    assert index["weight_map"]["layer4"] == "model-00003-of-00003.safetensors"
    load_torch_model(model, tmp_path, strict=True)
    assert described(model.state_dict()) == described(layers(0))
    save_torch_state_dict(model.state_dict(), tmp_path, max_shard_size=120)
    for path in (tmp_path, tmp_path / "model.safetensors", tmp_path / "model.safetensors.index.json"):
        assert described(torchlike.load_safetensors(path)) == described(layers(0))


def test_a_new_set_replaces_the_old_one_whole(tmp_path, monkeypatch):
    for value, (size, files) in enumerate([(None, 1), ("0.08KB", 4), (80, 4), (40, 6), ("1GiB", 1), (80, 4)]):
        torchlike.save_safetensors(layers(value), tmp_path / "w.safetensors", max_shard_size=size)
        assert described(torchlike.load_safetensors(tmp_path / "w.safetensors")) == described(layers(value))
        assert len(list(tmp_path.iterdir())) == files

    def fails_in_the_second_shard(array, file, pour=ours.pour):
        if array[0] == 12:
            raise OSError(28, "No space left on device")
        pour(array, file)

    monkeypatch.setattr(ours, "pour", fails_in_the_second_shard)
    with pytest.raises(OSError, match="disk is full"):
        torchlike.save_safetensors(layers(10), tmp_path / "w.safetensors", max_shard_size=80)
    assert described(torchlike.load_safetensors(tmp_path / "w.safetensors")) == described(layers(5))
    assert len(list(tmp_path.iterdir())) == 4


def test_a_bad_index(tmp_path):
    torchlike.save_safetensors(layers(0), tmp_path / "one.safetensors")
    for error, message, places in [
        (FileNotFoundError, "two.safetensors is missing", {"layer0": "two.safetensors"}),
        (RuntimeError, "which lacks it", {"other": "one.safetensors"}),
        (RuntimeError, "no file in its folder", {"layer0": "../one.safetensors"}),
        (safetensors.SafetensorError, "no weight_map", None),
    ]:
        (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
        with pytest.raises(error, match=message):
            torchlike.load_safetensors(tmp_path)


def test_what_the_format_cannot_hold(tmp_path):
    for error, message, tensors, options in [
        (TypeError, "state_dict", torchlike.nn.ReLU(), {}),
        (ValueError, "'step'", {"step": 3}, {}),
        (ValueError, "complex128", {"z": torchlike.ones(1, dtype=torchlike.complex128)}, {}),
        (TypeError, "metadata", {}, {"metadata": {"step": 3}}),
        (ValueError, "max_shard_size", {}, {"max_shard_size": "big"}),
    ]:
        with pytest.raises(error, match=message):
            torchlike.save_safetensors(tensors, tmp_path, **options)
    assert not list(tmp_path.iterdir())
