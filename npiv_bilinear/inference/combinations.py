"""The default interval of a linear combination of the targets."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..blocks import Array
from ..covariance.statistics import Shape
from ..covariance.variance import Variance
from ..errors import UnavailableError
from ..estimation import Estimation
from .estimates import Estimates
from .infer import Inference, Request, infer
from .intervals import Hull, Interval, Ratio, WithMargin


def combine(
    run: Estimation, inference: Inference, matrix: Array, shape: Shape = "diagonal"
) -> Inference:
    """The inference for `matrix` times the targets: what each row would get as a target."""
    if run.covariance.dependence.source is None:
        if any(run.problem.targets[i].nonlinear for i in matrix.nonzero()[1].tolist()):
            raise UnavailableError(
                "A test of a nonlinear target needs the rows, which remove_data() has dropped. "
                "Ask for it before remove_data(), or read conf_int() and pvalues."
            )
        estimates = _combined(inference.estimates, matrix)
        return Inference(estimates, _without_rows(inference.intervals, estimates, matrix))
    return run.covariance.run(infer(run, Request.of_combinations(run, matrix), shape))


def _without_rows(hull: Hull, estimates: Estimates, matrix: Array) -> Hull:
    """Wald's interval, and each other one with its centre combined and its extra errors added.

    For a multiple of one target that is exact. Otherwise it errs on the wide side.
    """
    used = matrix != 0

    def least(values: Array | float) -> Array:
        return np.where(used, values, np.inf).min(axis=1)

    def total(values: Array) -> Array:
        return np.sum(np.abs(matrix) * np.where(used, values, 0), axis=1)

    def other(interval: Interval) -> Interval:
        with np.errstate(invalid="ignore"):
            errors = estimates.errors + total(interval.errors - hull.wald.errors)
        mixed = replace(
            interval, centre=matrix @ interval.centre, errors=errors, df=least(interval.df)
        )
        if isinstance(mixed, WithMargin):
            return replace(mixed, margin=total(mixed.margin))
        if not isinstance(mixed, Ratio):
            return mixed
        with np.errstate(invalid="ignore"):
            along = np.where(used, matrix * interval.errors * mixed.correlation, 0).sum(axis=1)
            correlation = np.clip(along / errors, -1, 1)
        return replace(mixed, relevance=least(mixed.relevance), correlation=correlation)

    others = [other(interval) for interval in hull.others]
    relevance, weakest, df = map(least, (hull.relevance, hull.weakest, hull.first_stage_df))
    return Hull(estimates.wald(), others, relevance, weakest, df)


def _combined(estimates: Estimates, matrix: Array) -> Estimates:
    """`matrix` times the estimates, each with the least degrees of freedom among its targets."""
    used, covariance = matrix != 0, estimates.variance.matrix
    finite = np.isfinite(np.diag(covariance))
    variance = matrix[:, finite] @ covariance[np.ix_(finite, finite)] @ matrix[:, finite].T
    lost = np.flatnonzero(used[:, ~finite].any(axis=1))
    variance[lost, lost] = np.inf
    df = np.where(used, estimates.df, np.inf).min(axis=1)
    return Estimates(matrix @ estimates.values, Variance(variance, estimates.variance.count), df)
