"""The fitted h along one variable."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Mask
from ..diagnostics.reach import LEAST_REACH, reach
from ..errors import IdentificationError, OptionError, PartialReachWarning, check_alpha, warn
from ..estimation import Estimation
from ..estimators.filters import Filter, Truncation
from ..estimators.tuning import RankTest
from ..formula import spread_rows
from ..functionals import Mean, derivative_scale, subterms_reading
from ..identification import FixedEffects
from ..inference.allowance import Allowance
from ..inference.infer import Request, infer
from ..operations import Scenario, Slopes
from ..problem import Problem
from ..smoothing.support import MOST_OUTSIDE
from .grid import variable_values, whole_values
from .profile import Axis, Profile

_SUPPORT_ROWS = 500


@dataclass(frozen=True)
class Question:
    """Which curve is wanted: that in `name` with the values in `at`, less that with `against`."""

    name: str
    at: Mapping[str, Any] = field(default_factory=dict)
    against: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        """The second curve has the values in `at` too, but for those that it sets itself."""
        if isinstance(self.at, Mapping) and isinstance(self.against, Mapping):
            object.__setattr__(self, "against", {**self.at, **self.against})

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

    def level_is_hidden(self, effects: FixedEffects) -> bool:
        """Whether it sets a variable that fixed effects determine."""
        return any(map(effects.span, self._changed))


def slopes_in(problem: Problem, name: str) -> Slopes | None:
    """How to take the derivative. None for a whole number that enters by steps or dummies."""
    sample, subterms = problem.pilot("curve"), problem.design.regressor_side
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


def _unknown(problem: Problem, question: Question, points: Profile) -> Mask:
    """The levels that fixed effects hide. Any other point that is undetermined is refused."""
    effects = problem.fixed_effects("curve")
    if effects.hide(question.name):
        raise IdentificationError(
            f"The data cannot determine the curve in {question.name!r}, whose own effect cannot be "
            "told from the fixed effects. Use coarser effects."
        )
    hidden = (points.axis.levels > 0) & question.level_is_hidden(effects)
    if np.any(problem.equations.undetermined(points.means) & ~hidden):
        raise IdentificationError(
            f"The data cannot determine the curve in {question.name!r} at some points of the grid: "
            "it needs combinations of values that never occur. Simplify the terms, or use a "
            "smaller sieve."
        )
    return hidden


def _off_support(problem: Problem, question: Question, grid: Array) -> Mask:
    """Whether each point takes too many rows to where ``smooth`` has no data."""
    if (form := problem.form) is None:
        return np.zeros(len(grid), dtype=bool)
    order = np.argsort(problem.raw_outcome("curve"))
    rows = np.repeat(order[spread_rows(len(order), _SUPPORT_ROWS)], len(grid))
    data = problem.pilot("curve").data.take(rows)
    column = data.column(question.name)
    data = data.changed({column: column.fitted.cast(np.resize(grid, len(rows)), question.name)})
    sides = [question.at] if question.against is None else [question.at, question.against]
    outside = np.array([form.support.after(data, Scenario(values)) for values in sides])
    return outside.reshape(len(sides), -1, len(grid)).mean(axis=1).max(axis=0) > MOST_OUTSIDE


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
            f"{len(partial)} points, so these bands need not cover the structural curve.",
            PartialReachWarning,
        )


def curve(run: Estimation, question: Question, grid: Array, alpha: float) -> pd.DataFrame:
    """The table of `NPIVResults.curve` on an increasing `grid`."""
    check_alpha(alpha)
    question.check(run.problem)
    name, count, slopes = question.name, len(grid), slopes_in(run.problem, question.name)
    points = question.profile(run.problem, grid, slopes)
    hidden = _unknown(run.problem, question, points)
    reached = reach(run.equations, _identified(run), points.means).reshape(-1, count).min(axis=0)
    partial = (reached < LEAST_REACH) & (run.smoothed is None)
    _check_reach(run, name, partial, Allowance.is_wanted(run))

    def on(problem: Problem) -> Profile:
        return points if problem is run.problem else question.profile(problem, grid, slopes)

    outside = _off_support(run.problem, question, grid)
    request = Request.of(run, on, for_band=True, off_support=np.resize(outside, points.axis.size))
    inference = run.covariance.run(infer(run, request, "full"))
    fitted, pointwise = inference.estimates, np.array(inference.intervals.bounds(alpha))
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
        values = np.vstack([fitted.values, fitted.errors, pointwise])[:, some]
        values = np.vstack([values, inference.band(some, alpha, rough=place > 0)])
        columns |= dict(zip(names, np.where(hidden[some], np.nan, values), strict=True))
    columns |= {"reach": reached, "partial": partial}
    table = pd.DataFrame(columns, pd.Index(grid, name=name))
    if run.problem.form:
        table["off_support"] = outside
    table.attrs["bend_is_assumed"] = inference.bend_is_assumed
    return table
