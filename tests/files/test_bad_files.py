"""Damaged, foreign and absurd files, and saves that fail."""

import gzip
import io
import json
import pickle
import random
import resource
import time
import tracemalloc
import zipfile

import numpy as np
import pytest

import torchlike as torch
from torchlike._files.safetensors import read_tensors
from torchlike.serialization import BadFileError

FORMATS = {
    "zip": (torch.save, torch.load),
    "legacy": (lambda obj, f: torch.save(obj, f, _use_new_zipfile_serialization=False), torch.load),
    "safetensors": (torch.save_safetensors, torch.load_safetensors),
}


def tensors():
    grid = torch.arange(24.0).reshape(4, 6)
    state = torch.nn.BatchNorm1d(2).state_dict()
    state.update(grid=grid, view=grid.t()[1:], half=grid.bfloat16(), weight=torch.nn.Parameter(grid))
    return state


def written(save, tmp_path):
    save(tensors(), tmp_path / "whole")
    return (tmp_path / "whole").read_bytes()


def numpy_file(save):
    save(stream := io.BytesIO(), np.ones(3))
    return stream.getvalue()


FOREIGN = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12345\n",
    "HTML": b"<!DOCTYPE html><title>404</title>",
    "JSON text": b'{"error": {"code": 404}}',
    "text": b"Repository not found",
    "zeros": bytes(1000),
    "gzip": gzip.compress(b"weights"),
    "plain pickle": pickle.dumps({"a": 1}),
    "NumPy": numpy_file(np.save),
    "zip archive": numpy_file(np.savez),
    "starts with": bytes(range(200, 250)),
}


@pytest.mark.parametrize("load", [torch.load, torch.load_safetensors])
def test_the_wrong_kind_of_file_is_named(load, tmp_path):
    other = "safetensors" if load is torch.load else "zip"
    for cause, contents in {**FOREIGN, f"is a {other}": written(FORMATS[other][0], tmp_path)}.items():
        (tmp_path / "weights.bin").write_bytes(contents)
        with pytest.raises(BadFileError, match=rf"weights\.bin.*{cause}"):
            load(tmp_path / "weights.bin")


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_cut_anywhere_is_called_truncated(kind, tmp_path):
    save, load = FORMATS[kind]
    whole = written(save, tmp_path)
    for length in [*range(1, 20), *range(20, len(whole), 17), len(whole) - 1]:
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(BadFileError, match="truncated"):
            load(tmp_path / "cut")


def with_pickle(archive, edit):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)) if name.endswith(".pkl") else old.read(name))
    return result.getvalue()


def long(number):
    return b"\x8a\x09" + number.to_bytes(9, "little", signed=True)


def with_header(**fields):
    text = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4], **fields}}).encode()
    return len(text).to_bytes(8, "little") + text + bytes(4)


def test_absurd_sizes_are_refused_without_setting_memory_aside(tmp_path):
    archive, legacy = written(torch.save, tmp_path), written(FORMATS["legacy"][0], tmp_path)
    pickles = [
        lambda text: text.replace(b"K\x18t", long(2**50) + b"t"),
        lambda text: text.replace(b"K\x04K\x06", long(2**40) + b"K\x06"),
        lambda text: text.replace(b"K\x04K\x06", long(-4) + b"K\x06"),
        lambda text: text.replace(b"K\x06K\x01", long(2**63) + b"K\x01"),
        lambda _: b"\x80\x02c__builtin__\nbytearray\n" + long(2**33) + b"\x85R.",
        lambda _: b"\x80\x05\x96" + (2**33).to_bytes(8, "little"),
        lambda _: b"\x80\x04\x8e" + (2**33).to_bytes(8, "little"),
    ]
    directory = archive.rindex(b"PK\x01\x02")
    cases = [(torch.load, with_pickle(archive, edit)) for edit in pickles] + [
        (torch.load, archive[: directory + 24] + b"\xf0\xff\xff\xff" + archive[directory + 28 :]),
        (torch.load, legacy.replace(b"K\x18N", long(2**50) + b"N")),
        (torch.load_safetensors, (2**60).to_bytes(8, "little") + b'{"w": 1}'),
        (torch.load_safetensors, with_header(shape=[2**40])),
        (torch.load_safetensors, with_header(shape=[2**40], data_offsets=[0, 2**42])),
        (torch.load_safetensors, with_header(shape=[0, 2**62, 2**62], data_offsets=[0, 0])),
    ]
    tracemalloc.start()
    try:
        for load, contents in cases:
            (tmp_path / "absurd").write_bytes(contents)
            with pytest.raises(BadFileError, match="size"):
                load(tmp_path / "absurd")
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_a_pickle_may_edit_only_what_it_made(tmp_path):
    archive = written(torch.save, tmp_path)
    sets_an_attribute = b"\x80\x02ctorch\nTensor\nN}X\x04\0\0\0noteK\x01s\x86b."
    for text in (sets_an_attribute, b"\x80\x02ctorch\nTensor\nK\x09\x85R.", b"(icollections\nOrderedDict\n."):
        with pytest.raises(pickle.UnpicklingError, match="Weights only load failed"):
            torch.load(io.BytesIO(with_pickle(archive, lambda _, text=text: text)))
    assert not hasattr(torch.Tensor, "note")


