"""The fitted h along one variable."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Mask
from ..covariance.absorbed import is_nested
from ..covariance.statistics import Pending
from ..diagnostics.reach import LEAST_REACH, reach
from ..errors import IdentificationError, OptionError, PartialReachWarning, check_alpha, warn
from ..estimation import Estimation
from ..estimators.filters import Filter, Truncation
from ..estimators.tuning import RankTest
from ..formula import regression
from ..functionals import Mean, derivative_scale, subterms_reading
from ..inference.intervals import hull
from ..linalg.spaces import whiten
from ..operations import Slopes
from ..problem import Problem
from ..specification import Specification
from . import bands
from .grid import reference_grid, variable_values, whole_values
from .profile import Axis, Profile


@dataclass(frozen=True)
class Question:
    """Which curve is wanted: that in `name` with the values in `at`, less that with `against`."""

    name: str
    at: Mapping[str, Any] = field(default_factory=dict)
    against: Mapping[str, Any] | None = None

    def check(self, problem: Problem) -> None:
        for values in (self.at, self.against or {}):
            subterms_reading(problem.design.ordered, Mean(at=values).variables)
        if self.name in self.at:
            raise OptionError(
                f"at= holds other variables. Give the values of {self.name!r} as grid=."
            )
        if self.against is None or self.name in self.against:
            return
        moved = subterms_reading(problem.design.ordered, [self.name])
        if not any(subterm.reads(self._changed) for subterm in moved):
            raise IdentificationError(
                f"The formula gives the curve in {self.name!r} one shape on both sides, so their "
                "difference would be its assumption and not a finding. Set a variable that "
                "is interacted with it to two values, as in y ~ g + [spline(x) + spline(x):g ~ "
                "spline(z) + spline(z):g] with at={'g': 1}, against={'g': 0}."
            )

    @property
    def _changed(self) -> list[str]:
        """The other variables that differ between the two sides, or from their observed values."""
        first, second = self.at, self.against or {}
        return [n for n in {**first, **second} if n != self.name and first.get(n) != second.get(n)]

    @property
    def compares_groups(self) -> bool:
        return self.against is not None and bool(self._changed)

    def profile(self, problem: Problem, grid: Array, slopes: Slopes | None = None) -> Profile:
        return Profile(problem, Axis(self.name, grid, slopes), self.at, self.against)

    def level_is_absorbed(self, problem: Problem) -> bool:
        """Whether it sets a variable that the absorbed effects determine."""
        if problem.effects is None:
            return False
        data = problem.sample("curve")
        codes = [data.labels(name, "at")[0] for name in self._changed]
        return any(is_nested(cells, own) for cells in problem.effects.codes for own in codes)


def slopes_in(problem: Problem, name: str) -> Slopes | None:
    """How to take the derivative. None for a whole number that enters by steps or dummies."""
    sample, subterms = problem.sample("curve"), problem.design.regressor_side
    try:
        scale = derivative_scale(subterms_reading(subterms, [name]), sample, name)
    except IdentificationError:
        if whole_values(variable_values(problem, name, "curve")) is None:
            raise
        return None
    return Slopes(sample.data.column(name), scale)


def _identified(run: Estimation) -> Filter:
    """The fit's filter, without any kept direction that the rank test takes for noise."""
    if not isinstance(own := run.tuning.filter, Truncation):
        return own
    return Truncation(min(own.rank, RankTest(run.equations, run.covariance).default_rank()))


def _allows_for_unseen(run: Estimation) -> bool:
    """It takes a regression, and a sieve: a formula without one assumes its own shape."""
    assumed = run.debiased.solvable in ("secondary", "both")
    has_sieve = any(f.sieves for subterm in run.problem.design.endogenous for f in subterm.factors)
    return has_sieve and run.equations.has_y and not assumed


def _with_regression(run: Estimation, specification: Specification) -> Estimation:
    """The same run, on rows that also have the columns of the coarse model and the regression."""
    terms, nobs = specification.terms, specification.sample.nobs
    bank = replace(specification, targets={})
    problem = bank.beside(terms.coarsened(), regression(terms, nobs))
    return replace(run, problem=problem, covariance=replace(run.covariance, source=problem.rows()))


