"""Giving a graph's samples their stored results, and computing those that are missing."""

from __future__ import annotations

import hashlib
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._engine.ir.graph import Graph
from ..._engine.ir.value import Value, constant
from ..._engine.policy.executors import steady_bits
from ..._engine.record.tape import Tape, read
from .division import Call, Division, Operand
from .rows import Store, Table, bytes_of, digests, join, split

# Values never change, so a weight is read once.
_digests: weakref.WeakKeyDictionary[Value, bytes] = weakref.WeakKeyDictionary()


def _run_size(table: Table, misses: int, batch: int) -> int:
    """How many samples to run. There are few answers, because each is a compile."""
    least = max(misses, 2)
    wanted = min((size for size in (-(-batch // 8), -(-batch // 2), batch) if size >= least), default=batch)
    return min((size for size in table.sizes if least <= size < 2 * wanted and size <= batch), default=wanted)


class Request:
    """One graph, with the contents of its samples. Its inputs must be alive."""

    def __init__(self, graph: Graph, division: Division, tape: Tape) -> None:
        self._graph, self._division, self._tape = graph, division, tape
        self._inputs: dict[Operand, Any] = {(~at, None): cell() for at, cell in enumerate(graph.inputs)}
        # BLAS also rounds a sample by its place in the batch, and it would then not be known again.
        with steady_bits():
            sampled = self._replay(division.prelude, {}, [(slot, None) for slot, _ in division.sampled])
        self._samples = [
            split(array, place, division.size) for array, (_, place) in zip(sampled, division.sampled, strict=True)
        ]

    def _replay(self, calls: Sequence[Call], given: dict[Operand, Value], wanted: Sequence[Any]) -> list[np.ndarray]:
        values = self._inputs | given
        for kernel, operands, numbers, results in calls:
            numbers = self._graph.numbers[numbers] if isinstance(numbers, slice) else numbers
            outputs = self._tape.record(kernel, [values[operand] for operand in operands], numbers)
            values.update(zip(results, outputs, strict=True))
        # Whatever is still held when they run would be written out.
        outputs, values = [values[operand] for operand in wanted], {}
        return list(map(read, outputs))

    def _table(self, store: Store) -> Table:
        division, numbers = self._division, self._graph.numbers
        fixed = [self._inputs[slot, None] for slot in division.fixed]
        found: list[Any] = list(map(_digests.get, fixed))
        new = [at for at, digest in enumerate(found) if digest is None]
        for at in new:
            found[at] = _digests[fixed[at]] = hashlib.sha256(bytes_of(read(fixed[at])).data).digest()
        # By their text, so that 0.0 and -0.0 differ and NaN equals itself.
        text = repr([numbers[at] for at in division.settings]).encode()
        form = tuple([matrix.shape[1] for matrix in self._samples])
        table = store.table((division.meaning, hashlib.sha256(b"".join([*found, text])).digest()), form)
        table.weights = [weakref.ref(value) for value in fixed if value.cell.is_weight]
        if any(fixed[at].cell.is_weight for at in new):
            store.drop_outdated()
        return table

    def serve(self, store: Store, max_bytes: int) -> int:
        """Fill the cells of the kept values, and return how many samples had to be computed."""
        division, table, keys = self._division, self._table(store), digests(self._samples)
        missing = {key: at for at, key in enumerate(keys) if key not in table.rows}
        fresh = dict(zip(missing, self._compute(table, list(missing.values())), strict=False)) if missing else {}
        rows = b"".join([fresh[key] if key in fresh else table.rows[key] for key in keys])
        matrix, start = np.frombuffer(rows, np.uint8).reshape(len(keys), len(rows) // len(keys)), 0
        store.add(table, fresh, max_bytes)
        cells = [cell for step in self._graph.steps for cell in step[3]]
        for slot, place in division.kept:
            cell, end = cells[slot], start + cells[slot].aval.nbytes // len(keys)
            cell.data, cell.tape, start = join(matrix[:, start:end], cell.aval, place), None, end
        return sum(key in fresh for key in keys)

    def _compute(self, table: Table, missing: list[int]) -> list[bytes]:
        """The rows of these samples, which are repeated to fill a batch."""
        division = self._division
        size = _run_size(table, len(missing), division.size)
        if (body := division.body_for(size)) is None:
            size, body = division.size, division.body
        table.sizes.add(size)
        chosen = list(itertools.islice(itertools.cycle(missing), size))
        given: dict[Operand, Value] = {
            (slot, place): constant(join(rows[chosen], place.resized(division.avals[slot], division.size, size), place))
            for rows, (slot, place) in zip(self._samples, division.sampled, strict=True)
        }
        arrays = self._replay(body, given, division.kept)
        columns = [split(array, place, size) for array, (_, place) in zip(arrays, division.kept, strict=True)]
        return [b"".join(parts) for parts in itertools.islice(zip(*columns, strict=True), len(missing))]
