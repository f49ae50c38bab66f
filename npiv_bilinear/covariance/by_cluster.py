"""Statistics totalled over clusters.

A cluster whose rows are all in one part is finished there, in a batch with others of its size. The
sums of any other are carried, and merged across the parts.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..blocks import Array, Block, Clusters, Effect, Grouping, Indices, Mask, Part, Source, sharing
from ..errors import LimitError
from ..linalg.keyed import Keyed
from .passes import CHUNK, MOST_SUMS, Shared, Statistics, added, merged
from .projected import Projected
from .statistics import Totals, UnitCount, Units
from .unit_rows import RowsByUnit, interleaved, run_starts

# Of two ways of clustering, and of their intersection, which both count.
CLUSTER_SIGNS = (1.0, 1.0, -1.0)
# The carried sums of one part may take this many numbers, which is two gigabytes.
_MOST_HELD = 2**28
# Rows are sorted by cluster if they have shorter runs than this, and are more than so many.
_LEAST_RUN, _FEW_ROWS = 64, 20_000


@dataclass(frozen=True)
class _Way:
    """The `totals` of the clusters that are finished, and each summand's sums of the others."""

    totals: list[Any]
    sums: list[Keyed]

    def merged(self, other: _Way) -> _Way:
        sums = list(map(Keyed.merged, self.sums, other.sums)) or self.sums or other.sums
        return _Way(merged(self.totals, other.totals), sums)

    def finished(self, shared: Shared, way: int, which: Mask | bool = True) -> _Way:
        """With the totals of `which` clusters in place of their sums."""
        if not self.sums or not np.any(which):
            return self
        done = slice(None) if np.all(which) else which
        sums = [np.moveaxis(own.values, 0, -1)[..., done] for own in self.sums]
        totals = added(self.totals, shared.totals(sums, self.sums[0].ids[done], way))
        left = np.logical_not(which)
        return _Way(
            totals, [Keyed(own.ids[left], own.values[left]) for own in self.sums if left.any()]
        )


def _summed(
    blocks: Iterable[Block], shared: Shared, groupings: Sequence[tuple[Grouping, Indices, Indices]]
) -> list[_Way]:
    """The sums over some blocks. Each grouping comes with the codes and the ids to sum by."""
    if sum(len(ids) for *_, ids in groupings) * shared.projected_entries > _MOST_HELD:
        raise LimitError(
            f"The leverage of {len(groupings[0][2]):,} clusters on every coefficient would take "
            "too much memory. Name the targets that you need: targets=[nb.Coefficient('x')]."
        )
    ways: list[list[Array]] = [[] for _ in groupings]
    for block in sharing(blocks if groupings else ()):
        for sums, (units, codes, ids) in zip(ways, groupings, strict=True):
            rows = RowsByUnit(block := replace(block, units=units), codes[block.rows])
            for place, summand in enumerate(shared.summands):
                projected = isinstance(summand, Projected)
                values = summand.sums(rows) if projected else summand(block)
                if len(sums) == place:
                    sums.append(np.zeros((*values.shape[:-1], len(ids))))
                if projected:
                    sums[place][..., rows.present] += values
                else:
                    rows.add(sums[place], values)
                del values  # Or two blocks of them are held at once.
    pairs = zip(ways, groupings, strict=True)
    return [
        _Way([], [Keyed(ids, np.moveaxis(s, -1, 0)) for s in sums]) for sums, (*_, ids) in pairs
    ]


def _short_blocks(part: Part, rows: Indices, size: int) -> Iterator[Block]:
    """Blocks of at most `size` rows, for statistics with many entries on each."""
    for start in range(0, len(rows), size):
        yield from part.blocks(rows[start : start + size])


def _batches(sizes: Indices, starts: Indices, most: int) -> Iterator[tuple[int, int]]:
    """Runs of the sorted `sizes` with at most `most` rows. Plenty of one size go by themselves."""
    first = 0
    while first < len(sizes):
        end = min(int(np.searchsorted(starts, starts[first] + most, "right")) - 1, len(sizes))
        same = int(np.searchsorted(sizes, sizes[first], "right"))
        end = (
            same
            if same < end and (sizes[first] == 1 or starts[same] - starts[first] >= most / 4)
            else end
        )
        yield first, (first := end)


