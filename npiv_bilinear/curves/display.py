"""What a plot shows beside a curve: its groups, its rivals and the rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import ndimage

from ..blocks import Array, by_rows
from ..default_targets import few_levels
from ..errors import IdentificationError, OptionError
from ..estimation import Estimation
from ..estimators.classical import least_squares, two_stage
from ..formula import in_order, spread_rows, stack
from ..functionals import subterms_reading
from ..operations import Level, Scenario
from ..problem import Problem
from .curve import Question, slopes_in
from .grid import central_grid, variable_values, whole_values

_MOST_ROWS = 5_000
_CELLS, _SURFACE_TAIL = 50, 0.01


def groups(
    problem: Problem, by: str, most: int, against: Mapping[str, Any] | None
) -> list[dict[str, Any]]:
    """A setting for each value of the column `by`, but for one that the others are set against."""
    subterms_reading(problem.design.ordered, [by])
    values = in_order(problem.pilot("plot_curve").labels(by, "by")[1]).tolist()
    if len(values) > most:
        raise OptionError(
            f"{by!r} has {len(values):,} values, and by= draws at most {most}. Draw those that you "
            f"want with at={{{by!r}: ...}}, on one ax."
        )
    return [{by: value} for value in values if value != (against or {}).get(by)]


def rival_curves(problem: Problem, question: Question, grid: Array) -> dict[str, Array]:
    """The same levels and derivatives by linear IV and by OLS, where those are other curves."""
    equations, rivals = problem.equations, {}
    if equations.has_y and equations.has_sieve:
        rivals["linear IV"] = two_stage(equations.first_stage, equations.outcome)
    if equations.has_y:
        rivals["OLS"] = least_squares(equations)
    points = question.profile(problem, grid, slopes_in(problem, question.name))
    return {
        label: points.values(function).reshape(-1, len(grid)) for label, function in rivals.items()
    }


def usual_change(problem: Problem, name: str) -> tuple[Any, Any]:
    """The two values of a variable, or else its quartiles, rounded."""
    subterms_reading(problem.design.ordered, [name])
    if len(levels := few_levels(problem.pilot("plot_effect").data[name])) == 2:
        return levels[0], levels[1]
    x = variable_values(problem, name, "plot_effect")
    low, high = np.quantile(x, [0.25, 0.75], method="nearest")
    if low == high:
        raise OptionError(f"The quartiles of {name!r} are equal. Give two values as between=.")
    digits = 2 - int(np.floor(np.log10(high - low)))
    return round(float(low), digits), round(float(high), digits)


def surface(run: Estimation, first: str, second: str) -> tuple[Array, Array, Array]:
    """A grid of each variable, and the mean of h on them; NaN where no row is near."""
    problem = run.problem
    columns = [variable_values(problem, name, "plot_surface") for name in (first, second)]
    x, y = (central_grid(column, _CELLS, _SURFACE_TAIL) for column in columns)
    questions = [Question(first, {second: value}) for value in y]
    questions[0].check(problem)
    effects = problem.fixed_effects("plot_surface")
    if effects.span(first) or effects.span(second):
        raise IdentificationError("The fixed effects hide the level of this surface. Use curve().")
    values = np.array([each.profile(problem, x).values(run.fit.function) for each in questions])
    edges = [np.r_[grid[0], (grid[1:] + grid[:-1]) / 2, grid[-1]] for grid in (y, x)]
    filled = np.histogram2d(columns[1], columns[0], edges)[0] > 0
    # Whole numbers have no values between them that could be beside a row.
    reach = [1 if whole_values(column) is not None else 3 for column in columns[::-1]]
    return x, y, np.where(ndimage.maximum_filter(filled, reach), values, np.nan)


def adjusted_rows(run: Estimation, question: Question, grid: Array) -> tuple[Array, Array]:
    """x and the curve plus the residual, for the rows of the curve's group within `grid`."""
    problem, function = run.problem, run.fit.function
    x, data = variable_values(problem, question.name, "plot_curve"), problem.pilot("curve").data
    residuals = by_rows(
        problem.pilot_rows("plot_curve"), lambda block: block.values(run.equations.y - function)
    )
    inside = (grid[0] <= x) & (x <= grid[-1])
    # A row is of the group if setting the values leaves it as it is. If none is, all are shown.
    if moved := subterms_reading(problem.design.ordered, list(question.at)):
        same = np.all(Level(moved, Scenario(question.at))(data) == stack(moved, data), axis=0)
        inside &= same if same.any() else True
    rows = np.flatnonzero(inside)
    rows = rows[spread_rows(len(rows), _MOST_ROWS)]
    points = question.profile(problem, grid)
    fitted = np.interp(x[rows], grid, points.values(function))
    return x[rows], fitted + residuals[rows]
