"""The values of a variable at which a curve is evaluated."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..blocks import Array
from ..errors import OptionError
from ..formula.columns import as_numbers
from ..functionals import subterms_reading
from ..problem import Problem

_POINTS = 100
_MOST_POINTS = 2_000


def default_grid(x: Array, points: int, tail: float = 0.05) -> Array:
    low, high = np.quantile(x, [tail, 1 - tail])
    return np.linspace(low, high, points)


def variable_values(problem: Problem, name: str, purpose: str) -> Array:
    if problem.formula is None:
        raise OptionError(f"{purpose} needs a model made by from_formula.")
    sample = problem.sample(purpose)
    subterms_reading(problem.design.ordered, [name])
    return as_numbers(sample.data[name], name)


def grid_points(x: Array, grid: Any, tail: float) -> Array:
    if grid is None or isinstance(grid, int | np.integer):
        grid = default_grid(
            x, int(np.clip(_POINTS if grid is None else grid, 0, _MOST_POINTS + 1)), tail
        )
    points = np.array(grid, dtype=np.float64)
    if points.ndim != 1 or not 0 < len(points) <= _MOST_POINTS or not np.isfinite(points).all():
        raise OptionError(f"grid must be 1 to {_MOST_POINTS:,} finite values, or how many to take.")
    return points
