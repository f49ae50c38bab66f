"""Curves that are known to be monotone, convex or concave."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize

from ..blocks import Array
from ..errors import IdentificationError
from ..estimation import Estimation
from ..linalg.operator import Operator
from ..linalg.spaces import RightHandSide
from ..tolerances import CANCELLED, SAME_ERROR
from .curve import Question, slopes_in
from .grid import grid_points, variable_values
from .profile import Profile

# The shape is imposed at this many points over the whole range of the variable, and on the grid.
_POINTS = 200


@dataclass(frozen=True)
class Shape:
    """The derivative of this `order`, times `sign`, is nowhere negative."""

    order: int
    sign: int

    def constraints(self, points: Profile, operator: Operator) -> Array:
        """Rows that are not negative on the coordinates of a curve of this shape."""
        grid, rows = points.axis.grid, []
        values = points.means.T @ operator.x_basis.functions
        for derivative, own in enumerate(np.split(values, len(values) // len(grid))):
            gross = np.abs(own)
            for step in range(1, self.order - derivative + 1):
                gaps = (grid[step:] - grid[:-step])[:, None]
                own, gross = np.diff(own, axis=0) / gaps, (gross[1:] + gross[:-1]) / gaps
            # Where the whole sieve is straight, a difference is rounding and binds nothing.
            sizes = np.linalg.norm(own, axis=1)
            rows.append(own[sizes > CANCELLED * np.linalg.norm(gross, axis=1)])
        return self.sign * np.vstack(rows)

    def tightened(self, band: Array, grid: Array, derivative: bool) -> Array:
        """The part of a band that curves of this shape can pass through. Its ends may cross."""
        lower, upper = band if self.sign > 0 else -band[::-1]
        order = self.order - derivative
        if order == 0:
            lower = np.maximum(lower, 0)
        elif order == 1:
            lower, upper = np.maximum.accumulate(lower), np.minimum.accumulate(upper[::-1])[::-1]
        elif np.isfinite(band).all():
            upper = _convex_minorant(grid, upper)
            lower = np.maximum(_above_chords(grid, lower, upper), _mirrored(grid, lower, upper))
        return np.array([lower, upper] if self.sign > 0 else [-upper, -lower])


SHAPES = {
    "increasing": Shape(1, 1),
    "decreasing": Shape(1, -1),
    "convex": Shape(2, 1),
    "concave": Shape(2, -1),
}


def _convex_minorant(x: Array, y: Array) -> Array:
    """The greatest convex function below the points."""
    corners = [0]
    while (last := corners[-1]) < len(x) - 1:
        slopes = (y[last + 1 :] - y[last]) / (x[last + 1 :] - x[last])
        corners.append(last + 1 + int(np.argmin(slopes)))
    return np.interp(x, x[corners], y[corners])


def _above_chords(x: Array, lower: Array, upper: Array) -> Array:
    """A convex curve stays above the line from an upper end through a later lower end."""
    raised = lower.copy()
    for i in range(1, len(x) - 1):
        slope = np.max((lower[i] - upper[:i]) / (x[i] - x[:i]))
        raised[i:] = np.maximum(raised[i:], lower[i] + slope * (x[i:] - x[i]))
    return raised


def _mirrored(x: Array, lower: Array, upper: Array) -> Array:
    return _above_chords(-x[::-1], lower[::-1], upper[::-1])[::-1]


def restricted(function: Array, operator: Operator, constraints: Array) -> Array:
    """The h that minimises the 2SLS criterion under `constraints`, given its free minimiser.

    In the singular basis the criterion is Σσ²(c − ĉ)², so this is a least-distance problem, which
    Lawson and Hanson reduce to nonnegative least squares.
    """
    coordinates = operator.x_basis.coordinates(RightHandSide(function=function))
    sigma = operator.correlations
    rows = constraints / sigma
    sizes = np.linalg.norm(rows, axis=1)
    shortfalls = -constraints @ coordinates / sizes
    if (scale := shortfalls.max(initial=0)) <= 0:
        return function
    system = np.vstack([rows.T / sizes, shortfalls / scale])
    last = np.eye(len(system))[-1]
    residual = system @ optimize.nnls(system, last, maxiter=100 * len(rows))[0] - last
    step = -scale * residual[:-1] / residual[-1]
    if not np.all(shortfalls - rows @ step / sizes <= SAME_ERROR * scale):
        raise IdentificationError(
            "The solver found no curve of this shape. Leave out shape=, or use a smaller sieve."
        )
    return function + operator.x_basis.functions @ (step / sigma)


def _estimate(run: Estimation, shape: Shape, question: Question, grid: Array) -> Array:
    """The levels and derivatives of the fit in which each curve of `question` has the shape."""
    problem, name, operator = run.problem, question.name, run.equations.operator
    slopes, x = slopes_in(problem, name), variable_values(problem, name, "curve")
    sides = [question.at] if question.against is None else [question.at, question.against]
    curves = [Question(name, {n: v for n, v in side.items() if n != name}) for side in sides]
    constraints = [
        shape.constraints(curve.profile(problem, points, slopes), operator)
        for curve in curves
        for points in (grid_points(x, _POINTS, 0), grid)
    ]
    function = restricted(run.fit.function, operator, np.vstack(constraints))
    points = question.profile(problem, grid, slopes)
    return points.values(function).reshape(-1, len(grid))


def with_shape(
    table: pd.DataFrame, run: Estimation, shape: Shape, question: Question
) -> pd.DataFrame:
    """A curve's table, with the estimate of that shape, and the band tightened by it.

    If the free band holds the true curve, so does the tightened one. If it holds no curve of the
    shape, the data reject the shape, and the band is left as it is.
    """
    table, grid = table.assign(unrestricted=table["estimate"]), table.index.to_numpy()
    kinds = [("estimate", ""), ("derivative", "derivative_")]
    free = [table[[f"{own}band_lower", f"{own}band_upper"]].to_numpy().T for _, own in kinds]
    # The difference of two curves of one shape can have any shape.
    tight = free
    if not question.compares_groups:
        tight = [shape.tightened(band, grid, bool(i)) for i, band in enumerate(free)]
    rejected = any(np.any(lower - upper > CANCELLED * np.abs(upper)) for lower, upper in tight)
    estimates = _estimate(run, shape, question, grid)
    for (label, prefix), band, values in zip(kinds, tight, estimates, strict=False):
        table[label] = values = np.where(table[label].isna(), np.nan, values)
        for kind in () if rejected else (prefix, f"{prefix}band_"):
            table[f"{kind}lower"] = np.minimum(np.clip(table[f"{kind}lower"], *band), values)
            table[f"{kind}upper"] = np.maximum(np.clip(table[f"{kind}upper"], *band), values)
    table.attrs["shape_rejected"] = rejected
    return table
