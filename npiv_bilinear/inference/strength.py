"""The strength of the instruments, and the classical specification tests."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..blocks import Array
from ..estimation.estimators import Spectral, least_squares
from ..estimation.system import System
from ..linalg.spaces import RightHandSide
from .covariance import Covariance, Pending
from .hypothesis import SINGULAR, HypothesisTest, quadratic_form
from .sums import Meat, Products, Request

# Staiger and Stock's rule of thumb.
WEAK = 10.0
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


def net_columns(system: System) -> Array:
    """The linear model's endogenous columns net of the controls, as functions."""
    stage = system.first_stage
    return stage.right.project(RightHandSide(function=system.moments.column(stage.right.kept)))


def first_stage(
    system: System, covariance: Covariance, function: Array, df: int, skip: int = 0
) -> Pending[FirstStage]:
    """Test all but the first `skip` canonical instruments in the regression of `function`."""
    moments, left = system.moments, system.first_stage.left
    slopes = left.coordinates(RightHandSide(function=function))
    residual = function - left.functions @ slopes
    explained = float(slopes @ slopes / moments.norm(function) ** 2)
    tested, nobs, free = slopes[skip:], moments.nobs, system.free_rows - left.size
    if explained > 1 - 1e-12 or df < 1:
        reason = _EXACT if df > 0 else "there are too few instruments"
        return Pending.ready(FirstStage(min(explained, 1), HypothesisTest.undefined(df, reason)))
    if covariance.kind == "nonrobust":
        statistic = float(free * tested @ tested / moments.norm(residual) ** 2)
        test = HypothesisTest.f(statistic / df, df, free)
        return Pending.ready(FirstStage(explained, test, statistic / len(tested), len(tested)))

    def finish(meats: list[Meat]) -> FirstStage:
        meat = meats[0]
        clusters = min(meat.clusters, default=math.inf)
        # Given x:a, what is left of x is exactly zero where a is 1, and so are its moments there.
        wald = quadratic_form(tested, covariance.corrected_moment(meat, nobs, free), True)
        if clusters < len(tested) + 2:
            reason = f"{clusters} clusters are too few for {len(tested)} instrument(s)"
            test = HypothesisTest.undefined(df, reason)
        elif np.isnan(wald):
            test = HypothesisTest.undefined(df, SINGULAR)
        else:
            test = HypothesisTest.f(nobs * wald / df, df, int(min(free, clusters - 1)))
        moment = covariance.moment(meat, nobs, free)
        if clusters < 3 or not (trace := np.trace(moment)) > 0:
            return FirstStage(explained, test)
        spread = np.sum(moment**2) + 20 * trace * np.linalg.eigvalsh(moment)[-1]
        return FirstStage(explained, test, nobs * tested @ tested / trace, 21 * trace**2 / spread)

    return Pending([Request(Products.of(moments, left.functions[:, skip:], residual))], finish)


def strength(system: System, covariance: Covariance) -> Pending[Strength]:
    stage, columns = system.first_stage, net_columns(system)
    count, instruments = stage.right.size, stage.left.size
    own = [first_stage(system, covariance, column, instruments) for column in columns.T]
    if count == 1:
        return Pending.all(own, lambda found: Strength(found, [found[0].test], found[0].test))
    fitted = stage.left.coordinates(RightHandSide(function=columns))
    fitted /= (scale := system.moments.norm(columns))
    given, df = [], instruments - count + 1
    for j in range(count):
        # What is left of a column after two-stage least squares on the other columns.
        mix = np.insert(
            -np.linalg.lstsq(np.delete(fitted, j, 1), fitted[:, j], rcond=None)[0], j, 1
        )
        given.append(first_stage(system, covariance, columns @ (mix / scale), df))
    weakest = first_stage(system, covariance, stage.right.functions[:, -1], df, count - 1)

    def finish(found: list[FirstStage]) -> Strength:
        return Strength(found[:count], [part.test for part in found[count:-1]], found[-1].test)

    return Pending.all([*own, *given, weakest], finish)


def stock_yogo_form(test: HypothesisTest, system: System) -> HypothesisTest:
    """A test of rank d − 1 divided by all K instruments, as Stock and Yogo tabulate it."""
    if test.reason:
        return test
    statistic = test.statistic * test.df / system.first_stage.left.size
    return HypothesisTest(statistic, test.df, test.pvalue, test.df_denom)


def cragg_donald(system: System) -> HypothesisTest:
    stage = system.first_stage
    df = stage.left.size - stage.right.size + 1
    weakest = stage.right.functions[:, -1]
    found = first_stage(system, Covariance("nonrobust"), weakest, df).finish([])
    return stock_yogo_form(found.test, system)


def first_stage_table(
    system: System, covariance: Covariance, column: int
) -> Pending[tuple[Array, Array]]:
    """The coefficients of the instruments in one column's first stage, and their covariance."""
    left, moments = system.first_stage.left, system.moments
    function = net_columns(system)[:, column]
    fitted = left.project(RightHandSide(function=function))
    residual, rows = function - fitted, left.functions[left.kept]
    values, nobs, free = fitted[left.kept], moments.nobs, system.free_rows - left.size
    if covariance.kind == "nonrobust":
        return Pending.ready((values, rows @ rows.T * moments.norm(residual) ** 2 / free))
    return Pending(
        [Request(Products(left.functions @ rows.T, residual[:, None]))],
        lambda meats: (values, covariance.corrected_moment(meats[0], nobs, free) / nobs),
    )


def _residual(system: System, estimator: Spectral) -> Array:
    residual = system.outcome.less(estimator.fitted).function
    assert residual is not None
    return residual


def sargan(system: System) -> HypothesisTest:
    """n·R² of the two-stage residual on the instruments. It assumes homoskedasticity."""
    operator, moments = system.operator, system.moments
    residual = _residual(system, Spectral.unfiltered(operator, system.outcome))
    if not (df := operator.left.size - operator.rank):
        return HypothesisTest.undefined(0, "no instrument is left over to test with")
    if moments.vanishes(residual):
        return HypothesisTest.undefined(df, "the model fits the outcome exactly")
    explained = np.sum(operator.left.coordinates(RightHandSide(function=residual)) ** 2)
    return HypothesisTest.chi2(moments.nobs * explained / moments.norm(residual) ** 2, df)


def wu_hausman(system: System) -> HypothesisTest:
    """The F of the first-stage residuals added to the regression. It assumes homoskedasticity."""
    operator, moments = system.operator, system.moments
    residual = _residual(system, least_squares(system))
    sigma = operator.singular_values
    usable = np.flatnonzero((sigma > 0) & (sigma < 1 - 1e-12))
    if not len(usable) or moments.vanishes(residual):
        return HypothesisTest.undefined(len(usable), "a regression in it fits exactly")
    # Net of the regressors, the canonical instruments are orthogonal, with norms 1 − σ².
    slopes = operator.left.coordinates(RightHandSide(function=residual))[usable]
    explained = float(np.sum(slopes**2 / (1 - sigma[usable] ** 2)))
    free, left = system.df_resid - len(usable), moments.norm(residual) ** 2 - explained
    return HypothesisTest.f(explained / len(usable) / (left / free), len(usable), free)
