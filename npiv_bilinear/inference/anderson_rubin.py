"""The Anderson-Rubin confidence set for one endogenous coefficient."""

from __future__ import annotations

import itertools
import math

import numpy as np
from scipy import special

from ..blocks import Array
from ..estimation.estimators import least_squares
from ..estimation.system import System
from ..linalg.spaces import RightHandSide
from .covariance import Covariance, Pending
from .hypothesis import SINGULAR, too_few_clusters
from .sums import Meat, Products, Request

Intervals = list[tuple[float, float]]


def anderson_rubin(
    system: System, covariance: Covariance, alpha: float
) -> Pending[Intervals | str]:
    """The β at which the instruments do not explain y − βx, by a Wald test against χ².

    The answer is a reason in words where the set is undefined.
    """
    operator, moments = system.operator, system.moments
    left, column = operator.left, operator.right.kept[0]
    ordinary = least_squares(system).fitted
    residual = system.outcome.less(ordinary).function
    assert residual is not None
    if moments.vanishes(residual):
        return Pending.ready("the model fits the outcome exactly")
    # Measured from least squares in these units, β is of order one whatever the data's scale.
    spread = moments.norm(residual)
    pair = np.column_stack([residual / spread, operator.right.functions[:, 0]])
    unit = float(spread * operator.right.functions[column, 0])
    slopes = left.coordinates(RightHandSide(function=pair))
    errors = pair - left.functions @ slopes
    nobs, free = moments.nobs, system.free_rows - left.size
    critical = special.chdtri(left.size, alpha) / nobs

    def solve(slopes: Array, moment: Array) -> Intervals | str:
        try:
            found = _accepted(slopes, critical * moment)
        except np.linalg.LinAlgError:
            return SINGULAR
        ends = [sorted(ordinary[column] + unit * np.array(interval)) for interval in found]
        return sorted((float(low), float(high)) for low, high in ends)

    if covariance.kind == "nonrobust":
        moment = np.kron(moments.inner(errors, errors) * nobs / free, np.eye(left.size))
        return Pending.ready(solve(slopes, moment))

    def finish(meats: list[Meat]) -> Intervals | str:
        moment = covariance.corrected_moment(meats[0], nobs, free)
        return too_few_clusters(meats[0], left.size) or solve(slopes, moment)

    return Pending([Request(Products.of(moments, left.functions, errors))], finish)


def _accepted(slopes: Array, moment: Array) -> Intervals:
    """The b with m'Ω⁻¹m ≤ 1, where m = m₀ − b·m₁ and Ω is its covariance.

    On the boundary Ω − mm' is singular, so the ends are roots of a quadratic matrix polynomial,
    and none can be missed between the points of a grid.
    """
    count = len(slopes)

    def at(matrix: Array, b: float) -> Array:
        cross = matrix[:count, count:] + matrix[count:, :count]
        return matrix[:count, :count] - b * cross + b**2 * matrix[count:, count:]

    def accepts(b: float) -> bool:
        mean = slopes @ (1, -b)
        return bool(np.sum(np.linalg.solve(np.linalg.cholesky(at(moment, b)), mean) ** 2) <= 1)

    pencil = moment - np.outer(slopes.T, slopes.T)
    linear = pencil[:count, count:] + pencil[count:, :count]
    lower = np.linalg.solve(pencil[count:, count:], np.hstack([-pencil[:count, :count], linear]))
    roots = np.linalg.eigvals(np.vstack([np.eye(count, 2 * count, count), lower]))
    ends = [-math.inf, *np.sort(roots.real[roots.imag == 0]), math.inf]
    found: Intervals = []
    for low, high in itertools.pairwise(ends):
        if math.isinf(low):
            inside = 0 if math.isinf(high) else high - 1 - abs(high)
        else:
            inside = low + 1 + abs(low) if math.isinf(high) else (low + high) / 2
        if accepts(inside):
            found.append((found.pop()[0] if found and found[-1][1] == low else low, high))
    return found
