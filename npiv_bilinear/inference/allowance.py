"""What h may do where the instruments cannot see, for intervals and for bands.

Least squares estimates the regression b = h + E[u | X] precisely in every direction, and only a
confounding that bends the opposite way can hide a bend of h from it. So out of reach, h is taken
to bend somewhere between not at all and a multiple of what b does. Its line is always linear IV's.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..blocks import Array, ratio
from ..errors import LimitError
from ..estimation import Estimation
from ..estimators.classical import two_stage
from ..estimators.completion import Completion, RegressionBaseline
from ..estimators.debiased import Debiased
from ..estimators.filters import Truncation
from ..estimators.fit import Estimator, Fit
from ..estimators.smoothness import FLOOR
from ..formula import places
from ..linalg.equations import Equations
from ..linalg.operator import Operator
from ..linalg.spaces import RightHandSide, Space, whiten
from ..linalg.vectors import Functionals, TargetVectors
from ..problem import Problem
from .smoothing import multiple

# The multiple of b's bend: half as much again, and at most what a reliability of 1/3 would hide.
_LEAST_MULTIPLE, _MOST_MULTIPLE = 1.5, 9.0
# A sieve misses from none to all of what it misses of b, and half of that more on either side.
BIAS_MULTIPLES = (-0.5, 1.5)
# A term with fewer kept directions than this has no more than a line and one bend.
_FEW_DIRECTIONS = 2.5
# A spline with fewer columns than this is too stiff to show how b bends.
_LEAST_COLUMNS = 4
# The share of the smoothest bend in the margin of smooth, where variances fall as degree⁻⁸.
_FIRST_BEND = 0.96
# The coarse model's strength. It does not follow the interval's level, or intervals would not nest.
_SIGNIFICANT = float(special.chdtri(1, 0.05))


class Treatment(NamedTuple):
    """How intervals allow for what a fit leaves out.

    Attributes
    ----------
    fills_in : bool
        They fill in from no bend to a multiple of b's. The first of the fits has none.
    adds_bias : bool
        In place of that, they stretch by the approximation bias.
    bend_is_assumed : bool
        The instruments show no bend against which to check b's.
    """

    fills_in: bool = False
    adds_bias: bool = False
    bend_is_assumed: bool = False


@dataclass(frozen=True)
class Allowance:
    """What the cutoff at `rank`, or a sieve that the package sized, leaves out of h.

    Attributes
    ----------
    problem : Problem
        The model's own, or the same with the columns of its auxiliary models.
    regression : Space or None
        The functions that b is among, where a multiple of its bend is filled in.
    coarse : Equations or None
        The model with one bend in each variable, where the instruments can show those.
    richer : Space or None
        The functions that b is among, where it measures the fit's approximation bias.
    adds_bias : bool
        Whether intervals allow for that bias, in place of a bend that is filled in.
    """

    problem: Problem
    rank: int
    regression: Space | None
    coarse: Equations | None
    richer: Space | None
    adds_bias: bool

    @staticmethod
    def is_wanted(run: Estimation) -> bool:
        has_sieve = run.equations.has_sieve
        return has_sieve and run.has_default_interval and run.debiased.solvable != "secondary"

    @classmethod
    def of(cls, run: Estimation, with_targets: bool, with_bias: bool = False) -> Allowance | None:
        """None where h is assumed to be in the part of the sieve that is kept.

        `with_bias` asks for `approximation_bias` even where intervals do not need it.
        """
        if run.smoothed or not cls.is_wanted(run):
            return None
        problem, rank, equations = run.problem, run.tuning.rank, run.equations
        sieves = [
            (f, s) for part in problem.design.endogenous for f in part.factors for s in f.sieves
        ]
        widths = [f.width for f, sieve in sieves if getattr(sieve.state, "is_automatic", False)]
        if problem.sieve_was_chosen:
            fills_in = rank <= equations.linear.x_basis.size
        else:
            is_stiff = any(width < _LEAST_COLUMNS for width in widths)
            fills_in = is_stiff or rank < equations.operator.x_basis.size
        adds_bias = problem.sieve_was_chosen and not fills_in
        with_bias = adds_bias or (with_bias and bool(sieves))
        if not (fills_in or with_bias):
            return None
        few_directions, few_columns = _lacks(problem, rank)
        few_directions &= fills_in or adds_bias
        if (few_directions or few_columns or with_bias) and problem.specification:
            with suppress(LimitError):
                problem = problem.with_auxiliary_models(few_columns or with_bias, with_targets)
        extended = problem is not run.problem
        regression = problem.equations.operator.regressors
        if extended and few_columns and fills_in:
            regression = richer_space(problem, regression)
        return cls(
            problem,
            rank,
            regression if fills_in else None,
            _coarse_equations(problem) if extended and few_directions else None,
            richer_space(problem, problem.equations.operator.controls)
            if extended and with_bias
            else None,
            adds_bias and extended,
        )

    @property
    def treatment(self) -> Treatment:
        equations, fills_in = self.problem.equations, self.regression is not None
        has_no_bend = equations.operator.rank <= equations.linear.x_basis.size
        return Treatment(fills_in, self.adds_bias, fills_in and has_no_bend and not self.coarse)

    @cached_property
    def _equations(self) -> Equations:
        """The line takes all the instruments, so that a curved first stage still serves it."""
        return replace(self.problem.equations, linear=self.problem.equations.first_stage)

    @property
    def _straight(self) -> Completion:
        return Completion(Debiased(Truncation(self.rank)))

    def fits(self, targets: Functionals) -> list[Fit]:
        """With no bend out of reach and with the regression's, and then by the coarse model."""
        fits: list[Fit] = []
        if self.regression:
            bent = RegressionBaseline(
                self._straight, self.regression, bend_multiple(self._equations)
            )
            fits += [each.fit(self._equations, targets) for each in (self._straight, bent)]
        if self.coarse:
            fits.append(Debiased(Truncation(self.coarse.operator.rank)).fit(self.coarse, targets))
        return fits

    def hidden_bends(self, targets: Functionals) -> Array | None:
        """What the line would miss of bends that b hides, if nothing can check that it hides none.

        The norm over the first axis is the margin that ``smooth`` has for such bends.
        """
        if self.regression is None or not self.treatment.bend_is_assumed:
            return None
        equations, layouts = self._equations, self.problem.design.layouts
        moments, stage = equations.moments, equations.first_stage
        first = whiten(moments, (layouts or [equations.roles])[0].endogenous, stage.regressors)
        columns = np.concatenate([own.endogenous for own in (equations.roles, *layouts)])
        further = whiten(moments, np.unique(columns), stage.regressors.plus(first))
        shares = _FIRST_BEND, (1 - _FIRST_BEND) / max(further.size, 1)
        bends = np.hstack(
            [first.functions * shares[0] ** 0.5, further.functions * shares[1] ** 0.5]
        )
        bends = bends - two_stage(stage, RightHandSide(function=bends))
        spread = np.sqrt(FLOOR) * moments.norm(equations.y - two_stage(stage, equations.outcome))
        return multiple(equations) * spread * bends.T @ targets.means

    def approximation_bias(self, targets: Functionals) -> Array | None:
        if self.richer is None:
            return None
        missed = missed_by(self._straight, self._equations, self.richer)
        return _evidence_of_bend(self._equations, self.richer) * targets.means.T @ missed


