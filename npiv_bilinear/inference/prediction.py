"""The sampling error of the fitted function itself."""

from __future__ import annotations

from dataclasses import replace

from ..blocks import Array
from ..estimation import Estimation
from ..linalg.spaces import whiten
from ..linalg.vectors import TargetVectors
from .estimates import Estimates, estimates


def function_covariance(run: Estimation) -> tuple[Array, Estimates]:
    """Orthonormal functions that span the fitted h, and its coordinates in them.

    Leverage differs with the point of prediction, so these errors have the usual factor instead.
    """
    equations, space = run.equations, run.equations.operator.regressors
    if run.completed:
        space = space.plus(whiten(equations.moments, equations.linear_roles.endogenous, space))
    fit = run.fit.of(TargetVectors(space.root.T @ space.images))
    covariance = run.covariance
    if covariance.leveraged:
        covariance = replace(covariance.as_conventional(), corrected=True)
    return space.functions, covariance.run(estimates(fit, covariance))
