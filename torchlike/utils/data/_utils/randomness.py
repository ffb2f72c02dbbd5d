"""The positions of random streams, whether torchlike's, NumPy's or Python's, as plain data."""

from __future__ import annotations

import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...._tensor.generator import DEFAULTS, Generator

KINDS = (Generator, random.Random, np.random.Generator, np.random.RandomState)
_HOLDERS = ("dataset", "sampler", "batch_sampler", "transform", "collate_fn")
Streams = Mapping[str, Any]
Positions = dict[str, Any]

GLOBAL: Streams = {"python": random, "numpy": np.random, **{place.type: it for place, it in DEFAULTS.items()}}


def streams_of(obj: Any, outer: tuple[int, ...] = ()) -> Streams:
    """The generators among the attributes of a loader or a dataset, and of the samplers and datasets that it holds."""
    found = {}
    for name, value in getattr(obj, "__dict__", {}).items():
        if isinstance(value, KINDS) and not isinstance(value, random.SystemRandom):
            found[f".{name}"] = value
        elif name in _HOLDERS and id(value) not in outer:
            found.update({f".{name}{path}": it for path, it in streams_of(value, (*outer, id(obj))).items()})
    return found


def position(stream: Any) -> Any:
    """Where one stream is."""
    if isinstance(stream, Generator):
        return stream._pack()
    if isinstance(stream, np.random.Generator):
        return stream.bit_generator.state
    return stream.getstate() if hasattr(stream, "getstate") else stream.get_state(legacy=False)


def move(stream: Any, to: Any) -> None:
    """Put one stream where `position` found it."""
    if isinstance(stream, Generator):
        stream._unpack(to)
    elif isinstance(stream, np.random.Generator):
        stream.bit_generator.state = to
    elif hasattr(stream, "setstate"):
        stream.setstate(to)
    else:
        stream.set_state(to)


def positions(streams: Streams) -> Positions:
    """Where each stream is."""
    return {name: position(stream) for name, stream in streams.items()}


def move_all(streams: Streams, to: Positions) -> None:
    """Put back each stream that `positions` knew of."""
    for name in streams.keys() & to.keys():
        move(streams[name], to[name])
