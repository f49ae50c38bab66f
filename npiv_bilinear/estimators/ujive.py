"""The jackknife estimator for many instruments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..blocks import Array, Block, total
from ..covariance.rule import Covariance
from ..covariance.statistics import Factored
from ..errors import IdentificationError
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import Functionals
from ..problem import Problem
from ..tolerances import SINGULAR
from .classical import ClassicalFit, check_same
from .fit import Product
from .ujive_stages import FirstStages, first_stages


@dataclass(frozen=True)
class Ujive:
    """Kolesár's (2013) unbiased jackknife IV, with an error valid under heterogeneous effects.

    The slopes solve p'e = 0 for the leave-out instruments p, with y and x net of the controls, so
    that adding a multiple of a control to y changes nothing. The controls' coefficients are those
    of least squares, given the slopes.

    Attributes
    ----------
    moments : ndarray
        The means of p times the regressors, y, and p itself.
    """

    equations: Equations
    stages: FirstStages
    moments: Array
    name: ClassVar[str] = "ujive"

    @classmethod
    def of(cls, problem: Problem, covariance: Covariance) -> Ujive:
        """Leave out the units that `covariance` takes as independent."""
        stages, rows = (
            first_stages(problem, covariance.dependence.partition("UJIVE")),
            problem.rows(),
        )

        def sums(block: Block) -> Array:
            columns = stages(block)
            others = np.vstack([columns.variables, columns.instruments])
            return block.weighted(columns.instruments) @ others.T

        moments = total(rows, sums) / rows.nobs
        if np.linalg.svd(moments[:, : len(moments)], compute_uv=False)[-1] < SINGULAR:
            raise IdentificationError(
                "UJIVE is undefined: no row's first stage has other rows. Use coarser instruments."
            )
        return cls(problem.equations, stages, moments)

    def fit(self, equations: Equations, targets: Functionals) -> ClassicalFit:
        check_same("UJIVE", self.equations, equations)
        operator, side, count = equations.operator, RightHandSide(targets.means), len(self.moments)
        inverse = np.linalg.inv(self.moments[:, :count])
        slopes = inverse @ self.moments[:, count]
        function = (
            operator.controls.project(equations.outcome) + operator.x_basis.functions @ slopes
        )
        residual, controlled = equations.y - function, operator.controls.project(side)
        mix = operator.x_basis.coordinates(side).T @ inverse
        spread = mix @ self.moments[:, count + 1 :] @ mix.T
        spread += equations.moments.inner(controlled, controlled)
        parts = self.stages, Product(controlled, residual), mix, np.append(-slopes, 1)
        return ClassicalFit(
            estimator=self,
            equations=equations,
            targets=targets,
            estimates=targets.values(function),
            function=function,
            # p is no function of Z. The dual of 2SLS stands in, to say which units carry weight.
            dual=operator.adjoint.solve(side, np.ones(count)),
            instruments=operator.z_basis.functions[:, :count],
            plugged=function,
            terms=[_Influence(*parts, exact=True)],
            textbook=Factored(
                _Influence(*parts, exact=False), spread * equations.moments.norm(residual) ** 2
            ),
        )


@dataclass(frozen=True)
class _Influence:
    """The slopes solve x'G'e = 0, so a row counts through both Gx and G'e.

    The textbook, which takes p as known, has only the first. `residual` gives e from the variables.
    """

    stages: FirstStages
    of_controls: Product
    mix: Array
    residual: Array
    exact: bool

    def __call__(self, block: Block) -> Array:
        columns = self.stages(block)
        scores = columns.instruments * (self.residual @ columns.variables)
        if self.exact:
            scores += columns.errors * (self.residual @ columns.transposed)
        return self.of_controls(block) + self.mix @ scores
