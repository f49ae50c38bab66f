"""One run of the estimator on a problem: tune the filter, wrap the estimator, and fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from .covariance.rule import Covariance
from .covariance.shift_share import ShiftShare
from .errors import OptionError, UnavailableError, check_choice
from .estimators.classical import Released
from .estimators.completion import Completion
from .estimators.debiased import Debiased, DebiasedFit, Solvable
from .estimators.filters import Regularization
from .estimators.fit import Estimator, Fit
from .estimators.gmm import Gmm
from .estimators.liml import Liml
from .estimators.smoothed import Smoothed
from .estimators.smoothness import tune_smoothness
from .estimators.splitting import Plan, SplitFit, Splitting
from .estimators.tuning import Tuning, tune
from .estimators.ujive import Ujive
from .linalg.equations import Equations
from .problem import Problem

PAPERS = "debiased"


@dataclass(frozen=True)
class Method:
    """A choice of ``estimator`` other than the paper's.

    Attributes
    ----------
    label : str
        Its name in reports.
    takes_sieve : bool
        Whether the endogenous terms may hold a sieve.
    is_compared : callable
        Whether it has a row in the comparison of another estimator's fit.
    removes_bias : bool
        Whether it avoids the bias that many instruments give 2SLS.
    """

    label: str
    build: Callable[[Problem, Covariance], Estimator]
    takes_sieve: bool = False
    is_compared: Callable[[Estimation], bool] = lambda run: True
    removes_bias: bool = False

    def suits(self, equations: Equations) -> bool:
        return equations.linear_regressors or (self.takes_sieve and equations.has_y)


def _ujive_is_cheap(run: Estimation) -> bool:
    """With effects or clusters it takes a factorisation, which judges have already."""
    plain = run.covariance.dependence.independent and not run.equations.absorbed
    return plain or run.problem.judges is not None


ESTIMATORS = {
    "liml": Method(
        "LIML",
        lambda *_: Liml(),
        is_compared=lambda run: not isinstance(run.covariance.dependence, ShiftShare),
        removes_bias=True,
    ),
    "ujive": Method("UJIVE", Ujive.of, is_compared=_ujive_is_cheap, removes_bias=True),
    "fuller": Method(
        "Fuller", lambda *_: Liml(fuller=1), is_compared=lambda run: False, removes_bias=True
    ),
    "gmm": Method("GMM", Gmm.of, is_compared=lambda run: False),
}


@dataclass(frozen=True)
class Estimation:
    """A fit, with the problem that it answers and the covariance that its errors use.

    Attributes
    ----------
    estimator : Estimator
        What made `fit`, or under sample splitting what was split.
    debiased : Debiased
        The paper's estimator inside it, or beside it. For a linear model that is 2SLS.
    name : str
        The choice of ``estimator``.
    """

    problem: Problem
    covariance: Covariance
    tuning: Tuning
    debiased: Debiased
    estimator: Estimator
    fit: Fit
    name: str = PAPERS

    @property
    def equations(self) -> Equations:
        return self.problem.equations

    @property
    def completed(self) -> bool:
        return self.is_papers and isinstance(self.estimator, Completion)

    @property
    def smoothed(self) -> Smoothed | None:
        """The paper's estimator, if it has the penalty of ``smooth``."""
        return self.debiased if isinstance(self.debiased, Smoothed) else None

    @property
    def plan(self) -> Plan | None:
        return self.fit.plan if isinstance(self.fit, SplitFit) else None

    @property
    def is_papers(self) -> bool:
        """False for one of the `ESTIMATORS`."""
        return self.name == PAPERS

    @property
    def has_default_interval(self) -> bool:
        """Whether an interval allows for more than Wald's. That needs y and instruments."""
        wanted = self.covariance.rule.interval == "default"
        return wanted and self.equations.has_y and self.equations.instrumented

    def of_the_paper(self, purpose: str) -> tuple[Debiased | Completion, DebiasedFit]:
        """The estimator and its fit, for something that only the paper's estimator has."""
        estimator, fit = self.estimator, self.fit
        if not self.is_papers:
            raise UnavailableError(
                f"{purpose} is not available for {self.method}. Fit without estimator=."
            )
        assert isinstance(estimator, Debiased | Completion) and isinstance(fit, DebiasedFit)
        return estimator, fit

    @property
    def method(self) -> str:
        """What kind of fit this is, as a table would head it."""
        equations = self.equations
        if not equations.instrumented:
            return "OLS"
        if not self.is_papers:
            return ESTIMATORS[self.name].label
        if equations.has_sieve:
            return "Sieve IV"
        uncut = self.tuning.filter.keeps_all(equations.operator) and equations.linear_regressors
        return "2SLS" if uncut and not self.plan else "Debiased IV"

    def auxiliary_regression(self, regression: Problem) -> Estimation:
        """A regression on the same rows, under the same covariance."""
        return estimate(regression, self.covariance, None)

    def by_wald(self) -> Estimation:
        """With Wald's intervals in place of the default ones."""
        if not self.has_default_interval:
            return self
        return replace(self, covariance=self.covariance.with_rule(interval="wald"))

    def under(self, covariance: Covariance) -> Estimation:
        """The same fit with another covariance."""
        covariance = suited(covariance, self.debiased.solvable, self.is_papers)
        self.fit.check(covariance)
        return replace(self, covariance=covariance)

    def with_copies(self) -> Estimation:
        """The same fit, on the rows that frequency weights stand for."""
        if (problem := self.problem.with_copies()) is self.problem:
            return self
        counts = self.problem.held_rows("freq_weights").counts
        assert counts is not None
        dependence = self.covariance.dependence.with_copies(problem.rows(), counts)
        return replace(
            self, problem=problem, covariance=Covariance(dependence, self.covariance.rule)
        )

    def without_rows(self) -> Estimation:
        covariance = replace(self.covariance, dependence=self.covariance.dependence.without_rows())
        problem, fit = self.problem.without_rows(), self.fit.without_rows()
        estimator = self.estimator if self.is_papers else Released(self.name)
        return replace(self, problem=problem, covariance=covariance, estimator=estimator, fit=fit)


