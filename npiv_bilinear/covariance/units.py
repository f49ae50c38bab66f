"""The three passes: statistics totalled over rows, over windows of time, and over clusters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Block, Clusters, Grouping, Indices, Part, Score, Source, sharing
from .statistics import Statistic, Totals

# Clusters whose sums would take more numbers than this are sorted, and done in batches. Adding
# rows to sums in no order is several times slower once those outgrow the processor's cache.
_MOST_SUMS = 2**21
# As many clusters as keep the work on their sums in the processor's cache.
_CHUNK = 4096
# Adjacent rows of one cluster are first summed as a run, if runs are this long on average.
_LEAST_RUN = 8


def _added(one: Sequence[Array], other: Sequence[Array]) -> list[Array]:
    return [a + b for a, b in zip(one, other, strict=True)]


def by_row(source: Source, statistics: Sequence[Statistic]) -> list[Totals]:
    def task(part: Part) -> list[Array]:
        totals: list[Array] = [np.zeros(())] * len(statistics)
        for block in sharing(part.blocks()):
            totals = _added(totals, [statistic.of_rows(block) for statistic in statistics])
        return totals

    pairs = zip(statistics, source.reduce(task, _added), strict=True)
    return [Totals(statistic.finish_rows(total)[None]) for statistic, total in pairs]


class _Shared:
    """Some statistics, and the distinct `summands` of them all."""

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        known: dict[Score, int] = {}
        self.statistics = statistics
        self._places = [
            [[known.setdefault(each, len(known)) for each in group] for group in own.summands]
            for own in statistics
        ]
        self.summands = list(known)

    def totals(self, sums: Sequence[Array], way: int = 0) -> list[Array]:
        """Each statistic's total, from the sums of each summand over some units."""
        totals: list[Array] = [np.zeros(())] * len(self.statistics)
        for start in range(0, sums[0].shape[-1], _CHUNK):
            chunk = [own[..., start : start + _CHUNK] for own in sums]
            pairs = zip(self.statistics, self._places, strict=True)
            found = [
                own.of_units([_stacked(chunk, g) for g in groups], way) for own, groups in pairs
            ]
            totals = _added(totals, found)
        return totals


def _stacked(sums: Sequence[Array], places: Sequence[int]) -> Array:
    if len(places) == 1:
        return sums[places[0]]
    return np.vstack([np.zeros((0, sums[0].shape[-1])), *(sums[place] for place in places)])


class _Windows:
    """The moving sums of one summand. `recent` has the last dates, and the last may yet grow."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.recent: Array = np.zeros(width)

    def add(self, values: Array, steps: Indices) -> Array:
        """The windows that the sums of some dates complete. They lie `steps` after the last."""
        dates = np.zeros((*values.shape[:-1], 1 + self.width + steps[-1]))
        dates[..., 1 : 1 + self.width] = self.recent
        dates[..., self.width + steps] += values
        self.recent = dates[..., -self.width :].copy()
        running = np.cumsum(dates[..., :-1], axis=-1)
        return running[..., self.width :] - running[..., : -self.width]

    def last(self) -> Array:
        return self.add(np.zeros_like(self.recent[..., :1]), np.array([self.width]))


def by_window(
    part: Part, statistics: Sequence[Statistic], dates: Indices, width: int
) -> list[Totals]:
    """Bartlett weights are what the squares of all moving sums over `width` dates add up to."""
    order = np.argsort(dates, kind="stable") if np.any(dates[1:] < dates[:-1]) else None
    shared, last = _Shared(statistics), dates.min()
    windows = [_Windows(width) for _ in shared.summands]
    totals: list[Array] = [np.zeros(())] * len(statistics)
    for block in sharing(part.blocks(order)):
        own, sums = dates[block.rows], []
        starts = _starts(own)
        # No window spans a gap longer than itself, so such a gap is shortened.
        steps = np.cumsum(np.minimum(np.diff(own[starts], prepend=last), width))
        for window, summand in zip(windows, shared.summands, strict=True):
            values = summand(block)
            if len(starts) < block.size:
                values = np.add.reduceat(values, starts, axis=-1)
            sums.append(window.add(values, steps))
        totals, last = _added(totals, shared.totals(sums)), own[-1]
    totals = _added(totals, shared.totals([window.last() for window in windows]))
    return [Totals(total[None] / width) for total in totals]


def _starts(codes: Indices) -> Indices:
    """Where each run of equal codes begins."""
    return np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))


@dataclass(frozen=True)
class _ClusterSums:
    """Each summand's sums for the clusters `ids` of one grouping."""

    ids: Indices
    sums: list[Array]

    def merged(self, other: _ClusterSums) -> _ClusterSums:
        ids, merged = np.union1d(self.ids, other.ids), list[Array]()
        for own, others in zip(self.sums, other.sums, strict=True):
            merged.append(np.zeros((*own.shape[:-1], len(ids))))
            merged[-1][..., np.searchsorted(ids, self.ids)] = own
            merged[-1][..., np.searchsorted(ids, other.ids)] += others
        return _ClusterSums(ids, merged)