def _unknown(problem: Problem, question: Question, points: Profile) -> Mask:
    """The levels that absorbed effects hide. Any other point that is undetermined is refused."""
    hidden = (points.axis.levels > 0) & question.level_is_absorbed(problem)
    if np.any(problem.equations.undetermined(points.means) & ~hidden):
        raise IdentificationError(
            f"The data cannot determine the curve in {question.name!r} at some points of the grid: "
            "it needs combinations of values that never occur. Simplify the terms, or use a "
            "smaller sieve."
        )
    return hidden


def _check_reach(run: Estimation, name: str, partial: Mask, allowed: bool) -> None:
    equations = run.equations
    operator = equations.first_stage if allowed else equations.operator
    if partial.any() and not operator.identified:
        raise IdentificationError(
            f"The instruments span {operator.rank} of the {operator.x_basis.size} directions of "
            f"the endogenous terms, so they cannot identify a curve in {name!r}. Use fewer terms "
            "or richer instruments, or report a slope or a shift."
        )
    if partial.any() and not allowed:
        warn(
            f"The instruments reach only part of the curve in {name!r} at {partial.sum()} of "
            f"{len(partial)} points, so these bands need not hold the structural curve.",
            PartialReachWarning,
        )


def _bend_is_assumed(run: Estimation) -> bool:
    """Whether the instruments have no direction beyond the line's, even when given a spline."""
    equations = run.equations
    columns = run.problem.design.layouts[0].instruments
    coarse = whiten(equations.moments, columns, equations.operator.controls)
    return max(coarse.size, equations.operator.z_basis.size) <= equations.linear.x_basis.size


def curve(
    run: Estimation,
    specification: Specification | None,
    question: Question,
    grid: Array,
    alpha: float,
    wald: bool = False,
) -> pd.DataFrame:
    """The table of `NPIVResults.curve` on an increasing `grid`."""
    check_alpha(alpha)
    question.check(run.problem)
    name, allowed = question.name, False
    if specification is not None and _allows_for_unseen(run) and not wald:
        run, allowed = _with_regression(run, specification), True
    problem, count, slopes = run.problem, len(grid), slopes_in(run.problem, name)
    points = question.profile(problem, grid, slopes)
    hidden = _unknown(problem, question, points)
    reached = reach(run.equations, _identified(run), points.means).reshape(-1, count).min(axis=0)
    _check_reach(run, name, reached < LEAST_REACH, allowed)

    own = bands.wald_part(run, run.estimator, run.equations, points)
    main = Pending.all([own])
    if allowed:
        x = variable_values(problem, name, "curve")
        reference = question.profile(problem, reference_grid(x), slopes)
        main = bands.unseen_parts(run, own, points, reference)
    further = [] if wald else bands.first_stage_parts(run, points)
    first, second = run.covariance.run(Pending.all([main, Pending.all(further)]))
    parts = [*first, *second]

    found, pointwise = parts[0].estimates, hull([part.pointwise(alpha) for part in parts])
    columns: dict[str, Any] = {}
    for place, (label, prefix) in enumerate([("estimate", ""), ("derivative", "derivative_")]):
        names = [
            label,
            *(prefix + end for end in ("se", "lower", "upper", "band_lower", "band_upper")),
        ]
        some = slice(place * count, (place + 1) * count)
        if some.start >= points.axis.size:
            columns |= dict.fromkeys(names, np.nan)
            continue
        band = hull([part.uniform(alpha, some) for part in parts])
        values = np.vstack([found.values[some], found.errors[some], pointwise[:, some], band])
        columns |= dict(zip(names, np.where(hidden[some], np.nan, values), strict=True))
    columns |= {"reach": reached, "partial": reached < LEAST_REACH}
    table = pd.DataFrame(columns, pd.Index(grid, name=name))
    table.attrs["bend_is_assumed"] = allowed and _bend_is_assumed(run)
    return table
