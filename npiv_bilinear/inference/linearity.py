"""Does the sieve say more than linear IV?"""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space

from ..estimation.estimators import Spectral
from ..estimation.filters import Filter
from ..estimation.system import System
from ..linalg.spaces import RightHandSide
from .covariance import Covariance, Pending
from .hypothesis import SINGULAR, HypothesisTest, quadratic_form, too_few_clusters
from .sums import Meat, Request


def linearity_test(system: System, covariance: Covariance, rank: int) -> Pending[HypothesisTest]:
    """A Wald test of the kept coordinates of h that no linear function can move.

    At least one direction beyond the linear model's is used. The errors are the exact ones, so
    the test does not need the primary equation to have a solution.
    """
    operator, linear = system.operator, system.first_stage
    rank = min(max(rank, linear.right.size + 1), operator.rank)
    if (df := rank - linear.right.size) < 1:
        reason = "the model identifies no more directions than the linear one has"
        return Pending.ready(HypothesisTest.undefined(0, reason))
    outcome = system.outcome.less(Spectral.unfiltered(linear, system.outcome).fitted)
    assert outcome.function is not None
    if system.moments.vanishes(outcome.function):
        return Pending.ready(HypothesisTest.undefined(df, "the linear model fits exactly"))
    estimator = Spectral(operator, Filter(rank), outcome)
    moved = operator.left.coordinates(RightHandSide(function=linear.right.functions))[:rank]
    contrasts = null_space(moved.T)[:, :df] / estimator.gains[:rank, None]
    targets = operator.right.root.T @ (operator.right.images[:, :rank] @ contrasts)
    values, nobs = targets.T @ estimator.fitted, system.moments.nobs

    def finish(meats: list[Meat]) -> HypothesisTest:
        statistic = nobs * quadratic_form(
            values, covariance.moment(meats[0], nobs, system.df_resid)
        )
        if reason := too_few_clusters(meats[0], df) or SINGULAR * bool(np.isnan(statistic)):
            return HypothesisTest.undefined(df, reason)
        return HypothesisTest.chi2(statistic, df)

    return Pending([Request(estimator.correction(targets))], finish)
