"""Whole-sample estimators of h, each with the influence of a row on it.

An estimator gives a'h for any functional a. Its score has two parts: m(W; h) less the estimate,
which `estimate` adds, and the effect of the row on h itself, which is the `correction`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from ..blocks import Array, Block, Score
from ..linalg.operator import Operator
from ..linalg.spaces import RightHandSide
from .filters import Filter
from .nuisances import Assumed, Nuisances, Stage, outcome_scores
from .system import System, Targets


class Estimator(Protocol):
    @property
    def fitted(self) -> Array:
        """The function whose functionals are the estimates."""

    @property
    def plugged(self) -> Array | None:
        """The function inside m(W; ·) in the score; None if the score treats a as known."""

    def dual(self, targets: Array) -> Array:
        """The functions g of Z for which the estimates are Eₙ[m̃(W; g)]."""

    def correction(self, targets: Array) -> Score: ...


@dataclass(frozen=True)
class Estimate:
    """Estimates, and the per-row scores whose weighted sums give their covariance."""

    values: Array
    score: Score


def estimate(estimator: Estimator, targets: Targets) -> Estimate:
    values = targets.means.T @ estimator.fitted
    correction, plugged = estimator.correction(targets.means), estimator.plugged
    if plugged is None:
        return Estimate(values, correction)

    def score(block: Block) -> Array:
        scores = correction(block)
        targets.add_deviations(scores, block, plugged, values)
        return scores

    return Estimate(values, score)


@dataclass(frozen=True)
class Spectral:
    """The mean of the score (11) on the whole sample, with its exact influence values.

    These are the derivatives of the estimate in each row's weight, at fixed bases, rank and λ.
    """

    operator: Operator
    filter: Filter
    outcome: RightHandSide
    assumed: Assumed = field(default_factory=Assumed)

    @classmethod
    def unfiltered(cls, operator: Operator, outcome: RightHandSide) -> Spectral:
        """Two-stage least squares, of least norm where it is not unique."""
        return cls(operator, Filter(operator.rank), outcome)

    @cached_property
    def gains(self) -> Array:
        """q = F(σ)/σ."""
        values = self.operator.singular_values
        return self.operator.gains(self.filter.debiased(values, self.assumed.residual_terms)[0])

    @cached_property
    def fitted(self) -> Array:
        return self.operator.solve(self.outcome, self.gains)

    @property
    def plugged(self) -> Array:
        return self.fitted

    def dual(self, targets: Array) -> Array:
        return self.operator.adjoint.solve(RightHandSide(targets), self.gains)

    def correction(self, targets: Array) -> Score:
        operator, count = self.operator, len(self.gains)
        residual, dual = self.outcome.less(self.fitted), self.dual(targets)
        if self.filter.whole == operator.right.size == operator.left.size == operator.rank:
            # Both equations are solved exactly, and the doubly robust term is all there is.
            return lambda block: outcome_scores(block, residual, dual)
        with_left, with_right = self._multipliers
        mix = operator.right.coordinates(RightHandSide(targets)).T
        left, right = operator.left.functions[:, :count], operator.right.functions
        functions = np.hstack([left, right, with_left, with_right])
        mix = np.hstack([mix[:, :count], mix])

        def score(block: Block) -> Array:
            scores = outcome_scores(block, residual, dual)
            values, half = block.values(functions), mix.shape[1]
            products = np.multiply(values[:half], values[half:], out=values[:half])
            scores += mix @ products
            return scores

        return score

    @cached_property
    def _multipliers(self) -> tuple[Array, Array]:
        """Functions Aⱼ and Bⱼ such that a row moves the j-th coordinate of h by uⱼAⱼ + vⱼBⱼ.

        That is on top of the doubly robust term qⱼ{m̃(W; uⱼ) − uⱼh}. It is the derivative of a
        spectral function of T and of the two whitenings, collected by coordinate, so that all
        targets share the work.
        """
        operator, count = self.operator, len(self.gains)
        width, size = operator.right.size, max(operator.right.size, operator.left.size)
        u, v = _padded(operator.left.functions, size), _padded(operator.right.functions, size)
        r = _padded(operator.left.coordinates(self.outcome), size)
        sigma, q = _padded(operator.singular_values, size), _padded(self.gains, size)
        even, odd = self._divided_differences(sigma, q, width)
        plus, minus = r[:, None] * (even + odd) / 2, r[:, None] * (even - odd) / 2
        h, s = (v @ (q * r))[:, None], sigma[:width]
        with_left = (v - u * sigma / 2) @ minus - (u @ plus) * s / 2
        with_left += q[:width] * (h - (u @ r)[:, None] / 2)
        with_right = (u - v * sigma / 2) @ plus - (v @ minus) * s / 2 - h / 2
        return with_left[:, :count], with_right

    def _divided_differences(self, sigma: Array, q: Array, width: int) -> tuple[Array, Array]:
        """(qᵢ − qⱼ)/(σᵢ − σⱼ) and (qᵢ + qⱼ)/(σᵢ + σⱼ), for j below `width`."""
        positive = np.maximum(sigma, 1e-12)
        share, slope = self.filter.debiased(positive, self.assumed.residual_terms)
        derivative = slope / positive - share / positive**2
        if not self.filter.penalty:
            derivative[sigma == 0] = 0  # Such a direction stays cut.
        gap, total = sigma[:, None] - sigma[:width], sigma[:, None] + sigma[:width]
        tied = np.abs(gap) <= 1e-7 * total
        even = (q[:, None] - q[:width]) / np.where(tied, 1, gap)
        even = np.where(tied, (derivative[:, None] + derivative[:width]) / 2, even)
        whole = (share == 1) & (sigma > 0)
        even = np.where(whole[:, None] & whole[:width], -q[:, None] * q[:width], even)
        odd = (q[:, None] + q[:width]) / np.where(total > 0, total, 1)
        return even, np.where(total > 0, odd, even)


def _padded(array: Array, size: int) -> Array:
    padded = np.zeros((*array.shape[:-1], size))
    padded[..., : array.shape[-1]] = array
    return padded


@dataclass(frozen=True)
class Scored(Spectral):
    """The same estimate, with the score (11) itself for its error (19)."""

    def nuisances(self, targets: Array) -> Nuisances:
        operator = self.operator
        spaces = operator.controls.plus(operator.left), operator.controls.plus(operator.right)
        stage = Stage(operator, self.outcome, RightHandSide(targets), spaces)
        return Nuisances.learn([stage] * 3, self.filter, self.assumed)

    @cached_property
    def plugged(self) -> Array:
        shares = self.filter.shares(self.operator.singular_values)[0]
        return self.operator.solve(self.outcome, self.operator.gains(shares))

    def correction(self, targets: Array) -> Score:
        return self.nuisances(targets).correction(self.outcome)


@dataclass(frozen=True)
class Textbook:
    """An estimator with the error of two-stage least squares, which assumes both solutions."""

    inner: Estimator
    outcome: RightHandSide

    @property
    def fitted(self) -> Array:
        return self.inner.fitted

    @property
    def plugged(self) -> None:
        return None

    def dual(self, targets: Array) -> Array:
        return self.inner.dual(targets)

    def correction(self, targets: Array) -> Score:
        dual, residual = self.dual(targets), self.outcome.less(self.fitted)
        return lambda block: outcome_scores(block, residual, dual)


@dataclass(frozen=True)
class Completion:
    """Linear IV, ℓ, plus an estimator applied to y − ℓ(X)."""

    linear: Spectral
    rest: Spectral

    @classmethod
    def of(cls, system: System, estimator: Spectral) -> Completion:
        linear = Spectral.unfiltered(system.linear, system.outcome)
        outcome = system.outcome.less(linear.fitted)
        rest = type(estimator)(estimator.operator, estimator.filter, outcome, estimator.assumed)
        return cls(linear, rest)

    @property
    def fitted(self) -> Array:
        return self.linear.fitted + self.rest.fitted

    @property
    def plugged(self) -> Array:
        return self.linear.fitted + self.rest.plugged

    def _unreached(self, targets: Array) -> Array:
        """The functional f ↦ Eₙ[m(W; f) − g(Z)·f], which is left to the linear model."""
        root = self.rest.operator.controls.root
        return targets - root.T @ (root @ self.rest.dual(targets))

    def dual(self, targets: Array) -> Array:
        return self.rest.dual(targets) + self.linear.dual(self._unreached(targets))

    def correction(self, targets: Array) -> Score:
        rest = self.rest.correction(targets)
        linear = self.linear.correction(self._unreached(targets))
        return lambda block: rest(block) + linear(block)


def least_squares(system: System) -> Spectral:
    """Ordinary least squares: the regressors as their own instruments."""
    controls, right = system.operator.controls, system.operator.right
    return Spectral.unfiltered(
        Operator(controls, right, right, np.ones(right.size)), system.outcome
    )