def _evidence_of_bend(equations: Equations, space: Space) -> float:
    """From 0, where neither b nor the instruments reject a line, to 1 at twice the critical value.

    Without it, the noise in b would count as the approximation bias of a straight h.
    """
    stage, moments, outcome = equations.first_stage, equations.moments, equations.outcome
    regression, residual = space.project(outcome), outcome.less(two_stage(stage, outcome))
    tests = [
        (regression - stage.regressors.project(outcome), space.size - stage.regressors.size),
        (stage.z_basis.project(residual), stage.z_basis.size - stage.x_basis.size),
    ]
    noise = moments.norm(equations.y - regression) ** 2 / equations.free_rows
    ratios = [
        ratio(moments.norm(bend) ** 2, noise * special.chdtri(df, 0.05))
        for bend, df in tests
        if df > 0
    ]
    return float(np.clip(np.max(ratios, initial=0) - 1, 0, 1)) if noise else 1.0


def missed_by(estimator: Estimator, equations: Equations, space: Space) -> Array:
    """The regression b on `space`, less the estimator's fit to the outcome b(X)."""
    regression = space.project(equations.outcome)
    imagined = replace(equations, outcome=RightHandSide(function=regression))
    return regression - estimator.fit(imagined, TargetVectors(regression[:, None])).function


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


def _lacks(problem: Problem, rank: int) -> tuple[bool, bool]:
    """Whether some sieve term has few kept directions, and whether some has few columns."""
    kept, terms = problem.equations.operator.x_basis.images[:, :rank], _sieve_terms(problem)
    directions = [np.sum((kept.T @ term.images) ** 2) for term in terms]
    stiff = problem.sieve_was_chosen or any(term.size < _LEAST_COLUMNS for term in terms)
    return min(directions, default=np.inf) < _FEW_DIRECTIONS, stiff


def _coarse_equations(problem: Problem) -> Equations | None:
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
    shown = equations.free_rows * weakest > _SIGNIFICANT * (1 - weakest)
    return equations.through(operator) if shown else None


def richer_space(problem: Problem, space: Space) -> Space:
    """`space`, with the regressors of the problem's last layout."""
    columns = problem.design.layouts[-1].endogenous
    return space.plus(whiten(problem.equations.moments, columns, space))
