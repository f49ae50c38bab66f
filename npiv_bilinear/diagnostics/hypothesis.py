"""The result of a test, and the quadratic form behind most of them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..blocks import Array
from ..covariance.kinds import Homoskedastic
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending, Products
from ..covariance.variance import Variance
from ..linalg.equations import Equations
from ..tolerances import SAME_VALUE, SINGULAR

# Why a test may be undefined.
SINGULAR_MOMENTS = "the covariance of its moments is singular"
EXACT_FIT = "the model fits the outcome exactly"
TOO_MANY_LEVELS = "the instruments have too many levels"
JUST_IDENTIFIED = "the model is not overidentified"


@dataclass(frozen=True)
class HypothesisTest:
    """A test statistic with its distribution.

    Attributes
    ----------
    statistic : float
        NaN where the test is undefined.
    pvalue : float
        NaN in the same case.
    reason : str
        Why the test is undefined, if it is.
    df : int
        The degrees of freedom; for F, those of the numerator.
    df_denom : float or None
        The denominator's degrees of freedom for F; None for χ².
    family : str
        The name of a distribution that is neither.
    norm : float
        For a solvability test, the root mean square of the residual function.
    """

    statistic: float
    df: int
    pvalue: float
    df_denom: float | None = None
    norm: float = math.nan
    reason: str = ""
    family: str = "chi2"

    @classmethod
    def chi2(cls, statistic: float | Array, df: int, norm: float = math.nan) -> HypothesisTest:
        return cls(float(statistic), df, float(special.chdtrc(df, statistic)), norm=norm)

    @classmethod
    def f(cls, statistic: float | Array, df: int, df_denom: float) -> HypothesisTest:
        return cls(float(statistic), df, float(special.fdtrc(df, df_denom, statistic)), df_denom)

    @classmethod
    def hotelling(cls, wald: float, df: int, wishart_df: float) -> HypothesisTest:
        """A Wald statistic as an F, if its covariance has `wishart_df` degrees of freedom."""
        if (left := wishart_df - df + 1) < 1:
            return cls.undefined(df, f"too few rows or clusters carry the {df} instrument(s)")
        return cls.f(wald * left / wishart_df / df, df, left)

    @classmethod
    def undefined(cls, df: int, reason: str, norm: float = math.nan) -> HypothesisTest:
        return cls(math.nan, df, math.nan, norm=norm, reason=reason)

    @classmethod
    def of_mean(cls, mean: Array, variance: Variance, needs_power: bool) -> HypothesisTest:
        """The χ² test that some means are all zero.

        If it `needs_power`, it is undefined with so few clusters that it could hardly reject.
        """
        df, norm, units = len(mean), float(np.linalg.norm(mean)), variance.count
        if units.least <= df or (needs_power and not units.can_reject(df)):
            restrictions = "1 restriction" if df == 1 else f"{df} restrictions"
            return cls.undefined(df, units.too_few(restrictions), norm)
        statistic = quadratic_form(mean, variance.matrix)
        if np.isnan(statistic):
            return cls.undefined(df, SINGULAR_MOMENTS, norm)
        return cls.chi2(statistic, df, norm)

    @property
    def distribution(self) -> str:
        if self.reason:
            return "undefined"
        if self.df_denom is None:
            return f"{self.family}({self.df})"
        return f"F({self.df}, {round(self.df_denom, 1 if self.df_denom < 10 else 0):.10g})"

    def __str__(self) -> str:
        if self.reason:
            return f"undefined: {self.reason}"
        return f"{self.distribution} = {self.statistic:.2f}, {written_pvalue(self.pvalue)}"


def written_pvalue(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def moment_variance(
    score: Products, equations: Equations, covariance: Covariance
) -> Pending[Variance]:
    """The covariance of some moments as ivreg2's score tests take it, with no factor for k."""
    if isinstance(covariance.dependence, Homoskedastic):
        return covariance.dependence.meat_with_factor(
            score, equations.moments.nobs - equations.absorbed
        )
    return covariance.of_moments(equations, score, score.functions)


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
