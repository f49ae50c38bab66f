"""The band of a curve: the smallest that holds Wald's, and those that allow for what it omits."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from ..blocks import Array, Block
from ..covariance.statistics import Factored, Pending
from ..estimation import Estimation
from ..estimators.completion import Completion, RegressionBaseline
from ..estimators.debiased import Debiased
from ..estimators.filters import Truncation
from ..estimators.fit import Estimator, Fit
from ..estimators.tuning import RankTest
from ..inference import allowance
from ..inference.default import infer
from ..inference.estimates import Estimates, estimates
from ..inference.intervals import Hull
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide, Space, whiten
from ..linalg.vectors import TargetVectors
from ..problem import Problem
from ..tolerances import CANCELLED, SAME_VALUE
from .profile import Profile

# The coarse model counts if its weakest direction is this strong, which is where AIC keeps one.
_LEAST_STRENGTH = 2.0
# Instruments are many when there are over this many for each column of the sieve.
_MANY = 3


def uniform_level(covariance: Array, alpha: float) -> float:
    """The level at which pointwise intervals, along ordered points, all hold at once.

    It is Hotelling's tube bound: 2Φ(−c) + (L/π)·exp(−c²/2) = α, where L is the length of the path
    that the standardised estimates trace on the sphere.
    """
    variances = np.diag(covariance)
    random = np.flatnonzero((variances > 0) & (variances < np.inf))
    errors = np.sqrt(variances[random])
    cosines = np.abs(covariance[random[1:], random[:-1]]) / errors[1:] / errors[:-1]
    length = np.arccos(np.where(cosines > 1 - SAME_VALUE, 1, cosines)).sum()

    def excess(c: float) -> float:
        return 2 * special.ndtr(-c) + length / np.pi * np.exp(-(c**2) / 2) - alpha

    return min(2 * special.ndtr(-optimize.brentq(excess, 0, 40)), alpha)


@dataclass(frozen=True)
class Part:
    """Intervals around one estimate of the curve, with `slack` added to their two ends."""

    estimates: Estimates
    intervals: Hull
    slack: Array | float = 0.0

    @classmethod
    def wald(cls, found: Estimates) -> Part:
        return cls(found, Hull(found.wald()))

    def pointwise(self, alpha: float) -> Array:
        return np.array(self.intervals.bounds(alpha)) + self.slack

    def uniform(self, alpha: float, points: slice) -> Array:
        level = uniform_level(self.estimates.variance.matrix[points, points], alpha)
        return self.pointwise(level)[:, points]


def regression_space(problem: Problem) -> Space:
    """The functions that the regression b is among. `problem` has them as its last layout."""
    moments, controls = problem.equations.moments, problem.equations.operator.controls
    return controls.plus(whiten(moments, problem.design.layouts[-1].endogenous, controls))


def miss(estimator: Estimator, equations: Equations, space: Space) -> Array:
    """β: the regression on `space`, less the estimator's own fit to that regression."""
    regression = space.project(equations.outcome)
    imagined = replace(equations, outcome=RightHandSide(function=regression))
    return regression - estimator.fit(imagined, TargetVectors(regression[:, None])).function


def slack(missed: Array, points: Profile, reference: Profile) -> Array:
    """From none of the miss β to all of it, and its typical size again on either side."""
    own, typical = points.means.T @ missed, reference.means.T @ missed
    typical = np.sqrt(np.mean(typical.reshape(-1, len(reference.axis.grid)) ** 2, axis=1))
    # The change from a point to itself is zero whatever h is.
    rounding = CANCELLED * np.abs(reference.means).max(axis=1, keepdims=True)
    typical = typical.repeat(len(points.axis.grid)) * np.any(abs(points.means) > rounding, axis=0)
    return np.array([np.minimum(own, 0) - typical, np.maximum(own, 0) + typical])


def _estimates(run: Estimation, fit: Fit, points: Profile) -> Pending[Estimates]:
    covariance, equations = run.covariance, fit.equations
    if not (covariance.textbook and points.from_outcome):
        return estimates(fit, covariance)

    # The textbook score has no term for the mean of y, which absorbed effects leave outside h.
    moments, own, residual = equations.moments, fit.textbook_score(), equations.y - fit.function
    levels = points.axis.levels

    def whole(block: Block) -> Array:
        return own(block) + levels[:, None] * block.shared(residual)

    # Only with one variance for all rows is that mean uncorrelated with the slopes.
    classical = covariance.homoskedastic()
    known = classical.run(classical.scaled(own, 1)).matrix
    known = known + np.outer(levels, levels) * moments.norm(residual) ** 2
    variance = covariance.variance(Factored(whole, known), equations.df_resid)
    return variance.then(lambda found: Estimates.of(fit, found, covariance))


def wald_part(
    run: Estimation, estimator: Estimator, equations: Equations, points: Profile
) -> Pending[Part]:
    return _estimates(run, estimator.fit(equations, points), points).then(Part.wald)


def _default_part(
    run: Estimation, equations: Equations, rank: int, points: Profile
) -> Pending[Part]:
    """The default intervals of a model that is taken as it stands, as a linear one is."""
    equations = replace(equations, linear_roles=equations.roles)
    taken = replace(
        run,
        problem=replace(run.problem, equations=equations),
        tuning=replace(run.tuning, rank=rank),
        fit=Debiased(Truncation(rank), run.debiased.solvable).fit(equations, points),
    )
    return infer(taken).then(lambda found: Part(found.estimates, found.intervals))


def first_stage_parts(run: Estimation, points: Profile) -> list[Pending[Part]]:
    """The allowance for many instruments, and for a line that they may not move at all."""
    equations, rank = run.equations, run.tuning.rank
    operator, line, parts = equations.operator, equations.first_stage, list[Pending[Part]]()
    if not (equations.has_y and equations.instrumented):
        return []
    if not equations.has_sieve or operator.z_basis.size > _MANY * operator.x_basis.size:
        parts.append(_default_part(run, equations, rank, points))
    if equations.has_sieve and RankTest(equations, run.covariance).noise[: line.rank].any():
        parts.append(_default_part(run, equations.through(line), line.rank, points))
    return parts


def unseen_parts(
    run: Estimation, own: Pending[Part], points: Profile, reference: Profile
) -> Pending[list[Part]]:
    """The fit's `own` part, and those for what the instruments cannot see.

    The problem of `run` has the coarse model as its first layout, and the regression as its last.
    """
    problem, rank = run.problem, run.tuning.rank
    equations, space = allowance.with_full_line(problem.equations), regression_space(problem)
    straight: Estimator = Completion(Debiased(Truncation(rank)))
    extra = slack(miss(straight, equations, space), points, reference)
    # A sieve that is kept whole, and holds the line, is its own completion.
    whole = run.tuning.filter == Truncation(equations.operator.x_basis.size)
    images = equations.operator.x_basis.images.T @ equations.linear.x_basis.images
    same = whole and np.sum(images**2) > (1 - SAME_VALUE) * equations.linear.x_basis.size
    parts = [own] if same else [own, wald_part(run, straight, equations, points)]
    completed = len(parts) - 1
    if rank <= equations.linear.x_basis.size:
        bent = RegressionBaseline(straight, space, allowance.bend_multiple(equations))
        parts.append(wald_part(run, bent, equations, points))
    few_directions = allowance.lacks(problem, rank)[0]
    if few_directions and (coarse := allowance.coarse_equations(problem, _LEAST_STRENGTH)):
        parts.append(wald_part(run, Debiased(Truncation(coarse.operator.rank)), coarse, points))
    return Pending.all(parts).then(lambda found: [*found, replace(found[completed], slack=extra)])
