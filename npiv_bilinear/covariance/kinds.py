"""Independent rows, clusters, and dependence over time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..blocks import Array, Clusters, Grouping, Indices, Score, Source, Stored, by_rows, dots, ratio
from ..data.memory import KnownClusters
from ..errors import DataError, OptionError
from .by_cluster import CLUSTER_SIGNS, by_cluster
from .dependence import LEAVE_OUT_REMEDY, Dependence, in_memory
from .hat import OnCells
from .passes import Statistics, by_row, by_window
from .statistics import Factored, Pending, Products, Shape, Squares, Totals, UnitCount
from .variance import Variance

# Windows overlap, so counting them as clusters gives too few degrees of freedom. That offsets the
# downward bias of Bartlett's weights, but below this number it overdoes it.
_FEW_DF = 3.0


@dataclass(frozen=True, kw_only=True)
class Independent(Dependence):
    """Independent rows."""

    name: str = "robust"
    independent: ClassVar[bool] = True

    def totals(self, statistics: Statistics) -> list[Totals[Any]]:
        return by_row(self.rows, statistics)

    def neighbours(self, score: Score, purpose: str) -> Score:
        return Squares(score).values

    def groupings(self, purpose: str) -> Sequence[Grouping]:
        return []

    def partition(self, purpose: str) -> Indices | None:
        return None

    def draw_folds(self, folds: int, rng: np.random.Generator) -> Indices:
        return rng.permutation(_even_folds(self.rows.nobs, folds, "rows"))

    def respects(self, labels: Indices) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class Homoskedastic(Independent):
    """Independent rows whose residuals have one variance. `absorbed` counts the effects."""

    name: str = "nonrobust"
    absorbed: int = 0
    usually_scaled: ClassVar[bool] = True

    def meat_with_factor(
        self, score: Score, df_resid: int, shape: Shape = "full"
    ) -> Pending[Variance]:
        if isinstance(score, Products) and shape == "diagonal":
            norms = (score.moments.norm(f) ** 2 for f in (score.multipliers, score.functions))
            return Pending.ready(Variance(np.kron(*norms) / df_resid))
        if not isinstance(score, Factored | Products):
            return super().meat_with_factor(score, df_resid, shape)
        matrix = score.homoskedastic / df_resid
        return Pending.ready(Variance(matrix if shape == "full" else np.diag(matrix)))


@dataclass(frozen=True, kw_only=True)
class Clustered(Dependence):
    """Independent clusters, in one way or two.

    Attributes
    ----------
    names : sequence of str
        What the user calls each way; empty for an array.
    nested : int
        How many absorbed effects lie in the clusters.
    """

    clusters: Clusters
    names: Sequence[str]
    nested: int = 0
    name: str = "cluster"
    usually_scaled: ClassVar[bool] = True

    @property
    def cluster_names(self) -> Sequence[str]:
        return self.names if all(self.names) else ()

    @property
    def fewest_units(self) -> float:
        return min(self.clusters.counts, default=np.inf)

    def describe(self, count: UnitCount) -> str:
        if not self.cluster_names:
            return f"clustered ({' and '.join(f'{n:,}' for n in count.clusters)} clusters)"
        ways = zip(self.names, count.clusters, strict=True)
        return "clustered by " + " and ".join(f"{name} ({n:,})" for name, n in ways)

    def without_rows(self) -> Self:
        return replace(super().without_rows(), clusters=KnownClusters([]))

    def with_copies(self, source: Source, counts: Indices) -> Self:
        assert isinstance(self.clusters, KnownClusters)
        ways = [
            replace(way, codes=way.codes.repeat(counts), whole=True)
            for way in self.clusters.groupings
        ]
        return replace(super().with_copies(source, counts), clusters=KnownClusters(ways))

    def totals(self, statistics: Statistics) -> list[Totals[Any]]:
        if self.fewest_units < 2:
            raise DataError(
                "The groups put every row in one cluster, and a clustered error needs several. "
                "Cluster at a finer level, or use cov_type='robust'."
            )
        clusters = self.clusters
        if self.cells and any(isinstance(s, OnCells) for own in statistics for s in own.summands):
            clusters = self.cells.with_pieces(self.rows, clusters)
        return by_cluster(self.rows, statistics, clusters)

    def small_sample_factor(self, count: UnitCount, df_resid: int) -> float:
        """G/(G − 1) for the way with fewer clusters, times (n − 1)/(n − k)."""
        return count.least / (count.least - 1) * (self.rows.nobs - 1) / (df_resid + self.nested)

    def groupings(self, purpose: str) -> Sequence[Grouping]:
        return self.clusters.of(in_memory(self.rows, f"{purpose} under clusters"))

    def neighbours(self, score: Score, purpose: str) -> Score:
        groupings = self.groupings(purpose)
        values = by_rows(self.rows, Squares(score).values)
        sums = [[np.bincount(way.codes, own)[way.codes] for own in values] for way in groupings]
        return Stored(np.tensordot(CLUSTER_SIGNS[: len(sums)], sums, 1))

    def partition(self, purpose: str) -> Indices:
        groupings = self.groupings(purpose)
        if len(groupings) > 1:
            raise OptionError(
                f"{purpose} needs independent units, and under two-way clusters there are "
                f"none. {LEAVE_OUT_REMEDY}"
            )
        return groupings[0].codes

    def draw_folds(self, folds: int, rng: np.random.Generator) -> Indices:
        units = _linked(self.groupings("crossfit"))
        return rng.permutation(_even_folds(int(units.max()) + 1, folds, "separate clusters"))[units]

    def respects(self, labels: Indices) -> bool:
        return all(is_nested(way.codes, labels) for way in self.groupings("crossfit"))


@dataclass(frozen=True, kw_only=True)
class Serial(Dependence):
    """Dependence over time, with Bartlett weights up to `maxlags`.

    `dates` are whole numbers. Rows of one date are summed first, which in a panel is Driscoll and
    Kraay's error.
    """

    maxlags: int
    dates: Indices
    name: str = "HAC"

    def describe(self, count: UnitCount) -> str:
        return f"HAC ({self.maxlags} lags)"

    def small_sample_factor(self, count: UnitCount, df_resid: int) -> float:
        """That of clusters by date, which is n/(n − k) if each row has its own."""
        return count.dates / (count.dates - 1) * (self.rows.nobs - 1) / df_resid

    def without_rows(self) -> Self:
        return replace(super().without_rows(), dates=self.dates[:0].copy())

    def totals(self, statistics: Statistics) -> list[Totals[Any]]:
        part = in_memory(self.rows, "HAC")
        return by_window(
            part, statistics, self.dates, self.maxlags + 1, self._windows if self.cells else None
        )

    @cached_property
    def _windows(self) -> Grouping:
        """For the leverage on effects, windows that do not overlap stand for those that do."""
        (codes,) = self.dependent_groups("absorb")
        return Grouping(codes, np.arange(codes.max() + 1))

    def _smoothed(self, values: Array, power: int = 1) -> Array:
        """For each row, the sum of all rows' `values` times a power of their Bartlett weights."""
        distinct, places = np.unique(self.dates, return_inverse=True)
        width = self.maxlags + 1
        steps = np.cumsum(np.minimum(np.diff(distinct, prepend=distinct[0]), width))[places]
        kernel = (1 - np.abs(np.arange(-self.maxlags, width)) / width) ** power
        sums = [np.convolve(np.bincount(steps, own), kernel) for own in values]
        return np.array(sums)[:, steps + self.maxlags]

    def neighbours(self, score: Score, purpose: str) -> Score:
        return Stored(self._smoothed(by_rows(self.rows, Squares(score).values)))

    def dependent_groups(self, purpose: str) -> Sequence[Indices]:
        return [np.unique(self.dates // (self.maxlags + 1), return_inverse=True)[1]]

    def refined_df(self, df: Array, duals: Array) -> Array:
        """Satterthwaite's count, in which the weights are squared, up to `_FEW_DF`."""
        if not (few := df < _FEW_DF).any():
            return df
        squares = by_rows(self.rows, lambda b: b.weighted(b.values(duals[:, few]) ** 2))
        units = ratio(squares.sum(axis=1) ** 2, dots(squares, self._smoothed(squares, 2)))
        refined = df.copy()
        refined[few] = np.clip(units - 1, df[few], _FEW_DF)
        return refined

    def draw_folds(self, folds: int, rng: np.random.Generator) -> Indices:
        distinct, places = np.unique(self.dates, return_inverse=True)
        return _even_folds(len(distinct), folds, "dates")[places]

    def respects(self, labels: Indices) -> bool:
        ordered = labels[np.argsort(self.dates, kind="stable")]
        return bool(np.all(ordered[1:] >= ordered[:-1]))


def is_nested(cells: Indices, groups: Indices) -> bool:
    """Whether each cell lies in one group."""
    group_of = np.empty(int(cells.max()) + 1, dtype=groups.dtype)
    group_of[cells] = groups
    return bool(np.all(group_of[cells] == groups))


def _even_folds(count: int, folds: int, units: str) -> Indices:
    if count < folds:
        raise OptionError(
            f"{folds} folds need as many {units}, and there are {count}. Use fewer folds, or "
            "crossfit=None. Under two-way clustering, clusters that share a row count as one."
        )
    return (np.arange(count) * folds // count).astype(np.min_scalar_type(folds))


def _linked(groupings: Sequence[Grouping]) -> Indices:
    """The smallest units that split no cluster."""
    if len(groupings) == 1:
        return groupings[0].codes
    first, second = groupings[:2]
    size = len(first.ids) + len(second.ids)
    edges = (np.ones(len(first.codes)), (first.codes, len(first.ids) + second.codes))
    return connected_components(sparse.coo_array(edges, shape=(size, size)))[1][first.codes]
