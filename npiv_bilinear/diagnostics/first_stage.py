"""The regression of an endogenous column on the instruments."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..blocks import Array, Mask
from ..covariance.kinds import Homoskedastic
from ..covariance.rule import Covariance
from ..covariance.statistics import Pending, Products
from ..covariance.variance import Variance
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..tolerances import SINGULAR
from .effective_f import MOST_INSTRUMENTS, EffectiveF, effective_f
from .hypothesis import SINGULAR_MOMENTS, HypothesisTest, quadratic_form
from .instrument_regression import Regression, Support

TOO_FEW = "there are too few instruments"
EXACT = "the instruments predict it exactly"


@dataclass(frozen=True)
class FirstStage:
    """The regression of one function of X on the instruments, beyond the controls.

    Attributes
    ----------
    test : HypothesisTest
        The Wald statistic for the instruments, as an F.
    effective : EffectiveF
        Only where the function is the model's one endogenous column.
    fault : str
        Why the data cannot show how strong the instruments are; empty if they can.
    """

    partial_r2: float
    test: HypothesisTest
    effective: EffectiveF = field(default_factory=EffectiveF)
    fault: str = ""

    @property
    def effective_f(self) -> float:
        return self.effective.statistic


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


def _outcomes(equations: Equations, function: Array) -> Array:
    """`function`, after y where the critical value of the effective F needs the reduced form."""
    stage = equations.first_stage
    if stage.x_basis.size == 1 and equations.has_y and 1 < stage.z_basis.size <= MOST_INSTRUMENTS:
        # The bound is the same for every y − βx, and least squares loses the fewest digits.
        residual = equations.y - stage.regressors.project(equations.outcome)
        if not equations.moments.vanishes(residual):
            return np.column_stack([residual, function])
    return function[:, None]


def _variance(regression: Regression, covariance: Covariance) -> Pending[tuple[Variance, Support]]:
    """With leverage allowed for if the fit's errors do that, and otherwise with Stata's factor."""
    if covariance.rule.allows_for_leverage:
        return regression.with_leverage(covariance)
    scaled = covariance.dependence.meat_with_factor(regression.score, regression.df_resid)
    if isinstance(covariance.dependence, Homoskedastic) or not covariance.dependence.has_units:
        return Pending.both(scaled, Pending.ready(Support()))
    return Pending.both(scaled, regression.with_leverage(covariance).then(lambda pair: pair[1]))


def wald_test(
    statistic: Callable[[], float],
    count: int,
    df: int,
    free: int,
    covariance: Covariance,
    variance: Variance,
    support: Support,
) -> HypothesisTest:
    """The Wald `statistic` of `count` slopes as an F, in a regression with `free` rows to spare."""
    if covariance.rule.allows_for_leverage and support.fault:
        return HypothesisTest.undefined(df, support.fault)
    if variance.count.least < count + 2:
        return HypothesisTest.undefined(df, variance.count.too_few(f"{count} instrument(s)"))
    if np.isnan(wald := statistic()):
        return HypothesisTest.undefined(df, SINGULAR_MOMENTS)
    if covariance.rule.allows_for_leverage:
        return HypothesisTest.hotelling(wald, df, support.df)
    return HypothesisTest.f(wald / df, df, min(free, variance.count.df(free)))


def first_stage(
    equations: Equations, covariance: Covariance, function: Array, df: int, skip: int = 0
) -> Pending[FirstStage]:
    """Test all but the first `skip` canonical instruments in the regression of `function`."""
    stage = equations.first_stage
    # Any basis gives the same test of them all, and other statistics evaluate the model's own.
    instruments = stage.z_basis if skip else equations.operator.z_basis
    fitted = instruments.coordinates(RightHandSide(function=function))
    explained = float(fitted @ fitted / equations.moments.norm(function) ** 2)
    if explained > 1 - SINGULAR or df < 1:
        reason = EXACT if df > 0 else TOO_FEW
        return Pending.ready(FirstStage(min(explained, 1), HypothesisTest.undefined(df, reason)))
    regression = Regression(equations, instruments, _outcomes(equations, function), skip)
    slopes = fitted[skip:]

    def finish(pair: tuple[Variance, Support]) -> FirstStage:
        (variance, support), count = pair, len(slopes)
        # Given x:a, what is left of x is exactly zero where a is 1, and so are its moments there.
        wald = partial(quadratic_form, slopes, variance.matrix[-count:, -count:], skip_zeros=True)
        test = wald_test(wald, count, df, regression.df_resid, covariance, variance, support)
        if support.fault or stage.x_basis.size > 1:
            return FirstStage(explained, test, fault=support.fault or test.reason)
        units = support.units if covariance.rule.allows_for_leverage else math.inf
        effective = effective_f(slopes, variance.matrix, units)
        fault = SINGULAR_MOMENTS if np.isnan(effective.statistic) else ""
        return FirstStage(explained, test, effective, fault)

    return _variance(regression, covariance).then(finish)


def first_stage_table(
    equations: Equations, covariance: Covariance, column: int
) -> Pending[tuple[Array, Variance]]:
    """The coefficients of the instruments in one column's first stage, and their variances."""
    equations.require_columns("first_stage_table")
    stage, moments = equations.first_stage, equations.moments
    z_basis, function = stage.z_basis, net_columns(equations)[:, column]
    fitted = z_basis.project(RightHandSide(function=function))
    duals = z_basis.functions @ z_basis.functions[z_basis.kept].T
    products = Products(moments, duals, (function - fitted)[:, None])
    if covariance.rule.allows_for_leverage:
        hat = covariance.hat(equations, z_basis.functions)
        variance = covariance.dependence.leveraged_variance(products, duals, hat, "diagonal")
    else:
        variance = covariance.dependence.meat_with_factor(
            products, equations.free_rows - z_basis.size
        )
    return variance.then(lambda each: (fitted[z_basis.kept], each))
