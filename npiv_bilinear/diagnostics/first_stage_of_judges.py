"""The first stage on judges: the statistics of `first_stage`, with no matrix of the instruments.

The covariance of the slopes is PΩP, where Ω has the products of residuals within each unit. Its
trace comes from the units' leverages, and all else from multiplying vectors by it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import linalg

from ..blocks import Array, Indices, ratio
from ..covariance.by_cluster import CLUSTER_SIGNS
from ..covariance.dependence import in_memory
from ..covariance.hat import SATURATED, Leverage
from ..covariance.kinds import Homoskedastic
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending, Products
from ..covariance.variance import Variance
from ..judges import Judges
from ..linalg.dummies import on_basis
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..tolerances import CANCELLED, LARGEST_EIGENVALUE, SINGULAR
from .effective_f import EffectiveF, with_largest_share
from .first_stage import EXACT, TOO_FEW, FirstStage, wald_test
from .hypothesis import TOO_MANY_LEVELS, HypothesisTest
from .instrument_regression import Support

_MOST_STEPS = 1000


@dataclass(frozen=True)
class _Grouped:
    """One way of grouping the rows.

    Attributes
    ----------
    codes : ndarray or None
        None if each row is a unit.
    leverage, own : ndarray
        That of each unit's part of the fitted x: in the whole first stage, and on P alone.
    """

    judges: Judges
    codes: Indices | None
    leverage: Array
    own: Array

    @classmethod
    def of(cls, judges: Judges, codes: Indices | None, f: Array, cells: Array) -> _Grouped:
        """`cells` has the leverage on the effects by row; for clusters, of f and of a constant."""
        controls = judges.controls.basis
        if codes is None:
            on_controls = cells + np.einsum("ij,ij->i", controls, controls)
            return cls(judges, None, on_controls + judges.leverage, judges.leverage)
        vectors = np.column_stack([f, judges.root])
        norms = np.array([np.bincount(codes, vector**2) for vector in vectors.T], dtype=float)
        own, on_controls = (
            ratio(np.einsum("uii->iu", products), norms)
            for products in (
                judges.own_products(codes, vectors),
                on_basis(codes, vectors, controls),
            )
        )
        on_cells = np.array([np.bincount(codes, row) for row in cells]) / np.bincount(codes)
        leverage, constant = on_cells + on_controls + own
        # A cluster whose dummy is among the instruments is saturated, wherever f points.
        leverage[(own[1] > CANCELLED) & (constant >= SATURATED)] = 1
        return cls(judges, codes, leverage, own[0])

    def sums(self, values: Array) -> Array:
        return values if self.codes is None else np.asarray(np.bincount(self.codes, values), float)

    def spread(self, values: Array) -> Array:
        return values if self.codes is None else values[self.codes]

    def inflated(self, f: Array, v: Array) -> Array:
        """The residuals v as in HC2. All of x counts as noise in a saturated unit."""
        leverage = self.spread(self.leverage)
        return np.where(leverage >= SATURATED, f + v, v * Leverage(leverage).hc2_factor)

    def trace(self, residuals: Array) -> float:
        if self.codes is None:
            return float(self.judges.leverage @ residuals**2)
        return float(self.judges.own_products(self.codes, residuals[:, None]).sum())

    def support(self) -> Array:
        """The three sums behind `Support`."""
        traces = self.sums(self.judges.leverage)
        return np.array([traces, traces + self.own, self.leverage >= SATURATED]) @ traces


def _ways(judges: Judges, covariance: Covariance, f: Array) -> list[_Grouped]:
    """The rows, or each way of clustering them."""
    cells, groupings = covariance.dependence.cells, covariance.dependence.groupings("judges")
    absorbed = next(in_memory(covariance.rows, "judges").blocks(np.arange(1))).absorbed
    if not groupings:
        return [_Grouped.of(judges, None, f, cells.by_row(absorbed) if cells else np.zeros(1))]
    by_row = np.zeros((2, len(groupings), len(f)))
    if cells and absorbed:
        functions = f / judges.root, np.ones(len(f))
        by_row[:] = [[cells.along(own, way, absorbed) for way in groupings] for own in functions]
    return [_Grouped.of(judges, way.codes, f, by_row[:, i]) for i, way in enumerate(groupings)]


@dataclass(frozen=True)
class _Noise:
    """PΩP. Ω adds up `parts`, each a sign, some units and their residuals."""

    judges: Judges
    parts: Sequence[tuple[float, _Grouped, Array]]
    trace: float

    @classmethod
    def of(cls, ways: Sequence[_Grouped], residuals: Sequence[Array], at_least_one: bool) -> _Noise:
        """With `at_least_one`, two ways of clustering give no less than either does alone."""
        judges, parts = ways[0].judges, list(zip(CLUSTER_SIGNS, ways, residuals, strict=False))
        traces = [sign * units.trace(own) for sign, units, own in parts]
        alone = [cls(judges, [part], trace) for part, trace in zip(parts, traces[:2], strict=False)]
        choices = [cls(judges, parts, sum(traces)), *(alone if at_least_one else [])]
        return max(choices, key=lambda noise: noise.trace)

    def _times(self, vector: Array) -> Array:
        """For a vector that P leaves as it is."""
        terms = (sign * r * units.spread(units.sums(r * vector)) for sign, units, r in self.parts)
        return self.judges.fitted(sum(terms, np.zeros(len(vector))))

    def largest_share(self, start: Array) -> float:
        """Its largest eigenvalue, over its trace."""
        shape = (len(start), len(start))
        operator = linalg.LinearOperator(
            shape, lambda vector: self._times(self.judges.fitted(vector)) / self.trace, dtype=float
        )
        values, _ = linalg.eigsh(operator, 1, which="LA", v0=start, ncv=10, tol=LARGEST_EIGENVALUE)
        return float(values[0])

    def wald(self, f: Array) -> float:
        """f'(PΩP)⁻¹f, by conjugate gradients; NaN if it may have no inverse."""
        if len(self.parts) > 1:
            return math.nan
        operator = linalg.LinearOperator((len(f), len(f)), self._times, dtype=float)
        with np.errstate(all="ignore"):
            solved, failed = linalg.cg(operator, f, atol=0, maxiter=_MOST_STEPS)
        # Rounding lets the steps settle on a singular matrix too, at an enormous solution.
        singular = SINGULAR * self.trace * np.linalg.norm(solved) > np.linalg.norm(f)
        return math.nan if failed or singular else float(f @ solved)


