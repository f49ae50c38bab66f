"""The three passes: statistics totalled over rows, over windows of time, and over clusters."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..blocks import Array, Block, Clusters, Grouping, Indices, Part, Source, sharing
from ..errors import LimitError
from .projected import Projected, RowsByUnit, run_starts
from .statistics import Statistic, Totals, UnitCount, Units, by_field

Statistics = Sequence[Statistic[Any]]
# Of two ways of clustering, and of their intersection, which both count.
CLUSTER_SIGNS = (1.0, 1.0, -1.0)

# Clusters whose sums would take more numbers than this are sorted, and done in batches. Adding
# rows to sums in no order is several times slower once those outgrow the processor's cache.
_MOST_SUMS = 2**21
# As many clusters as keep the work on their sums in the processor's cache.
_CHUNK = 4096
_LONGEST_BLOCK = 10_000
# Adjacent rows of one cluster are first summed as a run, if runs are this long on average.
_LEAST_RUN = 8


# The sums of one partition's clusters may take this many numbers, which is two gigabytes.
_MOST_HELD = 2**28


def _added(one: Sequence[Any], other: Sequence[Any]) -> list[Any]:
    """The statistics' totals over two sets of units. The first may have none yet."""
    if not one:
        return list(other)
    return [by_field(np.add, a, b) for a, b in zip(one, other, strict=True)]


def by_row(source: Source, statistics: Statistics) -> list[Totals[Any]]:
    def task(part: Part) -> list[Any]:
        totals: list[Any] = []
        for block in sharing(part.blocks()):
            totals = _added(totals, [statistic.of_rows(block) for statistic in statistics])
        return totals

    pairs = zip(statistics, source.reduce(task, _merged), strict=True)
    return [Totals([statistic.finish_rows(total)]) for statistic, total in pairs]


def _merged(one: list[Any], other: list[Any]) -> list[Any]:
    return _added(one, other) if other else one


class _Shared:
    """Some statistics, and the distinct `summands` of them all."""

    def __init__(self, statistics: Statistics) -> None:
        self.statistics = statistics
        self.summands: list[Any] = list(
            dict.fromkeys(s for own in statistics for s in own.summands)
        )
        projected = [summand for summand in self.summands if isinstance(summand, Projected)]
        self.projected_entries = sum(summand.entries for summand in projected)
        self.projected_functions = sum(s.functions.shape[1] + s.basis.shape[1] for s in projected)

    def plain_entries(self, part: Part) -> int:
        row = next(part.blocks(np.arange(1)))
        return sum(s(row).size for s in self.summands if not isinstance(s, Projected))

    def totals(self, sums: Sequence[Array], ids: Indices, way: int = 0) -> list[Any]:
        """Each statistic's total, from the sums of each summand over some units."""
        totals: list[Any] = []
        for start in range(0, len(ids), _CHUNK):
            chunk: dict[Hashable, Array] = {}
            for summand, values in zip(self.summands, sums, strict=True):
                values = values[..., start : start + _CHUNK]
                chunk[summand] = (
                    summand.of_sums(values) if isinstance(summand, Projected) else values
                )
            totals = _added(totals, self.of(Units(way, ids[start : start + _CHUNK], chunk)))
        return totals

    def of(self, units: Units) -> list[Any]:
        return [statistic.of_units(units) for statistic in self.statistics]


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


