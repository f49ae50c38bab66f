"""One run of the estimator on a problem: tune the filter, wrap the estimator, and fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from .covariance.kinds import Covariance
from .errors import OptionError, UnavailableError, check_choice
from .estimators.classical import ClassicalFit
from .estimators.completion import Completion
from .estimators.debiased import Debiased, DebiasedFit, Solvable
from .estimators.filters import Regularization
from .estimators.fit import Estimator, Fit
from .estimators.gmm import Gmm
from .estimators.liml import Liml
from .estimators.splitting import Plan, SplitFit, Splitting
from .estimators.tuning import Tuning, tune
from .estimators.ujive import Ujive
from .linalg.equations import Equations
from .problem import Problem

# For each choice of ``estimator``: its name in reports, and what builds it.
_CLASSICAL: dict[str, tuple[str, Callable[[Problem, Covariance], Estimator]]] = {
    "liml": ("LIML", lambda *_: Liml()),
    "fuller": ("Fuller", lambda *_: Liml(fuller=1)),
    "gmm": ("GMM", Gmm.of),
    "ujive": ("UJIVE", Ujive.of),
}
ESTIMATORS = ["debiased", *_CLASSICAL]


@dataclass(frozen=True)
class Estimation:
    """A fit, with the problem that it answers and the covariance that its errors use.

    Attributes
    ----------
    estimator : Estimator
        What made `fit`, or under sample splitting what was split.
    debiased : Debiased
        The paper's estimator inside it. Beside LIML, GMM and UJIVE, that is 2SLS.
    """

    problem: Problem
    covariance: Covariance
    tuning: Tuning
    debiased: Debiased
    estimator: Estimator
    fit: Fit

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
    def classical(self) -> bool:
        """Whether the estimator is LIML, Fuller's, GMM or UJIVE, and not the paper's."""
        return isinstance(self.fit, ClassicalFit)

    def of_the_paper(self, purpose: str) -> tuple[Debiased | Completion, DebiasedFit]:
        """The estimator and its fit, for something that only the paper's estimator has."""
        estimator, fit = self.estimator, self.fit
        if not (isinstance(estimator, Debiased | Completion) and isinstance(fit, DebiasedFit)):
            raise UnavailableError(
                f"{purpose} is not available for {self.method}. Fit without estimator=."
            )
        return estimator, fit

    def by_two_stage(self) -> Estimation:
        """2SLS in place of a classical estimator."""
        fit = self.debiased.fit(self.equations, self.problem.vectors)
        return replace(self, estimator=self.debiased, fit=fit)

    @property
    def method(self) -> str:
        """What kind of fit this is, as a table would head it."""
        equations = self.equations
        if not equations.instrumented:
            return "OLS"
        if self.classical:
            return _CLASSICAL[self.estimator.name][0]
        if equations.has_sieve:
            return "Sieve IV"
        uncut = self.tuning.filter.keeps_all(equations.operator) and equations.linear_regressors
        return "2SLS" if uncut and not self.plan else "Debiased IV"

    def beside(self, regression: Problem) -> Estimation:
        """A regression on the same rows, under the same covariance."""
        return estimate(regression, self.covariance, None)

    def under(self, covariance: Covariance) -> Estimation:
        """The same fit with another covariance."""
        covariance = _suited(covariance, self.debiased.solvable, self.classical)
        self.fit.check(covariance)
        return replace(self, covariance=covariance)

    def without_rows(self) -> Estimation:
        problem, covariance = self.problem.without_rows(), self.covariance.without_rows()
        fit = self.fit.without_rows()
        estimator = fit.estimator if self.classical else self.estimator
        return replace(self, problem=problem, covariance=covariance, estimator=estimator, fit=fit)


def _suited(covariance: Covariance, solvable: Solvable, classical: bool = False) -> Covariance:
    """To assume both solutions is to ask for the textbook. The paper's score then gives it."""
    if solvable != "both":
        return covariance
    return replace(covariance.as_conventional(), textbook=classical or covariance.textbook)


def estimate_classical(
    problem: Problem, covariance: Covariance, name: str, assume_solvable: Solvable = None
) -> Estimation:
    """LIML, Fuller's estimator, GMM or UJIVE."""
    check_choice("assume_solvable", assume_solvable, [None, "both"])
    (label, build), equations = _CLASSICAL[name], problem.equations
    tuning = tune(equations, "auto", covariance)
    if not equations.linear_regressors or equations.residual_roles is not None:
        raise OptionError(
            f"{label} is for an outcome y and endogenous terms that are linear, with no sieve "
            "among them and no residuals=. Fit without estimator=."
        )
    covariance = _suited(covariance, assume_solvable, classical=True)
    estimator = build(problem, covariance)
    fit = estimator.fit(equations, problem.vectors)
    two_stage = Debiased(tuning.filter, assume_solvable)
    return Estimation(problem, covariance, tuning, two_stage, estimator, fit)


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
    if regularization not in ("auto", None) or baseline or crossfit:
        equations.require_columns("A fit with regularization, a baseline or crossfit")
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
        columns = problem.design.matrix.names
        splitting = Splitting(estimator, crossfit, regularization, covariance, columns)
        fit = splitting.fit(equations, problem.vectors)
    return Estimation(
        problem, _suited(covariance, assume_solvable), tuning, debiased, estimator, fit
    )
