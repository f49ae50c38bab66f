"""The three passes: statistics totalled over rows, over windows of time, and over clusters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Block, Clusters, Grouping, Indices, Part, Source, sharing
from .statistics import Statistic, Totals

# Clusters whose sums would take more numbers than this are sorted, and done in batches. Adding
# rows to sums in no order is several times slower once those outgrow the processor's cache.
_MOST_SUMS = 2**21
# As many clusters as keep the work on their sums in the processor's cache.
_CHUNK = 4096


def by_row(source: Source, statistics: Sequence[Statistic]) -> list[Totals]:
    def add(one: Sequence[Array], other: Sequence[Array]) -> list[Array]:
        return [a + b for a, b in zip(one, other, strict=True)]

    def task(part: Part) -> list[Array]:
        totals: list[Array] = [np.zeros(())] * len(statistics)
        for block in sharing(part.blocks()):
            totals = add(totals, [statistic.of_rows(block) for statistic in statistics])
        return totals

    pairs = zip(statistics, source.reduce(task, add), strict=True)
    return [Totals(statistic.finish_rows(total)[None]) for statistic, total in pairs]


class _Windows:
    """The moving sums of one statistic. `recent` has the last dates, and the last may yet grow."""

    def __init__(self, statistic: Statistic, width: int) -> None:
        self.statistic, self.width = statistic, width
        self.total: Array = np.zeros(())
        self.recent: Array = np.zeros(width)

    def add(self, values: Array, steps: Indices) -> None:
        """Add the sums of some dates, which lie `steps` after the last one seen."""
        dates = np.zeros((*values.shape[:-1], 1 + self.width + steps[-1]))
        dates[..., 1 : 1 + self.width] = self.recent
        dates[..., self.width + steps] += values
        self.recent = dates[..., -self.width :]
        if steps[-1]:
            running = np.cumsum(dates[..., :-1], axis=-1)
            sums = running[..., self.width :] - running[..., : -self.width]
            self.total = self.total + self.statistic.of_units(sums) / self.width

    def finished(self) -> Totals:
        self.add(np.zeros_like(self.recent[..., :1]), np.array([self.width]))
        return Totals(self.total[None])


def by_window(
    part: Part, statistics: Sequence[Statistic], dates: Indices, width: int
) -> list[Totals]:
    """Bartlett weights are what the squares of all moving sums over `width` dates add up to."""
    order = np.argsort(dates, kind="stable") if np.any(dates[1:] < dates[:-1]) else None
    windows, last = [_Windows(statistic, width) for statistic in statistics], dates.min()
    for block in sharing(part.blocks(order)):
        own = dates[block.rows]
        starts = np.flatnonzero(np.append(True, own[1:] > own[:-1]))
        # No window spans a gap longer than itself, so such a gap is shortened.
        steps = np.cumsum(np.minimum(np.diff(own[starts], prepend=last), width))
        for window in windows:
            values = window.statistic.values(block)
            shared = len(starts) < block.size
            window.add(np.add.reduceat(values, starts, axis=-1) if shared else values, steps)
        last = own[-1]
    return [window.finished() for window in windows]


@dataclass(frozen=True)
class _ClusterSums:
    """Each statistic's sums for the clusters `ids` of one grouping."""

    ids: Indices
    sums: list[Array]

    def merged(self, other: _ClusterSums) -> _ClusterSums:
        ids, merged = np.union1d(self.ids, other.ids), list[Array]()
        for own, others in zip(self.sums, other.sums, strict=True):
            merged.append(np.zeros((*own.shape[:-1], len(ids))))
            merged[-1][..., np.searchsorted(ids, self.ids)] = own
            merged[-1][..., np.searchsorted(ids, other.ids)] += others
        return _ClusterSums(ids, merged)

    def totals(self, statistics: Sequence[Statistic]) -> list[Array]:
        starts = range(0, len(self.ids), _CHUNK)
        return [
            sum((statistic.of_units(sums[..., at : at + _CHUNK]) for at in starts), np.zeros(()))
            for statistic, sums in zip(statistics, self.sums, strict=True)
        ]