@dataclass(frozen=True)
class JudgeStages:
    """`first_stage` for judges. The robust Wald test is slow, and is left out unless `tested`."""

    judges: Judges
    tested: bool

    def __call__(
        self, equations: Equations, covariance: Covariance, function: Array, df: int, skip: int = 0
    ) -> Pending[FirstStage]:
        moments, count = equations.moments, self.judges.count
        fitted = equations.operator.z_basis.project(RightHandSide(function=function))
        explained = float(moments.norm(fitted) / moments.norm(function)) ** 2
        if explained > 1 - SINGULAR or df < 1 or skip:
            reason = TOO_FEW if df < 1 else TOO_MANY_LEVELS if skip else EXACT
            undefined = HypothesisTest.undefined(df, reason)
            return Pending.ready(FirstStage(min(explained, 1), undefined))
        pair, free = np.column_stack([fitted, function - fitted]), equations.free_rows - count

        def finish(variance: Variance) -> FirstStage:
            f, v = self.judges.scaled(covariance.rows, pair).T
            if isinstance(covariance.dependence, Homoskedastic):
                wald = free * (f @ f) / (v @ v)
                test = HypothesisTest.f(wald / df, df, free)
                stage = FirstStage(explained, test, with_largest_share(wald / count, 1 / count))
            else:
                stage = self._robust(covariance, variance, f, v, df, free)
            if equations.operator.x_basis.size > 1:
                return FirstStage(explained, stage.test, fault=stage.fault or stage.test.reason)
            return replace(stage, partial_r2=explained)

        # This pass gives the small-sample factor, and counts the clusters.
        return covariance.dependence.meat_with_factor(
            Products(moments, pair[:, :1], pair[:, 1:]), free
        ).then(finish)

    def _robust(
        self, covariance: Covariance, variance: Variance, f: Array, v: Array, df: int, free: int
    ) -> FirstStage:
        judges, count, leveraged = (
            self.judges,
            self.judges.count,
            covariance.rule.allows_for_leverage,
        )
        ways = _ways(judges, covariance, f)
        squares, wishart, saturated = np.max([units.support() for units in ways[:2]], axis=0)
        wishart_df = min(count * (count + 1) / wishart, variance.count.df(free))
        support = Support(count**2 / squares, wishart_df, saturated / count)
        plain = v * math.sqrt(variance.factor)
        noise = _Noise.of(ways, [w.inflated(f, v) if leveraged else plain for w in ways], leveraged)
        test = HypothesisTest.undefined(df, support.fault or "it was not asked for")
        if self.tested:
            test = wald_test(lambda: noise.wald(f), count, df, free, covariance, variance, support)
        effective = EffectiveF()
        if noise.trace > 0 and not support.fault:
            units = support.units if leveraged else math.inf
            effective = with_largest_share(
                float(f @ f) / noise.trace, noise.largest_share(f), units
            )
        return FirstStage(math.nan, test, effective, support.fault)
