"""Tests of restrictions on the targets, as statsmodels' objects."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.stats.contrast import ContrastResults

from ..blocks import Array
from ..diagnostics.hypothesis import HypothesisTest, quadratic_form
from ..errors import IdentificationError
from ..inference.estimates import Estimates
from ..inference.intervals import Hull, ratio_with

# Student's quantiles are reliable down to this p-value.
_TINY = 1e-100


class CombinationTest(ContrastResults):
    """A t test for each restriction, whose p-values and intervals are the default ones."""

    def __init__(self, intervals: Hull, constants: Array) -> None:
        wald, self._intervals = intervals.wald, intervals
        common = {"effect": wald.centre, "sd": wald.errors, "df_denom": np.min(wald.df)}
        if np.isfinite(wald.df).all():
            super().__init__(t=wald.ratios(constants), **common)
        else:
            super().__init__(statistic=wald.ratios(constants), distribution="norm", **common)
        self.pvalue = intervals.pvalues(constants).squeeze()

    def conf_int(self, alpha: float = 0.05) -> Array:
        return np.column_stack(self._intervals.bounds(alpha))


class JointTest(ContrastResults):
    """A Wald test, which says where its p-value comes from."""

    note = "A Wald test: it does not allow for weak or many instruments, or for partial reach."

    def summary(self, *arguments: Any, **options: Any) -> str:
        return f"{super().summary(*arguments, **options)}\n{self.note}"

    def allow_for(self, worst: Hull, constant: Array, count: int, df: float) -> None:
        """Take the p-value from the default interval of the `worst_combination` of restrictions.

        The t-ratio with that interval's p-value is squared, and referred to Hotelling's T².
        """
        pvalue = replace(worst, relevance=np.inf, weakest=np.inf).pvalues(constant).item()
        ratio = ratio_with(worst.wald.df, max(pvalue, _TINY)).item()
        test = HypothesisTest.chi2(ratio**2, count)
        if df < np.inf:
            test = HypothesisTest.hotelling(ratio**2, count, df)
        if test.reason:
            raise IdentificationError(
                f"Too few rows or clusters carry these {count} restrictions for a joint test that "
                "keeps its size. Test fewer, or each with t_test()."
            )
        self.pvalue = np.maximum(test.pvalue, worst.first_stage_pvalues.item())
        self.note = (
            "A Wald statistic. The p-value allows for few degrees of freedom, and for what widens "
            "the default intervals."
        )


def worst_combination(tested: Estimates, constants: Array) -> Array:
    """The one combination of the restrictions whose squared t-ratio is the Wald statistic."""
    correlations = tested.variance.matrix / np.outer(tested.errors, tested.errors)
    ratios = tested.wald().ratios(constants)
    weights = np.linalg.solve(correlations, ratios if ratios.any() else np.ones(len(ratios)))
    return (weights / np.abs(weights).max() / tested.errors)[None]


def wald_test(tested: Estimates, constants: Array, df: int, use_f: bool, scalar: bool) -> JointTest:
    count = len(constants)
    statistic: Any = math.nan
    if np.all((tested.errors > 0) & (tested.errors < np.inf)):
        correlations = tested.variance.matrix / np.outer(tested.errors, tested.errors)
        statistic = quadratic_form(tested.wald().ratios(constants), correlations)
    if math.isnan(statistic):
        raise IdentificationError(
            "The covariance of these restrictions is singular: one repeats the others, has no "
            "finite error, or they outnumber the clusters. Test fewer."
        )
    statistic = statistic if scalar else np.array([[statistic]])
    if use_f:
        return JointTest(F=statistic / count, df_denom=min(df, tested.df.min()), df_num=count)
    return JointTest(statistic=statistic, df_denom=count, distribution="chi2", dist_args=(count,))
