"""The covariance of the instruments' slopes in a regression, with leverage allowed for.

Each unit's residual is scaled up as in HC2. A unit that the regression fits exactly has no residual
to go by, and its whole contribution to the slopes counts as noise.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..blocks import Array, Block, Score, products, ratio
from ..covariance.hat import SATURATED, Hat, Leverage
from ..covariance.kinds import Covariance, Variance
from ..covariance.statistics import Pending, Products, Squares, Statistic, Totals
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide, Space
from ..tolerances import CANCELLED

# The variance of the slopes cannot be told from two units, or once saturated ones hold half.
_FEWEST_UNITS, _MOST_SATURATED = 2.5, 0.5


@dataclass(frozen=True)
class Support:
    """How the instruments' variation is spread over the units.

    Attributes
    ----------
    units : float
        1/Σγ² for the units' shares γ: as many equal units would say as much.
    df : float
        The degrees of freedom of the Wishart matrix that is as variable as the slopes' covariance.
    saturated : float
        The share of the units that the regression fits exactly.
    """

    units: float = np.inf
    df: float = np.inf
    saturated: float = 0.0

    @property
    def fault(self) -> str:
        """Why the residuals cannot show how the slopes vary; empty if they can."""
        if self.saturated > _MOST_SATURATED:
            return "the instruments single out rows or clusters, and fit their noise exactly"
        if self.units < _FEWEST_UNITS:
            return "one or two rows or clusters hold nearly all of the instruments' variation"
        return ""


@dataclass(frozen=True)
class Regression:
    """Some `outcomes` on the controls and the `instruments`, of which the first `skip` are free.

    The outcomes are functions net of the controls, and the last is an endogenous one. If the null
    is `imposed`, the residuals are the outcomes themselves. `jackknife` scales them as in HC3.
    """

    equations: Equations
    instruments: Space
    outcomes: Array
    skip: int = 0
    imposed: bool = False
    jackknife: bool = False

    @cached_property
    def _coordinates(self) -> Array:
        return self.instruments.coordinates(RightHandSide(function=self.outcomes))

    @property
    def slopes(self) -> Array:
        """Those under test, with a column for each outcome."""
        return self._coordinates[self.skip :]

    @property
    def tested(self) -> Array:
        return self.instruments.functions[:, self.skip :]

    @property
    def df_resid(self) -> int:
        return self.equations.free_rows - self.instruments.size

    @cached_property
    def score(self) -> Products:
        fitted = 0 if self.imposed else self.instruments.functions @ self._coordinates
        return Products(self.equations.moments, self.tested, self.outcomes - fitted)

    def with_leverage(self, covariance: Covariance) -> Pending[tuple[Variance, Support]]:
        """The covariance of the slopes, outcome by outcome, and what it rests on."""
        moments, count = self.equations.moments, len(self.slopes)
        hat = covariance.hat(self.equations, self.instruments.functions)

        def finish(totals: Totals) -> tuple[Variance, Support]:
            squares, wishart, saturated = totals.ways[:2, -3:].max(axis=0)
            size = self.slopes.size
            ways = totals.ways[:, :-3].reshape(-1, size, size) / moments.nobs**2
            # Two ways of clustering are not let give less than either does alone.
            matrix = max([replace(totals, ways=ways).combined(), *ways[:2]], key=np.trace)
            variance = Variance(matrix, totals.clusters)
            df = min(count * (count + 1) / wishart, variance.df(self.df_resid))
            return variance, Support(count**2 / squares, df, saturated / count)

        return Pending.of(_Inflated(self, hat)).then(finish)


@dataclass(frozen=True)
class _Inflated(Statistic):
    """The inflated squares of the scores, flattened, and then the three sums behind `Support`.

    A cluster's leverage is that of its part of the fitted outcome f. With one instrument that is
    exact; with more it stands in for a matrix for each cluster.
    """

    regression: Regression
    hat: Hat

    @cached_property
    def _fitted(self) -> Array:
        slopes = self.regression.slopes[:, -1]
        return self.regression.tested @ (slopes if slopes.any() else np.ones(len(slopes)))

    @cached_property
    def _unfitted(self) -> Squares:
        return Squares(replace(self.regression.score, multipliers=self.regression.outcomes))

    @cached_property
    def _on_tested(self) -> Hat:
        return replace(self.hat, directions=self.regression.tested)

    def _stretch(self, leverage: Leverage) -> Array:
        """What a unit's residuals are multiplied by."""
        return leverage.inflation if self.regression.jackknife else leverage.stretch

    def _packed(self, squares: Array, traces: Array, own: Array, leverage: Leverage) -> Array:
        saturated = 0 if leverage.saturated is None else traces[leverage.saturated].sum()
        square = traces @ traces
        return np.append(squares, np.array([square, square + traces @ own, saturated]))

    def of_rows(self, block: Block) -> Array:
        regression, hat = self.regression, self.hat
        leverage = hat.on_controls(block) if regression.imposed else hat.on_all(block)
        scales = block.weighted(self._stretch(leverage))
        squares = Squares(regression.score).of_scaled_rows(block, scales)
        if leverage.saturated is not None:
            squares += self._unfitted.of_rows(block.take(np.flatnonzero(leverage.saturated)))
        traces = self._on_tested.on_directions(block)
        return self._packed(squares, traces, traces, leverage)

    def finish_rows(self, total: Array) -> Array:
        squares, (size, count) = total[:-3], self.regression.outcomes.shape
        if len(squares) == (size * count) ** 2:
            squares = self._unfitted.finish_rows(squares.reshape(count, count, size, size))
        return np.append(squares, total[-3:])

    def _fitted_squares(self, block: Block) -> Array:
        return self.hat.masses(block) * block.shared(self._fitted) ** 2

    @property
    def summands(self) -> Sequence[Sequence[Score]]:
        hat = self.hat
        may_be_dummies = hat.directions.shape[1] > 1 and not self.regression.imposed
        own: list[Score] = [hat.sizes, self._on_tested.traces[1], self._fitted_squares]
        return [
            own,
            hat.along([self._fitted]),
            hat.on_cells(self._fitted[:, None]),
            hat.along([None]) if may_be_dummies else [],
            hat.on_cells(None) if may_be_dummies else [],
            [Squares(self.regression.score).values],
        ]

    def of_units(self, sums: Sequence[Array], way: int) -> Array:
        regression, controls, width = self.regression, self.hat.controls.size, self.hat.width
        (rows, mass, traces, ff), of_f, cells, of_constant, constant_cells, scores = sums
        scores = scores.reshape(-1, len(rows))
        cells, along = self.hat.cell_leverage(cells, way)[0], ratio(of_f**2, ff)
        leverage = cells + along[: controls if regression.imposed else width].sum(axis=0)
        if not regression.imposed:
            # A cluster whose dummy is among the instruments is saturated, wherever f points.
            constant = ratio(of_constant**2, mass)
            dummy = constant[controls:].sum(axis=0) > CANCELLED
            whole = self.hat.cell_leverage(constant_cells, way)[0] + constant.sum(axis=0)
            leverage[dummy & (whole >= SATURATED)] = 1
        saturated, found = leverage >= SATURATED, Leverage(leverage)
        scores = scores * (self._stretch(found) + saturated)
        if not regression.imposed:
            # The part of the unit's own sums that the regression took away, along f.
            slopes = regression.slopes
            mix = slopes.T @ slopes[:, -1] / (slopes[:, -1] @ slopes[:, -1] or 1)
            taken = of_f[controls + regression.skip :, saturated] * self.hat.moments.nobs
            scores[:, saturated] += np.kron(mix[:, None], taken)
        own = along[controls + regression.skip :].sum(axis=0)
        return self._packed(products(scores), traces, own, found)
