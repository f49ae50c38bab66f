"""The textbook estimators: OLS, linear 2SLS and LIML."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..blocks import Array
from ..errors import IdentificationError
from ..linalg.equations import Equations
from ..linalg.operator import Operator
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import Functionals, TargetVectors
from ..tolerances import SINGULAR
from .debiased import Debiased, DebiasedFit
from .filters import Truncation
from .fit import Fit, outcome_terms


def two_stage(operator: Operator, outcome: RightHandSide) -> Array:
    """The h of two-stage least squares, of least norm where that is not unique."""
    return operator.solve(outcome, np.ones(len(operator.correlations)))


def least_squares(equations: Equations) -> Array:
    """The regression of y on X."""
    return equations.operator.regressors.project(equations.outcome)


def _unfiltered(equations: Equations, operator: Operator, targets: Functionals) -> DebiasedFit:
    return Debiased(Truncation(operator.rank)).fit(equations.through(operator), targets)


@dataclass(frozen=True)
class LeastSquares:
    """OLS: the regressors as their own instruments."""

    name: ClassVar[str] = "ols"

    def fit(self, equations: Equations, targets: Functionals) -> DebiasedFit:
        controls, basis = equations.operator.controls, equations.operator.x_basis
        operator = Operator(controls, basis, basis, np.ones(basis.size))
        return replace(
            _unfiltered(equations, operator, targets), estimator=self, equations=equations
        )


@dataclass(frozen=True)
class LinearTwoStage:
    """2SLS, with each sieve in the brackets replaced by its variables."""

    name: ClassVar[str] = "linear_2sls"

    def fit(self, equations: Equations, targets: Functionals) -> DebiasedFit:
        fit = _unfiltered(equations, equations.linear, targets)
        return replace(fit, estimator=self, equations=equations)


@dataclass(frozen=True)
class Liml:
    """Limited-information maximum likelihood, the k-class estimator with the least κ.

    It assumes one effect for everyone, and has the textbook error.
    """

    name: ClassVar[str] = "liml"

    def fit(self, equations: Equations, targets: Functionals) -> Fit:
        operator, moments = equations.operator, equations.moments
        ordinary = least_squares(equations)
        residual, sigma = equations.y - ordinary, operator.correlations
        if moments.vanishes(residual):
            raise IdentificationError("LIML is undefined: the model fits the outcome exactly.")
        slopes = operator.z_basis.coordinates(RightHandSide(function=residual))
        joint = np.column_stack([np.eye(len(slopes), len(sigma)) * sigma, slopes])
        joint[:, -1] /= moments.norm(residual)
        # The least squared canonical correlation of (X, y) with Z is 1 − 1/κ.
        least = np.linalg.svd(joint, compute_uv=False)[-1] ** 2 if len(slopes) > len(sigma) else 0
        if np.any(sigma**2 - least < SINGULAR):
            raise IdentificationError("LIML is undefined: its likelihood has no finite maximum.")
        shares = sigma**2 / (sigma**2 - least)
        function = ordinary + operator.solve(RightHandSide(function=residual), shares)
        dual = operator.adjoint.solve(RightHandSide(targets.means), shares * (1 - least))
        return Fit(
            estimator=self,
            equations=equations,
            targets=TargetVectors(targets.means),
            estimates=targets.means.T @ function,
            function=function,
            dual=dual,
            instruments=operator.z_basis.functions[:, : len(sigma)],
            plugged=function,
            terms=outcome_terms(equations.outcome.less(function), dual),
        )
