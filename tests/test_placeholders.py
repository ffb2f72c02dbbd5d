"""Names that exist only to be imported."""

import importlib

import pytest

import torchlike
from torchlike._placeholders import NAMES, is_placeholder


def test_every_listed_name_is_a_placeholder_and_refuses_by_name():
    for path, names in NAMES.items():
        module = importlib.import_module(f"torchlike.{path}".rstrip("."))
        for name in {entry.partition(".")[0] for entry in names.split()}:
            assert is_placeholder(getattr(module, name)), f"{path}.{name} is implemented: take it out of the table"
            with pytest.raises(NotImplementedError, match=f"{path}.{name}"):
                getattr(module, name)(1, key=2)


def test_a_class_can_be_subclassed_and_tested_but_not_made():
    base = torchlike.nn.parallel.DistributedDataParallel

    class Wrapped(base):
        pass

    assert not isinstance(torchlike.nn.ReLU(), base)
    with pytest.raises(NotImplementedError, match="DistributedDataParallel"):
        Wrapped()


def test_real_and_unlisted_names_are_not_placeholders():
    assert is_placeholder(torchlike.nn.parallel.distributed)
    assert not any(map(is_placeholder, (torchlike.nn.parallel, torchlike.nn.DataParallel, torchlike.add)))
    with pytest.raises(AttributeError, match=r"does not implement torch\.nn\.parallel\.distributed\.other"):
        _ = torchlike.nn.parallel.distributed.other
