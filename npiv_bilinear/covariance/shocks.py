"""How much of the clusters' own shocks a fixed effect spreads over other clusters.

Leverage restores what a fit takes from independent errors. An effect that cuts across clusters can
take far more from a shock that is common to a cluster, as workers' effects do from firms' shocks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..blocks import Array, Clusters, Grouping, Source, ratio
from ..data.repeats import RepeatedSource
from ..data.survey import CellsOn, Survey
from ..inputs import crossed
from ..linalg.keyed import Keyed
from ..tolerances import CANCELLED
from .cells import merged_pieces, piece_ids
from .hat import Leverage

# The most numbers of one array that are held at once.
_MOST_ENTRIES = 10**7
# An effect takes nothing to speak of from a cluster that has less than this share of every cell.
_LEAST_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Shocks:
    """One `way` of the `clusters`, and the finest fixed effect, at `place` among the `cells`."""

    rows: Source
    clusters: Clusters
    way: int
    cells: CellsOn
    place: int
    levels: int

    @classmethod
    def of(
        cls, rows: Source, clusters: Clusters, survey: Survey, cells: CellsOn, places: Sequence[int]
    ) -> list[Shocks]:
        """For each way of clustering whose shocks none of the effects at `places` removes."""
        if not places:
            return []
        finest = max(places, key=lambda place: len(survey.weights[place].ids))
        weights, rows = (
            survey.weights[finest],
            rows.once if isinstance(rows, RepeatedSource) else rows,
        )
        return [
            cls(rows, clusters, way, cells, finest, int(weights.ids.max()) + 1)
            for way, own in enumerate(survey.clusters)
            if not survey.nested(way).intersection(places)
            and own.values[:, 1].max() >= _LEAST_SHARE * weights.values.min()
        ]

    def _sums(self, duals: Array) -> Keyed:
        """Where each cluster meets each cell: the weight, and the sums of the duals and squares."""
        way, cells, place, levels = self.way, self.cells, self.place, self.levels

        def of_way(part: Any, units: Grouping) -> Keyed:
            effect, masses = cells(part.sample)[place], part.sample.total_weights
            pieces = crossed([units.codes, effect.codes])
            ids = np.empty(int(pieces.max()) + 1, dtype=np.int64)
            ids[pieces] = piece_ids(replace(effect, count=levels), units)
            values = np.zeros((0, len(pieces)))
            if duals.size:
                values = np.hstack([block.values(duals) for block in part.blocks()])
            weighted = values if masses is None else values * masses
            summed = masses, *weighted, *(weighted * values)
            return Keyed(ids, np.transpose([np.bincount(pieces, own) for own in summed]))

        def task(part: Any, groupings: Sequence[Grouping]) -> list[Any]:
            return [of_way(part, own) if own.way == way else None for own in groupings]

        return self.clusters.reduce(self.rows, task, lambda a, b: a and merged_pieces(a, b), False)[
            way
        ]

    @cached_property
    def _pieces(self) -> _Pieces | None:
        """None if no cluster has much of any cell."""
        sums = self._sums(np.zeros((0, 0)))
        pieces = _Pieces(*np.divmod(sums.ids, self.levels), sums.values[:, 0].astype(float))
        return pieces if pieces.largest_share >= _LEAST_SHARE else None

    def inflation(self, duals: Array) -> Array:
        """λ of the manual: a variance over its expected estimate, if errors are cluster shocks."""
        if (pieces := self._pieces) is None:
            return np.ones(duals.shape[1])
        held = len(pieces.masses) if self.rows.whole is None else self.rows.nobs
        factors, step = list[float](), max(_MOST_ENTRIES // held, 1)
        for start in range(0, duals.shape[1], step):
            sums, squares = np.split(self._sums(duals[:, start : start + step]).values.T[1:], 2)
            factors += map(pieces.inflation, sums, squares)
        return np.array(factors)


@dataclass(frozen=True)
class _Pieces:
    """The cluster, the cell and the weight of each place where the two meet."""

    clusters: Any
    cells: Any
    masses: Array

    def _matrix(self, values: Array) -> sparse.csr_array:
        return sparse.csr_array((values, (self.clusters, self.cells)))

    @cached_property
    def _sizes(self) -> Array:
        """The weight of each piece's cell."""
        return np.bincount(self.cells, self.masses)[self.cells].astype(float)

    @property
    def largest_share(self) -> float:
        return float(np.max(self.masses / self._sizes))

    @cached_property
    def _shares(self) -> sparse.csr_array:
        return self._matrix(self.masses / self._sizes)

    @cached_property
    def _overlaps(self) -> sparse.csr_array:
        return sparse.csr_array(self._shares.T @ self._shares)

    def _spread(self, sums: sparse.csr_array) -> Array:
        """Σ_d B² for some clusters, from the smaller of two products."""
        if self._shares.shape[1] < self._shares.shape[0]:
            return (sums @ self._overlaps * sums).sum(axis=1)
        return (sums @ self._shares.T).power(2).sum(axis=1)

    def inflation(self, dual: Array, dual_squares: Array) -> float:
        """Only the part g of a dual that compares rows within cells gets λ."""

        def by_cluster(values: Array) -> Array:
            return np.bincount(self.clusters, values).astype(float)

        means = np.bincount(self.cells, dual)[self.cells] / self._sizes
        g, whole = dual - means * self.masses, dual_squares.sum()
        totals, squares = by_cluster(g), by_cluster(dual_squares - means * (dual + g))
        if totals @ totals <= CANCELLED * whole * self.masses.sum() / len(totals):
            return 1.0
        sums, step = self._matrix(g), max(_MOST_ENTRIES // min(self._shares.shape), 1)
        spread = [self._spread(sums[i : i + step]) for i in range(0, len(totals), step)]
        left = (
            totals**2
            - 2 * totals * by_cluster(g * self.masses / self._sizes)
            + np.concatenate(spread)
        )
        leverage = Leverage(ratio(by_cluster(g**2 / self._sizes), squares))
        excess = ratio(totals @ totals, left @ leverage.capped) - 1
        return 1 + max(float(excess), 0) * squares.sum() / whole
