"""Means in bins, for plots: of a regression net of its other columns, and of r⊥ and a⊥."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..blocks import Array, Block, Indices, Score, by_rows, total
from ..estimation import Estimation
from ..estimators.filters import Truncation
from ..estimators.fit import added, outcome_terms
from ..linalg.spaces import RightHandSide
from ..tolerances import CANCELLED, SAME_ERROR
from .secondary import secondary_score


@dataclass(frozen=True)
class Bins:
    """Bins of a variable that hold about equal weight, and never split a tie.

    Attributes
    ----------
    codes, weights : ndarray
        Each row's bin and weight.
    exact : bool
        Whether each bin is one value of the variable.
    """

    codes: Indices
    weights: Array
    exact: bool

    @classmethod
    def of(cls, x: Array, weights: Array | None, most: int) -> Bins:
        weights = np.ones(len(x)) if weights is None else weights
        # Values that differ by rounding alone are a tie.
        order = np.argsort(x)
        steps = np.diff(x[order], prepend=x[order[0]]) > CANCELLED * np.ptp(x)
        ties = np.empty(len(x), dtype=int)
        ties[order] = np.cumsum(steps)
        mass = np.bincount(ties, weights)
        if len(mass) <= most:
            return cls(ties, weights, True)
        middles = (np.cumsum(mass) - mass / 2) / mass.sum()
        return cls(
            np.unique((middles * most).astype(int), return_inverse=True)[1][ties], weights, False
        )

    @property
    def masses(self) -> Array:
        return np.bincount(self.codes, self.weights).astype(float)

    def means(self, values: Array) -> Array:
        return np.bincount(self.codes, self.weights * values) / self.masses


def partial_regression(run: Estimation, target: int, most: int) -> tuple[Array, Array, Array]:
    """A regressor and the outcome, both net of all else in the regression, in bins of the former.

    Gives their means and each bin's share of the weight. On the rows, the slope of the one on the
    other is the coefficient (Frisch and Waugh).
    """
    sample, equations = run.problem.sample("A binned plot"), run.equations
    dual = run.fit.dual[:, target]
    regressor = dual / equations.moments.norm(dual) ** 2
    outcome = run.fit.estimates[target] * regressor + equations.y - run.fit.function
    pair = np.column_stack([regressor, outcome])
    x, y = by_rows(run.problem.rows(), lambda block: block.values(pair))
    bins = Bins.of(x, sample.weights, most)
    return bins.means(x), bins.means(y), bins.masses / bins.masses.sum()


@dataclass(frozen=True)
class Residual:
    """A residual function as its solvability test sees it.

    Attributes
    ----------
    basis : ndarray
        The orthonormal functions beyond the rank kept.
    coordinates : ndarray
        The residual in that basis. It is the mean of `score`.
    scale : float
        The size of the function that it is the residual of.
    """

    basis: Array
    coordinates: Array
    score: Score
    scale: float

    def in_bins(self, run: Estimation, bins: Bins) -> tuple[Array, Array]:
        """Its mean in each bin, and that mean's standard error if the equation has a solution."""
        count = len(bins.masses)
        if np.linalg.norm(self.coordinates) <= CANCELLED * self.scale:
            return np.zeros(count), np.zeros(count)

        def sums(block: Block) -> Array:
            inside = bins.codes[block.rows, None] == np.arange(count)
            return (block.values(self.basis) * bins.weights[block.rows]) @ inside

        means = total(run.problem.rows(), sums) / bins.masses
        # The basis is net of the controls, so its mean in a control's own bins is rounding.
        means[np.abs(means) < SAME_ERROR] = 0
        variance = run.covariance.run(run.covariance.dependence.meat(self.score)).matrix
        squares = np.einsum("kb,kb->b", variance @ means, means)
        return self.coordinates @ means, np.sqrt(np.maximum(squares, 0))


def primary_residual(run: Estimation) -> Residual:
    """r⊥, a function of Z."""
    run.equations.require_columns("The primary residual")
    operator, outcome, rank = run.equations.operator, run.equations.outcome, run.tuning.rank
    h = operator.solve(outcome, Truncation(rank).shares(operator.correlations))
    basis, scale = operator.z_basis.functions[:, rank:], operator.instruments.coordinates(outcome)
    score = partial(added, outcome_terms(outcome.less(h), basis))
    coordinates = operator.z_basis.coordinates(outcome)[rank:]
    return Residual(basis, coordinates, score, float(np.linalg.norm(scale)))


def secondary_residual(run: Estimation, target: int) -> Residual:
    """a⊥ of one target, a function of X."""
    operator, rank = run.equations.operator, run.tuning.rank
    own, basis = run.problem.vectors[np.array([target])], operator.x_basis.functions[:, rank:]
    side, score = RightHandSide(own.means), secondary_score(run.equations, rank, own)
    scale = float(np.linalg.norm(operator.regressors.coordinates(side)))
    return Residual(basis, basis.T @ own.means[:, 0], score, scale)