def _of_whole_units(block: Block, rows: RowsByUnit, summand: Any) -> Any:
    is_projected = isinstance(summand, Projected)
    return summand.of_whole_units(rows) if is_projected else rows.sums(summand(block))


def _in_batches(part: Part, shared: Shared, grouping: Grouping, size: int) -> _Way:
    """From a few clusters at a time. A block has at most `size` rows."""
    nobs, sizes = len(grouping.codes), np.bincount(grouping.codes)
    size = next(part.blocks(np.arange(min(size, nobs, CHUNK * 4)))).size
    whole = np.broadcast_to(grouping.whole, len(sizes))
    is_small = whole & (sizes <= size)
    by_size = np.argsort(np.where(is_small, sizes, size + 1).astype(np.uint16), kind="stable")
    places = np.empty_like(by_size)
    places[by_size] = np.arange(len(sizes))
    codes, sizes, ids, count = (
        places[grouping.codes],
        sizes[by_size],
        grouping.ids[by_size],
        is_small.sum(),
    )
    # This is a stable argsort, by counting.
    order = Effect.of(codes, len(sizes)).dummies().tocsc().indices.astype(np.intp)
    starts, totals = np.append(0, np.cumsum(sizes)), list[Any]()
    batches = list(_batches(sizes[:count], starts, size))
    rows_of = (interleaved(order[starts[a] : starts[b]], sizes[a:b]) for a, b in batches)
    blocks = sharing(next(part.blocks(rows)) for rows in rows_of)
    for (first, end), block in zip(batches, blocks, strict=True):
        block, alone = (
            replace(block, units=grouping),
            block.size == end - first and grouping.way == 2,
        )
        sums = partial(_of_whole_units, block, RowsByUnit.of_batch(block, sizes[first:end]))
        units = Units(grouping.way, ids[first:end], sums, block if alone else None)
        totals = added(totals, shared.of(units))
    way = _Way(totals, [])
    step = max(MOST_SUMS // max(shared.projected_entries, 1), 1)
    for first in range(count, len(sizes), step):
        end = min(first + step, len(sizes))
        # A large cluster has blocks of its own, whose sums are plain products of matrices.
        cuts = starts[first + 1 : end][sizes[first + 1 : end] > size / 4] - starts[first]
        pieces = np.split(order[starts[first] : starts[end]], cuts)
        rest = (block for rows in pieces for block in _short_blocks(part, rows, size))
        (summed,) = _summed(rest, shared, [(grouping, codes - first, ids[first:end])])
        way = way.merged(summed.finished(shared, grouping.way, whole[by_size[first:end]]))
    return way


def _of_part(
    part: Part, shared: Shared, groupings: Sequence[Grouping], is_source: bool
) -> list[_Way]:
    """Groupings with few clusters may share one reading of the rows in their order."""
    plain, nobs = shared.plain_entries(part, groupings[0]), len(groupings[0].codes)
    entries = plain + shared.projected_entries
    size = max(MOST_SUMS // max(plain + shared.projected_functions, 1), 1)

    def in_order(own: Grouping) -> bool:
        if len(own.ids) * entries > MOST_SUMS:
            return not np.any(own.whole)
        return part.costly or nobs <= _FEW_ROWS or len(run_starts(own.codes)) * _LEAST_RUN <= nobs

    ordered = list(filter(in_order, groupings))
    blocks = part.blocks()
    if size < CHUNK and is_source:
        blocks = _short_blocks(part, np.arange(nobs), size)
    summed = _summed(blocks, shared, [(own, own.codes, own.ids) for own in ordered])
    ways = {
        own: way.finished(shared, own.way, own.whole)
        for own, way in zip(ordered, summed, strict=True)
    }
    del summed  # Or they are held while the batches are summed.
    return [ways.get(own) or _in_batches(part, shared, own, size) for own in groupings]


def by_cluster(source: Source, statistics: Statistics, clusters: Clusters) -> list[Totals[Any]]:
    shared, is_whole = Shared(statistics), source.whole is not None
    ways = clusters.reduce(
        source, lambda part, own: _of_part(part, shared, own, is_whole), _Way.merged
    )
    totals = [own.finished(shared, way).totals for way, own in enumerate(ways)]
    count, signs = UnitCount(tuple(clusters.counts)), CLUSTER_SIGNS[: len(ways)]
    return [Totals(own, signs, count) for own in zip(*totals, strict=True)]
