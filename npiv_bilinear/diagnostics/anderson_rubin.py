"""The Anderson-Rubin test of one endogenous coefficient, and the set that inverts it."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from ..blocks import Array
from ..covariance.kinds import Covariance, Variance
from ..covariance.statistics import Pending
from ..estimators.classical import least_squares
from ..linalg.equations import Equations
from .hypothesis import EXACT_FIT, SINGULAR_MOMENTS, UNLISTED, HypothesisTest, quadratic_form
from .instrument_regression import Regression, Support

Intervals = list[tuple[float, float]]

# Residuals under the null keep the size whatever the leverage. But a false null inflates them, and
# with fewer degrees of freedom than this, that costs much of the power.
_PLENTY = 50


@dataclass(frozen=True)
class AndersonRubin:
    """The test that the instruments do not explain y − βx, for every β.

    Attributes
    ----------
    slopes, variance : ndarray
        Of two outcomes on the instruments. Their mix (1, −b) is y − βx for β = `origin` + b·`unit`.
    df : float
        The Wald statistic over the number of instruments is an F with this denominator; or the
        Wald statistic is χ², if it is infinite.
    """

    slopes: Array
    origin: float
    unit: float
    variance: Array
    df: float = math.inf

    def test(self, value: float) -> HypothesisTest:
        b, count = (value - self.origin) / self.unit, len(self.slopes)
        wald = quadratic_form(self.slopes @ (1, -b), _at(self.variance, b))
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
            found = _accepted(self.slopes, critical * self.variance)
        except np.linalg.LinAlgError:
            return SINGULAR_MOMENTS
        ends = [sorted(self.origin + self.unit * np.array(interval)) for interval in found]
        return sorted((float(low), float(high)) for low, high in ends)


def anderson_rubin(equations: Equations, covariance: Covariance) -> Pending[AndersonRubin | str]:
    """ivreg2's F test for a conventional covariance, and otherwise one that keeps its size.

    The answer is a reason in words where the test is undefined.
    """
    if equations.unlisted:
        return Pending.ready(UNLISTED)
    operator, moments = equations.operator, equations.moments
    ordinary, column = least_squares(equations), operator.x_basis.kept[0]
    if moments.vanishes(residual := equations.y - ordinary):
        return Pending.ready(EXACT_FIT)
    # Measured from least squares in these units, β is of order one whatever the data's scale.
    spread, x = moments.norm(residual), operator.x_basis.functions[:, 0]
    regression = Regression(equations, operator.z_basis, np.column_stack([residual / spread, x]))
    test = partial(AndersonRubin, regression.slopes, ordinary[column], spread * x[column])
    count = len(regression.slopes)

    def textbook(found: Variance) -> AndersonRubin | str:
        return found.too_few_clusters(count) or test(found.matrix, found.df(regression.df_resid))

    def sized(found: tuple[Variance, Support]) -> AndersonRubin | str:
        """The score test, or with few units Hotelling's test on the jackknife's covariance."""
        imposed, support = found
        if (clusters := min(imposed.clusters, default=math.inf)) <= count:
            return f"{clusters} clusters are too few for {count} instrument(s)"
        if count <= support.df < _PLENTY:
            jackknife = replace(regression, jackknife=True).with_leverage(covariance)
            variance, support = covariance.run(jackknife)
            if not (support.fault or support.saturated):
                df = support.df - count + 1
                return test(variance.matrix * support.df / df, df)
        return test(imposed.matrix)

    if covariance.conventional:
        return covariance.scaled(regression.score, regression.df_resid).then(textbook)
    return replace(regression, imposed=True).with_leverage(covariance).then(sized)


def _at(matrix: Array, b: float) -> Array:
    """The covariance of m₀ − b·m₁, from that of both."""
    count = len(matrix) // 2
    cross = matrix[:count, count:] + matrix[count:, :count]
    return matrix[:count, :count] - b * cross + b**2 * matrix[count:, count:]


def _accepted(slopes: Array, moment: Array) -> Intervals:
    """The b with m'Ω⁻¹m ≤ 1, where m = m₀ − b·m₁ and Ω is its covariance.

    On the boundary Ω − mm' is singular, so the ends are roots of a quadratic matrix polynomial,
    and none can be missed between the points of a grid.
    """
    count = len(slopes)

    def accepts(b: float) -> bool:
        mean = slopes @ (1, -b)
        return bool(np.sum(np.linalg.solve(np.linalg.cholesky(_at(moment, b)), mean) ** 2) <= 1)

    pencil = moment - np.outer(slopes.T, slopes.T)
    linear = pencil[:count, count:] + pencil[count:, :count]
    lower = np.linalg.solve(pencil[count:, count:], np.hstack([-pencil[:count, :count], linear]))
    roots = np.linalg.eigvals(np.vstack([np.eye(count, 2 * count, count), lower]))
    ends = [-math.inf, *np.sort(roots.real[roots.imag == 0]), math.inf]
    found: Intervals = []
    for low, high in itertools.pairwise(ends):
        if math.isinf(low):
            inside = 0 if math.isinf(high) else high - 1 - abs(high)
        else:
            inside = low + 1 + abs(low) if math.isinf(high) else (low + high) / 2
        if accepts(inside):
            found.append((found.pop()[0] if found and found[-1][1] == low else low, high))
    return found
