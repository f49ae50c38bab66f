"""The evidence against each equation having a solution."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..blocks import Score
from ..covariance.rule import Covariance
from ..covariance.statistics import MOST_ENTRIES, Pending, Products
from ..covariance.variance import Variance
from ..estimators.filters import Truncation
from ..estimators.fit import added, outcome_terms
from ..inference.secondary import secondary_score
from ..linalg.equations import Equations
from ..linalg.vectors import TargetVectors
from .hypothesis import EXACT_FIT, JUST_IDENTIFIED, TOO_MANY_LEVELS, HypothesisTest


def primary_test(
    equations: Equations, rank: int, covariance: Covariance
) -> Pending[HypothesisTest]:
    """Is r⊥ = 0? Hansen's J in the linear case."""
    operator, outcome = equations.operator, equations.outcome
    if equations.projected:
        return Pending.ready(
            HypothesisTest.undefined(equations.instrument_count - rank, TOO_MANY_LEVELS)
        )
    beyond = operator.z_basis.functions[:, rank:]
    if not beyond.shape[1]:
        return Pending.ready(HypothesisTest.undefined(0, JUST_IDENTIFIED, 0.0))
    mean = operator.z_basis.coordinates(outcome)[rank:]
    h = operator.solve(outcome, Truncation(rank).shares(operator.correlations))
    score: Score = partial(added, outcome_terms(outcome.less(h), beyond))
    if equations.has_y:
        if equations.moments.vanishes(equations.y - h):
            return Pending.ready(HypothesisTest.undefined(len(mean), EXACT_FIT, 0.0))
        score = Products(equations.moments, beyond, (equations.y - h)[:, None])
    test = partial(HypothesisTest.of_mean, mean, needs_power=covariance.rule.interval != "textbook")
    return covariance.of_moments(equations, score, beyond).then(test)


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

    def finish(variance: Variance) -> list[HypothesisTest]:
        # Where a⊥ is zero to rounding, so may its scores be, and their ratio means nothing.
        nonzero = equations.undetermined(targets.means, beyond)
        return [
            HypothesisTest.of_mean(mean, Variance(own, variance.count), needs_power=True)
            if tested
            else HypothesisTest.chi2(0, len(mean), 0.0)
            for mean, own, tested in zip(means, variance.matrix, nonzero, strict=True)
        ]

    score = secondary_score(equations, rank, targets)
    return covariance.of_moments(equations, score, beyond, "blocks").then(finish)
