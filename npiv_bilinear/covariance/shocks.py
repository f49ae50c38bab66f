"""How much of the clusters' own shocks a fixed effect spreads over other clusters.

Leverage restores what a fit takes from independent errors. An effect that cuts across clusters can
take far more from a shock that is common to a cluster, as workers' effects do from firms' shocks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..blocks import Array, Indices, Part, ratio
from ..tolerances import CANCELLED
from .cells import is_nested
from .hat import Leverage

# The most numbers of one array that are held at once.
_MOST_ENTRIES = 10**7
# An effect takes nothing to speak of from a cluster that has less than this share of every cell.
_LEAST_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Shocks:
    """The `clusters` of some `rows`, and their `cells` in the finest of the fixed effects."""

    rows: Part
    clusters: Indices
    cells: Indices
    masses: Array

    @classmethod
    def of(
        cls, rows: Part, ways: Sequence[Indices], effects: Sequence[Indices], masses: Array | None
    ) -> list[Shocks]:
        """For each way of clustering whose shocks no nested effect removes."""
        if not effects:
            return []
        masses = np.ones(len(effects[0])) if masses is None else masses
        return [
            cls(rows, clusters, max(effects, key=np.max), masses)
            for clusters in ways
            if not any(is_nested(cells, clusters) for cells in effects)
        ]

    def _sums(self, values: Array) -> sparse.csr_array:
        """A weighted sum for each cluster and cell."""
        return sparse.csr_array((self.masses * values, (self.clusters, self.cells)))

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self.cells, self.masses).astype(float)

    @cached_property
    def _shares(self) -> sparse.csr_array:
        return self._sums(1 / self._sizes[self.cells])

    @cached_property
    def _overlaps(self) -> sparse.csr_array:
        return sparse.csr_array(self._shares.T @ self._shares)

    def _spread(self, sums: sparse.csr_array) -> Array:
        """Σ_d B² for some clusters, from the smaller of two products."""
        if self._shares.shape[1] < self._shares.shape[0]:
            return (sums @ self._overlaps * sums).sum(axis=1)
        return (sums @ self._shares.T).power(2).sum(axis=1)

    def _inflation(self, dual: Array) -> float:
        """Only the part of a dual that compares rows within cells gets λ."""
        g = dual - (np.bincount(self.cells, self.masses * dual) / self._sizes)[self.cells]
        totals, squares = (
            np.bincount(self.clusters, self.masses * v).astype(float) for v in (g, g**2)
        )
        whole = self.masses @ dual**2
        if totals @ totals <= CANCELLED * whole * self.masses.sum() / len(totals):
            return 1.0
        sums, step = self._sums(g), max(_MOST_ENTRIES // min(self._shares.shape), 1)
        spread = [self._spread(sums[i : i + step]) for i in range(0, len(totals), step)]
        left = totals**2 - 2 * totals * (sums * self._shares).sum(axis=1) + np.concatenate(spread)
        leverage = Leverage(ratio(sums.power(2) @ (1 / self._sizes), squares))
        excess = ratio(totals @ totals, left @ leverage.capped) - 1
        return 1 + max(float(excess), 0) * squares.sum() / whole

    def inflation(self, duals: Array) -> Array:
        """λ of the manual: a variance over its expected estimate, if errors are cluster shocks."""
        if self._shares.data.max() < _LEAST_SHARE:
            return np.ones(duals.shape[1])
        factors, step = list[float](), max(_MOST_ENTRIES // len(self.cells), 1)
        for start in range(0, duals.shape[1], step):
            values = [block.values(duals[:, start : start + step]) for block in self.rows.blocks()]
            factors += map(self._inflation, np.hstack(values))
        return np.array(factors)
