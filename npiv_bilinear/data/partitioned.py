"""A Dask DataFrame as a source of blocks, and its clusters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Block, Grouping, Indices, Mask, Part, T
from ..inputs import AbsorbedTerm, label_ids, ways
from ..linalg.keyed import Keyed, find
from ..sample import Sample
from .effects import Effects
from .memory import BlockBuilder, MemorySource
from .partitions import Chosen, Partitions, unsupported
from .survey import CellsOn, Survey

# The sums of up to this many clusters are carried from one partition to the next. With more, each
# is finished in one partition, unless it has over this share of a partition's rows.
_MOST_CARRIED, _LARGE_SHARE = 10_000, 0.1


@dataclass(frozen=True)
class NamedClusters:
    """Clusters that are numbered alike in every partition.

    Attributes
    ----------
    ids : sequence of ndarray
        For each way, the `label_ids` of its clusters, in order.
    small : mapping
        For a way with many clusters, those that are finished in one partition.
    moved : mapping
        For such a way, those of them that lie in several, if there are any.
    pieces : mapping
        For each way, `Grouping.pieces`.
    """

    columns: Sequence[str]
    ids: Sequence[Indices]
    small: Mapping[int, Mask]
    moved: Mapping[int, Indices]
    pieces: Mapping[int, Mapping[int, Keyed]] = field(default_factory=dict)

    @property
    def counts(self) -> Sequence[int]:
        return list(map(len, self.ids))

    def of(self, part: Any, arranged: int | None = None) -> list[Grouping]:
        """The small clusters of the way that is `arranged` are whole."""
        groupings = []
        for way, (name, known) in enumerate(zip(self.columns, self.ids, strict=True)):
            codes, labels = part.sample.labels(name, "groups")
            ids = find(known, label_ids(labels))
            groupings.append(
                Grouping(codes, ids, None, way, way == arranged and self.small[way][ids])
            )
        if len(groupings) == 2:
            first, second = (own.ids[own.codes] for own in groupings)
            codes, ids = pd.factorize(first * self.counts[1] + second)
            whole = (
                arranged is not None
                and self.small[arranged][np.divmod(ids, self.counts[1])[arranged]]
            )
            groupings.append(Grouping(codes, ids, None, 2, whole))
        return [replace(own, pieces=self.pieces.get(own.way, {})) for own in groupings]

    def _arranged(self, way: int) -> int | None:
        """A way with many clusters has a pass of its own, which the others join."""
        return way if way in self.small else next(iter(self.small), None)

    def has_whole(self, way: int, beside: int) -> bool:
        arranged = self._arranged(beside)
        return arranged is not None and way in (arranged, 2) and bool(self.small[arranged].all())

    def reduce(
        self,
        source: Any,
        task: Callable[[Part, Sequence[Grouping]], list[T]],
        merge: Callable[[T, T], T],
        whole: bool = True,
    ) -> list[T]:
        passes, answers = dict[int | None, list[int]](), dict[int, T]()
        for way in range(2 ** len(self.columns) - 1):
            passes.setdefault(self._arranged(way) if whole else None, []).append(way)
        for arranged, own in passes.items():

            def run(part: Part, arranged: int | None = arranged, own: list[int] = own) -> list[T]:
                return task(part, [each for each in self.of(part, arranged) if each.way in own])

            moved = None
            if arranged is not None and arranged in self.moved:
                moved = Chosen(AbsorbedTerm(self.columns[arranged]), self.moved[arranged])
            totals = source.reduce(run, lambda a, b: list(map(merge, a, b)), self.columns, moved)
            answers |= dict(zip(own, totals, strict=True))
        return [answers[way] for way in sorted(answers)]


@dataclass(frozen=True)
class PartitionSource:
    """Each partition is a part."""

    builder: BlockBuilder
    partitions: Partitions
    effects: Effects | None = None
    obstacle = "on a Dask DataFrame. Call .compute() on the data first."

    @property
    def nobs(self) -> int:
        return self.partitions.nobs

    @property
    def weighted(self) -> bool:
        return self.partitions.pilot.weights is not None

    @property
    def whole(self) -> None:
        return None

    def clusters(self, groups: Any, cells: CellsOn) -> tuple[NamedClusters, Survey]:
        names = ways(groups)
        if not all(isinstance(name, str) for name in names):
            raise unsupported("groups as an array", "Make it a column, and name it.")

        def task(sample: Sample) -> Survey:
            labelled = (sample.labels(name, "groups") for name in names)
            groupings = [Grouping(codes, label_ids(labels)) for codes, labels in labelled]
            return Survey.of(groupings, cells(sample), sample)

        survey = self.partitions.reduce(task, Survey.merged, names)
        ids, small, moved = [], {}, {}
        for way, own in enumerate(survey.clusters):
            order = np.argsort(own.ids)
            ids.append(own.ids[order])
            if len(order) > _MOST_CARRIED:
                rows, _, parts = own.values[order].T
                most = _LARGE_SHARE * self.nobs / self.partitions.frame.npartitions
                small[way] = (parts == 1) | (rows <= most)
                if (split := small[way] & (parts > 1)).any():
                    moved[way] = ids[-1][split]
        return NamedClusters(names, ids, small, moved), survey

    @property
    def _as_part(self) -> Callable[[Sample], MemorySource]:
        """It holds no reference to the frame, and so can be sent to a worker."""
        builder, effects, mean_weight = self.builder, self.effects, self.partitions.mean_weight

        def part(sample: Sample) -> MemorySource:
            absorbed = effects.on(builder.matrix, sample) if effects else None
            return MemorySource(builder, sample, absorbed, mean_weight, keep=False)

        return part

    def of_pilot(self) -> MemorySource:
        return self._as_part(self.partitions.pilot)

    def pilot(self) -> Block:
        return next(self.of_pilot().blocks())

    def reduce(
        self,
        task: Callable[[Part], T],
        merge: Callable[[T, T], T],
        columns: Sequence[str] = (),
        moved: Chosen | None = None,
    ) -> T:
        part = self._as_part
        return self.partitions.reduce(lambda sample: task(part(sample)), merge, columns, moved)
