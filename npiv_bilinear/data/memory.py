"""Rows in memory, as a source of blocks that can be read again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..blocks import (
    Absorbed,
    Array,
    Block,
    FunctionalRows,
    Grouping,
    Indices,
    Mask,
    Part,
    Source,
    T,
)
from ..formula import Factor, ModelMatrix, Rows, places, spread_rows
from ..operations import Operation
from ..sample import Sample
from .survey import CellsOn, Survey

# Blocks are kept between passes if they are this small in all; if costly to make, up to this size.
_CHEAP_BYTES, _COSTLY_BYTES = 2**24, 2**31
# Those of smooth are so wide that they would take many times the memory of the data.
_SMOOTH_BYTES = 2**28


@dataclass(frozen=True)
class Subgroup:
    """The rows in each of the named `masks`, and at the given level of each factor."""

    masks: Sequence[str] = ()
    levels: Mapping[Factor, int] = field(default_factory=dict)

    def mask(self, data: Rows, seen: dict[Any, Any]) -> Mask | None:
        conditions = [data.masks[name] for name in self.masks]
        for factor, level in self.levels.items():
            if factor not in seen:
                seen[factor] = factor.codes(data)
            conditions.append(seen[factor] == level)
        return np.logical_and.reduce(conditions) if conditions else None


@dataclass
class BlockBuilder:
    """How the variables of some rows become a block."""

    matrix: ModelMatrix
    functionals: list[tuple[Operation, Subgroup]] = field(default_factory=list)
    outcome: Operation | None = None

    @property
    def dense_width(self) -> int:
        """The numbers that a block holds for each row, dummies aside."""
        operations = {id(operation): operation for operation, _ in self.functionals}.values()
        return len(places(self.matrix.dense)) + sum(len(op.columns) for op in operations)

    @property
    def block_rows(self) -> int:
        """As many rows as keep a block in the processor's cache."""
        # Columns that lie a power of two apart compete for the same lines of the cache.
        return int(np.clip(500_000 // self.dense_width, 4000, 10_000))

    def block(
        self,
        data: Rows,
        weights: Array | None,
        rows: slice | Indices,
        columns: Array | None = None,
        checked: bool = False,
        room: Array | None = None,
        absorbed: Absorbed | None = None,
    ) -> Block:
        """`columns` are the model's, if they are at hand: from arrays, or net of fixed effects."""
        data = data.take(rows)
        data.bases = {}
        if columns is None:
            dense, sparse = self.matrix.evaluate(data, checked, room)
        else:
            dense, sparse = _taken(columns, rows), None
        seen: dict[Any, Any] = {}
        functionals = []
        for operation, subgroup in self.functionals:
            if id(operation) not in seen:
                seen[id(operation)] = operation(data)
            values, mask = seen[id(operation)], subgroup.mask(data, seen)
            functionals.append(FunctionalRows(operation.columns, values, mask))
        outcome = self.outcome and FunctionalRows(self.outcome.columns, self.outcome(data))
        weights, data.bases = None if weights is None else weights[rows], None
        return Block(dense, sparse, weights, functionals, outcome or None, rows, data, absorbed)


def _taken(columns: Array, rows: slice | Indices) -> Array:
    if isinstance(rows, slice):
        return columns[:, rows]
    return (
        columns.T.take(rows, axis=0).T if columns.flags.f_contiguous else columns.take(rows, axis=1)
    )


class _Store:
    """Blocks kept between passes, in one allocation, which the system maps far faster than many.

    A pickle leaves them out.
    """

    def __init__(self, width: int, nobs: int) -> None:
        self.blocks: dict[int, Block] = {}
        self._memory = np.empty((nobs, width))

    @property
    def capacity(self) -> int:
        """How many of the first rows it can hold."""
        return len(self._memory)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Store, self._memory.shape[::-1]

    def room(self, start: int, size: int) -> Array:
        """Where a block is kept. Its dense columns can be built there, which spares a copy."""
        memory = self._memory[start : start + size]
        return memory.reshape(-1, len(memory))

    def add(self, start: int, block: Block) -> None:
        arrays = {id(a): a for a in [block.dense, *(rows.values for rows in block.functionals)]}
        ends = np.cumsum([len(array) for array in arrays.values()])
        views = dict(zip(arrays, np.split(self.room(start, block.size), ends[:-1]), strict=True))
        for key, array in arrays.items():
            views[key][:] = array  # NumPy does not copy an array onto itself.
        functionals = [replace(rows, values=views[id(rows.values)]) for rows in block.functionals]
        self.blocks[start] = replace(block, dense=views[id(block.dense)], functionals=functionals)


@dataclass(frozen=True)
class KnownClusters:
    """The clusters of a sample in memory."""

    groupings: Sequence[Grouping]

    @property
    def counts(self) -> Sequence[int]:
        return [len(way.ids) for way in self.groupings[:2]]

    def of(self, part: Part) -> Sequence[Grouping]:
        return self.groupings

    def has_whole(self, way: int, beside: int) -> bool:
        return True

    def reduce(
        self,
        source: Source,
        task: Callable[[Part, Sequence[Grouping]], list[T]],
        merge: Callable[[T, T], T],
        whole: bool = True,
    ) -> list[T]:
        return source.reduce(
            lambda part: task(part, self.groupings), lambda one, other: list(map(merge, one, other))
        )


class MemorySource:
    """A sample in memory: a source with one part, itself.

    For one partition of many, `mean_weight` is that of them all. Its blocks are read once, and so
    it does not `keep` them.
    """

    obstacle = ""

    def __init__(
        self,
        builder: BlockBuilder,
        sample: Sample,
        columns: Array | Absorbed | None = None,
        mean_weight: float | None = None,
        keep: bool = True,
    ) -> None:
        self.absorbed = columns if isinstance(columns, Absorbed) else None
        self.columns = columns.columns if isinstance(columns, Absorbed) else columns
        self.builder, self.sample = builder, sample
        self._checked = False  # True once a whole pass has found every value finite.
        self.nobs, self.weighted = sample.nobs, sample.weights is not None
        self.weights = sample.weights
        if sample.weights is not None:
            self.weights = sample.weights / (mean_weight or sample.weights.mean())
        self.costly = costly = (
            any(factor.sieves for factor in builder.matrix.factors.values()) and columns is None
        )
        is_smooth = any(subterm.origin for subterm in builder.matrix.subterms)
        most = _SMOOTH_BYTES if is_smooth else _COSTLY_BYTES
        room = (most if costly else _CHEAP_BYTES) // (8 * builder.dense_width)
        keep = keep and (costly or self.nobs <= room)
        self._kept = _Store(builder.dense_width, min(self.nobs, room) if keep else 0)

    @property
    def whole(self) -> MemorySource:
        return self

    def clusters(self, groups: Any, cells: CellsOn) -> tuple[KnownClusters, Survey]:
        groupings = self.sample.clusters(groups)
        return KnownClusters(groupings), Survey.of(groupings[:2], cells(self.sample), self.sample)

    def _block(self, rows: slice | Indices, room: Array | None = None) -> Block:
        return self.builder.block(
            self.sample.data, self.weights, rows, self.columns, self._checked, room, self.absorbed
        )

    def blocks(self, rows: Indices | None = None) -> Iterator[Block]:
        size, kept = self.builder.block_rows, self._kept
        if rows is not None:
            yield from (self._block(rows[at : at + size]) for at in range(0, len(rows), size))
            return
        for start in range(0, self.nobs, size):
            if min(start + size, self.nobs) > kept.capacity:
                yield self._block(slice(start, start + size))
                continue
            if start not in kept.blocks:
                kept.add(start, self._block(slice(start, start + size), kept.room(start, size)))
            yield replace(kept.blocks[start], memory={}, asked=[])
        self._checked = True

    def pilot(self) -> Block | None:
        if self.nobs <= 4 * self.builder.block_rows:
            return None
        return self._block(spread_rows(self.nobs, self.builder.block_rows))

    def reduce(self, task: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        return task(self)
