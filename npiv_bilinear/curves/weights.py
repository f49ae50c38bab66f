"""The weights that an estimate puts on the slopes of h along one variable."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, by_rows
from ..errors import OptionError, listing
from ..estimation import Estimation
from .grid import grid_points, variable_values, whole_values


def implied_weights(run: Estimation, name: str, target: str | None, grid: Any) -> pd.DataFrame:
    problem = run.problem
    problem.sample("implied_weights")
    x = variable_values(problem, name, "implied_weights")
    slopes = [t.name for t in problem.targets if t.slope_of == name]
    slopes = slopes or [t.name for t in problem.targets if name in t.variables]
    if (target is None and len(slopes) != 1) or target not in (None, *problem.names):
        raise OptionError(
            f"Say whose weights on {name!r} are wanted: target= one of "
            f"{listing(slopes or problem.names)}."
        )
    target = target or slopes[0]
    dual = run.of_the_paper("implied_weights")[1].dual[:, problem.names.index(target)]
    g, mass = by_rows(
        problem.rows(),
        lambda block: block.weighted(np.array([block.values(dual), np.ones(block.size)])) / len(x),
    )
    whole = whole_values(x) if grid is None else None
    if whole is None:
        points = grid_points(x, 400 if grid is None else grid, 0)
        columns = {"weight": _above(x, g, points), "density": _density(x, mass, points)}
    else:
        points, starts = whole[1:], whole[:-1]
        shares = np.bincount(np.searchsorted(whole, x), mass).astype(float)
        # The rows at a value are shared between the steps on its two sides.
        shares[1:-1] /= 2
        density = (shares[1:] + shares[:-1]) / np.diff(whole)
        columns = {"weight": _above(x, g, starts), "density": density, "start": starts}
    frame = pd.DataFrame(columns, pd.Index(points, name=name))
    frame.attrs |= {"target": target, "total": float(g @ x)}
    return frame


def _above(x: Array, g: Array, points: Array) -> Array:
    """The sum of g over the rows whose x exceeds each point."""
    order = np.argsort(x)
    sums = np.append(np.cumsum(g[order][::-1])[::-1], 0)
    return sums[np.searchsorted(x[order], points, side="right")]


def total_weight(run: Estimation, target: int) -> float | None:
    """What a true slope of 1 would be estimated as; None unless the target is a sieve's slope."""
    column = run.problem.design.variables.get(run.problem.targets[target].slope_of or "")
    if column is None:
        return None
    moments = run.equations.moments
    return float(moments.inner(run.fit.dual[:, target], moments.column(column)))


def _density(x: Array, mass: Array, points: Array) -> Array:
    """A Gaussian kernel estimate with Silverman's bandwidth, from a fine histogram."""
    counts, edges = np.histogram(x, 1024, weights=mass)
    width = 1.06 * x.std() * len(x) ** -0.2
    distances = (points[:, None] - (edges[1:] + edges[:-1]) / 2) / width
    return np.exp(-(distances**2) / 2) @ counts / (width * np.sqrt(2 * np.pi))