def _cluster_sums(
    blocks: Iterable[Block], statistics: Sequence[Statistic], groupings: Sequence[Grouping]
) -> list[_ClusterSums]:
    found = [_ClusterSums(grouping.ids, []) for grouping in groupings]
    for block in sharing(blocks if groupings else ()):
        for place, statistic in enumerate(statistics):
            values = statistic.values(block)
            for grouping, way in zip(groupings, found, strict=True):
                if len(way.sums) == place:
                    way.sums.append(np.zeros((*values.shape[:-1], len(way.ids))))
                codes = grouping.codes[block.rows]
                for entry in np.ndindex(values.shape[:-1]):
                    np.add.at(way.sums[place][entry], codes, values[entry])
            del values  # Or two blocks of them are held at once.
    return found


def _short_blocks(part: Part, rows: Indices, size: int) -> Iterator[Block]:
    """Blocks of at most `size` rows, for statistics with many entries on each."""
    for start in range(0, len(rows), size):
        yield from part.blocks(rows[start : start + size])


def _in_batches(
    part: Part, statistics: Sequence[Statistic], grouping: Grouping, size: int
) -> list[Array]:
    """The totals, from the rows of `size` clusters at a time."""
    order, count = np.argsort(grouping.codes, kind="stable"), len(grouping.ids)
    firsts = np.arange(0, count, size)
    batches = np.split(order, np.searchsorted(grouping.codes[order], firsts[1:]))
    codes = grouping.codes % size
    totals: list[Array] = [np.zeros(())] * len(statistics)
    for first, rows in zip(firsts, batches, strict=True):
        batch = Grouping(codes, grouping.ids[first : first + size])
        (sums,) = _cluster_sums(_short_blocks(part, rows, size), statistics, [batch])
        totals = [a + b for a, b in zip(totals, sums.totals(statistics), strict=True)]
    return totals


def _in_memory(
    part: Part, statistics: Sequence[Statistic], groupings: Sequence[Grouping]
) -> list[list[Array]]:
    """Each grouping's totals. Those with few enough clusters share one reading of the rows."""
    entries = 1
    if max(len(grouping.ids) for grouping in groupings) > _CHUNK:
        row = next(part.blocks(np.arange(1)))
        entries = sum(statistic.values(row).size for statistic in statistics)
    fits = [len(grouping.ids) * entries <= _MOST_SUMS for grouping in groupings]
    small = [grouping for grouping, fit in zip(groupings, fits, strict=True) if fit]
    size, blocks = max(_MOST_SUMS // entries, 1), part.blocks()
    if size < _CHUNK:
        blocks = _short_blocks(part, np.arange(len(groupings[0].codes)), size)
    found = iter([way.totals(statistics) for way in _cluster_sums(blocks, statistics, small)])
    return [
        next(found) if fit else _in_batches(part, statistics, grouping, min(size, _CHUNK))
        for grouping, fit in zip(groupings, fits, strict=True)
    ]


def by_cluster(source: Source, statistics: Sequence[Statistic], clusters: Clusters) -> list[Totals]:
    if source.whole is not None:
        groupings = clusters.of(source.whole)
        ways = _in_memory(source.whole, statistics, groupings)
        counts = tuple(len(grouping.ids) for grouping in groupings)
    else:
        found = source.reduce(
            lambda part: _cluster_sums(part.blocks(), statistics, clusters.of(part)),
            lambda one, other: [a.merged(b) for a, b in zip(one, other, strict=True)],
            clusters.columns,
        )
        ways = [way.totals(statistics) for way in found]
        counts = tuple(len(way.ids) for way in found)
    return [Totals(np.array(totals), counts) for totals in zip(*ways, strict=True)]