class _Adder:
    """Adds the rows of a block to the sums of their clusters."""

    def __init__(self, codes: Indices) -> None:
        self._codes, self._starts = codes, _starts(codes)
        firsts = codes[self._starts]
        in_order = len(firsts) * _LEAST_RUN <= len(codes) and np.all(np.diff(firsts) == 1)
        self._runs = slice(firsts[0], firsts[-1] + 1) if in_order else None

    def __call__(self, sums: Array, values: Array) -> None:
        if self._runs is not None:
            sums[..., self._runs] += np.add.reduceat(values, self._starts, axis=-1)
            return
        for entry in np.ndindex(values.shape[:-1]):
            np.add.at(sums[entry], self._codes, values[entry])


def _cluster_sums(
    blocks: Iterable[Block], summands: Sequence[Score], groupings: Sequence[Grouping]
) -> list[_ClusterSums]:
    found = [_ClusterSums(grouping.ids, []) for grouping in groupings]
    for block in sharing(blocks if groupings else ()):
        adders = [_Adder(grouping.codes[block.rows]) for grouping in groupings]
        for place, summand in enumerate(summands):
            values = summand(block)
            for add, way in zip(adders, found, strict=True):
                if len(way.sums) == place:
                    way.sums.append(np.zeros((*values.shape[:-1], len(way.ids))))
                add(way.sums[place], values)
            del values  # Or two blocks of them are held at once.
    return found


def _short_blocks(part: Part, rows: Indices, size: int) -> Iterator[Block]:
    """Blocks of at most `size` rows, for statistics with many entries on each."""
    for start in range(0, len(rows), size):
        yield from part.blocks(rows[start : start + size])


def _in_batches(
    part: Part, shared: _Shared, grouping: Grouping, way: int, size: int
) -> list[Array]:
    """The totals, from the rows of `size` clusters at a time."""
    nobs, firsts = len(grouping.codes), np.arange(0, len(grouping.ids), size)
    # This is a stable argsort, in a fifth of the time.
    ordered, order = np.divmod(
        np.sort(grouping.codes.astype(np.int64) * nobs + np.arange(nobs)), nobs
    )
    batches = np.split(order, np.searchsorted(ordered, firsts[1:]))
    codes = grouping.codes % size
    totals: list[Array] = [np.zeros(())] * len(shared.statistics)
    for first, rows in zip(firsts, batches, strict=True):
        batch = Grouping(codes, grouping.ids[first : first + size])
        (found,) = _cluster_sums(_short_blocks(part, rows, size), shared.summands, [batch])
        totals = _added(totals, shared.totals(found.sums, way))
    return totals


def _in_memory(part: Part, shared: _Shared, groupings: Sequence[Grouping]) -> list[list[Array]]:
    """Each grouping's totals. Those with few enough clusters share one reading of the rows."""
    entries = 1
    if max(len(grouping.ids) for grouping in groupings) > _CHUNK:
        row = next(part.blocks(np.arange(1)))
        entries = sum(summand(row).size for summand in shared.summands)
    small = [way for way, own in enumerate(groupings) if len(own.ids) * entries <= _MOST_SUMS]
    size, blocks = max(_MOST_SUMS // entries, 1), part.blocks()
    if size < _CHUNK:
        blocks = _short_blocks(part, np.arange(len(groupings[0].codes)), size)
    summed = _cluster_sums(blocks, shared.summands, [groupings[way] for way in small])
    found = {way: shared.totals(own.sums, way) for way, own in zip(small, summed, strict=True)}
    del summed  # Or they are held while the batches are summed.
    return [
        found[way] if way in found else _in_batches(part, shared, grouping, way, min(size, _CHUNK))
        for way, grouping in enumerate(groupings)
    ]


def by_cluster(source: Source, statistics: Sequence[Statistic], clusters: Clusters) -> list[Totals]:
    shared = _Shared(statistics)
    if source.whole is not None:
        groupings = clusters.of(source.whole)
        ways = _in_memory(source.whole, shared, groupings)
        counts = tuple(len(grouping.ids) for grouping in groupings)
    else:
        found = source.reduce(
            lambda part: _cluster_sums(part.blocks(), shared.summands, clusters.of(part)),
            lambda one, other: [a.merged(b) for a, b in zip(one, other, strict=True)],
            clusters.columns,
        )
        ways = [shared.totals(own.sums, way) for way, own in enumerate(found)]
        counts = tuple(len(way.ids) for way in found)
    return [Totals(np.array(totals), counts) for totals in zip(*ways, strict=True)]
