"""The Anderson-Rubin confidence set for one endogenous coefficient."""

from __future__ import annotations

import itertools
import math

import numpy as np
from scipy import special

from ..blocks import Array
from ..covariance.kinds import Covariance, Variance
from ..covariance.statistics import Pending, Products
from ..estimators.classical import least_squares
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from .hypothesis import EXACT_FIT, SINGULAR_MOMENTS

Intervals = list[tuple[float, float]]


def anderson_rubin(
    equations: Equations, covariance: Covariance, alpha: float
) -> Pending[Intervals | str]:
    """The β at which the instruments do not explain y − βx, by a Wald test against χ².

    The answer is a reason in words where the set is undefined.
    """
    operator, moments = equations.operator, equations.moments
    z_basis, column = operator.z_basis, operator.x_basis.kept[0]
    ordinary = least_squares(equations)
    residual = equations.y - ordinary
    if moments.vanishes(residual):
        return Pending.ready(EXACT_FIT)
    # Measured from least squares in these units, β is of order one whatever the data's scale.
    spread = moments.norm(residual)
    pair = np.column_stack([residual / spread, operator.x_basis.functions[:, 0]])
    unit = float(spread * operator.x_basis.functions[column, 0])
    slopes = z_basis.coordinates(RightHandSide(function=pair))
    errors = pair - z_basis.functions @ slopes

    def solve(variance: Variance) -> Intervals | str:
        if reason := variance.too_few_clusters(z_basis.size):
            return reason
        try:
            found = _accepted(slopes, special.chdtri(z_basis.size, alpha) * variance.matrix)
        except np.linalg.LinAlgError:
            return SINGULAR_MOMENTS
        ends = [sorted(ordinary[column] + unit * np.array(interval)) for interval in found]
        return sorted((float(low), float(high)) for low, high in ends)

    products = Products(moments, z_basis.functions, errors)
    return covariance.scaled(products, equations.free_rows - z_basis.size).then(solve)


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
