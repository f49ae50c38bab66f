"""The paper's estimator: six problems (14) to (16), the score (11), and its mean (18)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from ..blocks import Array
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import Functionals
from .filters import Filter
from .fit import Fit, Known, Product, ScoreTerm, outcome_terms
from .influence import exact_terms

Solvable = Literal["primary", "secondary", "both"] | None


@dataclass(frozen=True)
class Stage:
    """The equations and the targets on the rows that solve some of the problems."""

    equations: Equations
    targets: Functionals


def solve_primary(stage: Stage, spectral: Filter) -> Array:
    """h of (14), the regularized solution of T h = r."""
    operator = stage.equations.operator
    return operator.solve(stage.equations.outcome, spectral.shares(operator.correlations))


def solve_secondary(stage: Stage, spectral: Filter) -> Array:
    """g, the same for T* g = a."""
    adjoint = stage.equations.operator.adjoint
    return adjoint.solve(RightHandSide(stage.targets.means), spectral.shares(adjoint.correlations))


def solve_primary_riesz(stage: Stage, spectral: Filter, g: Array) -> Array:
    """αʰ of (15), the regularized solution of T α = g."""
    operator = stage.equations.operator
    return operator.solve(RightHandSide(function=g), spectral.riesz_shares(operator.correlations))


def solve_secondary_riesz(stage: Stage, spectral: Filter, h: Array) -> Array:
    """αᵍ, the same for T* α = h."""
    adjoint = stage.equations.operator.adjoint
    return adjoint.solve(adjoint.z_basis.pairing(h), spectral.riesz_shares(adjoint.correlations))


def solve_primary_residual(stage: Stage, h: Array) -> Array:
    """r⊥ of (16), which is r − T h."""
    return stage.equations.residual_spaces()[0].project(stage.equations.outcome.less(h))


def solve_secondary_residual(stage: Stage, g: Array) -> Array:
    """a⊥, which is a − T* g."""
    return stage.equations.residual_spaces()[1].project(RightHandSide(stage.targets.means).less(g))


@dataclass(frozen=True)
class Nuisances:
    """The functions η of (12): h, g, αʰ, αᵍ, r⊥ and a⊥.

    Those that depend on the target have a column for each.
    """

    primary: Array
    secondary: Array
    primary_riesz: Array
    secondary_riesz: Array
    primary_residual: Array
    secondary_residual: Array

    @classmethod
    def learn(cls, stages: Sequence[Stage], spectral: Filter, solvable: Solvable) -> Nuisances:
        """h and g from the first stage, the α from the second, the residuals from the third.

        The residual of an equation that is assumed solvable is zero (Remark 6).
        """
        first, second, third = stages
        h, g = solve_primary(first, spectral), solve_secondary(first, spectral)
        return cls(
            h,
            g,
            solve_primary_riesz(second, spectral, g),
            solve_secondary_riesz(second, spectral, h),
            0 * h if solvable in ("primary", "both") else solve_primary_residual(third, h),
            0 * g if solvable in ("secondary", "both") else solve_secondary_residual(third, g),
        )

    def score(self, equations: Equations) -> list[ScoreTerm]:
        """The terms of χ in (11) that follow m(W; h)."""
        h, g = self.primary, self.secondary
        # In a smoothness norm, the product of a⊥ and h is no mean over the rows.
        with_h = equations.operator.x_basis.pairing(h)
        assert with_h.function is not None
        known = [] if with_h.raw is None else [Known(-with_h.raw @ self.secondary_residual)]
        residual_terms = [
            Product(self.primary_riesz - g, self.primary_residual),
            Product(self.secondary_residual, self.secondary_riesz - with_h.function),
        ]
        doubly_robust = [*outcome_terms(equations.outcome.less(h), g), *known]
        return doubly_robust + [
            term for term in residual_terms if term.own.any() and term.shared.any()
        ]


@dataclass(frozen=True, kw_only=True)
class DebiasedFit(Fit):
    """A fit that also holds the six functions."""

    nuisances: Nuisances
    terms: Sequence[ScoreTerm]


@dataclass(frozen=True)
class Debiased:
    """Ψ̂, the mean of the score.

    Attributes
    ----------
    filter : Filter
        How the six problems are regularized.
    solvable : {None, "primary", "secondary", "both"}
        The equations that are assumed to have a solution.
    """

    filter: Filter
    solvable: Solvable = None
    name: ClassVar[str] = "debiased"

    def learn(self, stages: Sequence[Stage]) -> DebiasedFit:
        """The nuisances, the score, and its mean (18) over the rows of the first stage.

        Sample splitting takes that mean over other rows.
        """
        equations, targets = stages[0].equations, stages[0].targets
        nuisances = Nuisances.learn(stages, self.filter, self.solvable)
        score = nuisances.score(equations)
        operator = equations.operator
        kept = self.filter.shares(operator.correlations) > 1 / 2
        plug_in = targets.values(nuisances.primary)
        return DebiasedFit(
            estimator=self,
            equations=equations,
            targets=targets,
            estimates=plug_in + sum(term.mean(equations.moments) for term in score),
            function=nuisances.primary,
            dual=nuisances.secondary,
            instruments=operator.z_basis.functions[:, np.flatnonzero(kept)],
            plugged=nuisances.primary,
            terms=score,
            nuisances=nuisances,
        )

    def fit(self, equations: Equations, targets: Functionals) -> DebiasedFit:
        """The whole sample plays every part.

        The error is then exact: the score plus a correction for what the filter holds back. With
        an equation assumed solvable it is (19), from the score alone.
        """
        fit, operator = self.learn([Stage(equations, targets)] * 3), equations.operator
        if self.filter.shrinks:
            # The score undoes part of the shrinkage, so h is not the function behind its mean.
            shares = self.shares(operator.correlations)
            dual = operator.adjoint.solve(RightHandSide(targets.means), shares)
            fit = replace(fit, function=operator.solve(equations.outcome, shares), dual=dual)
        if self.solvable:
            return fit
        eta = fit.nuisances
        terms = exact_terms(
            fit, self.filter, eta.primary_residual, eta.secondary_riesz - eta.primary
        )
        return replace(fit, plugged=fit.function, terms=terms)

    def shares(self, correlations: Array) -> Array:
        """F(σ), the share of each direction that is in the estimate."""
        residual_terms = {None: 2, "both": 0}.get(self.solvable, 1)
        return self.filter.debiased(correlations, residual_terms)[0]

    def refiltered(self, spectral: Filter) -> Debiased:
        return replace(self, filter=spectral)
