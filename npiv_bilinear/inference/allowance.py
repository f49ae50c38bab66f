"""What h may do where the instruments cannot see, for intervals and for bands.

Least squares estimates the regression b = h + E[u | X] precisely in every direction, and only a
confounding that bends the opposite way can hide a bend of h from it. So out of reach, h is taken
to bend somewhere between not at all and a multiple of what b does. Its line is always linear IV's.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from ..estimators.classical import two_stage
from ..formula import places
from ..linalg.equations import Equations
from ..linalg.operator import Operator
from ..linalg.spaces import RightHandSide, Space, whiten
from ..problem import Problem

# The multiple of b's bend: half as much again, and at most what a reliability of 1/3 would hide.
_LEAST_MULTIPLE, _MOST_MULTIPLE = 1.5, 9.0
# A term with fewer kept directions than this has no more than a line and one bend.
_FEW_DIRECTIONS = 2.5
# A spline with fewer columns than this is too stiff to show how b bends.
_LEAST_COLUMNS = 4
# The coarse model's strength. It does not follow the interval's level, or intervals would not nest.
_SIGNIFICANT = float(special.chdtri(1, 0.05))


def with_full_line(equations: Equations) -> Equations:
    """The linear model takes all the instruments, so that a curved first stage still serves it."""
    return replace(equations, linear=equations.first_stage)


def bend_multiple(equations: Equations) -> float:
    """How many times as much as b the true h may bend.

    Error in measuring x shrinks the regression's line by the reliability, and its bend by about
    the square of that. A ratio of IV to OLS is read as 1/reliability wherever it can be one: a
    reliability lies between the first stage's R² and 1.
    """
    stage, columns = equations.first_stage, equations.first_stage.x_basis.kept
    instrumented = two_stage(stage, equations.outcome)[columns]
    ordinary = stage.x_basis.project(equations.outcome)[columns]
    side = RightHandSide(function=equations.moments.column(columns))
    explained, whole = (
        np.sum(b.coordinates(side) ** 2, axis=0) for b in (stage.z_basis, stage.x_basis)
    )
    ratios = instrumented / np.where(ordinary == 0, np.inf, ordinary)
    largest = ratios[ratios * explained < whole].max(initial=1)
    return float(np.clip(largest**2, _LEAST_MULTIPLE, _MOST_MULTIPLE))


def _sieve_terms(problem: Problem) -> list[Space]:
    equations, subterms = problem.equations, problem.design.endogenous
    terms = dict.fromkeys(s.term for s in subterms if any(factor.sieves for factor in s.factors))
    columns = [places(s for s in subterms if s.term == term) for term in terms]
    return [whiten(equations.moments, own, equations.operator.controls) for own in columns]


def is_cut(problem: Problem, rank: int) -> bool:
    """Whether the fit leaves out bends that the user has not assumed away.

    The filter may drop them, or the package may have chosen a sieve that is too stiff for them.
    """
    factors = [factor for subterm in problem.design.endogenous for factor in subterm.factors]
    stiff = any(
        factor.width < _LEAST_COLUMNS and getattr(sieve.state, "is_automatic", False)
        for factor in factors
        for sieve in factor.sieves
    )
    dropped = rank < problem.equations.operator.x_basis.size
    return problem.equations.has_sieve and (dropped or stiff or problem.sieve_was_chosen)


def lacks(problem: Problem, rank: int) -> tuple[bool, bool]:
    """Whether some sieve term has few kept directions, and whether some has few columns."""
    kept, terms = problem.equations.operator.x_basis.images[:, :rank], _sieve_terms(problem)
    directions = [np.sum((kept.T @ term.images) ** 2) for term in terms]
    stiff = problem.sieve_was_chosen or any(term.size < _LEAST_COLUMNS for term in terms)
    return min(directions, default=np.inf) < _FEW_DIRECTIONS, stiff


def coarse_equations(problem: Problem, least: float = _SIGNIFICANT) -> Equations | None:
    """The model with one bend in each variable, if the instruments can show all of those.

    Selection on returns hides a bend from b. The rank test may have cut the instruments' own
    evidence of it, which this smaller model keeps. `problem` has its columns as the first layout.
    """
    equations = problem.equations
    operator = Operator.of(
        equations.moments, problem.design.layouts[0], equations.operator.controls
    )
    if not operator.identified or equations.free_rows <= operator.z_basis.size:
        return None
    weakest = operator.correlations[-1] ** 2
    shown = equations.free_rows * weakest > least * (1 - weakest)
    return equations.through(operator) if shown else None


def regression_space(problem: Problem, enriched: bool) -> Space:
    """The functions that b is among: those of X, and if `enriched` those of the last layout."""
    equations, space = problem.equations, problem.equations.operator.regressors
    if enriched:
        return space.plus(whiten(equations.moments, problem.design.layouts[-1].endogenous, space))
    return space
