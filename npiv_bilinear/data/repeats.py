"""Rows that each stand for so many copies that the copies are never made."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..blocks import Absorbed, Block, Indices, Part, T
from ..sample import TOO_MANY_COPIES, Sample
from .memory import BlockBuilder, KnownClusters, MemorySource
from .survey import CellsOn, Survey


@dataclass(frozen=True)
class _Some:
    """One copy of each of some rows. Its blocks keep their positions in the whole sample."""

    source: MemorySource
    positions: Indices
    costly = True

    def blocks(self, rows: Indices | None = None) -> Iterator[Block]:
        return self.source.blocks(self.positions if rows is None else self.positions[rows])


class RepeatedSource:
    """The expanded data, as parts that can be merged with themselves.

    To merge an answer with itself doubles its rows. So any statistic of the expanded data follows
    from one part for each binary digit of the counts, and none has to know about them.
    """

    whole, obstacle = None, TOO_MANY_COPIES

    def __init__(
        self, builder: BlockBuilder, sample: Sample, counts: Indices, absorbed: Absorbed | None
    ) -> None:
        self.sample, self._counts, self.absorbed = sample, counts, absorbed
        self.nobs, self.weighted = int(counts.sum()), sample.weights is not None
        mean = 1 if sample.weights is None else np.average(sample.weights, weights=counts)
        self.once = MemorySource(builder, sample, absorbed, float(mean), keep=False)

    def with_copies(self) -> MemorySource | None:
        """The expanded data itself; None if that would be too large."""
        if (sample := self.sample.with_copies()) is self.sample:
            return None
        absorbed, rows = self.absorbed, np.arange(len(self._counts)).repeat(self._counts)
        if absorbed is not None:
            effects = [effect.take(rows) for effect in absorbed.effects]
            absorbed = Absorbed(effects, absorbed.columns.T[rows].T, sample.weights)
        return MemorySource(self.once.builder, sample, absorbed)

    def clusters(self, groups: Any, cells: CellsOn) -> tuple[KnownClusters, Survey]:
        clusters, survey = self.once.clusters(groups, cells)
        return KnownClusters([replace(way, whole=False) for way in clusters.groupings]), survey

    def pilot(self) -> Block | None:
        return self.once.pilot()

    def reduce(self, task: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        digits = reversed(range(int(self._counts.max()).bit_length()))
        parts = (np.flatnonzero(self._counts >> digit & 1) for digit in digits)
        answer = task(_Some(self.once, next(parts)))
        for rows in parts:
            answer = merge(answer, answer)
            if len(rows):
                answer = merge(answer, task(_Some(self.once, rows)))
        return answer
