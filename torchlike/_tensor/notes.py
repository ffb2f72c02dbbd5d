"""Where and when the user changed a flag, a mode or an optimizer, for diagnostics to cite later."""

from __future__ import annotations

import itertools
import linecache
import sys
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .._engine.location import PACKAGE_FOLDER, cited

# Orders history nodes and notes against each other.
clock = itertools.count()

# Attributes that look as if they froze a module or a parameter. The first does, on a parameter.
FLAG_SPELLINGS = (
    "requires_grad", "requires_grad_", "require_grad", "required_grad", "requires_grads", "require_grads",
    "requires_gradient", "requiresgrad", "requiresGrad", "requries_grad", "require_grad_",
)  # fmt: skip


class Place(NamedTuple):
    """A line of the user's code. Unlike a code object, it is quick to hash."""

    file: str
    number: int
    function: str

    def __str__(self) -> str:
        return cited(self.file, self.number)

    @property
    def source(self) -> str:
        """The text of the line, if it can be found."""
        return linecache.getline(self.file, self.number).strip()


_MAX_PLACES = 4096
# By the identity of a code object, which is held here, and an instruction in it.
_places: dict[tuple[int, int], tuple[Place, CodeType]] = {}


def place_of(frame: FrameType) -> Place:
    """The line that a frame is running."""
    # Python reads a line's number from the start of the function's table.
    code = frame.f_code
    if (known := _places.get(key := (id(code), frame.f_lasti))) is None:
        if len(_places) >= _MAX_PLACES:
            _places.clear()
        known = _places[key] = Place(code.co_filename, frame.f_lineno, code.co_name), code
    return known[0]


def user_frames() -> Iterator[FrameType]:
    """The frames on the stack that are not this package's, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
            yield frame
        frame = frame.f_back


def here() -> Place:
    """The innermost line being run that is not part of this package."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(PACKAGE_FOLDER) and frame.f_back is not None:
        frame = frame.f_back
    return place_of(frame)


def callers() -> tuple[Place, ...]:
    """The lines outside this package that led here, innermost first, as far as the top level of a script or a cell."""
    found = []
    for frame in user_frames():
        found.append(place_of(frame))
        if frame.f_code.co_name == "<module>":
            break
    return tuple(found)


class Note(NamedTuple):
    """The last time that something was set. `repeats` counts how many times running it got that value."""

    place: Place
    time: int
    value: Any
    repeats: int


# Kept beside their owners, so that no copy, pickle or `vars()` sees them.
_notes: dict[int, tuple[weakref.ref[Any], dict[str, Note]]] = {}
# For each topic, the keys of those that have a note on it.
_keys: dict[str, dict[int, None]] = defaultdict(dict)


def _forget(key: int, notes: dict[int, Any] = _notes, keys: dict[str, Any] = _keys) -> None:
    for topic in notes.pop(key, (None, ()))[1]:
        keys[topic].pop(key, None)


def note(owner: object, topic: str, value: Any = None) -> None:
    """Remember that the user's current line did this to the owner, for as long as the owner lives."""
    key = id(owner)
    if key not in _notes:
        forget = _forget
        _notes[key] = weakref.ref(owner, lambda _: forget(key)), {}
    topics = _notes[key][1]
    last = topics.get(topic)
    repeats = last.repeats + 1 if last is not None and last.value is value else 1
    _keys[topic][key] = None
    topics[topic] = Note(here(), next(clock), value, repeats)


def noted(owner: object, topic: str) -> Note | None:
    """The last note on this topic."""
    entry = _notes.get(id(owner))
    return None if entry is None else entry[1].get(topic)


def places(wanted: Collection[str]) -> frozenset[Place]:
    """The lines of the notes on these topics, of all live objects."""
    found = [noted(owner, topic) for topic in wanted if _keys.get(topic) for owner in owners(topic)]
    return frozenset(note.place for note in found if note is not None)


def owners(topic: str) -> list[Any]:
    """The live objects that have a note on this topic."""
    found = [entry[0]() for entry in map(_notes.get, list(_keys[topic])) if entry is not None]
    return [owner for owner in found if owner is not None]
