"""The six nuisance functions, and the paper's score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Block, Score
from ..linalg.moments import Moments
from ..linalg.operator import Operator
from ..linalg.spaces import RightHandSide, Space
from .filters import Filter
from .system import System


@dataclass(frozen=True)
class Assumed:
    """Which equations are taken to have a solution. Each drops a term of the score (Remark 6)."""

    primary: bool = False
    secondary: bool = False

    @classmethod
    def named(cls, name: str | None) -> Assumed:
        return cls(name in ("primary", "both"), name in ("secondary", "both"))

    @property
    def residual_terms(self) -> int:
        return 2 - self.primary - self.secondary


@dataclass(frozen=True)
class Stage:
    """What one set of rows contributes to learning the nuisances."""

    operator: Operator
    outcome: RightHandSide
    targets: RightHandSide
    residual_spaces: tuple[Space, Space]

    @classmethod
    def of(cls, system: System, targets: Array, outcome: RightHandSide) -> Stage:
        return cls(system.operator, outcome, RightHandSide(targets), system.residual_spaces())


def outcome_scores(block: Block, outcome: RightHandSide, functions: Array) -> Array:
    """The per-row values whose mean is `outcome` applied to each function."""
    parts = []
    if outcome.function is not None:
        parts.append(block.values(functions))
        parts[0] *= block.values(outcome.function)
    if outcome.raw is not None:
        assert block.outcome is not None
        parts.append(block.outcome.apply(functions))
    return parts[0] if len(parts) == 1 else parts[0] + parts[1]


@dataclass(frozen=True)
class Nuisances:
    """The functions η of (12). Those that depend on the target have a column for each.

    Attributes
    ----------
    primary, secondary : ndarray
        h and g, from (14) and its mirror image.
    primary_riesz, secondary_riesz : ndarray
        αʰ and αᵍ, from (15).
    primary_residual, secondary_residual : ndarray
        r⊥ and a⊥, from (16). They are zero for an equation assumed solvable.
    """

    primary: Array
    secondary: Array
    primary_riesz: Array
    secondary_riesz: Array
    primary_residual: Array
    secondary_residual: Array

    @classmethod
    def learn(cls, stages: Sequence[Stage], spectral: Filter, assumed: Assumed) -> Nuisances:
        """h and g from the first stage, the α from the second, the residuals from the third."""
        first, second, third = stages
        gains = first.operator.gains(spectral.shares(first.operator.singular_values)[0])
        h = first.operator.solve(first.outcome, gains)
        g = first.operator.adjoint.solve(first.targets, gains)
        operator = second.operator
        gains = operator.gains(spectral.shares(operator.singular_values, riesz=True)[0])
        instruments, regressors = third.residual_spaces
        return cls(
            h,
            g,
            operator.solve(RightHandSide(function=g), gains),
            operator.adjoint.solve(RightHandSide(function=h), gains),
            instruments.project(third.outcome.less(h)) * (not assumed.primary),
            regressors.project(third.targets.less(g)) * (not assumed.secondary),
        )

    def _products(self) -> list[tuple[Array, Array]]:
        """The two residual terms of (11), as a function by target times a shared function."""
        terms = [
            (self.primary_riesz - self.secondary, self.primary_residual),
            (self.secondary_residual, self.secondary_riesz - self.primary),
        ]
        return [(left, right) for left, right in terms if left.any() and right.any()]

    def correction(self, outcome: RightHandSide) -> Score:
        """χ(W; η) − m(W; h), for the score χ of (11)."""
        residual, products = outcome.less(self.primary), self._products()

        def score(block: Block) -> Array:
            values = outcome_scores(block, residual, self.secondary)
            for left, right in products:
                values += block.values(left) * block.values(right)
            return values

        return score

    def mean_correction(self, moments: Moments, outcome: RightHandSide) -> Array:
        """The mean of `correction` over the rows behind `moments`."""
        residual = outcome.less(self.primary)
        assert residual.function is not None
        terms = [(self.secondary, residual.function), *self._products()]
        mean = np.sum([moments.inner(left, right) for left, right in terms], axis=0)
        return mean if residual.raw is None else mean + self.secondary.T @ residual.raw
