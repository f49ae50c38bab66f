"""The result of a test, and the quadratic form behind most of them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..blocks import Array
from .sums import Meat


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


SINGULAR = "the covariance of its moments is singular"


def quadratic_form(vector: Array, covariance: Array, skip_zeros: bool = False) -> float:
    """v'S⁻¹v for entries on one scale; NaN unless S is positive definite.

    With `skip_zeros`, directions in which both v and S vanish are left out.
    """
    values, vectors = np.linalg.eigh(covariance)
    squares, floor = (vectors.T @ vector) ** 2, 1e-12 * abs(values[-1])
    used = ~(skip_zeros & (np.abs(values) < floor) & (squares <= 1e-16 * squares.max()))
    if not np.all(values[used] > floor):
        return math.nan
    return float(np.sum(squares[used] / values[used]))


def too_few_clusters(meat: Meat, df: int) -> str:
    """Why a χ² test is not to be trusted, if the clusters are under twice its critical value."""
    if meat.clusters and min(meat.clusters) < 2 * special.chdtri(df, 0.05):
        return f"{min(meat.clusters)} clusters are too few for {df} restriction{'s' * (df > 1)}"
    return ""
