"""Limited-information maximum likelihood, and Fuller's modification of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Score
from ..covariance.statistics import Factored
from ..errors import IdentificationError
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import Functionals
from ..tolerances import SINGULAR
from .classical import ClassicalFit, least_squares
from .fit import MixedProducts, Product


@dataclass(frozen=True)
class Liml:
    """The k-class estimator that solves X'(P − λ)e = 0 net of the controls, for λ = 1 − 1/κ.

    Its influence values are the exact derivatives, that of λ included. So they count the noise
    that many instruments put in Pe, which the textbook's leave out.

    Attributes
    ----------
    fuller : float
        κ is LIML's, less this over the residual degrees of freedom of the first stage.
    """

    fuller: float = 0.0

    @property
    def name(self) -> str:
        return "fuller" if self.fuller else "liml"

    def fit(self, equations: Equations, targets: Functionals) -> ClassicalFit:
        operator, moments, side = (
            equations.operator,
            equations.moments,
            RightHandSide(targets.means),
        )
        sigma, x = operator.correlations, operator.x_basis.functions
        least, lowest = _least_ratio(equations)
        kappa = 1 / (1 - least) - self.fuller / (equations.free_rows - equations.instrument_count)
        ratio = 1 - 1 / kappa
        if np.any(sigma**2 - ratio < SINGULAR):
            raise IdentificationError(
                "LIML is undefined: its likelihood has no finite maximum. Use estimator='fuller'."
            )
        ordinary, shares = least_squares(equations), sigma**2 / (sigma**2 - ratio)
        function = ordinary + operator.solve(RightHandSide(function=equations.y - ordinary), shares)
        e, controlled = equations.y - function, operator.controls.project(side)
        mix = operator.x_basis.coordinates(side).T / (sigma**2 - ratio)

        def fitted(functions: Array) -> Array:
            return operator.z_basis.project(RightHandSide(function=functions))

        # λ moves as LIML's ratio does, and with it the estimate, in proportion to X'e.
        moved = -mix @ moments.inner(x, e) * ((1 - ratio) / (1 - least)) ** 2
        first = np.column_stack([x - fitted(x), fitted(lowest), lowest])
        second = np.column_stack([*[fitted(e)] * len(sigma), 2 * lowest - fitted(lowest), lowest])
        terms: list[Score] = [
            Product(controlled + (fitted(x) - ratio * x) @ mix.T, e),
            MixedProducts(np.column_stack([mix, moved, -least * moved]), first, second),
        ]
        dual = controlled + fitted(x) @ mix.T / kappa
        bread = moments.inner(controlled, controlled) + mix * (sigma**2 - ratio) @ mix.T / kappa
        return ClassicalFit(
            estimator=self,
            equations=equations,
            targets=targets,
            estimates=targets.values(function),
            function=function,
            dual=dual,
            instruments=operator.z_basis.functions[:, : len(sigma)],
            plugged=function,
            terms=terms,
            textbook=Factored(Product(dual, e), bread * moments.norm(e) ** 2),
        )


def _least_ratio(equations: Equations) -> tuple[float, Array]:
    """The least e'Pe/e'e among residuals e net of the controls, and that e, with norm 1."""
    operator, moments = equations.operator, equations.moments
    residual = equations.y - least_squares(equations)
    if moments.vanishes(residual):
        raise IdentificationError("LIML is undefined: the model fits the outcome exactly.")
    basis = np.column_stack([operator.x_basis.functions, residual / moments.norm(residual)])
    _, values, mixes = np.linalg.svd(operator.z_basis.coordinates(RightHandSide(function=basis)))
    least = values[-1] ** 2 if len(values) == len(mixes) else 0.0
    if least > 1 - SINGULAR:
        raise IdentificationError("LIML is undefined: the instruments fit y and x exactly.")
    return least, basis @ mixes[-1]
