"""The strength of the instruments."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..blocks import Array, Mask
from ..covariance.kinds import Covariance, Variance
from ..covariance.statistics import Pending, Products
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..tolerances import SINGULAR
from .hypothesis import SINGULAR_MOMENTS, HypothesisTest, quadratic_form

# Staiger and Stock's rule of thumb.
WEAK = 10.0
_TOO_FEW = "there are too few instruments"
_EXACT = "the instruments predict it exactly"


@dataclass(frozen=True)
class FirstStage:
    """The regression of one function of X on the instruments, beyond the controls.

    Attributes
    ----------
    test : HypothesisTest
        The Wald statistic for the instruments, with the small-sample factor, as an F.
    effective_f : float
        Of Montiel Olea and Pflueger, with that factor only where the fit's covariance has it.
    effective_df : float
        Its degrees of freedom, for a bias of 10% of the worst case.
    """

    partial_r2: float
    test: HypothesisTest
    effective_f: float = math.nan
    effective_df: float = math.nan


@dataclass(frozen=True)
class Strength:
    """`columns` and `conditional` (Sanderson-Windmeijer) follow the linear model's columns."""

    columns: list[FirstStage]
    conditional: list[HypothesisTest]
    kleibergen_paap: HypothesisTest

    @property
    def least(self) -> float:
        """The effective F, or with several endogenous columns the least conditional F."""
        if len(self.columns) == 1:
            return self.columns[0].effective_f
        found = [test.statistic for test in self.conditional if not test.reason]
        return min(found, default=math.nan)

    @property
    def critical(self) -> float:
        df = self.columns[0].effective_df
        return special.chndtrix(0.95, df, 10 * df) / df if len(self.columns) == 1 else WEAK

    @property
    def unjudged(self) -> str:
        reason = self.conditional[0].reason
        return reason if math.isnan(self.least) and reason not in (_EXACT, _TOO_FEW) else ""


def net_columns(equations: Equations) -> Array:
    """The linear model's endogenous columns net of the controls, as functions."""
    stage = equations.first_stage
    return stage.x_basis.project(
        RightHandSide(function=equations.moments.column(stage.x_basis.kept))
    )


def copied(equations: Equations) -> Mask:
    """Whether the instruments predict each of the linear model's endogenous columns exactly."""
    columns, moments = net_columns(equations), equations.moments
    left = columns - equations.first_stage.z_basis.project(RightHandSide(function=columns))
    return moments.norm(left) ** 2 < SINGULAR * moments.norm(columns) ** 2


def first_stage(
    equations: Equations, covariance: Covariance, function: Array, df: int, skip: int = 0
) -> Pending[FirstStage]:
    """Test all but the first `skip` canonical instruments in the regression of `function`."""
    moments, z_basis = equations.moments, equations.first_stage.z_basis
    slopes = z_basis.coordinates(RightHandSide(function=function))
    residual = function - z_basis.functions @ slopes
    explained = float(slopes @ slopes / moments.norm(function) ** 2)
    tested, free = slopes[skip:], equations.free_rows - z_basis.size
    if explained > 1 - SINGULAR or df < 1:
        reason = _EXACT if df > 0 else _TOO_FEW
        return Pending.ready(FirstStage(min(explained, 1), HypothesisTest.undefined(df, reason)))

    def finish(scaled: Variance) -> FirstStage:
        own = scaled.matrix if covariance.corrected else scaled.matrix / scaled.factor
        clusters = min(scaled.clusters, default=math.inf)
        # Given x:a, what is left of x is exactly zero where a is 1, and so are its moments there.
        wald = quadratic_form(tested, scaled.matrix, skip_zeros=True)
        if clusters < len(tested) + 2:
            reason = f"{clusters} clusters are too few for {len(tested)} instrument(s)"
            test = HypothesisTest.undefined(df, reason)
        elif np.isnan(wald):
            test = HypothesisTest.undefined(df, SINGULAR_MOMENTS)
        else:
            test = HypothesisTest.f(wald / df, df, min(free, scaled.df(free)))
        if clusters < 3 or not (trace := np.trace(own)) > 0:
            return FirstStage(explained, test)
        spread = np.sum(own**2) + 20 * trace * np.linalg.eigvalsh(own)[-1]
        return FirstStage(explained, test, tested @ tested / trace, 21 * trace**2 / spread)

    products = Products(moments, z_basis.functions[:, skip:], residual[:, None])
    return covariance.scaled(products, free).then(finish)


def strength(equations: Equations, covariance: Covariance) -> Pending[Strength]:
    stage, columns = equations.first_stage, net_columns(equations)
    count, instruments = stage.x_basis.size, stage.z_basis.size
    own = [first_stage(equations, covariance, column, instruments) for column in columns.T]
    if count == 1:
        return own[0].then(lambda found: Strength([found], [found.test], found.test))
    fitted = stage.z_basis.coordinates(RightHandSide(function=columns))
    fitted /= (scale := equations.moments.norm(columns))
    given, df = [], instruments - count + 1
    for j in range(count):
        # What is left of a column after two-stage least squares on the other columns.
        mix = np.insert(
            -np.linalg.lstsq(np.delete(fitted, j, 1), fitted[:, j], rcond=None)[0], j, 1
        )
        given.append(first_stage(equations, covariance, columns @ (mix / scale), df))
    weakest = first_stage(equations, covariance, stage.x_basis.functions[:, -1], df, count - 1)

    def finish(found: list[FirstStage]) -> Strength:
        return Strength(found[:count], [part.test for part in found[count:-1]], found[-1].test)

    return Pending.all([*own, *given, weakest]).then(finish)


def stock_yogo_form(test: HypothesisTest, equations: Equations) -> HypothesisTest:
    """A test of rank d − 1 divided by all K instruments, as Stock and Yogo tabulate it."""
    if test.reason:
        return test
    statistic = test.statistic * test.df / equations.first_stage.z_basis.size
    return HypothesisTest(statistic, test.df, test.pvalue, test.df_denom)


def cragg_donald(equations: Equations) -> HypothesisTest:
    stage = equations.first_stage
    df = stage.z_basis.size - stage.x_basis.size + 1
    weakest, free = stage.correlations[-1] ** 2, equations.free_rows - stage.z_basis.size
    if df < 1 or weakest > 1 - SINGULAR:
        return HypothesisTest.undefined(df, _EXACT if df > 0 else _TOO_FEW)
    test = HypothesisTest.f(free * weakest / (1 - weakest) / df, df, free)
    return stock_yogo_form(test, equations)


def first_stage_table(
    equations: Equations, covariance: Covariance, column: int
) -> Pending[tuple[Array, Variance]]:
    """The coefficients of the instruments in one column's first stage, and their covariance."""
    z_basis, moments = equations.first_stage.z_basis, equations.moments
    function = net_columns(equations)[:, column]
    fitted = z_basis.project(RightHandSide(function=function))
    residual, rows = function - fitted, z_basis.functions[z_basis.kept]
    products = Products(moments, z_basis.functions @ rows.T, residual[:, None])
    variance = covariance.scaled(products, equations.free_rows - z_basis.size)
    return variance.then(lambda found: (fitted[z_basis.kept], found))
