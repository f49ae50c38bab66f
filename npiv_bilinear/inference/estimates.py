"""A fit's estimates, with their covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..blocks import Array, Indices
from ..covariance.bound import VarianceBound, quadratic_forms, variance_bound
from ..covariance.rule import Covariance, ErrorRule
from ..covariance.shift_share import ShiftShare
from ..covariance.statistics import Pending, Shape
from ..covariance.variance import Variance
from ..estimators.fit import Fit
from .intervals import Interval


@dataclass(frozen=True)
class Estimates:
    """Values with their covariance, and the degrees of freedom of each; infinite for the normal."""

    values: Array
    variance: Variance
    df: Array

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
    equations, rule = fit.equations, covariance.rule
    values, scores = zip(*fit.repeats(), strict=True)
    if isinstance(covariance.dependence, ShiftShare):
        # With one instrument the two scores agree, and only this one keeps its residual apart.
        scores = (fit.textbook_score(),)
    if rule.score == "textbook":
        each = [covariance.variance(fit.textbook_score(), equations.df_resid, shape)]
    elif rule.allows_for_leverage:
        hat = covariance.hat(equations, fit.instruments)
        each = [
            covariance.dependence.leveraged_variance(s, fit.whole_dual, hat, shape, fit.averaging)
            for s in scores
        ]
    else:
        each = [covariance.variance(score, equations.df_resid, shape) for score in scores]
    combined = Pending.all(each).then(partial(_median_rule, np.array(values) - fit.estimates))

    def finish(variance: Variance) -> Estimates:
        if (df := variance.effective_df) is not None:
            df = covariance.dependence.refined_df(df, fit.whole_dual)
        variance = replace(variance, effective_df=df)
        return Estimates(fit.estimates, variance, rule.df(variance, equations.df_resid))

    return combined.then(finish)


@dataclass(frozen=True)
class Combinable:
    """Estimates from which those of any combination follow, with no further pass over the rows."""

    values: Array
    variance: Variance | VarianceBound
    rule: ErrorRule
    df_resid: int

    def of(self, combinations: Array) -> Estimates:
        if isinstance(self.variance, VarianceBound):
            variance = self.variance.of(combinations)
        else:
            diagonal = quadratic_forms(self.variance.matrix, combinations)
            variance = replace(self.variance, matrix=diagonal)
        return Estimates(
            combinations @ self.values, variance, self.rule.df(variance, self.df_resid)
        )


def combinable(fit: Fit, covariance: Covariance) -> Pending[Combinable]:
    """`estimates` of a whole-sample fit, with one bound on the leverage of every combination."""
    equations, rule = fit.equations, covariance.rule
    variance: Pending[Variance] | Pending[VarianceBound]
    if rule.allows_for_leverage:
        hat = covariance.hat(equations, fit.instruments)
        variance = variance_bound(fit.influence, fit.dual, hat)
    else:
        variance = estimates(fit, covariance).then(lambda plain: plain.variance)
    return variance.then(lambda v: Combinable(fit.estimates, v, rule, equations.df_resid))


def _median_rule(gaps: Array, splits: list[Variance]) -> Variance:
    """Combine repeated splits, whose estimates lie `gaps` from their median.

    The variances are medians, and the correlations come from the mean.
    """
    if len(splits) == 1:
        return splits[0]
    variances = np.array([each.diagonal for each in splits]) + gaps**2
    matrix = median = np.median(variances, axis=0)
    if splits[0].matrix.ndim == 2:
        matrix = np.mean([each.matrix for each in splits], axis=0) + gaps.T @ gaps / len(gaps)
        with np.errstate(invalid="ignore", divide="ignore"):
            scale = np.sqrt(median / variances.mean(axis=0))
        matrix *= np.outer(scale, scale)
        np.fill_diagonal(matrix, median)
    return replace(splits[0], matrix=matrix)
