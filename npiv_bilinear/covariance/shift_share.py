"""Errors for a shift-share variable z = Wh, whose shocks h are as good as random.

The score of a cluster of sectors is Σ r_k (W'e)_k for a residual e, where r stands for the shocks
net of their controls (Adão, Kolesár and Morales). Only an estimate whose dual is a multiple of z,
net of the controls, has such an error.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from ..blocks import Array, Effect, Score, by_rows, dots, products
from ..errors import (
    CovarianceWarning,
    DataError,
    LimitError,
    OptionError,
    listing,
    suggestion,
    warn,
)
from ..formula import spelt_as
from ..inputs import Sectors
from ..linalg.gram import Preconditioner
from ..linalg.moments import Moments
from ..linalg.spaces import RightHandSide, whiten
from ..linalg.vectors import Averaging
from ..problem import Problem
from ..tolerances import COLLINEAR_SHARES, SAME_ERROR, SPANNED_SHARES
from .dependence import Dependence
from .hat import Hat, Leverage
from .leverage import degrees_of_freedom
from .passes import Statistics
from .statistics import Pending, Products, Shape, Squares, Totals, UnitCount
from .variance import Variance

# Shocks that leave a region out move the instrument a little. More than this share is a mismatch.
_MOST_UNEXPLAINED = 0.05
# The regression on the shares takes a dense square matrix of the sectors.
_MOST_SECTORS = 5000


@dataclass(frozen=True, kw_only=True)
class ShiftShare(Dependence):
    """
    Attributes
    ----------
    instrument : ndarray
        z net of the controls, as a function of norm 1.
    column : int
        That of z.
    loadings : scipy.sparse.csr_array
        r, with a row for each cluster of sectors.
    exposure : ndarray
        p, each sector's weighted mean share.
    effective_shocks : float
        1/Σp² for the clusters of sectors, with p scaled to add up to 1.
    unspanned : sequence of str
        The shocks' controls q for which the model's controls lack Wq.
    """

    sectors: Sectors | None
    moments: Moments
    instrument: Array
    column: int
    loadings: Any
    exposure: Array
    effective_shocks: float
    unspanned: Sequence[str]
    name: str = "shift_share"
    has_units: ClassVar[bool] = False

    @property
    def count(self) -> UnitCount:
        return UnitCount((self.loadings.shape[0],))

    def describe(self, count: UnitCount) -> str:
        clusters, sectors = self.loadings.shape
        grouped = f" in {clusters:,} clusters" if clusters < sectors else ""
        return f"shift-share ({sectors:,} sectors{grouped})"

    def without_rows(self) -> Self:
        return replace(super().without_rows(), sectors=None)

    def small_sample_factor(self, count: UnitCount, df_resid: int) -> float:
        return count.least / (count.least - 1)

    def by_sector(self, functions: Array) -> Array:
        """The weighted mean of each function times each sector's share."""
        values = by_rows(self.rows, lambda block: block.weighted(block.values(functions)))
        assert self.sectors is not None
        return values @ self.sectors.shares / self.rows.nobs

    def by_cluster(self, residuals: Array) -> Array:
        """Each cluster's part of the mean of `instrument` times each residual."""
        return self.by_sector(residuals) @ self.loadings.T

    def multiples(self, functions: Array) -> Array:
        """How many times `instrument` each function is; NaN if it is no multiple."""
        along = self.moments.inner(self.instrument, functions)
        left = self.moments.norm(functions - np.outer(self.instrument, along))
        return np.where(left <= SAME_ERROR * np.abs(along), along, np.nan)

    def _scores(self, score: Score) -> Array:
        if not isinstance(score, Products):
            raise self.refusal("This statistic", "an error for each row")
        parts = (
            self.by_cluster(score.multipliers)[:, None] * self.multiples(score.functions)[:, None]
        )
        return parts.reshape(-1, parts.shape[-1])

    def totals(self, statistics: Statistics) -> list[Totals[Any]]:
        totals = []
        for own in statistics:
            if not isinstance(own, Squares):
                raise self.refusal("This statistic", "independent rows or clusters of them")
            scores = self._scores(own.score) * self.rows.nobs
            squares = dots(scores, scores) if own.shape == "diagonal" else products(scores)
            totals.append(Totals([squares], count=self.count))
        return totals

    def leveraged_variance(
        self,
        score: Score,
        duals: Array,
        hat: Hat,
        shape: Shape,
        averaging: Sequence[Averaging] = (),
    ) -> Pending[Variance]:
        """A cluster's leverage is its share of z'z, as in the regression on the shocks."""
        shares = np.maximum(self.by_cluster(self.instrument), 0)
        shares /= shares.sum()
        scores = self._scores(score) * np.sqrt(Leverage(shares).capped)
        matrix = dots(scores, scores) if shape == "diagonal" else products(scores)
        df = degrees_of_freedom(np.full(len(scores), shares @ shares), self.rows.nobs)
        return Pending.ready(Variance(matrix, self.count, effective_df=df))


def _column(problem: Problem, variable: str | None) -> int:
    """That of the shift-share variable."""
    equations, operator = problem.equations, problem.equations.operator
    if equations.instrumented and not (
        equations.has_one_regressor and equations.instrument_count == 1 and not equations.has_sieve
    ):
        raise OptionError(
            "cov_type='shift_share' is for a linear model with one endogenous column and one "
            "instrument, and takes no sieve. Use one shift-share instrument at a time."
        )
    columns = (
        operator.z_basis.kept
        if equations.instrumented or variable is None
        else operator.instruments.kept
    )
    names = problem.column_names(columns)
    if variable is None and len(names) != 1:
        raise OptionError(
            "Say which regressor is the shift-share one, with cov_kwds={'variable': ...}."
        )
    if (variable := spelt_as(variable, names) or names[0]) not in names:
        raise OptionError(
            f"The shift-share variable cannot be {variable!r}. {suggestion(variable, names)}"
        )
    return int(columns[names.index(variable)])