def suited(covariance: Covariance, solvable: Solvable, is_papers: bool = True) -> Covariance:
    """To assume both solutions is to ask for the textbook. The paper's score then gives it."""
    if solvable != "both":
        return covariance
    return covariance.with_textbook_interval() if is_papers else covariance.as_textbook()


def estimate_by(
    name: str, problem: Problem, covariance: Covariance, assume_solvable: Solvable = None
) -> Estimation:
    """By one of the `ESTIMATORS`."""
    check_choice("assume_solvable", assume_solvable, [None, "both"])
    method, equations = ESTIMATORS[name], problem.equations
    if isinstance(covariance.dependence, ShiftShare):
        raise OptionError(f"cov_type='shift_share' is for 2SLS, and not for {method.label}.")
    tuning = tune(equations, "auto", covariance)
    is_special = equations.residual_roles is not None or problem.design.is_penalised
    if is_special or not method.suits(equations):
        terms = "" if method.takes_sieve else " and endogenous terms that are linear, with no sieve"
        raise OptionError(
            f"{method.label} is for an outcome y{terms}, and takes no residuals= and no "
            "endogenous smooth. Fit without estimator=."
        )
    covariance = suited(covariance, assume_solvable, is_papers=False)
    estimator = method.build(problem, covariance)
    fit = estimator.fit(equations, problem.vectors)
    debiased = Debiased(tuning.filter, assume_solvable)
    return Estimation(problem, covariance, tuning, debiased, estimator, fit, name)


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
    penalised = problem.design.is_penalised and equations.instrumented
    if penalised and (regularization != "auto" or baseline or crossfit):
        raise OptionError(
            "smooth has its own penalty and baseline, and chooses its columns on the whole sample. "
            "Leave out regularization=, baseline= and crossfit=, or use spline."
        )
    tuning = tune(equations, regularization, covariance)
    debiased = Debiased(tuning.filter, assume_solvable)
    if penalised:
        smoothed = tune_smoothness(equations, covariance, problem.design)
        debiased = replace(smoothed, solvable=assume_solvable)
    estimator = Completion(debiased) if baseline else debiased
    if crossfit is None:
        fit = estimator.fit(equations, problem.vectors)
    else:
        columns = problem.design.matrix.names
        splitting = Splitting(estimator, crossfit, regularization, covariance, columns)
        fit = splitting.fit(equations, problem.vectors)
    return Estimation(
        problem, suited(covariance, assume_solvable), tuning, debiased, estimator, fit
    )
