"""The paper's estimator with Tikhonov's penalty in a smoothness norm: equations (S6) and (S7)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..blocks import Array
from ..linalg.equations import Equations
from ..linalg.operator import Operator
from ..linalg.spaces import RightHandSide, Space
from ..linalg.vectors import Functionals
from .debiased import Debiased, DebiasedFit, Stage
from .fit import Product


@dataclass(frozen=True)
class SmoothSpace(Space):
    """The lines, and then bends that are orthonormal in the norm h'Λ⁻¹h.

    Attributes
    ----------
    precision : ndarray
        Λ⁻¹ on the model's columns.
    controls : Space
        Which keep the sample's norm.
    """

    precision: Array
    controls: Space

    def pairing(self, function: Array) -> RightHandSide:
        on_controls = self.controls.project(RightHandSide(function=function))
        return RightHandSide(self.precision @ function, on_controls)


def smooth_operator(lines: Operator, bends: Array, covariance: Array, precision: Array) -> Operator:
    """T in the singular bases of the smoothness norm. The `lines` come first, and are as they were.

    `bends` are functions net of the controls, and `covariance` is Λ for their coefficients.
    """
    z_basis, count = lines.z_basis, lines.x_basis.size
    bends = bends @ np.linalg.cholesky(covariance)
    bends = bends - lines.solve(RightHandSide(function=bends), np.ones(count))
    u, values, vt = np.linalg.svd(z_basis.coordinates(RightHandSide(function=bends))[count:])
    rotation = np.eye(z_basis.size)
    rotation[count:, count:] = u
    functions, x = np.hstack([lines.x_basis.functions, bends @ vt.T]), lines.x_basis
    x_basis = SmoothSpace(
        x.root, functions, x.root @ functions, x.kept, x.dropped, x.null, precision, lines.controls
    )
    correlations = np.append(lines.correlations, values)
    return Operator(lines.controls, x_basis, z_basis.rotated(rotation), correlations)


@dataclass(frozen=True, kw_only=True, eq=False)
class Smoothed(Debiased):
    """`Debiased` on the outcome y − `baseline`, through an `operator` in the smoothness norm.

    Its filter spares the lines. The norm and the baseline are taken as given in its errors. h may
    differ from the baseline by about each of the functions `deviations`.
    """

    operator: Operator
    baseline: Array
    deviations: Array

    def fit(self, equations: Equations, targets: Functionals) -> DebiasedFit:
        operator, rest = self.operator, equations.through(self.operator).less(self.baseline)
        fit, shares = self.learn([Stage(rest, targets)] * 3), self.shares(operator.correlations)
        function = self.baseline + operator.solve(rest.outcome, shares)
        dual = operator.adjoint.solve(RightHandSide(targets.means), shares)
        residual = equations.y - function
        explained = operator.z_basis.project(RightHandSide(function=residual))
        riesz = operator.solve(
            RightHandSide(function=dual), self.filter.shares(operator.correlations)
        )
        terms = [Product(dual, residual)]
        if self.solvable not in ("primary", "both"):
            terms.append(Product(riesz - dual, explained))
        return replace(
            fit,
            equations=equations,
            estimates=fit.estimates + targets.means.T @ self.baseline,
            function=function,
            dual=dual,
            instruments=operator.z_basis.functions,
            plugged=function,
            terms=terms,
            nuisances=replace(fit.nuisances, primary=fit.nuisances.primary + self.baseline),
        )

    def unresolved(self) -> Array:
        """The part of each of the `deviations` that the estimator would miss."""
        side, shares = (
            RightHandSide(function=self.deviations),
            self.shares(self.operator.correlations),
        )
        return self.deviations - self.operator.solve(side, shares)
