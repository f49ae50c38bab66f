"""Two-step efficient GMM."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..blocks import Array, Block, Score, total
from ..covariance.rule import Covariance
from ..covariance.statistics import Products
from ..errors import IdentificationError
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import Functionals, TargetVectors
from ..problem import Problem
from ..tolerances import SINGULAR
from .classical import ClassicalFit, check_same, two_stage
from .debiased import Debiased
from .filters import Truncation
from .fit import Product


@dataclass(frozen=True)
class Gmm:
    """2SLS, less its regression on the overidentifying moments.

    That is GMM with the weight S⁻¹, where S is the uncentred covariance of the moments at the
    residuals of 2SLS. Only the block of S for the overidentifying moments needs an inverse.

    Attributes
    ----------
    covariance : Covariance
        What made S. The errors may come from another.
    spread : ndarray
        S, for the orthonormal basis of Z.
    """

    equations: Equations
    covariance: Covariance
    spread: Array
    name: ClassVar[str] = "gmm"

    @classmethod
    def of(cls, problem: Problem, covariance: Covariance) -> Gmm:
        equations = problem.equations
        equations.require_columns("GMM")
        operator, moments = equations.operator, equations.moments
        residual = equations.y - two_stage(operator, equations.outcome)
        score = Products(moments, operator.instruments.functions, residual[:, None])
        meat = covariance.run(covariance.dependence.meat_with_factor(score, equations.df_resid))
        used = operator.regressors.size
        values = np.linalg.eigvalsh(meat.matrix[used:, used:])
        if len(values) and (moments.vanishes(residual) or values[0] <= SINGULAR * values[-1]):
            raise IdentificationError(
                "GMM has no weight matrix: the covariance of the moments is not positive definite, "
                "as when the instruments outnumber the clusters. Use 2SLS, or fewer instruments."
            )
        return cls(equations, covariance, meat.matrix * moments.nobs / meat.factor)

    def fit(self, equations: Equations, targets: Functionals) -> ClassicalFit:
        check_same("GMM", self.equations, equations)
        operator, spread = equations.operator, self.spread
        z, x, used = operator.instruments, operator.regressors, operator.regressors.size
        slopes = np.linalg.solve(spread[used:, used:], spread[used:, :used])
        sigma = np.append(np.ones(operator.controls.size), operator.correlations)
        # A dual for each of X's orthonormal functions, in the coordinates of Z's.
        duals = np.vstack([np.eye(used), -slopes]) / sigma
        outcome, mix = z.coordinates(equations.outcome), x.coordinates(RightHandSide(targets.means))
        function, dual = x.functions @ (outcome @ duals), z.functions @ duals @ mix
        first = equations.y - two_stage(operator, equations.outcome)
        terms: list[Score] = [Product(dual, equations.y - function)]
        if self.covariance.rule.score == "textbook":
            terms = []
        elif z.size > used:
            unmet = z.functions[:, used:] @ np.linalg.solve(spread[used:, used:], outcome[used:])
            riesz = x.functions @ (spread[:used] @ duals @ mix / sigma[:, None])
            terms += [Product(riesz, unmet), *self._of_weight(equations, dual, unmet, first)]
        return ClassicalFit(
            estimator=self,
            equations=equations,
            targets=targets,
            estimates=targets.values(function),
            function=function,
            dual=dual,
            instruments=operator.z_basis.functions[:, : operator.x_basis.size],
            plugged=function,
            terms=terms,
            # With the first step's residuals, its variance is (G'S⁻¹G)⁻¹.
            textbook=Products(equations.moments, dual, first[:, None]),
        )

    def _of_weight(
        self, equations: Equations, dual: Array, unmet: Array, residual: Array
    ) -> list[Score]:
        """How a unit moves the estimate through S: as a term of it, and through the first step.

        `unmet` is S⁻¹ times the moments. The second part is Windmeijer's (2005) correction.
        """
        rows, x = self.covariance.rows, equations.operator.regressors
        of_dual = Product(dual, residual)
        near_dual = self.covariance.dependence.neighbours(of_dual, "GMM's default error")
        near_unmet = self.covariance.dependence.neighbours(Product(unmet[:, None], residual), "GMM")

        def sums(block: Block) -> Array:
            both = block.values(dual) * near_unmet(block) + block.values(unmet) * near_dual(block)
            return block.values(x.functions) @ block.weighted(both).T

        shift = equations.moments.functional(x.functions) @ total(rows, sums) / rows.nobs
        first_step = Debiased(Truncation(equations.operator.rank)).fit(
            equations, TargetVectors(shift)
        )
        return [_OwnTerm(of_dual, near_unmet), *first_step.terms]


@dataclass(frozen=True)
class _OwnTerm:
    own: Score
    neighbours: Score

    def __call__(self, block: Block) -> Array:
        return -self.own(block) * self.neighbours(block)
