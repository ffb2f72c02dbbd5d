"""`cache_frozen`: remembering what a frozen module returns for each sample."""

from __future__ import annotations

import contextlib
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._engine.location import warn
from .._ops.dtypes import Settings
from .._tensor.mode import mode
from ..autograd.grad_mode import enable_grad
from ..nn.modules.module import Module
from .freeze import Model
from .purity import HOLD_IT, probe, random_state, require_agreement, require_frozen, require_still_layers
from .samples import Batch, Refusal, Result, Row, Schema
from .select import require_module
from .watch import Key, Snapshot

# What a dictionary spends on one entry.
_SLOT_BYTES = 64


def cache_frozen(module: Model, max_bytes: int = 1 << 30) -> Model:
    """Make a frozen module remember its output for each sample, in up to `max_bytes` of host memory.

    The module is changed in place and returned. Samples are recognised by their contents, so shuffling is fine. The
    cache empties itself when the weights change, and a RuntimeError gives the reason if caching would be wrong.
    `module.frozen_cache` has the counts, `clear()` and `remove()`.
    """
    require_module(module, "cache_frozen")
    if operator.index(max_bytes) < 0:
        raise ValueError(f"max_bytes must not be negative, but got {max_bytes}")
    with _refusing(module):
        require_frozen(Snapshot(module).trainable)
        require_still_layers(module)
    remove_cache(module)
    module.forward = module.frozen_cache = FrozenCache(module, max_bytes, vars(module).get("forward"))
    return module


def remove_cache(module: Module) -> None:
    """Take the cache off this one module, if it has any."""
    if isinstance(cache := vars(module).get("frozen_cache"), FrozenCache):
        cache.remove()


@contextlib.contextmanager
def _refusing(module: Module) -> Iterator[None]:
    try:
        yield
    except Refusal as reason:
        raise RuntimeError(f"cache_frozen cannot cache this {type(module).__name__}: {reason}") from reason.__cause__


@dataclass
class _Table:
    """The rows for calls of one form, by their samples' digests, and the batch sizes that are compiled for it."""

    schema: Schema
    sizes: set[int]
    rows: dict[bytes, Row] = field(default_factory=dict)

    def size_for(self, misses: int, batch: int) -> int:
        """How many samples to run. There are few answers, because each is a compile."""
        least = max(misses, 2)
        wanted = min((size for size in (_share(batch, 8), _share(batch, 2), batch) if size >= least), default=least)
        return min((size for size in self.sizes if least <= size < 2 * wanted), default=wanted)


