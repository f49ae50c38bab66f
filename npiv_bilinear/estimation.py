"""One run of the estimator on a problem: tune the filter, wrap the estimator, and fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from .covariance.kinds import Covariance
from .errors import OptionError, check_choice
from .estimators.completion import Completion
from .estimators.debiased import Debiased, DebiasedFit, Solvable
from .estimators.filters import Regularization
from .estimators.splitting import Plan, SplitFit, Splitting
from .estimators.tuning import Tuning, tune
from .linalg.equations import Equations
from .problem import Problem


@dataclass(frozen=True)
class Estimation:
    """A fit, with the problem that it answers and the covariance that its errors use.

    Attributes
    ----------
    estimator : Debiased or Completion
        What made `fit`, or under sample splitting what was split.
    debiased : Debiased
        The paper's estimator inside it.
    """

    problem: Problem
    covariance: Covariance
    tuning: Tuning
    debiased: Debiased
    estimator: Debiased | Completion
    fit: DebiasedFit

    @property
    def equations(self) -> Equations:
        return self.problem.equations

    @property
    def completed(self) -> bool:
        return isinstance(self.estimator, Completion)

    @property
    def plan(self) -> Plan | None:
        return self.fit.plan if isinstance(self.fit, SplitFit) else None

    @property
    def method(self) -> str:
        """What kind of fit this is, as a table would head it."""
        equations = self.equations
        if not equations.instrumented:
            return "OLS"
        if equations.has_sieve:
            return "Sieve IV"
        uncut = self.tuning.filter.keeps_all(equations.operator) and equations.linear_regressors
        return "2SLS" if uncut and not self.plan else "Debiased IV"

    def beside(self, regression: Problem) -> Estimation:
        """A regression on the same rows, under the same covariance."""
        return estimate(regression, self.covariance, None)

    def under(self, covariance: Covariance) -> Estimation:
        """The same fit with another covariance."""
        self.fit.check(covariance)
        return replace(self, covariance=_suited(covariance, self.debiased.solvable))

    def without_rows(self) -> Estimation:
        problem, covariance = self.problem.without_rows(), self.covariance.without_rows()
        return replace(self, problem=problem, covariance=covariance, fit=self.fit.without_rows())


def _suited(covariance: Covariance, solvable: Solvable) -> Covariance:
    """To assume both solutions is to ask for the textbook."""
    return covariance.as_conventional() if solvable == "both" else covariance


def estimate(
    problem: Problem,
    covariance: Covariance,
    regularization: Regularization = "auto",
    baseline: Literal["linear"] | None = None,
    crossfit: Plan | None = None,
    assume_solvable: Solvable = None,
) -> Estimation:
    check_choice("baseline", baseline, [None, "linear"])
    check_choice("assume_solvable", assume_solvable, [None, "primary", "secondary", "both"])
    equations = problem.equations
    if crossfit is None and equations.residual_roles is not None:
        raise OptionError(
            "A richer class for the residuals needs sample splitting, since on the whole "
            "sample it would fit the rows that it scores. Pass crossfit=nb.CrossFit()."
        )
    tuning = tune(equations, regularization, covariance)
    debiased = Debiased(tuning.filter, assume_solvable)
    estimator = Completion(debiased) if baseline else debiased
    if crossfit is None:
        fit = estimator.fit(equations, problem.vectors)
    else:
        splitting = Splitting(estimator, crossfit, regularization, covariance)
        fit = splitting.fit(equations, problem.vectors)
    return Estimation(
        problem, _suited(covariance, assume_solvable), tuning, debiased, estimator, fit
    )
