"""The evidence against each equation having a solution."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..blocks import Array, Score
from ..covariance.kinds import Covariance, Variance
from ..covariance.statistics import MOST_ENTRIES, Pending, Products, Shape
from ..estimators.filters import Truncation
from ..estimators.fit import added, outcome_terms
from ..inference.secondary import secondary_score
from ..linalg.equations import Equations
from ..linalg.vectors import TargetVectors
from .hypothesis import EXACT_FIT, NONE_LEFT_OVER, UNLISTED, HypothesisTest


def _variance(
    covariance: Covariance, score: Score, functions: Array, shape: Shape
) -> Pending[Variance]:
    """It allows for absorbed effects if the fit's errors allow for leverage."""
    if covariance.leveraged:
        return covariance.of_moments(score, functions, shape)
    return covariance.plain(score, shape)


def primary_test(
    equations: Equations, rank: int, covariance: Covariance
) -> Pending[HypothesisTest]:
    """Is r⊥ = 0? Hansen's J in the linear case."""
    operator, outcome = equations.operator, equations.outcome
    if equations.unlisted:
        return Pending.ready(HypothesisTest.undefined(equations.instrument_count - rank, UNLISTED))
    beyond = operator.z_basis.functions[:, rank:]
    if not beyond.shape[1]:
        return Pending.ready(HypothesisTest.undefined(0, NONE_LEFT_OVER, 0.0))
    mean = operator.z_basis.coordinates(outcome)[rank:]
    h = operator.solve(outcome, Truncation(rank).shares(operator.correlations))
    score: Score = partial(added, outcome_terms(outcome.less(h), beyond))
    if equations.has_y:
        if equations.moments.vanishes(equations.y - h):
            return Pending.ready(HypothesisTest.undefined(len(mean), EXACT_FIT, 0.0))
        score = Products(equations.moments, beyond, (equations.y - h)[:, None])
    return _variance(covariance, score, beyond, "full").then(partial(HypothesisTest.of_mean, mean))


def secondary_tests(
    equations: Equations, rank: int, targets: TargetVectors, covariance: Covariance
) -> Pending[list[HypothesisTest]]:
    """Is a⊥ = 0, for each target?"""
    operator = equations.operator
    beyond = operator.x_basis.functions[:, rank:]
    if not beyond.shape[1]:
        reason = "the instruments reach every direction"
        return Pending.ready([HypothesisTest.undefined(0, reason, 0.0)] * len(targets))
    means = targets.means.T @ beyond
    if means.size > MOST_ENTRIES:
        reason = "there are too many targets to test at once; name fewer"
        norms = np.linalg.norm(means, axis=1)
        return Pending.ready([HypothesisTest.undefined(means.shape[1], reason, n) for n in norms])

    def finish(found: Variance) -> list[HypothesisTest]:
        # Where a⊥ is zero to rounding, so may its scores be, and their ratio means nothing.
        nonzero = equations.undetermined(targets.means, beyond)
        return [
            HypothesisTest.of_mean(mean, Variance(own, found.clusters))
            if tested
            else HypothesisTest.chi2(0, len(mean), 0.0)
            for mean, own, tested in zip(means, found.matrix, nonzero, strict=True)
        ]

    score = secondary_score(equations, rank, targets)
    return _variance(covariance, score, beyond, "blocks").then(finish)
