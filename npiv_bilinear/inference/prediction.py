"""The sampling error of the fitted function itself."""

from __future__ import annotations

from ..blocks import Array
from ..estimation import Estimation
from ..linalg.spaces import whiten
from ..linalg.vectors import TargetVectors
from .errors import estimates


def function_covariance(run: Estimation) -> tuple[Array, Array]:
    """Orthonormal functions that span the fitted h, and the covariance of its coordinates."""
    equations, space = run.equations, run.equations.operator.regressors
    if run.completed:
        space = space.plus(whiten(equations.moments, equations.linear_roles.endogenous, space))
    fit = run.fit.of(TargetVectors(space.root.T @ space.images))
    return space.functions, run.covariance.run(estimates(fit, run.covariance)).variance.matrix
