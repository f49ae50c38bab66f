"""The textbook estimators: OLS and linear 2SLS, and the fit that the others return."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, NoReturn, Self

import numpy as np

from ..blocks import Array
from ..covariance.rule import Covariance
from ..covariance.statistics import Factored, Products
from ..errors import OptionError, UnavailableError
from ..linalg.equations import Equations
from ..linalg.operator import Operator
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import Functionals
from .debiased import Debiased, DebiasedFit
from .filters import Truncation
from .fit import Fit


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


@dataclass(frozen=True, kw_only=True)
class ClassicalFit(Fit):
    """A fit by LIML, GMM or UJIVE, each of which has a `textbook` score of its own.

    Its `terms` are empty if that is the only error that it can give.
    """

    textbook: Factored | Products | None

    def _textbook_score(self) -> Factored | Products:
        return self.textbook or _released()

    def check(self, covariance: Covariance) -> None:
        if not (self.terms or covariance.rule.score == "textbook"):
            raise OptionError(
                "This fit was made for the textbook errors, and has no others. Fit again with "
                f"cov_type={covariance.dependence.name!r}, and without inference='textbook'."
            )

    def without_rows(self) -> Self:
        return replace(self, estimator=Released(self.estimator.name), terms=[], textbook=None)


def check_same(estimator: str, own: Equations, asked: Equations) -> None:
    """An estimator that has taken a pass over one model's rows can fit no other."""
    if asked is not own:
        raise UnavailableError(f"This is not available for {estimator}. Fit without estimator=.")


def _released(*_: object) -> NoReturn:
    raise UnavailableError("This needs the rows, which remove_data() has dropped. Fit again.")


@dataclass(frozen=True)
class Released:
    """What remains of an estimator that held rows."""

    name: str

    def fit(self, equations: Equations, targets: Functionals) -> Fit:
        _released()
