"""A class for each kind of covariance. It holds the rows, and knows which are independent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from ..blocks import Array, Clusters, Grouping, Indices, Part, Score, Source, Stored, T, by_rows
from ..data.memory import KnownClusters
from ..errors import DataError, OptionError, UnavailableError
from ..linalg.equations import Equations
from .absorbed import is_nested
from .cells import Cells
from .hat import Hat
from .statistics import Factored, Pending, Products, Shape, Squares, Statistic, Totals
from .units import by_cluster, by_row, by_window


@dataclass(frozen=True)
class Variance:
    """The covariance of some means, or only its diagonal.

    Attributes
    ----------
    factor : float
        The small-sample factor in it.
    own_df : ndarray or None
        The degrees of freedom of each variance, where leverage is allowed for.
    """

    matrix: Array
    clusters: tuple[int, ...] = ()
    factor: float = 1.0
    own_df: Array | None = None

    @property
    def diagonal(self) -> Array:
        return self.matrix if self.matrix.ndim == 1 else np.diag(self.matrix)

    @property
    def errors(self) -> Array:
        return np.sqrt(np.where(self.diagonal >= 0, self.diagonal, np.nan))

    def df(self, df_resid: int) -> int:
        """The usual degrees of freedom of t and F: `df_resid`, or the clusters less one."""
        return min(self.clusters) - 1 if self.clusters else df_resid

    def too_few_clusters(self, df: int) -> str:
        """Why not to trust a χ² test, if the clusters are under twice its critical value."""
        if not self.clusters or min(self.clusters) >= 2 * special.chdtri(df, 0.05):
            return ""
        restrictions = "1 restriction" if df == 1 else f"{df} restrictions"
        return f"{min(self.clusters)} clusters are too few for {restrictions}"


@dataclass(frozen=True, kw_only=True)
class Covariance:
    """Independent rows, and what the other kinds share.

    Attributes
    ----------
    source : Source or None
        None once the data is removed.
    name : str
        The ``cov_type``.
    corrected : bool
        Whether `variance` has the small-sample factor.
    leveraged : bool
        Whether the errors of estimates allow for leverage, in place of that factor.
    conventional : bool
        Whether the intervals are to be those of other packages: Wald's, and nothing else.
    textbook : bool
        Whether the errors are those of 2SLS too, which take both equations to have solutions.
    use_t : bool or None
        The user's choice, if any.
    cells : Cells or None
        The absorbed effects, but for those that are nested in every way of clustering.
    names : sequence of str
        What the user calls each way of clustering; empty for an array.
    """

    source: Source | None
    name: str = "robust"
    corrected: bool = False
    leveraged: bool = False
    conventional: bool = False
    textbook: bool = False
    use_t: bool | None = None
    cells: Cells | None = None
    names: Sequence[str] = ()

    @property
    def rows(self) -> Source:
        if self.source is None:
            raise UnavailableError(
                "This needs the rows, which remove_data() has dropped. Ask for it before "
                "remove_data(), or fit again."
            )
        return self.source

    @property
    def dependent(self) -> bool:
        """Whether a unit can hold several rows."""
        return False

    def describe(self, variance: Variance) -> str:
        return self.name

    def without_rows(self) -> Self:
        return replace(self, source=None, cells=None)

    def as_conventional(self) -> Self:
        """The same units, with the errors and intervals of ivreg2 and fixest."""
        return replace(self, leveraged=False, conventional=True)

    @property
    def student(self) -> bool:
        """Whether joint tests use F. Other packages use t and F with the small-sample factor."""
        return self.conventional and self.corrected if self.use_t is None else self.use_t

    def df(self, variance: Variance, df_resid: int) -> Array:
        """The degrees of freedom of each interval; infinite for the normal."""
        usual = np.full(len(variance.matrix), float(variance.df(df_resid)))
        if variance.own_df is not None and self.use_t is not False:
            return np.minimum(variance.own_df, usual)
        return usual if self.student else np.inf * usual

    def robust(self) -> Covariance:
        """This covariance, unless it assumes homoskedasticity."""
        return self

    def homoskedastic(self) -> Covariance:
        return self if isinstance(self, Homoskedastic) else Homoskedastic(source=self.source)

    def hat(self, equations: Equations, directions: Array) -> Hat:
        """The regression on the controls, the effects and `directions`, for these units."""
        return Hat(
            equations.moments,
            equations.operator.controls,
            directions,
            self.cells,
            self.rows.columns,
        )

    def run(self, pending: Pending[T]) -> T:
        """Take the pass over the rows that `pending` waits for."""
        return pending.finish(self._totals(pending.statistics) if pending.statistics else [])

    def _totals(self, statistics: Sequence[Statistic]) -> list[Totals]:
        return by_row(self.rows, statistics)

    def plain(self, score: Score, shape: Shape = "full") -> Pending[Variance]:
        """The covariance of the mean of `score`, uncentred and with no small-sample factor."""
        squared = self.rows.nobs**2
        totals = Pending.of(Squares(score, shape))
        return totals.then(lambda found: Variance(found.combined() / squared, found.clusters))

    def of_moments(
        self, score: Score, functions: Array, shape: Shape = "full"
    ) -> Pending[Variance]:
        """`plain`, for a score that is a residual times `functions`.

        Unless the user asks for ivreg2's numbers, absorbed effects that cut across the units still
        count, since they may take half of the residual.
        """
        if self.cells is None or self.conventional:
            return self.plain(score, shape)
        assert self.rows.columns is not None
        divisors = (1 - self.cells.means(self.rows.columns, functions)) * self.rows.nobs**2

        def finish(found: Totals) -> Variance:
            return Variance(Totals((found.ways.T / divisors).T).combined(), found.clusters)

        return Pending.of(Squares(score, shape)).then(finish)

    def scaled(self, score: Score, df_resid: int, shape: Shape = "full") -> Pending[Variance]:
        """`plain`, with the factor n/(n − k) of Stata and statsmodels."""
        factor = self._factor(df_resid)
        return self.plain(score, shape).then(
            lambda found: Variance(factor * found.matrix, (), factor)
        )

    def _factor(self, df_resid: int) -> float:
        return self.rows.nobs / df_resid

    def variance(self, score: Score, df_resid: int, shape: Shape = "full") -> Pending[Variance]:
        """`scaled` or `plain`, as the user chose."""
        return self.scaled(score, df_resid, shape) if self.corrected else self.plain(score, shape)

    def neighbours(self, score: Score, purpose: str) -> Score:
        """For each row, the weighted sum of `score` over the rows of its own unit."""
        return Squares(score).values

    def groupings(self, purpose: str) -> Sequence[Grouping]:
        """The ways of clustering the rows, as in `Totals`."""
        return []

    def partition(self, purpose: str) -> Indices | None:
        """The cluster of each row, for leaving one out at a time; None if each row is its own."""
        return None

    def named_clusters(self) -> list[tuple[str, Grouping]]:
        """Each way of clustering a sample in memory, with its name."""
        return []

    def draw_folds(self, folds: int, rng: np.random.Generator) -> Indices:
        """The fold of each row, such that different folds are independent."""
        return rng.permutation(_even_folds(self.rows.nobs, folds, "rows"))

    def respects(self, labels: Indices) -> bool:
        """Whether folds that were drawn for another covariance are independent under this one."""
        return True


@dataclass(frozen=True, kw_only=True)
class Homoskedastic(Covariance):
    """Independent rows whose residuals have one variance.

    Without the small-sample factor, its divisor is the rows less the `absorbed` effects.
    """

    name: str = "nonrobust"
    corrected: bool = True
    textbook: bool = True
    conventional: bool = True
    absorbed: int = 0

    def describe(self, variance: Variance) -> str:
        return self.name if self.corrected else f"{self.name}, no small-sample factor"

    def variance(self, score: Score, df_resid: int, shape: Shape = "full") -> Pending[Variance]:
        divisor = df_resid if self.corrected else self.rows.nobs - self.absorbed
        return self.scaled(score, divisor, shape)

    def robust(self) -> Covariance:
        return Covariance(source=self.source, cells=self.cells)

    def scaled(self, score: Score, df_resid: int, shape: Shape = "full") -> Pending[Variance]:
        if isinstance(score, Factored):
            known = score.homoskedastic / df_resid
            return Pending.ready(Variance(known if shape == "full" else np.diag(known)))
        if not isinstance(score, Products):
            return super().scaled(score, df_resid, shape)
        moments, pair = score.moments, (score.multipliers, score.functions)
        parts = [moments.inner(f, f) if shape == "full" else moments.norm(f) ** 2 for f in pair]
        return Pending.ready(Variance(np.kron(*parts) / df_resid))


@dataclass(frozen=True, kw_only=True)
class Clustered(Covariance):
    """Independent clusters, in one way or two. `nested` counts the effects that lie in them."""

    clusters: Clusters
    nested: int = 0
    name: str = "cluster"

    @property
    def dependent(self) -> bool:
        return True

    def describe(self, variance: Variance) -> str:
        return f"cluster ({' and '.join(f'{count:,}' for count in variance.clusters)} clusters)"

    def without_rows(self) -> Self:
        return replace(super().without_rows(), clusters=KnownClusters([]))

    def _totals(self, statistics: Sequence[Statistic]) -> list[Totals]:
        totals = by_cluster(self.rows, statistics, self.clusters)
        if min(totals[0].clusters) < 2:
            raise DataError(
                "The groups put every row in one cluster, and a clustered error needs several. "
                "Cluster at a finer level, or use cov_type='robust'."
            )
        return totals

    def scaled(self, score: Score, df_resid: int, shape: Shape = "full") -> Pending[Variance]:
        """With G/(G − 1) for the way with fewer clusters, and (n − 1)/(n − k)."""
        nobs = self.rows.nobs

        def finish(found: Totals) -> Variance:
            count = min(found.clusters)
            factor = count / (count - 1) * (nobs - 1) / (df_resid + self.nested)
            return Variance(factor * found.combined() / nobs**2, found.clusters, factor)

        return Pending.of(Squares(score, shape)).then(finish)

    def groupings(self, purpose: str) -> Sequence[Grouping]:
        return self.clusters.of(in_memory(self.rows, f"{purpose} under clusters"))

    def neighbours(self, score: Score, purpose: str) -> Score:
        groupings = self.groupings(purpose)
        values = by_rows(self.rows, Squares(score).values)
        sums = [[np.bincount(way.codes, own)[way.codes] for own in values] for way in groupings]
        return Stored(Totals(np.array(sums)).combined())

    def partition(self, purpose: str) -> Indices:
        groupings = self.groupings(purpose)
        if len(groupings) > 1:
            raise _no_partition(purpose, "two-way clusters")
        return groupings[0].codes

    def named_clusters(self) -> list[tuple[str, Grouping]]:
        return list(zip(self.names, self.groupings("leave_one_out"), strict=False))

    def draw_folds(self, folds: int, rng: np.random.Generator) -> Indices:
        units = _linked(self.groupings("crossfit"))
        return rng.permutation(_even_folds(int(units.max()) + 1, folds, "separate clusters"))[units]

    def respects(self, labels: Indices) -> bool:
        return all(is_nested(way.codes, labels) for way in self.groupings("crossfit"))


@dataclass(frozen=True, kw_only=True)
class Serial(Covariance):
    """Dependence over time, with Bartlett weights up to `maxlags`.

    `dates` are whole numbers, of which `periods` differ. Rows of one date are summed first, which
    in a panel is Driscoll and Kraay's error.
    """

    maxlags: int
    dates: Indices
    periods: int
    name: str = "HAC"

    @property
    def dependent(self) -> bool:
        return True

    def describe(self, variance: Variance) -> str:
        return f"HAC ({self.maxlags} lags)"

    def df(self, variance: Variance, df_resid: int) -> Array:
        return super().df(variance, min(df_resid, self.periods - 1))

    def _factor(self, df_resid: int) -> float:
        """That of clusters by date, which is n/(n − k) if each row has its own."""
        return self.periods / (self.periods - 1) * (self.rows.nobs - 1) / df_resid

    def without_rows(self) -> Self:
        return replace(super().without_rows(), dates=self.dates[:0].copy())

    def _totals(self, statistics: Sequence[Statistic]) -> list[Totals]:
        return by_window(in_memory(self.rows, "HAC"), statistics, self.dates, self.maxlags + 1)

    def neighbours(self, score: Score, purpose: str) -> Score:
        distinct, places = np.unique(self.dates, return_inverse=True)
        width = self.maxlags + 1
        steps = np.cumsum(np.minimum(np.diff(distinct, prepend=distinct[0]), width))[places]
        kernel = 1 - np.abs(np.arange(-self.maxlags, width)) / width
        values = by_rows(self.rows, Squares(score).values)
        sums = [np.convolve(np.bincount(steps, own), kernel) for own in values]
        return Stored(np.array(sums)[:, steps + self.maxlags])

    def partition(self, purpose: str) -> Indices:
        raise _no_partition(purpose, "HAC")

    def draw_folds(self, folds: int, rng: np.random.Generator) -> Indices:
        distinct, places = np.unique(self.dates, return_inverse=True)
        return _even_folds(len(distinct), folds, "dates")[places]

    def respects(self, labels: Indices) -> bool:
        ordered = labels[np.argsort(self.dates, kind="stable")]
        return bool(np.all(ordered[1:] >= ordered[:-1]))


def in_memory(source: Source, purpose: str) -> Part:
    if source.whole is None:
        raise UnavailableError(f"{purpose} is not available {source.obstacle}")
    return source.whole


def _no_partition(purpose: str, kind: str) -> OptionError:
    return OptionError(
        f"{purpose} leaves out one independent unit at a time, and under {kind} there are none. "
        "Cluster one way, and change the error alone with get_robustcov_results()."
    )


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
