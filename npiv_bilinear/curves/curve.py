"""The fitted h along one variable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Block, total
from ..diagnostics.reach import LEAST_REACH, reach
from ..errors import IdentificationError, PartialReachWarning, warn
from ..estimation import Estimation
from ..estimators.classical import least_squares, two_stage
from ..estimators.filters import Filter, Truncation
from ..estimators.tuning import RankTest
from ..formula.profile import Profile
from ..functionals import derivative_scale, subterms_reading
from ..inference.errors import estimates
from ..inference.intervals import critical
from ..problem import Problem
from .bands import uniform_critical_value
from .grid import grid_points, variable_values


@dataclass(frozen=True)
class CurvePoints:
    """The points of a curve, as targets."""

    profile: Profile
    means: Array

    @classmethod
    def of(cls, problem: Problem, profile: Profile) -> CurvePoints:
        moments = problem.equations.moments
        means = profile.means(moments.functional(moments.column(0)))
        if not profile.is_additive:
            sums = total(problem.rows(), lambda block: profile.mixed_sums(block, len(means)))
            means += sums / moments.nobs
        return cls(profile, means)

    def add_deviations(self, scores: Array, block: Block, function: Array) -> None:
        self.profile.add_deviations(scores, block, function, self.means)


def curve_points(problem: Problem, name: str, grid: Any) -> CurvePoints:
    """The functionals of the curve, and then of its derivative."""
    problem.require_levels("A curve")
    points = grid_points(variable_values(problem, name, "curve"), grid, 0.05)
    subterms = problem.design.regressor_side
    scale = derivative_scale(subterms_reading(subterms, [name]), problem.sample("curve"), name)
    return CurvePoints.of(problem, Profile(subterms, name, points, scale))


def rival_curves(problem: Problem, name: str, grid: Any, derivative: bool) -> dict[str, Array]:
    """The same curve by linear IV and by OLS, where those are other curves."""
    equations, rivals = problem.equations, {}
    if equations.has_y and equations.has_sieve:
        rivals["linear IV"] = two_stage(equations.linear, equations.outcome)
    if equations.has_y:
        rivals["OLS"] = least_squares(equations)
    means = np.hsplit(curve_points(problem, name, grid).means, 2)[derivative]
    return {label: means.T @ function for label, function in rivals.items()}


def _identified(run: Estimation) -> Filter:
    """The fit's filter, without any kept direction that the rank test takes for noise."""
    if not isinstance(own := run.tuning.filter, Truncation):
        return own
    return Truncation(min(own.rank, RankTest(run.equations, run.covariance).default_rank()))


def curve(run: Estimation, name: str, grid: Any, alpha: float, allowance: float) -> pd.DataFrame:
    normal, points = critical(np.inf, alpha), curve_points(run.problem, name, grid)
    equations, profile, means = run.equations, points.profile, points.means
    count = len(profile.grid)
    reached = np.minimum(*np.split(reach(equations, _identified(run), means), 2))
    partial = reached < LEAST_REACH
    if equations.undetermined(means).any():
        raise IdentificationError(
            f"The data cannot determine the curve in {name!r} at some points of the grid: it needs "
            "combinations of values that never occur. Simplify the terms, or use a smaller sieve."
        )
    if partial.any() and not equations.operator.identified:
        raise IdentificationError(
            f"The instruments span {equations.operator.rank} of the "
            f"{equations.operator.x_basis.size} directions of the endogenous terms, so they cannot "
            f"identify a curve in {name!r}. Use a smaller sieve or richer instruments, or report a "
            "slope or a shift."
        )
    if partial.any():
        remedy = "" if allowance else "model.select_sieve() is tuned for curves."
        warn(
            f"The instruments reach only part of the curve in {name!r} at {partial.sum()} of "
            f"{count} points, so its bands need not hold the structural curve. {remedy}".strip(),
            PartialReachWarning,
        )
    found = run.covariance.run(estimates(run.fit.of(points), run.covariance))
    columns: dict[str, Any] = {}
    for label, prefix, part in (
        ("estimate", "", slice(count)),
        ("derivative", "derivative_", slice(count, None)),
    ):
        values, errors = found.values[part], found.errors[part]
        uniform: Any = uniform_critical_value(found.variance.matrix[part, part], alpha)
        pointwise = critical(found.df[part], alpha)
        uniform = (uniform + allowance) * pointwise / normal
        columns |= {
            label: values,
            f"{prefix}se": errors,
            f"{prefix}lower": values - pointwise * errors,
            f"{prefix}upper": values + pointwise * errors,
            f"{prefix}band_lower": values - uniform * errors,
            f"{prefix}band_upper": values + uniform * errors,
        }
    columns |= {"reach": reached, "partial": partial}
    return pd.DataFrame(columns, pd.Index(profile.grid, name=name))
