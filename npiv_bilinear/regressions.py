"""The regressions beside an IV model: OLS, the first stages and the reduced form.

Each is the model over again with regressors that instrument themselves, so it shares the rows, the
weights, the effects and the moments, and needs no pass to estimate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .blocks import Roles
from .errors import OptionError, UnavailableError, listing, suggestion
from .formula import Subterm, places, spelt_as
from .linalg.equations import Equations
from .linalg.operator import Operator
from .linalg.spaces import RightHandSide, Space
from .linalg.vectors import TargetVectors
from .problem import Problem
from .targets import coefficient


def ols(problem: Problem) -> Problem:
    """y on X, with the model's own targets."""
    design, basis = problem.design, problem.equations.operator.x_basis
    return _regression(problem, _outcome(problem, "ols"), design.endogenous, basis)


def reduced_form(problem: Problem) -> Problem:
    """y on Z."""
    return _on_instruments(problem, _outcome(problem, "reduced_form"))


def first_stage(problem: Problem, name: str | None = None) -> Problem:
    """One endogenous column of the linear model on Z."""
    _require_instruments(problem, "first_stage")
    columns = problem.equations.first_stage.x_basis.kept
    names = problem.column_names(columns)
    if name is None and len(names) > 1:
        raise OptionError(f"There are first stages for {listing(names)}. Name one.")
    name = spelt_as(name, names)
    if name is not None and name not in names:
        raise OptionError(f"There is no first stage for {name!r}. {suggestion(name, names)}")
    return _on_instruments(problem, int(columns[0 if name is None else names.index(name)]))


def _require_instruments(problem: Problem, purpose: str) -> None:
    if not problem.equations.instrumented:
        raise UnavailableError(f"{purpose} needs instruments. Call it on the IV results.")


def _outcome(problem: Problem, purpose: str) -> int:
    _require_instruments(problem, purpose)
    if problem.design.outcome is None:
        raise UnavailableError(f"{purpose} needs an outcome y, and this model has a functional.")
    return problem.design.outcome


def _on_instruments(problem: Problem, outcome: int) -> Problem:
    """The targets are all the coefficients, and the instruments' are the headline."""
    problem.equations.require_columns("A regression on the instruments")
    instruments, operator = problem.design.instruments, problem.equations.operator
    regression = _regression(problem, outcome, instruments, operator.z_basis)
    kept, headline = set(operator.instruments.kept), set(operator.z_basis.kept)
    columns = [column for column in places(regression.design.ordered) if column in kept]
    targets = [
        replace(coefficient(name, name, regression.design), headline=column in headline)
        for column, name in zip(columns, problem.column_names(columns), strict=True)
    ]
    vectors = TargetVectors(problem.equations.moments.column(np.array(columns)))
    return replace(regression, targets=targets, vectors=vectors)


def _regression(problem: Problem, outcome: int, own: Sequence[Subterm], basis: Space) -> Problem:
    """The column `outcome` on the controls and the subterms `own`, whose `basis` is at hand."""
    design, old = problem.design, problem.equations
    ordered = [part for part in design.ordered if part in own or part not in design.endogenous]
    ordered += [part for part in own if part not in ordered]
    columns = places(own)
    roles = Roles(old.roles.controls, columns, columns)
    design = replace(
        design,
        model=roles,
        linear=roles,
        residual=None,
        outcome=outcome,
        ordered=ordered,
        endogenous=list(own),
        instruments=list(own),
        regressor_side=ordered,
        instrument_side=ordered,
    )
    operator = Operator(old.operator.controls, basis, basis, np.ones(basis.size))
    side = RightHandSide(function=old.moments.column(outcome))
    equations = Equations(old.moments, side, operator, operator, roles, roles, None, old.absorbed)
    name = problem.outcome_name
    if outcome != problem.design.outcome:
        name = design.matrix.names[outcome]
    terms = dict.fromkeys(":".join(part.term) for part in ordered if part.term)
    intercept = problem.absorbed or design.matrix.subterms[0] in ordered
    formula = f"{name} ~ {' + '.join(terms if intercept else ['0', *terms])}"
    return replace(
        problem,
        design=design,
        equations=equations,
        outcome_name=name,
        formula=problem.formula and formula,
        judges=None,
        specification=None,
    )