def _regression_on_shares(shares: Any, masses: Array, columns: Array) -> tuple[Array, int]:
    """The coefficients, which are zero for sectors collinear with earlier ones; and the rank."""
    rows, count = shares.shape
    if count > min(rows, _MOST_SECTORS):
        raise (LimitError if count <= rows else DataError)(
            f"Adão, Kolesár and Morales' error regresses the instrument on the shares, which needs "
            f"no more sectors than rows, and at most {_MOST_SECTORS:,}. There are {count:,} "
            f"sectors and {rows:,} rows. Pass the shocks, control for the sum of the shares, and "
            "use the default inference."
        )
    weighted = sparse.csr_array(shares.multiply(masses[:, None]))
    gram = (shares.T @ weighted).toarray()
    root, none = Preconditioner.identity(count).factor(gram)[0], np.zeros(0)
    noise = COLLINEAR_SHARES * np.sqrt(np.diag(gram))
    basis = whiten(
        Moments(root, noise, rows, 1.0, none, none, none > 0), np.arange(count)
    ).functions
    coefficients = np.zeros((len(columns), count))
    for _ in range(2):  # Sums of products square the conditioning, and a second step undoes that.
        coefficients += (columns - coefficients @ shares.T) @ weighted @ basis @ basis.T
    return coefficients, basis.shape[1]


def _check_match(name: str, unexplained: float, what: str) -> None:
    message = f"{name} is not {what}: that leaves {unexplained:.1%} of its variance unexplained."
    if unexplained > _MOST_UNEXPLAINED:
        raise DataError(
            f"The shares do not match the instrument. {message} See that their rows are in the "
            "data's order, and their columns in that of the shocks."
        )
    if unexplained > SPANNED_SHARES**0.5:
        warn(
            f"{message} Unless the shocks leave each row out, check the shares.", CovarianceWarning
        )


def shift_share(
    problem: Problem,
    textbook: bool,
    shares: Any,
    shocks: Any = None,
    shock_controls: Any = None,
    groups: Any = None,
    variable: str | None = None,
) -> ShiftShare:
    sample, moments = problem.sample("cov_type='shift_share'"), problem.equations.moments
    problem.equations.require_columns("cov_type='shift_share'")
    column, exogenous = _column(problem, variable), problem.equations.operator.instruments
    (name,) = problem.column_names([column])
    sectors = Sectors.read(sample.table, sample.positions, shares, shocks, shock_controls, groups)
    masses = np.ones(sample.nobs) if sample.weights is None else sample.weights
    masses = masses / masses.sum()
    instrument = exogenous.project(RightHandSide(moments.column(column)))
    instrument /= moments.norm(instrument)
    z = by_rows(problem.rows(), lambda block: block.values(instrument))

    controls, exposure = sectors.controls.to_numpy().T, masses @ sectors.shares
    sums = (
        controls if sectors.shocks is None else np.vstack([controls, sectors.shocks])
    ) @ sectors.shares.T
    left = problem.net_of(exogenous.functions, sums, "cov_type='shift_share'") ** 2 @ masses
    along = sums @ (masses * z)
    lacks = (left + along**2 > SPANNED_SHARES * sums**2 @ masses)[: len(controls)]
    unspanned = list(sectors.controls.columns[lacks])
    if sectors.shocks is not None:
        _check_match(
            name, left[-1] / (left[-1] + along[-1] ** 2 or 1), "the shares times the shocks"
        )
    if sectors.shocks is None or unspanned or textbook:
        raw = problem.raw_column(column, "cov_type='shift_share'")
        columns = np.array([z, raw - masses @ raw, np.ones(len(z))])
        (r, *others), rank = _regression_on_shares(sectors.shares, masses, columns)
        if sectors.shocks is None and sample.nobs > rank + 1:
            residual, constant = columns[1:] - np.array(others) @ sectors.shares.T
            if (size := masses @ constant**2) > SPANNED_SHARES:
                residual -= constant * (masses @ (constant * residual)) / size
            free = 1 - (rank + 1) / sample.nobs
            _check_match(
                name,
                masses @ residual**2 / (masses @ columns[1] ** 2) / free,
                "a sum of the shares",
            )
    else:
        root = np.sqrt(exposure)
        fitted = (
            np.linalg.lstsq((controls * root).T, sectors.shocks * root, rcond=None)[0] @ controls
        )
        r = (sectors.shocks - fitted) * along[-1] / (along[-1] ** 2 + left[-1])
    if unspanned:
        warn(missing_controls(unspanned), CovarianceWarning)
    clusters = np.arange(len(r)) if sectors.groups is None else sectors.groups
    if not clusters.any():
        raise DataError("The groups put every sector in one cluster, and the error needs several.")
    return ShiftShare(
        source=problem.rows(),
        sectors=sectors,
        moments=moments,
        instrument=instrument,
        column=column,
        loadings=Effect.of(clusters).dummies(r).T.tocsr(),
        exposure=exposure,
        effective_shocks=float(exposure.sum() ** 2 / np.sum(np.bincount(clusters, exposure) ** 2)),
        unspanned=unspanned,
    )


def missing_controls(unspanned: Sequence[str]) -> str:
    others = [name for name in unspanned if name != "Intercept"]
    parts = ["the sum of the shares"] * ("Intercept" in unspanned)
    parts += [f"the shares times the shocks' {listing(others, 3)}"] * bool(others)
    return (
        f"The controls lack {' and '.join(parts)}. So the instrument varies with more than the "
        "shocks, and the estimate may be biased. Add that as a control."
    )
