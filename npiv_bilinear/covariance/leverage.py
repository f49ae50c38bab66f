"""Errors that allow for the units on which an estimate leans.

A regression bends toward a unit of leverage h, so that unit's residual understates its error, and
its influence is scaled up by 1/√(1 − h), as in HC2. And if a few units hold most of a target's
dual g, its variance is estimated from those few: with their shares γ of Σg², they count as
1/Σγ² equal units, and the degrees of freedom are one fewer.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..blocks import Array, Block, Mask, Score, dots, fingerprint, products, ratio
from ..tolerances import CANCELLED, SINGULAR
from .hat import Hat, Leverage, mixed_products
from .kinds import Variance
from .statistics import Pending, Shape, Statistic, Summand, Totals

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
        mix, directions = mix[values**2 > SINGULAR], self.hat.directions
        if len(mix) == directions.shape[1]:
            # Other statistics sum along the directions too.
            coordinates = self.hat.moments.inner(directions, duals)
            if self.hat.moments.vanishes(duals - directions @ coordinates).all():
                return directions, coordinates
        return duals @ mix.T, mix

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
        # Regressions that differ only in their outcome have the same spread.
        spread = block.remembered(
            (self._key, leverage), lambda block: self._spread(self._shares(block), leverage)
        )
        return np.concatenate([self._squares(scores), spread])

    def _scores(self, block: Block) -> Array:
        return block.weighted(self.score(block)).reshape(len(self._scales), block.size)

    def _shares(self, block: Block) -> Array:
        shares = np.square(block.shared(self.duals))
        shares *= block.weighted(self._scales[:, None] ** 2 / self.hat.moments.nobs)
        return shares

    def _means(self, block: Block) -> Array:
        means = block.shared(self.duals)[self._rough]
        means *= block.weighted(self._scales[self._rough, None] / self.hat.moments.nobs)
        return means

    @property
    def summands(self) -> Sequence[Sequence[Score]]:
        hat, shares = self.hat, Summand(("shares", self._key), self._shares)
        fitted, cells = hat.along(self._span[0].T), hat.on_cells(self.duals)
        every: list[Sequence[Score]] = [[self._scores], [shares], [hat.sizes], fitted, cells]
        if not self._rough.any():
            return every
        return [*every, [self._means], hat.along([None]), hat.traces]

    def of_units(self, sums: Sequence[Array], way: int) -> Array:
        scores, shares, (rows, mass), fitted, cells, *of_rough = sums
        leverage, mix, rough = np.empty(shares.shape), self._span[1], self._rough
        fitted = fitted.reshape(len(mix), self.hat.width, len(rows))
        leverage[~rough] = ratio(mixed_products(mix, fitted, fitted), shares[~rough])
        if rough.any():
            means, indicator, traces = of_rough
            of_mean = ratio(np.einsum("ku,ku->u", indicator, indicator), mass)
            of_rest = ratio(traces.sum(axis=0) - of_mean, np.round(rows) - 1)
            flat = np.minimum(ratio(means**2, mass * shares[rough]), 1)
            leverage[rough] = of_rest + flat * (of_mean - of_rest)
        found = Leverage(np.maximum(leverage, shares) + self.hat.cell_leverage(cells, way))
        return np.concatenate([self._squares(scores * found.stretch), self._spread(shares, found)])