def _share(count: int, parts: int) -> int:
    return -(-count // parts)


class FrozenCache:
    """Stands in for a module's `forward`. `hits` and `misses` count samples, and `nbytes` is the memory in use."""

    def __init__(self, module: Module, max_bytes: int, replaced: Callable[..., Any] | None = None) -> None:
        self._module, self.max_bytes, self._replaced = module, max_bytes, replaced
        self.hits = self.misses = 0
        self._snapshot: Snapshot | None = None
        # Plain attributes that `forward` itself sets, such as a count of calls.
        self._scratch: set[Key] = set()
        self._shared: set[tuple[int, tuple[int, ...]]] = set()
        self.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies and pickles start empty. The module goes in the state, because it refers back to the cache.
        return FrozenCache, (None, self.max_bytes), {"_module": self._module, "_replaced": self._replaced}

    def __repr__(self) -> str:
        counts = f"hits={self.hits}, misses={self.misses}, samples={self.samples}"
        return f"FrozenCache({counts}, nbytes={self.nbytes}, max_bytes={self.max_bytes})"

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """The module's own `forward`, where `inspect.signature` looks for it."""
        return self._replaced or type(self._module).forward.__get__(self._module)

    @property
    def samples(self) -> int:
        """How many samples are stored."""
        return sum(len(table.rows) for table in self._tables.values())

    def clear(self) -> None:
        """Forget every sample."""
        self._tables: dict[Any, _Table] = {}
        self.nbytes = 0
        self._is_full = False

    def remove(self) -> None:
        """Give the module its own `forward` back."""
        attributes = vars(self._module)
        if attributes.get("frozen_cache") is self:
            del attributes["frozen_cache"], attributes["forward"]
            if self._replaced is not None:
                attributes["forward"] = self._replaced

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Under `vmap` or `as_pure` the inputs have no contents to look up.
        if mode.traced:
            return self.__wrapped__(*args, **kwargs)
        with _refusing(self._module):
            now = self._current_snapshot()
            require_frozen(now.trainable)
            batch = Batch((args, kwargs), self._shared)
            if not batch.size:
                return self.__wrapped__(*args, **kwargs)
            return self._answer(batch, (batch.form, now.modes, *mode.autocast.items(), Settings.default_float))

    def _current_snapshot(self) -> Snapshot:
        """The module as it is now. If that differs from when the samples were stored, they are forgotten."""
        before = self._snapshot
        if before is not None and before.is_current():
            return before
        now = self._snapshot = Snapshot(self._module)
        if before is not None and now.changes_since(before, self._scratch):
            self.clear()
        return now

    def _answer(self, batch: Batch, form: Any) -> Any:
        keys = batch.keys()
        table = self._tables.get(form)
        known = {} if table is None else table.rows
        missing = {key: at for at, key in enumerate(keys) if key not in known}
        fresh: dict[bytes, Row] = {}
        if table is None:
            table, rows = self._start(batch if len(missing) > 1 else batch.with_stranger())
            self._tables[form], fresh = table, dict(zip(keys, rows, strict=False))
        elif missing:
            fresh = self._compute(table, batch, keys, missing)
        self._store(table, fresh)
        misses = sum(key in fresh for key in keys)
        self.hits, self.misses = self.hits + batch.size - misses, self.misses + misses
        return table.schema.join([fresh.get(key) or known[key] for key in keys], batch.cuts(self._module))

    def _start(self, batch: Batch) -> tuple[_Table, list[Row]]:
        """Test the module on the first batch of a new form."""
        require_still_layers(self._module)
        sizes: set[int] = set()

        def run(batch: Batch, chosen: Sequence[int]) -> Result:
            # The first run may fill buffers that depend on the input's shape, such as a table of positions.
            may_write = not sizes
            sizes.add(len(chosen))
            return self._run(batch, chosen, may_write)

        schema, rows = probe(batch, run)
        return _Table(schema, sizes), rows

    def _compute(self, table: _Table, batch: Batch, keys: list[bytes], missing: dict[bytes, int]) -> dict[bytes, Row]:
        """Run the missing samples. Known ones fill the batch up, and are compared with what was stored for them."""
        size = table.size_for(len(missing), batch.size)
        witnesses = [at for at, key in enumerate(keys) if key not in missing][: size - len(missing)]
        chosen = list(itertools.islice(itertools.cycle([*missing.values(), *witnesses]), size))
        rows = table.schema.split(self._run(batch, chosen))
        table.sizes.add(size)
        if witnesses:
            stored = [table.rows[keys[at]] for at in witnesses]
            require_agreement(table.schema, stored, rows[len(missing) :][: len(stored)])
        return dict(zip(missing, rows, strict=False))

    def _run(self, batch: Batch, chosen: Sequence[int], may_write: bool = False) -> Result:
        """Run the module, and refuse if it did anything that skipping it would leave undone."""
        (args, kwargs), tensors = batch.arguments(chosen)
        versions, draws = [tensor._counter and tensor._counter[0] for tensor in tensors], random_state()
        # With grad on, the output shows whether anything trainable took part.
        with enable_grad():
            output = self.__wrapped__(*args, **kwargs)
        if random_state() != draws:
            raise Refusal(f"it draws random numbers, as dropout does in train mode. {HOLD_IT}")
        if versions != [tensor._counter and tensor._counter[0] for tensor in tensors]:
            raise Refusal("it edits its input in place. Make its first op out of place.")
        before, after = self._snapshot, Snapshot(self._module)
        assert before is not None
        changes = after.changes_since(before, self._scratch)
        if written := changes & after.registered:
            self.clear()
            if not may_write:
                name = ".".join(min(written)).lstrip(".")
                raise Refusal(f"it changes {name} when it runs, so it is not frozen. {HOLD_IT}")
        self._scratch |= changes - after.registered
        self._snapshot = after
        return Result(output)

    def _store(self, table: _Table, rows: dict[bytes, Row]) -> None:
        # Nothing is evicted: an epoch asks for each sample once, so the least recently used is the next one needed.
        for key, row in rows.items():
            cost = sum(map(sys.getsizeof, (key, row, *row))) + _SLOT_BYTES
            if self.nbytes + cost <= self.max_bytes:
                table.rows[key] = row
                self.nbytes += cost
            elif not self._is_full:
                self._is_full = True
                warn(
                    f"cache_frozen is full at {self.samples} samples, so the others are computed each time. "
                    f"Raise max_bytes (now {self.max_bytes}), or cache a part with a smaller output."
                )