def by_window(part: Part, statistics: Statistics, dates: Indices, width: int) -> list[Totals[Any]]:
    """Bartlett weights are what the squares of all moving sums over `width` dates add up to."""
    shared, last, done = _Shared(statistics), dates.min(), 0
    order = np.argsort(dates, kind="stable")
    firsts = run_starts(dates[order])
    step = max(_MOST_SUMS // max(shared.projected_entries, 1), width)
    blocks = part.blocks()
    if np.any(dates[1:] < dates[:-1]) or step < min(len(firsts), _LONGEST_BLOCK):
        blocks = (b for rows in np.split(order, firsts[step::step]) for b in part.blocks(rows))
    windows = [_Windows(width) for _ in shared.summands]
    totals: list[Any] = []
    for block in sharing(blocks):
        own, sums = dates[block.rows], []
        starts = run_starts(own)
        # No window spans a gap longer than itself, so such a gap is shortened.
        steps = np.cumsum(np.minimum(np.diff(own[starts], prepend=last), width))
        by_date = _Adder(block, own)
        for window, summand in zip(windows, shared.summands, strict=True):
            if isinstance(summand, Projected):
                values = summand.sums(by_date.rows)
            elif len(starts) < block.size:
                values = np.add.reduceat(summand(block), starts, axis=-1)
            else:
                values = summand(block)
            sums.append(window.add(values, steps))
        ids = np.arange(done, done := done + steps[-1])
        totals, last = _merged(totals, shared.totals(sums, ids)), own[-1]
    final = shared.totals([window.last() for window in windows], done + np.arange(width))
    count = UnitCount(dates=len(firsts))
    return [Totals([total], [1 / width], count) for total in _added(totals, final)]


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

    def __init__(self, block: Block, codes: Indices) -> None:
        self._block, self._codes, self._starts = block, codes, run_starts(codes)
        firsts = codes[self._starts]
        in_order = len(firsts) * _LEAST_RUN <= len(codes) and np.all(np.diff(firsts) == 1)
        self._runs = slice(firsts[0], firsts[-1] + 1) if in_order else None

    @cached_property
    def rows(self) -> RowsByUnit:
        return RowsByUnit(self._block, self._codes)

    def __call__(self, sums: Array, values: Array) -> None:
        if self._runs is not None:
            sums[..., self._runs] += np.add.reduceat(values, self._starts, axis=-1)
            return
        for entry in np.ndindex(values.shape[:-1]):
            np.add.at(sums[entry], self._codes, values[entry])


def _cluster_sums(
    blocks: Iterable[Block], summands: Sequence[Any], groupings: Sequence[Grouping]
) -> list[_ClusterSums]:
    ways = [_ClusterSums(grouping.ids, []) for grouping in groupings]
    for block in sharing(blocks if groupings else ()):
        adders = [_Adder(block, grouping.codes[block.rows]) for grouping in groupings]
        for place, summand in enumerate(summands):
            projected = isinstance(summand, Projected)
            values = None if projected else summand(block)
            for add, way in zip(adders, ways, strict=True):
                piece = summand.sums(add.rows) if values is None else values
                if len(way.sums) == place:
                    way.sums.append(np.zeros((*piece.shape[:-1], len(way.ids))))
                if projected:
                    way.sums[place][..., add.rows.present] += piece
                else:
                    add(way.sums[place], piece)
            del values, piece  # Or two blocks of them are held at once.
    return ways


def _short_blocks(part: Part, rows: Indices, size: int) -> Iterator[Block]:
    """Blocks of at most `size` rows, for statistics with many entries on each."""
    for start in range(0, len(rows), size):
        yield from part.blocks(rows[start : start + size])


def _in_batches(part: Part, shared: _Shared, grouping: Grouping, way: int, size: int) -> list[Any]:
    """The totals, from a few whole clusters at a time. A block has at most `size` rows."""
    codes, nobs = grouping.codes, len(grouping.codes)
    # This is a stable argsort, in a fifth of the time.
    ordered, order = np.divmod(np.sort(codes.astype(np.int64) * nobs + np.arange(nobs)), nobs)
    starts = np.append(run_starts(ordered), nobs)
    size = next(part.blocks(order[:size])).size
    batches, large = list[tuple[int, int, Indices]](), list[tuple[int, int, Indices]]()
    first = 0
    while first < len(grouping.ids):
        end = max(int(np.searchsorted(starts, starts[first] + size, "right")) - 1, first + 1)
        rows = order[starts[first] : starts[end]]
        (batches if len(rows) <= size else large).append((first, end, rows))
        first = end
    totals: list[Any] = []
    blocks = sharing(next(part.blocks(rows)) for *_, rows in batches)
    for (first, end, rows), block in zip(batches, blocks, strict=True):
        add, sums = _Adder(block, codes[rows] - first), dict[Hashable, Array]()
        for summand in shared.summands:
            if isinstance(summand, Projected):
                sums[summand] = summand.of_whole_units(add.rows)
            else:
                values = summand(block)
                sums[summand] = np.zeros((*values.shape[:-1], end - first))
                add(sums[summand], values)
        totals = _added(totals, shared.of(Units(way, grouping.ids[first:end], sums)))
    for first, end, rows in large:
        alone = Grouping(np.broadcast_to(0, nobs), grouping.ids[first:end])
        (summed,) = _cluster_sums(_short_blocks(part, rows, size), shared.summands, [alone])
        totals = _added(totals, shared.totals(summed.sums, summed.ids, way))
    return totals


def _in_memory(part: Part, shared: _Shared, groupings: Sequence[Grouping]) -> list[list[Any]]:
    """Each grouping's totals. Those with few enough clusters share one reading of the rows."""
    plain = shared.plain_entries(part)
    entries = plain + shared.projected_entries
    size = max(_MOST_SUMS // max(plain + shared.projected_functions, 1), 1)
    small = [way for way, own in enumerate(groupings) if len(own.ids) * entries <= _MOST_SUMS]
    blocks = part.blocks()
    if size < _CHUNK:
        blocks = _short_blocks(part, np.arange(len(groupings[0].codes)), size)
    summed = _cluster_sums(blocks, shared.summands, [groupings[way] for way in small])
    totals = {
        way: shared.totals(own.sums, own.ids, way) for way, own in zip(small, summed, strict=True)
    }
    del summed  # Or they are held while the batches are summed.
    return [
        totals[way] if way in totals else _in_batches(part, shared, grouping, way, size)
        for way, grouping in enumerate(groupings)
    ]


def by_cluster(source: Source, statistics: Statistics, clusters: Clusters) -> list[Totals[Any]]:
    shared = _Shared(statistics)

    def of_part(part: Part) -> list[_ClusterSums]:
        groupings = clusters.of(part)
        count = sum(len(grouping.ids) for grouping in groupings)
        if count * shared.projected_entries > _MOST_HELD:
            raise LimitError(
                f"The leverage of {count:,} clusters on every coefficient would take too much "
                "memory. Name the targets that you need, as in targets=[nb.Coefficient('x')]."
            )
        return _cluster_sums(part.blocks(), shared.summands, groupings)

    if source.whole is not None:
        groupings = clusters.of(source.whole)
        ways = _in_memory(source.whole, shared, groupings)
        counts = [len(grouping.ids) for grouping in groupings]
    else:
        summed = source.reduce(
            of_part,
            lambda one, other: [a.merged(b) for a, b in zip(one, other, strict=True)],
            clusters.columns,
        )
        ways = [shared.totals(own.sums, own.ids, way) for way, own in enumerate(summed)]
        counts = [len(way.ids) for way in summed]
    count, signs = UnitCount(tuple(counts[:2])), CLUSTER_SIGNS[: len(ways)]
    return [Totals(totals, signs, count) for totals in zip(*ways, strict=True)]
