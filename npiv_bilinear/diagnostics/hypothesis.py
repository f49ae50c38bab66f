"""The result of a test, and the quadratic form behind most of them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..blocks import Array
from ..covariance.kinds import Variance
from ..tolerances import SAME_VALUE, SINGULAR

# Why a test may be undefined.
SINGULAR_MOMENTS = "the covariance of its moments is singular"
EXACT_FIT = "the model fits the outcome exactly"
NONE_LEFT_OVER = "no instrument is left over to test with"


@dataclass(frozen=True)
class HypothesisTest:
    """A test statistic with its distribution.

    Attributes
    ----------
    statistic, pvalue : float
        NaN where the test is undefined; `reason` then says why.
    df : int
        The degrees of freedom; for F, those of the numerator.
    df_denom : int or None
        The denominator's degrees of freedom for F; None for χ².
    norm : float
        For a solvability test, the root mean square of the residual function.
    """

    statistic: float
    df: int
    pvalue: float
    df_denom: int | None = None
    norm: float = math.nan
    reason: str = ""

    @classmethod
    def chi2(cls, statistic: float | Array, df: int, norm: float = math.nan) -> HypothesisTest:
        return cls(float(statistic), df, float(special.chdtrc(df, statistic)), norm=norm)

    @classmethod
    def f(cls, statistic: float | Array, df: int, df_denom: int) -> HypothesisTest:
        return cls(float(statistic), df, float(special.fdtrc(df, df_denom, statistic)), df_denom)

    @classmethod
    def undefined(cls, df: int, reason: str, norm: float = math.nan) -> HypothesisTest:
        return cls(math.nan, df, math.nan, norm=norm, reason=reason)

    @classmethod
    def of_mean(cls, mean: Array, variance: Variance) -> HypothesisTest:
        """The χ² test that some means are all zero."""
        df, norm = len(mean), float(np.linalg.norm(mean))
        if reason := variance.too_few_clusters(df):
            return cls.undefined(df, reason, norm)
        statistic = quadratic_form(mean, variance.matrix)
        if np.isnan(statistic):
            return cls.undefined(df, SINGULAR_MOMENTS, norm)
        return cls.chi2(statistic, df, norm)

    @property
    def distribution(self) -> str:
        if self.reason:
            return "undefined"
        return f"chi2({self.df})" if self.df_denom is None else f"F({self.df}, {self.df_denom})"

    def __str__(self) -> str:
        if self.reason:
            return f"undefined: {self.reason}"
        pvalue = "p < 0.001" if self.pvalue < 0.001 else f"p = {self.pvalue:.3f}"
        return f"{self.distribution} = {self.statistic:.2f}, {pvalue}"


def quadratic_form(vector: Array, covariance: Array, skip_zeros: bool = False) -> float:
    """v'S⁻¹v for entries on one scale; NaN unless S is positive definite.

    With `skip_zeros`, directions in which both v and S vanish are left out.
    """
    values, vectors = np.linalg.eigh(covariance)
    squares, floor = (vectors.T @ vector) ** 2, SINGULAR * abs(values[-1])
    used = ~(skip_zeros & (np.abs(values) < floor) & (squares <= SAME_VALUE**2 * squares.max()))
    if not np.all(values[used] > floor):
        return math.nan
    return float(np.sum(squares[used] / values[used]))
