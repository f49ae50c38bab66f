"""The default interval: the smallest that holds Wald's, and those that allow for what it omits."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..blocks import Array
from ..covariance.kinds import Variance
from ..covariance.statistics import Pending
from ..errors import LimitError
from ..estimation import Estimation
from ..estimators.classical import two_stage
from ..estimators.completion import Completion, RegressionBaseline
from ..estimators.debiased import Debiased
from ..estimators.filters import Truncation
from ..linalg.vectors import Combinations, Functionals
from ..tolerances import CANCELLED
from . import allowance
from .estimates import Estimates, estimates
from .intervals import Hull, Interval, Ratio
from .jive import LeaveOut, leave_out

MANY = "the bias from many instruments"
ESTIMATED = "the bias from an estimated first stage"
DISAGREE = "instruments that are many, or that disagree"
WEAK = "the noise in a weak first stage"
UNSEEN = "the part of the curve that the instruments or the sieve do not reach"


@dataclass(frozen=True)
class Inference:
    """Estimates with their default intervals.

    Attributes
    ----------
    bias_corrected : Estimates or None
        The leave-out estimates, where instruments are left over.
    bend_is_assumed : bool
        Whether the allowance for a bend has no evidence from the instruments behind it.
    """

    estimates: Estimates
    intervals: Hull
    bias_corrected: Estimates | None = None
    bend_is_assumed: bool = False


def infer(run: Estimation, matrix: Array | None = None) -> Pending[Inference]:
    """The inference for the targets of `run`, or for `matrix` times them."""
    equations, covariance, rank = run.equations, run.covariance, run.tuning.rank
    fit = run.fit if matrix is None else run.fit.mixed(matrix)
    own = estimates(fit, covariance)
    if covariance.conventional or not (equations.has_y and equations.instrumented):
        return own.then(lambda found: Inference(found, Hull(found.wald())))
    if run.classical:
        return Pending.all([own, infer(run.by_two_stage(), matrix)]).then(_beside_two_stage)
    unseen: Pending[list[Estimates]] = Pending.ready([])
    if allowance.is_cut(run.problem, rank) and run.debiased.solvable != "secondary":
        unseen = _out_of_reach(run, matrix)
        equations = equations.less(two_stage(equations.first_stage, equations.outcome))

    def finish(parts: list) -> Inference:
        found, left_out, rivals = parts
        straight = rivals[0] if rivals else found
        spare = equations.operator.z_basis.size > rank
        cause = MANY if spare else UNSEEN if rivals else ESTIMATED
        others = [
            _corrected(straight, left_out).wald(cause),
            *(rival.wald(UNSEEN) for rival in rivals),
        ]
        assumed = len(rivals) == 2 and equations.operator.rank <= equations.linear.x_basis.size
        relevance = left_out.relevance
        if equations.has_sieve:
            # A weak bend is no missing first stage, and the leave-out's error grows with it anyway.
            relevance = np.where(relevance > 0, np.inf, 0)
        else:
            others.append(_as_ratio(others[0], left_out))
        corrected = _corrected(found, left_out) if spare else None
        return Inference(found, Hull(found.wald(), others, relevance), corrected, assumed)

    left_out = leave_out(equations, rank, fit.targets.means, covariance, run.problem.judges)
    return Pending.all([own, left_out, unseen]).then(finish)


def _beside_two_stage(parts: list) -> Inference:
    """LIML, GMM and UJIVE also hold the leave-out interval, and need a first stage as 2SLS does."""
    found, two_stage = parts
    corrected, hull = two_stage.bias_corrected, two_stage.intervals
    others = [replace(i, cause=DISAGREE) if i.cause == MANY else i for i in hull.others]
    return Inference(found, Hull(found.wald(), others, hull.relevance), corrected)


def _corrected(found: Estimates, left_out: LeaveOut) -> Estimates:
    variance = np.maximum(found.variance.diagonal + left_out.added_variance, 0)
    return replace(found, values=found.values + left_out.shift, variance=Variance(variance))


def _as_ratio(wald: Interval, left_out: LeaveOut) -> Ratio:
    """A control's coefficient feels the first stage's noise only through its share."""
    relevance = left_out.relevance / np.maximum(left_out.share, CANCELLED)
    correlation = left_out.correlation * np.sqrt(left_out.share)
    return Ratio(
        wald.centre, wald.errors, wald.df, WEAK, relevance=relevance, correlation=correlation
    )


def _out_of_reach(run: Estimation, matrix: Array | None) -> Pending[list[Estimates]]:
    """The estimates with no bend out of reach, with the regression's, and by the coarse model."""
    problem, rank = run.problem, run.tuning.rank
    few_directions, few_columns = allowance.lacks(problem, rank)
    if (few_directions or few_columns) and problem.with_coarse:
        with suppress(LimitError):
            problem = problem.with_coarse(few_columns)
    extended = problem is not run.problem
    targets: Functionals = (
        problem.vectors if matrix is None else Combinations(matrix, problem.vectors)
    )
    equations, straight = (
        allowance.with_full_line(problem.equations),
        Completion(Debiased(Truncation(rank))),
    )
    space = allowance.regression_space(problem, extended and few_columns)
    bent = RegressionBaseline(straight, space, allowance.bend_multiple(equations))
    fits = [straight.fit(equations, targets), bent.fit(equations, targets)]
    if extended and few_directions and (coarse := allowance.coarse_equations(problem)):
        fits.append(Debiased(Truncation(coarse.operator.rank)).fit(coarse, targets))
    covariance = replace(run.covariance, source=problem.rows())
    pending = Pending.all([estimates(fit, covariance, "diagonal") for fit in fits])
    # With further columns the rows are another source, which takes a pass of its own.
    return Pending.ready(covariance.run(pending)) if extended else pending
