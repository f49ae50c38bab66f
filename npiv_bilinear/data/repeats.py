"""Rows that each stand for so many copies that the copies are never made."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..blocks import Array, Block, Indices, Part, T
from ..sample import TOO_MANY_COPIES, Sample
from .memory import BlockBuilder, KnownClusters, MemorySource


@dataclass(frozen=True)
class _Some:
    """One copy of each of some rows. Its blocks keep their positions in the whole sample."""

    source: MemorySource
    positions: Indices

    def blocks(self, rows: Indices | None = None) -> Iterator[Block]:
        return self.source.blocks(self.positions if rows is None else self.positions[rows])


class RepeatedSource:
    """The expanded data, as parts that can be merged with themselves.

    To merge an answer with itself doubles its rows. So any statistic of the expanded data follows
    from one part for each binary digit of the counts, and none has to know about them.
    """

    whole, obstacle = None, TOO_MANY_COPIES

    def __init__(
        self, builder: BlockBuilder, sample: Sample, counts: Indices, columns: Array | None
    ) -> None:
        self.sample, self._counts, self.columns = sample, counts, columns
        self.nobs, self.weighted = int(counts.sum()), sample.weights is not None
        mean = 1 if sample.weights is None else np.average(sample.weights, weights=counts)
        self.once = MemorySource(builder, sample, columns, float(mean), keep=False)

    def with_copies(self) -> MemorySource | None:
        """The expanded data itself; None if that would be too large."""
        if (sample := self.sample.with_copies()) is self.sample:
            return None
        columns = None if self.columns is None else self.columns.repeat(self._counts, axis=1)
        return MemorySource(self.once.builder, sample, columns)

    def clusters(self, groups: Any) -> KnownClusters:
        return self.once.clusters(groups)

    def pilot(self) -> Block | None:
        return self.once.pilot()

    def reduce(
        self, task: Callable[[Part], T], merge: Callable[[T, T], T], columns: Sequence[str] = ()
    ) -> T:
        digits = reversed(range(int(self._counts.max()).bit_length()))
        parts = (np.flatnonzero(self._counts >> digit & 1) for digit in digits)
        answer = task(_Some(self.once, next(parts)))
        for rows in parts:
            answer = merge(answer, answer)
            if len(rows):
                answer = merge(answer, task(_Some(self.once, rows)))
        return answer
