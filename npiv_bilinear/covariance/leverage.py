"""Errors that allow for the units on which an estimate leans.

A regression bends toward a unit of leverage h, so that unit's residual understates its error, and
its influence is scaled up by 1/√(1 − h), as in HC2. And if a few units hold most of a target's
dual g, its variance is estimated from those few: with their shares γ of Σg², they count as
1/Σγ² equal units, and the degrees of freedom are one fewer.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..blocks import Array, Block, Indices, Mask, Score, dots, fingerprint, products
from ..tolerances import CANCELLED, SINGULAR
from .hat import Hat, Leverage, mixed_products, ratio
from .kinds import Variance
from .statistics import Pending, Shape, Statistic, Totals

# Saturated units may hold this share of a target, and are then given the variance of the others.
# With more, the target has no finite error.
_SATURATED_SHARE = 0.05


def leveraged_variance(score: Score, duals: Array, hat: Hat, shape: Shape) -> Pending[Variance]:
    """The covariance of the means of `score`, with degrees of freedom for each.

    What `score` returns is overwritten.
    """
    statistic = _Leveraged(score, duals, hat, shape)

    def finish(totals: Totals) -> Variance:
        concentration, saturated = totals.ways[:2, -2:].max(axis=0)
        squares = replace(totals, ways=totals.ways[:, :-2] / hat.moments.nobs**2)
        full = shape == "full"
        diagonals = np.diagonal(squares.ways, 0, 1, 2) if full else squares.ways[:, 0]
        diagonal = replace(squares, ways=diagonals).at_least_one_way()
        diagonal = with_saturated(diagonal, saturated)
        matrix = squares.combined() if full else diagonal
        if full:
            np.fill_diagonal(matrix, diagonal)
        df = 1 / np.clip(concentration, 1 / hat.moments.nobs, 1 / 2) - 1
        return Variance(matrix, totals.clusters, own_df=df)

    return Pending.of(statistic).then(finish)


def with_saturated(variance: Array, share: Array) -> Array:
    """A variance that left out saturated units, which hold `share` of the target."""
    return np.where(share > _SATURATED_SHARE, np.inf, variance / (1 - np.minimum(share, 0.5)))


@dataclass(frozen=True)
class _Leveraged(Statistic):
    """The rows of its total are the inflated squares, then Σγ², and the γ of saturated units.

    A unit's leverage is the share of its own part of g that the hat fits. That is exact for rows,
    and for targets that leave the controls alone. For the others it would take a matrix for each
    unit, so g is split into its mean over the unit, and a rest of average leverage.
    """

    score: Score
    duals: Array
    hat: Hat
    shape: Shape

    @cached_property
    def _scales(self) -> Array:
        """What gives each dual a norm of 1."""
        return ratio(np.ones(1), self.hat.moments.norm(self.duals))

    @cached_property
    def _key(self) -> Hashable:
        return fingerprint(self.duals)

    @cached_property
    def _rough(self) -> Mask:
        duals = self.duals * self._scales
        controlled = self.hat.controls.images.T @ (self.hat.moments.root @ duals)
        return np.sum(controlled**2, axis=0) > CANCELLED

    @cached_property
    def _span(self) -> tuple[Array, Array]:
        """A few functions, and the mix of them that gives each other target's dual."""
        duals = (self.duals * self._scales)[:, ~self._rough]
        _, values, mix = np.linalg.svd(self.hat.moments.root @ duals, full_matrices=False)
        mix = mix[values**2 > SINGULAR]
        return duals @ mix.T, mix

    @cached_property
    def _ends(self) -> Indices:
        """Where each kind of sum ends among the values."""
        count, rough, width = len(self._rough), self._rough.sum(), self.hat.basis.shape[1]
        sizes = [count, count, rough, width if rough else 0, 4, width * len(self._span[1])]
        return np.cumsum(sizes)

    def _squares(self, scores: Array) -> Array:
        return products(scores) if self.shape == "full" else dots(scores, scores)[None]

    @staticmethod
    def _spread(shares: Array, leverage: Leverage) -> Array:
        found = np.zeros((2, len(shares)))
        found[0] = dots(shares, shares)
        if leverage.saturated is not None:
            found[1] = np.sum(shares * leverage.saturated, axis=1)
        return found

    def of_rows(self, block: Block) -> Array:
        leverage, duals = self.hat.on_all(block), block.shared(self.duals)
        scores = self.score(block).reshape(duals.shape)
        scores *= block.weighted(leverage.stretch)
        squares = self._squares(scores)

        def spread(block: Block) -> Array:
            shares = np.square(duals, out=scores)
            shares *= block.weighted(self._scales[:, None] ** 2 / self.hat.moments.nobs)
            return self._spread(shares, leverage)

        # Regressions that differ only in their outcome have the same.
        return np.concatenate([squares, block.remembered((self._key, leverage), spread)])

    def values(self, block: Block) -> Array:
        values, hat = np.empty((self._ends[-1], block.size)), self.hat
        scores, shares, means, indicator, own, fitted = np.split(values, self._ends[:-1])
        scores[:] = block.weighted(self.score(block)).reshape(scores.shape)
        masses, duals = hat.masses(block), block.shared(self.duals) * self._scales[:, None]
        np.multiply(duals[self._rough], masses, out=means)
        np.multiply(np.square(duals, out=duals), masses, out=shares)
        basis = block.shared(hat.basis)
        own[0], own[1], own[2] = 1, masses, hat.on_cells(block)
        own[3] = np.einsum("ij,ij->j", basis, basis) * masses
        basis = basis * masses
        indicator[:] = basis[: len(indicator)]
        fitted[:] = (basis[:, None] * block.values(self._span[0])).reshape(fitted.shape)
        return values

    def of_units(self, sums: Array) -> Array:
        scores, shares, means, indicator, own, fitted = np.split(sums, self._ends[:-1])
        (rows, mass, cells, trace), mix, rough = own, self._span[1], self._rough
        leverage = np.empty(shares.shape)
        fitted = fitted.reshape(self.hat.basis.shape[1], len(mix), len(rows))
        leverage[~rough] = ratio(mixed_products(mix, fitted, fitted), shares[~rough])
        of_mean = ratio(np.einsum("ku,ku->u", indicator, indicator), mass)
        of_rest = ratio(trace - of_mean, np.round(rows) - 1)
        flat = np.minimum(ratio(means**2, mass * shares[rough]), 1)
        leverage[rough] = of_rest + flat * (of_mean - of_rest)
        found = Leverage(np.maximum(leverage, shares) + ratio(cells, rows))
        return np.concatenate([self._squares(scores * found.stretch), self._spread(shares, found)])
