"""Tests that the instruments leave some mix of the endogenous columns unmoved."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..covariance.rule import Covariance
from ..covariance.statistics import Pending
from ..linalg.equations import Equations
from ..tolerances import SINGULAR
from .first_stage import EXACT, TOO_FEW
from .hypothesis import HypothesisTest, moment_variance
from .instrument_regression import Regression


def free_instruments(equations: Equations) -> int:
    """K − d + 1: the instruments that are left for one endogenous column, given the others."""
    return equations.instrument_count - equations.first_stage.x_basis.size + 1


def stock_yogo_form(test: HypothesisTest, equations: Equations) -> HypothesisTest:
    """A test of rank d − 1 divided by all K instruments, as Stock and Yogo tabulate it."""
    return replace(test, statistic=test.statistic * test.df / equations.instrument_count)


def cragg_donald(equations: Equations) -> HypothesisTest:
    """The F of the weakest direction, under homoskedasticity."""
    stage, df = equations.first_stage, free_instruments(equations)
    weakest, free = stage.correlations[-1] ** 2, equations.free_rows - equations.instrument_count
    if df < 1 or weakest > 1 - SINGULAR:
        return HypothesisTest.undefined(df, EXACT if df > 0 else TOO_FEW)
    return HypothesisTest.f(free * weakest / (1 - weakest) / df, df, free)


def underidentification(equations: Equations, covariance: Covariance) -> Pending[HypothesisTest]:
    """Kleibergen and Paap's rk LM statistic, which under homoskedasticity is Anderson's."""
    equations.require_columns("underidentification")
    stage = equations.first_stage
    if (df := free_instruments(equations)) < 1:
        return Pending.ready(HypothesisTest.undefined(df, TOO_FEW))
    weakest, others = stage.x_basis.functions[:, -1:], stage.x_basis.size - 1
    regression = Regression(equations, stage.z_basis, weakest, others, imposed=True)
    variance = moment_variance(regression.score, equations, covariance)
    return variance.then(
        partial(HypothesisTest.of_mean, regression.slopes[:, 0], needs_power=False)
    )
