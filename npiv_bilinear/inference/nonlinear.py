"""How far a nonlinear target departs from its tangent, as h moves toward an end of its interval."""

from __future__ import annotations

import numpy as np

from ..blocks import Array, ratio
from ..estimation import Estimation
from ..estimators.fit import Fit
from ..linalg.spaces import RightHandSide
from .intervals import Curvature

# The distances from the estimate at which the target is evaluated, in standard errors.
_DISTANCES = np.array([0, 1, 1.5, 2, 2.5, 3, 4, 6, 10, 20])


def curvature(run: Estimation, fit: Fit, matrix: Array, errors: Array) -> Curvature | None:
    """For `matrix` times the targets, which have this `fit` and these `errors`.

    h moves as its estimate would if only the error of that combination were not zero.
    """
    problem, operator = run.problem, run.equations.operator
    nonlinear = np.array([target.nonlinear is not None for target in problem.targets])
    if not matrix[:, nonlinear].any():
        return None
    assert problem.specification is not None
    paths = operator.solve(RightHandSide(function=fit.dual), np.ones(len(operator.correlations)))
    paths = ratio(paths, np.sum(fit.targets.means * paths, axis=0))
    scales = np.where((errors > 0) & (errors < np.inf), errors, 1)
    steps = np.outer(scales, np.append(-_DISTANCES[:0:-1], _DISTANCES))
    moves = steps.copy()
    for row, target in zip(*np.nonzero(matrix * nonlinear), strict=True):
        changes = np.outer(steps[row], paths[:, row])
        with np.errstate(all="ignore"):
            values = problem.specification.along(problem.design, problem.targets[target], changes)
            remainder = (
                values - values[len(values) // 2] - changes @ problem.vectors.means[:, target]
            )
            moves[row] += matrix[row, target] * remainder
    return Curvature.of(steps, moves)
