"""The covariance of a fit's estimates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..blocks import Array, Indices
from ..covariance.kinds import Covariance, Variance
from ..covariance.leverage import leveraged_variance
from ..covariance.statistics import Pending, Shape
from ..estimators.fit import Fit
from .intervals import Interval


@dataclass(frozen=True)
class Estimates:
    """Values with their covariance, and the degrees of freedom of each; infinite for the normal."""

    values: Array
    variance: Variance
    df: Array

    @classmethod
    def of(cls, fit: Fit, variance: Variance, covariance: Covariance) -> Estimates:
        return cls(fit.estimates, variance, covariance.df(variance, fit.equations.df_resid))

    def __getitem__(self, which: Indices) -> Estimates:
        return Estimates(
            self.values[which], Variance(self.variance.diagonal[which]), self.df[which]
        )

    def wald(self, cause: str = "") -> Interval:
        return Interval(self.values, self.errors, self.df, cause=cause)

    @property
    def errors(self) -> Array:
        return self.variance.errors


def estimates(fit: Fit, covariance: Covariance, shape: Shape = "full") -> Pending[Estimates]:
    """A fit's estimates, with the error that `covariance` reports."""
    measure = textbook_error if covariance.textbook else influence_error
    return measure(fit, covariance, shape)


def influence_error(fit: Fit, covariance: Covariance, shape: Shape) -> Pending[Estimates]:
    """The error from the fit's own influence values."""
    values, scores = zip(*fit.repeats(), strict=True)
    equations = fit.equations
    if covariance.leveraged:
        hat = covariance.hat(equations, fit.instruments)
        each = [leveraged_variance(score, fit.dual, hat, shape) for score in scores]
    else:
        each = [covariance.variance(score, equations.df_resid, shape) for score in scores]
    combined = Pending.all(each).then(partial(_median_rule, np.array(values) - fit.estimates))
    return combined.then(lambda variance: Estimates.of(fit, variance, covariance))


def textbook_error(fit: Fit, covariance: Covariance, shape: Shape) -> Pending[Estimates]:
    variance = covariance.variance(fit.textbook_score(), fit.equations.df_resid, shape)
    return variance.then(lambda found: Estimates.of(fit, found, covariance))


def _median_rule(gaps: Array, found: list[Variance]) -> Variance:
    """Combine repeated splits, whose estimates lie `gaps` from their median.

    The variances are medians, and the correlations come from the mean.
    """
    if len(found) == 1:
        return found[0]
    variances = np.array([each.diagonal for each in found]) + gaps**2
    matrix = median = np.median(variances, axis=0)
    if found[0].matrix.ndim == 2:
        matrix = np.mean([each.matrix for each in found], axis=0) + gaps.T @ gaps / len(gaps)
        with np.errstate(invalid="ignore", divide="ignore"):
            scale = np.sqrt(median / variances.mean(axis=0))
        matrix *= np.outer(scale, scale)
        np.fill_diagonal(matrix, median)
    return replace(found[0], matrix=matrix)
