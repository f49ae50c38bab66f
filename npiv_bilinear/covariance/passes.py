"""Statistics totalled over rows, and over windows of time. Clusters are in `by_cluster`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..blocks import Array, Grouping, Indices, Part, Source, sharing
from .projected import Projected
from .statistics import Statistic, Totals, UnitCount, Units, by_field
from .unit_rows import RowsByUnit, run_starts

Statistics = Sequence[Statistic[Any]]

# The numbers that the sums of some units may take at once. Adding rows to sums in no order is
# several times slower once those outgrow the processor's cache.
MOST_SUMS = 2**21
# As many clusters as keep the work on their sums in the processor's cache.
CHUNK = 4096
_LONGEST_BLOCK = 10_000


def added(one: Sequence[Any], other: Sequence[Any]) -> list[Any]:
    """The statistics' totals over two sets of units. The first may have none yet."""
    if not one:
        return list(other)
    return [by_field(np.add, a, b) for a, b in zip(one, other, strict=True)]


def by_row(source: Source, statistics: Statistics) -> list[Totals[Any]]:
    def task(part: Part) -> list[Any]:
        totals: list[Any] = []
        for block in sharing(part.blocks()):
            totals = added(totals, [statistic.of_rows(block) for statistic in statistics])
        return totals

    pairs = zip(statistics, source.reduce(task, merged), strict=True)
    return [Totals([statistic.finish_rows(total)]) for statistic, total in pairs]


def merged(one: list[Any], other: list[Any]) -> list[Any]:
    return added(one, other) if other else one


class Shared:
    """Some statistics, and the distinct `summands` of them all."""

    def __init__(self, statistics: Statistics) -> None:
        self.statistics = statistics
        self.summands: list[Any] = list(
            dict.fromkeys(s for own in statistics for s in own.summands)
        )
        projected = [summand for summand in self.summands if isinstance(summand, Projected)]
        self.projected_entries = sum(summand.entries for summand in projected)
        self.projected_functions = sum(s.functions.shape[1] + s.basis.shape[1] for s in projected)

    def plain_entries(self, part: Part, units: Grouping) -> int:
        row = replace(next(part.blocks(np.arange(1))), units=units)
        return sum(s(row).size for s in self.summands if not isinstance(s, Projected))

    def totals(self, sums: Sequence[Array], ids: Indices, way: int = 0) -> list[Any]:
        """Each statistic's total, from the sums of each summand over some units."""
        totals: list[Any] = []
        for start in range(0, len(ids), CHUNK):
            chunk: dict[Hashable, Array] = {}
            for summand, values in zip(self.summands, sums, strict=True):
                values = values[..., start : start + CHUNK]
                chunk[summand] = (
                    summand.of_sums(values) if isinstance(summand, Projected) else values
                )
            totals = added(
                totals, self.of(Units(way, ids[start : start + CHUNK], chunk.__getitem__))
            )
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
        dates = np.empty((*values.shape[:-1], 1 + self.width + steps[-1]))
        dates[..., 0], dates[..., 1 : 1 + self.width] = 0, self.recent
        if continued := int(steps[0] == 0):
            dates[..., self.width] += values[..., 0]
        if steps[-1] == len(steps) - continued:  # There are no gaps.
            dates[..., 1 + self.width :] = values[..., continued:]
        else:
            dates[..., 1 + self.width :] = 0
            dates[..., self.width + steps[continued:]] = values[..., continued:]
        self.recent = dates[..., -self.width :].copy()
        running = np.cumsum(dates, axis=-1, out=dates)
        return running[..., self.width : -1] - running[..., : -self.width - 1]

    def last(self) -> Array:
        return self.add(np.zeros_like(self.recent[..., :1]), np.array([self.width]))


def by_window(
    part: Part, statistics: Statistics, dates: Indices, width: int, units: Grouping | None
) -> list[Totals[Any]]:
    """Bartlett weights are what the squares of all moving sums over `width` dates add up to."""
    shared, last, done = Shared(statistics), dates.min(), 0
    order = np.argsort(dates, kind="stable")
    firsts = run_starts(dates[order])
    step = max(MOST_SUMS // max(shared.projected_entries, 1), width)
    blocks = part.blocks()
    if np.any(dates[1:] < dates[:-1]) or step < min(len(firsts), _LONGEST_BLOCK):
        blocks = (b for rows in np.split(order, firsts[step::step]) for b in part.blocks(rows))
    windows = [_Windows(width) for _ in shared.summands]
    totals: list[Any] = []
    for block in sharing(blocks):
        block, own, sums = replace(block, units=units), dates[block.rows], []
        starts = run_starts(own)
        # No window spans a gap longer than itself, so such a gap is shortened.
        steps = np.cumsum(np.minimum(np.diff(own[starts], prepend=last), width))
        by_date = RowsByUnit(block, own)
        for window, summand in zip(windows, shared.summands, strict=True):
            values = (
                summand.sums(by_date)
                if isinstance(summand, Projected)
                else by_date.sums(summand(block))
            )
            sums.append(window.add(values, steps))
        ids = np.arange(done, done := done + steps[-1])
        totals, last = merged(totals, shared.totals(sums, ids)), own[-1]
    final = shared.totals([window.last() for window in windows], done + np.arange(width))
    count = UnitCount(dates=len(firsts))
    return [Totals([total], [1 / width], count) for total in added(totals, final)]
