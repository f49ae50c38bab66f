"""The specification tests that assume homoskedasticity."""

from __future__ import annotations

import numpy as np

from ..estimators.classical import least_squares, two_stage
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..tolerances import SINGULAR
from .hypothesis import EXACT_FIT, JUST_IDENTIFIED, HypothesisTest


def sargan(equations: Equations) -> HypothesisTest:
    """n·R² of the two-stage residual on the instruments."""
    operator, moments = equations.operator, equations.moments
    residual = equations.y - two_stage(operator, equations.outcome)
    if not (df := equations.instrument_count - operator.rank):
        return HypothesisTest.undefined(0, JUST_IDENTIFIED)
    if moments.vanishes(residual):
        return HypothesisTest.undefined(df, EXACT_FIT)
    explained = np.sum(operator.z_basis.coordinates(RightHandSide(function=residual)) ** 2)
    return HypothesisTest.chi2(moments.nobs * explained / moments.norm(residual) ** 2, df)


def wu_hausman(equations: Equations) -> HypothesisTest:
    """The F of the first-stage residuals added to the regression."""
    operator, moments = equations.operator, equations.moments
    residual, sigma = equations.y - least_squares(equations), operator.correlations
    usable = np.flatnonzero((sigma > 0) & (sigma < 1 - SINGULAR))
    if not len(usable) or moments.vanishes(residual):
        return HypothesisTest.undefined(len(usable), "a regression in it fits exactly")
    # Net of the regressors, the canonical instruments are orthogonal, with norms 1 − σ².
    slopes = operator.z_basis.coordinates(RightHandSide(function=residual))[usable]
    explained = float(np.sum(slopes**2 / (1 - sigma[usable] ** 2)))
    free, left = equations.df_resid - len(usable), moments.norm(residual) ** 2 - explained
    return HypothesisTest.f(explained / len(usable) / (left / free), len(usable), free)