def mutated(contents, chance):
    result = bytearray(contents)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, width = chance.randrange(len(result)), chance.choice([1, 2, 4, 8])
        match chance.randrange(5):
            case 0:
                result[at] ^= 1 << chance.randrange(8)
            case 1:
                result[at] = chance.choice(b"0123456789KJNRQbst()\x85\x86\x88")
            case 2:
                result[at : at + width] = chance.choice([b"\0", b"\x7f", b"\xff"]) * width
            case 3:
                result[at:at] = result[chance.randrange(len(result)) :][:width]
            case 4:
                del result[at : at + width]
    return bytes(result)


def fuzz(kind, rounds, seed, tmp_path):
    """A damaged file either loads or is refused as bad. One with checksums never gives other numbers."""
    chance, expected = random.Random(seed), repr(tensors())
    whole = written(FORMATS.get(kind, FORMATS["zip"])[0], tmp_path)
    refused = 0
    for _ in range(rounds):
        damaged = with_pickle(whole, lambda text: mutated(text, chance)) if kind == "pickle" else mutated(whole, chance)
        start = time.process_time()
        try:
            stream = io.BytesIO(damaged)
            loaded = read_tensors(stream, None) if kind == "safetensors" else torch.load(stream, "cpu")
        except pickle.UnpicklingError:
            refused += 1
        else:
            assert kind != "zip" or repr(loaded) == expected
            for tensor in loaded.values() if isinstance(loaded, dict) else ():
                if isinstance(tensor, torch.Tensor) and tensor.numel() < 1000:
                    tensor.tolist()
        assert time.process_time() - start < 2
    return refused


@pytest.mark.parametrize("kind", [*FORMATS, "pickle"])
def test_fuzzed_files(kind, tmp_path):
    assert fuzz(kind, 600, 0, tmp_path) > 200


@pytest.mark.parametrize("kind", FORMATS)
def test_a_failed_save_keeps_the_earlier_file(kind, tmp_path):
    save, _ = FORMATS[kind]
    whole = written(save, tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"File too large.*untouched.*whole"):
            save({"w": torch.ones(100_000)}, tmp_path / "whole")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises((pickle.PicklingError, ValueError)):
        save({"f": lambda: None}, tmp_path / "whole")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [whole]


@pytest.mark.parametrize("kind", FORMATS)
def test_loading_into_a_model_holds_the_weights_once(kind, tmp_path):
    save, load = FORMATS[kind]
    save({"weight": torch.ones(2048, 2048)}, tmp_path / "weights")
    tracemalloc.start()
    try:
        model = torch.nn.Linear(2048, 2048, bias=False)
        model.load_state_dict(load(tmp_path / "weights"))
        assert tracemalloc.get_traced_memory()[1] < 1.25 * 2048 * 2048 * 4
    finally:
        tracemalloc.stop()
    assert model.weight[-1, -1].item() == 1
