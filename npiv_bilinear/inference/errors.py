"""The covariance of a fit's estimates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..blocks import Array
from ..covariance.kinds import Covariance, Variance
from ..covariance.statistics import Pending, Products, Shape
from ..estimators.fit import Fit


@dataclass(frozen=True)
class Estimates:
    """Values with their covariance."""

    values: Array
    variance: Variance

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
    each = [covariance.variance(score, fit.equations.df_resid, shape) for score in scores]
    return Pending.all(each).then(lambda found: _median_rule(fit.estimates, values, found))


def textbook_score(fit: Fit) -> Products:
    """g·(y − h), which takes both equations to have solutions, and the targets as known."""
    residual = fit.equations.y - fit.function
    return Products(fit.equations.moments, fit.dual, residual[:, None])


def textbook_error(fit: Fit, covariance: Covariance, shape: Shape) -> Pending[Estimates]:
    variance = covariance.variance(textbook_score(fit), fit.equations.df_resid, shape)
    return variance.then(lambda found: Estimates(fit.estimates, found))


def _median_rule(median: Array, values: tuple[Array, ...], found: list[Variance]) -> Estimates:
    """Combine repeated splits. The variances are medians; the correlations come from the mean."""
    if len(found) == 1:
        return Estimates(median, found[0])
    gaps = np.array(values) - median
    widened = np.array([each.matrix for each in found]) + gaps[:, :, None] * gaps[:, None, :]
    variances = np.diagonal(widened, axis1=1, axis2=2)
    with np.errstate(invalid="ignore", divide="ignore"):
        scale = np.sqrt(np.median(variances, axis=0) / variances.mean(axis=0))
    matrix = widened.mean(axis=0) * np.outer(scale, scale)
    return Estimates(median, Variance(matrix, found[0].clusters))
