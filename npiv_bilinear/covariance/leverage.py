"""Errors that allow for leverage.

Residuals are too small for high-leverage rows or clusters, so a unit's influence is scaled up by
1/√(1 − κ), as in HC2. And if a few units hold most of a target's dual g, its variance is estimated
from those few: with their shares γ of Σg², they count as 1/Σγ² equal units, and the degrees of
freedom are one fewer.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..blocks import Array, Block, Score, dots, products, ratio
from ..linalg.vectors import Averaging
from ..tolerances import CANCELLED, SINGULAR
from .hat import SATURATED, Hat, Leverage, UnitLeverage
from .statistics import Pending, Shape, Statistic, Summand, Totals, Units
from .variance import Variance, with_diagonal

# Saturated units may hold this share of a target, and are then given the variance of the others.
# With more, the target has no finite error.
_SATURATED_SHARE = 0.05


class LeveragedSums(NamedTuple):
    """The scaled `squares` of the scores, and for each target Σγ² and the γ of saturated units.

    `jackknifed` are the squares that also allow for each unit's own share, as HC3 does. `weights`
    and `weight_squares` add up the units' shares of those.
    """

    squares: Array
    jackknifed: Array
    concentration: Array
    saturated: Array
    weights: Array
    weight_squares: Array


def leveraged_variance(
    score: Score, duals: Array, hat: Hat, shape: Shape, averaging: Sequence[Averaging] = ()
) -> Pending[Variance]:
    """The covariance of the means of `score`, with degrees of freedom for each.

    What `score` returns is overwritten.
    """
    statistic = _Leveraged(score, UnitLeverage(hat, duals), shape, averaging)
    return Pending.of(statistic).then(lambda totals: variance_of(totals, hat.moments.nobs))


def variance_of(totals: Totals[LeveragedSums], nobs: int) -> Variance:
    _, _, concentration, saturated, weights, weight_squares = totals.largest()
    squares: Totals[Array] = totals.map(lambda sums: sums.squares / nobs**2)
    full = squares.ways[0].ndim == 2
    shown = (squares.map(np.diag) if full else squares).at_least_one_way()
    matrix = diagonal = np.where(
        saturated > _SATURATED_SHARE, np.inf, shown / (1 - np.minimum(saturated, 0.5))
    )
    if full:
        matrix = with_diagonal(
            _at_least_one_way(squares), np.where(diagonal < np.inf, diagonal, shown)
        )
        np.fill_diagonal(matrix, diagonal)
    df = degrees_of_freedom(concentration, nobs)
    variance = Variance(matrix, totals.count, effective_df=df)
    if totals.count.least >= nobs:
        return variance  # Where each cluster or date is one row, it stays that of HC2.
    jackknifed = totals.map(lambda sums: sums.jackknifed / nobs**2).at_least_one_way()
    unevenness = np.maximum(ratio(weight_squares, concentration * weights**2), 1)
    return replace(
        variance, inflation=np.maximum(ratio(jackknifed, shown), 1), unevenness=unevenness
    )


def degrees_of_freedom(concentration: Array, nobs: int) -> Array:
    return 1 / np.clip(concentration, 1 / nobs, 1 / 2) - 1


def _at_least_one_way(squares: Totals[Array]) -> Array:
    """The two-way matrix, with the variance along each of its axes at least that of either way.

    This is Cameron, Gelbach and Miller's repair of the eigenvalues, with a higher floor than zero.
    The axes are taken after whitening, so that they do not depend on how the targets are written.
    """
    if len(squares.ways) == 1:
        return squares.combined()
    errors = np.sqrt(squares.map(np.diag).largest())
    scaled = squares.map(lambda matrix: ratio(matrix, np.outer(errors, errors)))
    values, vectors = np.linalg.eigh(np.sum(scaled.ways, axis=0))
    used = values > SINGULAR * values[-1]
    roots, vectors = np.sqrt(values[used]), vectors[:, used]
    white = scaled.map(lambda matrix: (vectors / roots).T @ matrix @ (vectors / roots))
    axes = np.linalg.eigh(white.combined())[1]
    along = white.map(lambda matrix: np.einsum("ij,ij->j", axes, matrix @ axes)).at_least_one_way()
    axes = errors[:, None] * vectors * roots @ axes
    return axes * along @ axes.T


@dataclass(frozen=True)
class _Leveraged(Statistic[LeveragedSums]):
    """A unit's leverage κ is the share of the variance of its g'ε that its influence lacks.

    The residuals lack what the hat fits. But a target that averages the controls over the rows,
    as a mean does, has the unit's fitted values in its score too, and those restore a part.
    """

    score: Score
    leverage: UnitLeverage
    shape: Shape
    averaging: Sequence[Averaging]

    def _squares(self, scores: Array) -> Array:
        return products(scores) if self.shape == "full" else dots(scores, scores)

    @staticmethod
    def _spread(shares: Array, leverage: Leverage) -> tuple[Array, Array]:
        if leverage.saturated is None:
            return dots(shares, shares), np.zeros(len(shares))
        return dots(shares, shares), np.sum(shares * leverage.saturated, axis=1)

    def _net(
        self, fitted: Array, shares: Array, restored: Sequence[Array], least: Array
    ) -> Leverage:
        """The leverage in the hat, less what each of the `averaging` restores."""
        values = np.array(np.broadcast_to(fitted, shares.shape))
        for each, squares in zip(self.averaging, restored, strict=True):
            # One target at a time stays in the processor's cache.
            for target in each.targets:
                values[target] -= ratio(self.leverage.scales[target] ** 2 * squares, shares[target])
        return Leverage(np.maximum(values, least, out=values))

    def _restored(self, each: Averaging, fitted: Array, mass: Array, on_effects: Array) -> Array:
        """From the sums of the controls' deviations. Those of absorbed effects have no columns."""
        squares = np.einsum("ij,ij->j", fitted, fitted)
        return squares + each.level**2 * mass * (on_effects - mass) if each.level else squares

    def of_rows(self, block: Block) -> LeveragedSums:
        hat, shares = self.leverage.hat, self.leverage.shares
        leverage = hat.on_all(block)
        if self.averaging:
            masses, cells = hat.masses(block), hat.on_cells(block)
            pairs = zip(self.averaging, self._deviations, strict=True)
            restored = [self._restored(each, own(block), masses, cells) for each, own in pairs]
            values = shares(block)
            least = np.minimum(values, leverage.values)
            leverage = self._net(leverage.values, values, restored, least)
            spread = self._spread(values, leverage)
        else:
            # Regressions that differ only in their outcome have the same spread.
            spread = block.remembered(
                (self.leverage.key, leverage), lambda block: self._spread(shares(block), leverage)
            )
        scores = self.score(block).reshape(-1, block.size)
        scores *= block.weighted(leverage.hc2_factor)
        none = np.zeros(len(scores))
        return LeveragedSums(self._squares(scores), none, *spread, none, none)

    def _scores(self, block: Block) -> Array:
        return block.weighted(self.score(block)).reshape(-1, block.size)

    @cached_property
    def _deviations(self) -> list[Summand]:
        def summand(each: Averaging) -> Summand:
            return Summand(
                object(), lambda block: each.score(block) * self.leverage.hat.masses(block)
            )

        return list(map(summand, self.averaging))

    @cached_property
    def _of_constant(self) -> UnitLeverage | None:
        hat, needed = self.leverage.hat, any(each.level for each in self.averaging)
        return UnitLeverage(hat, hat.moments.column(0)[:, None]) if needed else None

    @property
    def summands(self) -> Sequence[Hashable]:
        constant = self._of_constant.summands if self._of_constant else []
        return [self._scores, *self.leverage.summands, *self._deviations, *constant]

    def of_units(self, units: Units) -> LeveragedSums:
        parts = self.leverage.of(units)
        constant = self._of_constant.of(units) if self._of_constant else parts
        restored = [
            self._restored(each, units[own], constant.shares[0], constant.effects[0])
            for each, own in zip(self.averaging, self._deviations, strict=True)
        ]
        if units.rows is None or self.averaging:
            leverage = self._net(parts.total, parts.shares, restored, least=parts.shares)
        else:
            leverage = self.leverage.hat.on_all(units.rows)
        scores = units[self._scores] * leverage.hc2_factor
        own = parts.shares * leverage.capped
        own = np.minimum(np.add(own, 1, out=own), 1 / (1 - SATURATED), out=own)
        spread, jackknifed = self._spread(parts.shares, leverage), dots(own * scores, scores)
        weights = np.multiply(own, parts.shares, out=own)
        sums = weights.sum(axis=1), dots(weights, weights)
        return LeveragedSums(self._squares(scores), jackknifed, *spread, *sums)


