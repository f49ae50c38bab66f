"""The test that the endogenous columns could be treated as exogenous."""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space

from ..blocks import Array
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending, Products
from ..covariance.variance import Variance
from ..estimators.classical import least_squares
from ..linalg.equations import Equations
from ..tolerances import SINGULAR
from .hypothesis import EXACT_FIT, SINGULAR_MOMENTS, HypothesisTest, moment_variance, quadratic_form


def endogeneity(equations: Equations, covariance: Covariance) -> Pending[HypothesisTest]:
    """The C statistic: Hansen's J with the regressors among the instruments, less J without them.

    Both use the covariance of the larger set of moments at the least-squares residual, as ivreg2
    does, so the difference is never negative. Under homoskedasticity it is Durbin's statistic.
    """
    equations.require_columns("endogeneity")
    operator, moments = equations.operator, equations.moments
    sigma, instruments = operator.correlations, operator.z_basis.functions
    usable = np.flatnonzero((sigma > 0) & (sigma < 1 - SINGULAR))
    residual, df = equations.y - least_squares(equations), len(usable)
    if not df:
        reason = "the instruments predict the regressors exactly"
        return Pending.ready(HypothesisTest.undefined(0, reason))
    if moments.vanishes(residual):
        return Pending.ready(HypothesisTest.undefined(df, EXACT_FIT))
    # The first-stage residuals complete the instruments to an orthonormal basis of both sets.
    errors = operator.x_basis.functions[:, usable] - instruments[:, usable] * sigma[usable]
    basis = np.hstack([instruments, errors / np.sqrt(1 - sigma[usable] ** 2)])
    means = moments.inner(basis, residual)
    slopes = moments.inner(basis, operator.x_basis.functions)
    count = operator.z_basis.size

    def finish(variance: Variance) -> HypothesisTest:
        if variance.count.least <= len(means):
            return HypothesisTest.undefined(df, variance.count.too_few(f"{len(means)} moments"))
        matrix = variance.matrix
        larger = _hansen(means, slopes, matrix)
        difference = larger - _hansen(means[:count], slopes[:count], matrix[:count, :count])
        if np.isnan(difference):
            return HypothesisTest.undefined(df, SINGULAR_MOMENTS)
        return HypothesisTest.chi2(max(difference, 0), df)

    score = Products(moments, basis, residual[:, None])
    return moment_variance(score, equations, covariance).then(finish)


def _hansen(means: Array, slopes: Array, covariance: Array) -> float:
    """The least GMM objective: that of the mixes of moments which no coefficient moves."""
    unmoved = null_space(slopes.T)
    if not unmoved.size:
        return 0
    return quadratic_form(unmoved.T @ means, unmoved.T @ covariance @ unmoved)
