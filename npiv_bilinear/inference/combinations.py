"""The default interval of a linear combination of the targets."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..blocks import Array
from ..covariance.kinds import Variance
from ..estimation import Estimation
from .default import Inference, infer
from .estimates import Estimates
from .intervals import Hull, Interval, Ratio


def combine(run: Estimation, inference: Inference, matrix: Array) -> Hull:
    """The intervals of `matrix` times the targets: those that each would get as a target."""
    if run.covariance.source is None:
        return _without_rows(inference, matrix)
    return run.covariance.run(infer(run, matrix)).intervals


def _without_rows(inference: Inference, matrix: Array) -> Hull:
    """Wald's interval, and each other one with its centre combined and its extra errors added.

    For a multiple of one target that is exact. Otherwise it errs on the wide side.
    """
    hull, used = inference.intervals, matrix != 0
    found = combined(inference.estimates, matrix)

    def least(values: Array | float) -> Array:
        return np.where(used, values, np.inf).min(axis=1)

    def total(values: Array) -> Array:
        return np.sum(np.abs(matrix) * np.where(used, values, 0), axis=1)

    def other(interval: Interval) -> Interval:
        with np.errstate(invalid="ignore"):
            errors = found.errors + total(interval.errors - hull.wald.errors)
        mixed = replace(
            interval, centre=matrix @ interval.centre, errors=errors, df=least(interval.df)
        )
        if not isinstance(mixed, Ratio):
            return mixed
        with np.errstate(invalid="ignore"):
            along = np.where(used, matrix * interval.errors * mixed.correlation, 0).sum(axis=1)
            correlation = np.clip(along / errors, -1, 1)
        return replace(mixed, relevance=least(mixed.relevance), correlation=correlation)

    return Hull(found.wald(), [other(interval) for interval in hull.others], least(hull.relevance))


def combined(found: Estimates, matrix: Array) -> Estimates:
    """`matrix` times the estimates, each with the least degrees of freedom among its targets."""
    used, covariance = matrix != 0, found.variance.matrix
    finite = np.isfinite(np.diag(covariance))
    variance = matrix[:, finite] @ covariance[np.ix_(finite, finite)] @ matrix[:, finite].T
    lost = np.flatnonzero(used[:, ~finite].any(axis=1))
    variance[lost, lost] = np.inf
    df = np.where(used, found.df, np.inf).min(axis=1)
    return Estimates(matrix @ found.values, Variance(variance), df)
