"""The Anderson-Rubin test of all the endogenous coefficients, and the set for one."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from ..blocks import Array
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending
from ..covariance.variance import Variance
from ..estimation import Estimation
from ..inference.inversion import Intervals
from ..linalg.equations import Equations
from .hypothesis import EXACT_FIT, SINGULAR_MOMENTS, TOO_MANY_LEVELS, HypothesisTest, quadratic_form
from .instrument_regression import Regression, Support

# Residuals under the null keep the size whatever the leverage. But a false null inflates them, and
# with fewer degrees of freedom than this, that costs much of the power.
_PLENTY = 50


@dataclass(frozen=True)
class AndersonRubin:
    """The test that the instruments do not explain y − βx, for every β.

    Attributes
    ----------
    slopes, variance : ndarray
        Of the outcomes of `standard_regression` on the instruments.
    df : float
        The Wald statistic over the number of instruments is an F with this denominator; or the
        Wald statistic is χ², if it is infinite.
    """

    slopes: Array
    origin: Array
    unit: Array
    variance: Array
    df: float = math.inf

    def test(self, values: Array) -> HypothesisTest:
        mix, count = (
            np.append(1, -np.linalg.solve(self.unit, values - self.origin)),
            len(self.slopes),
        )
        wald = quadratic_form(self.slopes @ mix, _of_mix(self.variance, mix))
        if math.isnan(wald):
            return HypothesisTest.undefined(count, SINGULAR_MOMENTS)
        if math.isinf(self.df):
            return HypothesisTest.chi2(wald, count)
        return HypothesisTest.f(wald / count, count, self.df)

    def accepted(self, alpha: float) -> Intervals | str:
        """The β whose p-value is at least `alpha`, or the reason why that is undefined."""
        count = len(self.slopes)
        critical = special.chdtri(count, alpha)
        if math.isfinite(self.df):
            critical = count * special.fdtri(count, self.df, 1 - alpha)
        try:
            pieces = _accepted(self.slopes, critical * self.variance)
        except np.linalg.LinAlgError:
            return SINGULAR_MOMENTS
        ends = [sorted(self.origin + self.unit[0] * np.array(interval)) for interval in pieces]
        return sorted((float(low), float(high)) for low, high in ends)


def standard_regression(equations: Equations) -> tuple[Regression, Array, Array] | str:
    """The residual of least squares and the regressors, orthonormal, on the instruments.

    Their mix (1, −b) is y − Xβ for β = origin + unit·b, and those two follow. In these units b is
    of order one, whatever the data's scale. The answer is a reason where there is no such test.
    """
    if equations.projected:
        return TOO_MANY_LEVELS
    # A sieve of one column is the line in other units, and β is the slope of the line itself.
    operator, moments = equations.first_stage, equations.moments
    ordinary, columns = operator.regressors.project(equations.outcome), operator.x_basis.kept
    if moments.vanishes(residual := equations.y - ordinary):
        return EXACT_FIT
    spread, x = moments.norm(residual), operator.x_basis.functions
    regression = Regression(equations, operator.z_basis, np.column_stack([residual / spread, x]))
    return regression, ordinary[columns], spread * x[columns]


def anderson_rubin(equations: Equations, covariance: Covariance) -> Pending[AndersonRubin | str]:
    """ivreg2's F test for textbook inference, and otherwise one that keeps its size.

    The answer is a reason in words where the test is undefined.
    """
    if isinstance(standard := standard_regression(equations), str):
        return Pending.ready(standard)
    regression, origin, unit = standard
    test = partial(AndersonRubin, regression.slopes, origin, unit)
    count = len(regression.slopes)

    def textbook(variance: Variance) -> AndersonRubin | str:
        if variance.count.least <= count:
            return variance.count.too_few(f"{count} instrument(s)")
        return test(variance.matrix, variance.count.df(regression.df_resid))

    jackknife = replace(regression, jackknife=True).with_leverage(covariance)

    def sized(pairs: list[tuple[Variance, Support]]) -> AndersonRubin | str:
        """The score test, or with few units Hotelling's test on the jackknife's covariance."""
        imposed, support = pairs[0]
        if imposed.count.least <= count:
            return imposed.count.too_few(f"{count} instrument(s)")
        if count <= support.df < _PLENTY:
            variance, support = pairs[1] if len(pairs) > 1 else covariance.run(jackknife)
            if not (support.fault or support.saturated):
                df = support.df - count + 1
                return test(variance.matrix * support.df / df, df)
        return test(imposed.matrix)

    if covariance.rule.interval == "textbook":
        return covariance.dependence.meat_with_factor(regression.score, regression.df_resid).then(
            textbook
        )
    imposed = replace(regression, imposed=True).with_leverage(covariance)
    # With few clusters the jackknife will be needed, and so it shares the pass.
    few = covariance.dependence.fewest_units <= _PLENTY
    return Pending.all([imposed, jackknife] if few else [imposed]).then(sized)


def own_anderson_rubin(run: Estimation) -> Pending[AndersonRubin | str]:
    return anderson_rubin(run.equations, run.covariance)


def _of_mix(matrix: Array, mix: Array) -> Array:
    """The covariance of a mix of the outcomes' slopes, from that of them all."""
    return np.einsum(
        "a,aibj,b->ij", mix, matrix.reshape((len(mix), len(matrix) // len(mix)) * 2), mix
    )


def _accepted(slopes: Array, moment: Array) -> Intervals:
    """The b with m'Ω⁻¹m ≤ 1, where m = m₀ − b·m₁ and Ω is its covariance.

    On the boundary Ω − mm' is singular, so the ends are roots of a quadratic matrix polynomial,
    and none can be missed between the points of a grid.
    """
    count = len(slopes)

    def accepts(b: float) -> bool:
        mean = slopes @ (mix := np.array([1, -b]))
        return bool(
            np.sum(np.linalg.solve(np.linalg.cholesky(_of_mix(moment, mix)), mean) ** 2) <= 1
        )

    pencil = moment - np.outer(slopes.T, slopes.T)
    linear = pencil[:count, count:] + pencil[count:, :count]
    lower = np.linalg.solve(pencil[count:, count:], np.hstack([-pencil[:count, :count], linear]))
    roots = np.linalg.eigvals(np.vstack([np.eye(count, 2 * count, count), lower]))
    ends = [-math.inf, *np.sort(roots.real[roots.imag == 0]), math.inf]
    pieces: Intervals = []
    for low, high in itertools.pairwise(ends):
        if math.isinf(low):
            inside = 0 if math.isinf(high) else high - 1 - abs(high)
        else:
            inside = low + 1 + abs(low) if math.isinf(high) else (low + high) / 2
        if accepts(inside):
            pieces.append((pieces.pop()[0] if pieces and pieces[-1][1] == low else low, high))
    return pieces
