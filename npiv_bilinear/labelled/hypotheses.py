"""Tests of restrictions on the targets, as statsmodels' objects."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from statsmodels.stats.contrast import ContrastResults

from ..blocks import Array
from ..diagnostics.hypothesis import quadratic_form
from ..errors import IdentificationError
from ..inference.estimates import Estimates
from ..inference.intervals import Hull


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
    """A Wald test, which says that it is one."""

    def summary(self, *arguments: Any, **options: Any) -> str:
        return (
            f"{super().summary(*arguments, **options)}\n"
            "A Wald test: it does not allow for weak or many instruments, or for partial reach."
        )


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