def mean_on_cells(hat: Hat) -> Pending[float]:
    """The rows' mean leverage on the absorbed effects."""
    if hat.cells is None:
        return Pending.ready(0.0)
    return Pending.of(_OnCells(hat)).then(lambda sums: float(sums.combined()) / hat.moments.nobs)


@dataclass(frozen=True)
class _OnCells(Statistic[Array]):
    hat: Hat

    def of_rows(self, block: Block) -> Array:
        return np.asarray(self.hat.on_cells(block).sum())


def mean_leverage(hat: Hat, functions: Array) -> Pending[Array]:
    """For each grouping, the mean leverage on the controls and effects along some functions."""

    def finish(totals: Totals[Array]) -> Array:
        fitted, shares = np.transpose(totals.ways)
        return np.minimum(fitted / np.maximum(shares, CANCELLED), SATURATED)

    return Pending.of(_MeanLeverage(UnitLeverage(hat, functions))).then(finish)


@dataclass(frozen=True)
class _MeanLeverage(Statistic[Array]):
    leverage: UnitLeverage

    @property
    def summands(self) -> Sequence[Hashable]:
        return self.leverage.summands

    def of_units(self, units: Units) -> Array:
        parts = self.leverage.of(units)
        return np.array([np.sum(parts.exogenous * parts.shares), parts.shares.sum()])
