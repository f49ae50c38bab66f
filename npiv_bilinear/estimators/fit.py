"""What every estimator returns, and the terms that influence values are made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from ..blocks import Array, Block, Score
from ..covariance.rule import Covariance
from ..covariance.statistics import Factored, Products
from ..linalg.equations import Equations
from ..linalg.moments import Moments
from ..linalg.spaces import RightHandSide
from ..linalg.vectors import Averaging, Combinations, Functionals
from ..tolerances import SINGULAR


class ScoreTerm(Protocol):
    """A part of a score, with a value for each target and row."""

    def __call__(self, block: Block) -> Array: ...

    def mean(self, moments: Moments) -> Array: ...


@dataclass(frozen=True)
class Product:
    """A function for each target, times one that they share."""

    own: Array
    shared: Array

    def __call__(self, block: Block) -> Array:
        return block.shared(self.own) * block.shared(self.shared)

    def mean(self, moments: Moments) -> Array:
        return moments.inner(self.own, self.shared)


@dataclass(frozen=True)
class MixedProducts:
    """Products of pairs of functions, which each target mixes in its own way."""

    mix: Array
    first: Array
    second: Array

    def __call__(self, block: Block) -> Array:
        if len(self.mix) == 1:
            return np.einsum("ij,ij->j", block.shared(self.first), block.shared(self._mixed))[None]
        return self.mix @ (block.shared(self.first) * block.shared(self.second))

    @cached_property
    def _mixed(self) -> Array:
        """For one target, whose products then need not be kept."""
        return self.second * self.mix

    def mean(self, moments: Moments) -> Array:
        products = (moments.root @ self.first) * (moments.root @ self.second)
        return self.mix @ products.sum(axis=0)


@dataclass(frozen=True)
class Known:
    """A number for each target, the same on every row."""

    values: Array

    def __call__(self, block: Block) -> Array:
        return np.repeat(self.values[:, None], block.size, axis=1)

    def mean(self, moments: Moments) -> Array:
        return self.values


@dataclass(frozen=True)
class OutcomeFunctional:
    """m̃(W; g), where it is not Y·g(Z)."""

    functions: Array

    def __call__(self, block: Block) -> Array:
        assert block.outcome is not None
        return block.outcome.apply(self.functions)

    def mean(self, moments: Moments) -> Array:
        return self.functions.T @ moments.outcome


def outcome_terms(outcome: RightHandSide, functions: Array) -> list[ScoreTerm]:
    """The terms whose mean is `outcome` applied to each function."""
    terms: list[ScoreTerm] = [] if outcome.raw is None else [OutcomeFunctional(functions)]
    return terms if outcome.function is None else [*terms, Product(functions, outcome.function)]


def added(terms: Sequence[Score], block: Block) -> Array:
    scores = terms[0](block)
    for term in terms[1:]:
        scores += term(block)
    return scores


class Estimator(Protocol):
    @property
    def name(self) -> str:
        """Its row in the comparison."""

    def fit(self, equations: Equations, targets: Functionals) -> Fit: ...


@dataclass(frozen=True, kw_only=True)
class Fit:
    """Estimates, with what their errors and everything after them need.

    Attributes
    ----------
    function : ndarray
        The h whose functionals are the estimates.
    dual : ndarray
        For each target, the function g of Z for which its estimate is Eₙ[m̃(W; g)].
    instruments : ndarray
        The orthonormal functions, net of the controls, to which the residuals are orthogonal.
    plugged, terms
        A row's score is m(W; `plugged`) plus the `terms`.
    """

    estimator: Estimator
    equations: Equations
    targets: Functionals
    estimates: Array
    function: Array
    dual: Array
    instruments: Array
    plugged: Array
    terms: Sequence[Score]

    def influence(self, block: Block) -> Array:
        """Each row's score, less the estimate."""
        scores = added(self.terms, block)
        self.targets.add_deviations(scores, block, self.plugged)
        if self.plugged is not self.function:
            scores += (self.targets.means.T @ (self.plugged - self.function))[:, None]
        return scores

    @property
    def whole_dual(self) -> Array:
        """`dual`, with the constant of each target that is a level under absorbed effects."""
        if not (levels := self.equations.levels(self.targets.means)).any():
            return self.dual
        return self.dual + np.outer(self.equations.moments.column(0), levels)

    @property
    def averaging(self) -> list[Averaging]:
        """The targets that average the controls, as a level under absorbed effects does."""
        operator = self.equations.operator
        # Where the regressors are their own instruments, every one is a control.
        is_regression = self.estimator.name == "ols" or (
            operator.identified and np.all(operator.correlations > 1 - SINGULAR)
        )
        own = operator.regressors if is_regression else operator.controls
        controls = own.functions
        levels = self.equations.levels(self.targets.means)

        def with_level(each: Averaging) -> Averaging:
            if not (level := float(levels[each.targets[0]])):
                return each
            return Averaging(
                each.targets,
                lambda block: each.score(block) + level * block.shared(controls),
                level,
            )

        return list(map(with_level, self.targets.averaging(controls)))

    def textbook_score(self) -> Score:
        """g·(y − h), which takes both equations to have solutions, and the targets as known."""
        score, moments = self._textbook_score(), self.equations.moments
        if not (levels := self.equations.levels(self.targets.means)).any():
            return score
        residual = self.equations.y - self.function
        return Factored(
            lambda block: score(block) + levels[:, None] * block.shared(residual),
            score.homoskedastic + np.outer(levels, levels) * moments.norm(residual) ** 2,
        )

    def _textbook_score(self) -> Factored | Products:
        residual = self.equations.y - self.function
        return Products(self.equations.moments, self.dual, residual[:, None])

    def repeats(self) -> Sequence[tuple[Array, Score]]:
        """The estimates and influence values of each repeat. Only a sample split has several."""
        return [(self.estimates, self.influence)]

    def of(self, targets: Functionals) -> Fit:
        """The whole-sample fit of other targets, by the same estimator."""
        return self.estimator.fit(self.equations, targets)

    def mixed(self, matrix: Array) -> Fit:
        """The fit of `matrix` times the targets."""
        return self.of(Combinations(matrix, self.targets))

    def check(self, covariance: Covariance) -> None:
        """Refuse a covariance that does not go with the fit. A whole-sample fit takes any."""

    def without_rows(self) -> Self:
        return self
