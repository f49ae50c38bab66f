"""The values of a variable at which a curve is evaluated."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..blocks import Array
from ..errors import OptionError
from ..functionals import subterms_reading
from ..inputs import as_numbers
from ..problem import Problem

_POINTS, _REFERENCE_POINTS = 100, 30
_MOST_POINTS = 2_000
_TAIL = 0.05


def variable_values(problem: Problem, name: str, purpose: str) -> Array:
    if problem.formula is None:
        raise OptionError(f"{purpose} needs a model made by from_formula.")
    sample = problem.pilot(purpose)
    subterms_reading(problem.design.ordered, [name])
    return as_numbers(sample.data[name], name)


def whole_values(x: Array) -> Array | None:
    """The values that occur, if they are a few whole numbers, as years of schooling are."""
    if np.any(x != np.round(x)):
        return None
    values = np.unique(x)
    return values if len(values) <= _POINTS else None


def _even(x: Array, points: int, tail: float) -> Array:
    low, high = np.quantile(x, [tail, 1 - tail])
    return np.linspace(low, high, points)


def central_grid(x: Array, points: int, tail: float = _TAIL) -> Array:
    """Points over the centre of x: the values that occur there, if they are whole numbers."""
    if (values := whole_values(x)) is None:
        return _even(x, points, tail)
    low, high = np.quantile(x, [tail, 1 - tail], method="nearest")
    return values[(low <= values) & (values <= high)] if low < high else values


def reference_grid(x: Array) -> Array:
    """Where the typical miss is measured, so that it does not depend on the user's grid."""
    return central_grid(x, _REFERENCE_POINTS)


def grid_points(x: Array, grid: Any, tail: float = _TAIL) -> Array:
    """The option ``grid`` as values. A number of points leaves out `tail` at each end."""
    if grid is None:
        return central_grid(x, _POINTS)
    if isinstance(grid, int | np.integer):
        grid = _even(x, int(np.clip(grid, 0, _MOST_POINTS + 1)), tail)
    points = np.array(grid, dtype=np.float64)
    if points.ndim != 1 or not 0 < len(points) <= _MOST_POINTS or not np.isfinite(points).all():
        raise OptionError(f"grid must be 1 to {_MOST_POINTS:,} finite values, or how many to take.")
    return points
