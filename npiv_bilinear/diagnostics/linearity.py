"""Does the sieve say more than linear IV?"""

from __future__ import annotations

from functools import partial

from scipy.linalg import null_space

from ..covariance.rule import Covariance
from ..covariance.statistics import Pending
from ..estimators.classical import two_stage
from ..estimators.debiased import Debiased
from ..estimators.filters import Truncation
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import TargetVectors
from .hypothesis import HypothesisTest


def linearity_test(
    equations: Equations, rank: int, covariance: Covariance
) -> Pending[HypothesisTest]:
    """A Wald test of the kept coordinates of h that no linear function can move.

    At least one direction beyond the linear model's is used. The errors are the exact ones, so
    the test does not need the primary equation to have a solution.
    """
    operator, linear = equations.operator, equations.first_stage
    rank = min(max(rank, linear.x_basis.size + 1), operator.rank)
    if (df := rank - linear.x_basis.size) < 1:
        reason = "the model identifies no more directions than the linear one has"
        return Pending.ready(HypothesisTest.undefined(0, reason))
    rest = equations.less(two_stage(linear, equations.outcome))
    if equations.moments.vanishes(rest.y):
        return Pending.ready(HypothesisTest.undefined(df, "the linear model fits exactly"))
    moved = operator.z_basis.coordinates(RightHandSide(function=linear.x_basis.functions))[:rank]
    contrasts = null_space(moved.T)[:, :df] * operator.correlations[:rank, None]
    targets = equations.moments.root.T @ (operator.x_basis.images[:, :rank] @ contrasts)
    fit = Debiased(Truncation(rank)).fit(rest, TargetVectors(targets))
    variance = covariance.variance(fit.influence, equations.df_resid)
    return variance.then(partial(HypothesisTest.of_mean, fit.estimates, needs_power=True))
