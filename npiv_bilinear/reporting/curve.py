"""The fitted h along one variable, and the weights that a slope puts on that variable."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Block, total
from ..errors import IdentificationError, OptionError, PartialReachWarning, listing, warn
from ..estimation.estimators import Estimate, Estimator, Textbook
from ..estimation.system import Targets
from ..formula.columns import as_numbers
from ..formula.profile import Profile
from ..functionals import derivative_scale, subterms_reading
from ..inference import solvability
from ..inference.analysis import LEAST_REACH, Analysis, Measured
from ..inference.bands import uniform_critical_value
from ..inference.intervals import Reference
from ..problem import Problem

_POINTS = 100
_MOST_POINTS = 2_000


def default_grid(x: Array, points: int, tail: float = 0.05) -> Array:
    low, high = np.quantile(x, [tail, 1 - tail])
    return np.linspace(low, high, points)


def _variable(problem: Problem, name: str, purpose: str) -> Array:
    if problem.formula is None:
        raise OptionError(f"{purpose} needs a model made by from_formula.")
    sample = problem.sample(purpose)
    subterms_reading(problem.design.ordered, [name])
    return as_numbers(sample.data[name], name)


def _grid(x: Array, grid: Any, tail: float) -> Array:
    if grid is None or isinstance(grid, int | np.integer):
        grid = default_grid(
            x, int(np.clip(_POINTS if grid is None else grid, 0, _MOST_POINTS + 1)), tail
        )
    points = np.array(grid, dtype=np.float64)
    if points.ndim != 1 or not 0 < len(points) <= _MOST_POINTS or not np.isfinite(points).all():
        raise OptionError(f"grid must be 1 to {_MOST_POINTS:,} finite values, or how many to take.")
    return points


def profile_means(problem: Problem, profile: Profile) -> Array:
    moments = problem.system.moments
    means = profile.means(moments.root.T @ moments.root[:, 0])
    if not profile.is_additive:
        means += (
            total(problem.rows(), lambda block: profile.mixed_sums(block, len(means)))
            / moments.nobs
        )
    return means


def profile_estimate(estimator: Estimator, profile: Profile, means: Array) -> Estimate:
    correction, plugged = estimator.correction(means), estimator.plugged

    def score(block: Block) -> Array:
        scores = correction(block)
        if plugged is not None:
            profile.add_deviations(scores, block, plugged, means)
            scores += (means.T @ (plugged - estimator.fitted))[:, None]
        return scores

    return Estimate(means.T @ estimator.fitted, score)


def curve_means(problem: Problem, name: str, grid: Any) -> tuple[Profile, Array]:
    """The functionals of the curve and of its derivative."""
    problem.require_levels("A curve")
    points, subterms = (
        _grid(_variable(problem, name, "curve"), grid, 0.05),
        problem.design.regressor_side,
    )
    scale = derivative_scale(subterms_reading(subterms, [name]), problem.sample("curve"), name)
    profile = Profile(subterms, name, points, scale)
    return profile, profile_means(problem, profile)


def curve(
    problem: Problem,
    analysis: Analysis,
    reference: Reference,
    name: str,
    grid: Any,
    alpha: float,
    allowance: float,
) -> pd.DataFrame:
    critical = reference.critical(alpha)
    profile, means = curve_means(problem, name, grid)
    system, count = analysis.system, len(profile.grid)
    reach = solvability.reach(system, analysis.identified(), means)
    reach = np.minimum(reach[:count], reach[count:])
    partial = reach < LEAST_REACH
    if system.undetermined(means).any():
        raise IdentificationError(
            f"The data cannot determine the curve in {name!r} at some points of the grid: it needs "
            "combinations of values that never occur. Simplify the terms, or use a smaller sieve."
        )
    if partial.any() and system.operator.rank < system.operator.right.size:
        raise IdentificationError(
            f"The instruments span {system.operator.rank} of the {system.operator.right.size} "
            f"directions of the endogenous terms, so they cannot identify a curve in {name!r}. Use "
            "a smaller sieve or richer instruments, or report a slope or a shift."
        )
    if partial.any():
        remedy = "model.select_sieve() is tuned for curves." * (allowance == 0)
        warn(
            f"The instruments reach only part of the curve in {name!r} at {partial.sum()} of "
            f"{count} points, so its bands need not hold the structural curve. {remedy}".strip(),
            PartialReachWarning,
        )
    if analysis.covariance.textbook:
        assert isinstance(analysis.estimator, Textbook)
        found: Measured = analysis.run(
            analysis.measure(analysis.estimator, Targets.fixed(means), "full")
        )
    else:
        found = analysis.run(analysis.summed(profile_estimate(analysis.estimator, profile, means)))
    columns: dict[str, Any] = {}
    for label, prefix, part in (
        ("estimate", "", slice(count)),
        ("derivative", "derivative_", slice(count, None)),
    ):
        values, errors = found.values[part], found.errors[part]
        uniform = uniform_critical_value(found.covariance[part, part], alpha)
        uniform = (uniform + allowance) * critical / Reference().critical(alpha)
        columns |= {
            label: values,
            f"{prefix}se": errors,
            f"{prefix}lower": values - critical * errors,
            f"{prefix}upper": values + critical * errors,
            f"{prefix}band_lower": values - uniform * errors,
            f"{prefix}band_upper": values + uniform * errors,
        }
    columns |= {"reach": reach, "partial": partial}
    return pd.DataFrame(columns, pd.Index(profile.grid, name=name))


def implied_weights(
    problem: Problem, analysis: Analysis, name: str, target: str | None, grid: Any
) -> pd.DataFrame:
    x = _variable(problem, name, "implied_weights")
    slopes = [t.name for t in problem.targets if t.slope_of == name]
    slopes = slopes or [t.name for t in problem.targets if name in t.variables]
    if (target is None and len(slopes) != 1) or target not in (None, *problem.names):
        raise OptionError(
            f"Say whose weights on {name!r} are wanted: target= one of "
            f"{listing(slopes or problem.names)}."
        )
    target = target or slopes[0]
    dual = analysis.estimator.dual(analysis.targets.means[:, [problem.names.index(target)]])[:, 0]
    g, mass = analysis.per_row(
        lambda block: block.weighted(np.array([block.values(dual), np.ones(block.size)])) / len(x)
    )
    points, order = _grid(x, 400 if grid is None else grid, 0), np.argsort(x)
    above = np.append(np.cumsum(g[order][::-1])[::-1], 0)
    weights = above[np.searchsorted(x[order], points, side="right")]
    frame = pd.DataFrame(
        {"weight": weights, "density": _density(x, mass, points)}, pd.Index(points, name=name)
    )
    frame.attrs |= {"target": target, "total": float(g @ x)}
    return frame


def _density(x: Array, mass: Array, points: Array) -> Array:
    """A Gaussian kernel estimate with Silverman's bandwidth, from a fine histogram."""
    counts, edges = np.histogram(x, 1024, weights=mass)
    width = 1.06 * x.std() * len(x) ** -0.2
    distances = (points[:, None] - (edges[1:] + edges[:-1]) / 2) / width
    return np.exp(-(distances**2) / 2) @ counts / (width * np.sqrt(2 * np.pi))
