"""The covariance of the instruments' slopes in a regression, with leverage allowed for.

Each unit's residual is scaled up as in HC2. A unit that the regression fits exactly has no residual
to go by, and its whole contribution to the slopes counts as noise.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..blocks import Array, Block, products, ratio
from ..covariance.hat import SATURATED, Hat, Leverage, UnitLeverage
from ..covariance.kernel import Kernel, at_least
from ..covariance.rule import Covariance
from ..covariance.shift_share import ShiftShare
from ..covariance.statistics import Pending, Products, Squares, Statistic, Summand, Totals, Units
from ..covariance.variance import Variance
from ..linalg.equations import Equations
from ..linalg.spaces import RightHandSide, Space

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

        def finish(totals: Totals[_SlopeTotals]) -> tuple[Variance, Support]:
            largest, squares = totals.largest(), totals.map(lambda sums: sums.squares)
            # Two ways of clustering are not let give less than either does alone.
            matrix = max([squares.combined(), *squares.each_way()], key=np.trace)
            df = min(count * (count + 1) / largest.wishart, totals.count.df(self.df_resid))
            support = Support(count**2 / largest.concentration, df, largest.saturated / count)
            return Variance(matrix / moments.nobs**2, totals.count), support

        dependence, statistic = covariance.dependence, _Inflated(self, hat)
        if isinstance(dependence, ShiftShare):
            return self._by_sectors(dependence, hat)
        if isinstance(dependence, Kernel):
            return self._by_kernel(dependence, statistic, Pending.of(statistic).then(finish))
        return Pending.of(statistic).then(finish)

    def _by_sectors(self, dependence: ShiftShare, hat: Hat) -> Pending[tuple[Variance, Support]]:
        """With the null imposed, it is Adão, Kolesár and Morales' test."""
        if self.imposed:
            return Pending.both(dependence.meat(self.score), Pending.ready(Support()))

        def finish(variance: Variance) -> tuple[Variance, Support]:
            df = float(np.min(variance.effective_df))  # type: ignore[arg-type]
            return variance, Support(df + 1, df)

        return dependence.leveraged_variance(self.score, self.tested, hat, "full").then(finish)

    def _by_kernel(
        self, kernel: Kernel, statistic: _Inflated, by_rows: Pending[tuple[Variance, Support]]
    ) -> Pending[tuple[Variance, Support]]:
        """With the kernel's correction along the fitted outcome."""
        hat = (
            replace(statistic.hat, directions=self.tested[:, :0]) if self.imposed else statistic.hat
        )

        def finish(parts: list[Any]) -> tuple[Variance, Support]:
            (floor, support), meat, correction = parts
            matrix = meat.matrix * correction.factor ** (2 if self.jackknife else 1)
            df = float(correction.df[0])
            support = replace(support, units=min(support.units, df + 1), df=min(support.df, df))
            return Variance(at_least(matrix, floor.matrix)), support

        correction = kernel.correction(statistic.fitted[:, None], hat)
        return Pending.all(
            [kernel.as_independent(by_rows), kernel.meat(self.score), correction]
        ).then(finish)


class _SlopeTotals(NamedTuple):
    """The scaled `squares` of the scores, and the sums of the units' traces behind `Support`."""

    squares: Array
    concentration: Any
    wishart: Any
    saturated: Any


@dataclass(frozen=True)
class _Inflated(Statistic[_SlopeTotals]):
    """The squares of the scores, with each unit's residuals scaled for its leverage.

    A cluster's leverage is that of its part of the fitted outcome f. With one instrument that is
    exact; with more it stands in for a matrix for each cluster.
    """

    regression: Regression
    hat: Hat

    @cached_property
    def fitted(self) -> Array:
        slopes = self.regression.slopes[:, -1]
        return self.regression.tested @ (slopes if slopes.any() else np.ones(len(slopes)))

    @cached_property
    def _unfitted(self) -> Squares:
        return Squares(replace(self.regression.score, multipliers=self.regression.outcomes))

    @cached_property
    def _on_tested(self) -> Hat:
        return replace(self.hat, directions=self.regression.tested)

    def _factor(self, leverage: Leverage) -> Array:
        """What a unit's residuals are multiplied by."""
        return leverage.hc3_factor if self.regression.jackknife else leverage.hc2_factor

    @staticmethod
    def _sums(squares: Array, traces: Array, along_f: Array, leverage: Leverage) -> _SlopeTotals:
        saturated = 0.0 if leverage.saturated is None else traces[leverage.saturated].sum()
        concentration = traces @ traces
        return _SlopeTotals(squares, concentration, concentration + traces @ along_f, saturated)

    def of_rows(self, block: Block) -> _SlopeTotals:
        regression, hat = self.regression, self.hat
        leverage = hat.on_controls(block) if regression.imposed else hat.on_all(block)
        scales = block.weighted(self._factor(leverage))
        squares = self._squares.of_scaled_rows(block, scales)
        if leverage.saturated is not None:
            squares += self._unfitted.of_rows(block.take(np.flatnonzero(leverage.saturated)))
        traces = self._on_tested.on_directions(block)
        return self._sums(squares, traces, traces, leverage)

    def finish_rows(self, total: _SlopeTotals) -> _SlopeTotals:
        return total._replace(squares=self._unfitted.finish_rows(total.squares))

    @cached_property
    def _squares(self) -> Squares:
        return Squares(self.regression.score)

    @cached_property
    def _trace(self) -> Summand:
        return self._on_tested.trace

    @cached_property
    def _f_times_tested(self) -> Summand:
        return self._on_tested.times_directions(self.fitted)

    @cached_property
    def _leverages(self) -> list[UnitLeverage]:
        """Along f; and of the constant, where the instruments may hold a unit's dummy."""
        hat, functions = self.hat, [self.fitted]
        if hat.directions.shape[1] > 1 and not self.regression.imposed:
            functions.append(hat.moments.column(0))
        return [UnitLeverage(hat, function[:, None]) for function in functions]

    @property
    def summands(self) -> Sequence[Hashable]:
        leverages = (summand for each in self._leverages for summand in each.summands)
        return [self._squares.values, self._trace, self._f_times_tested, *leverages]

    def of_units(self, units: Units) -> _SlopeTotals:
        regression, f_times_tested = self.regression, units[self._f_times_tested]
        parts, *constant = (each.of(units) for each in self._leverages)
        values = (parts.exogenous if regression.imposed else parts.total)[0]
        if constant:
            # A cluster whose dummy is among the instruments is saturated, wherever f points.
            values[constant[0].as_instrument[0] >= SATURATED] = 1
        saturated, leverage = values >= SATURATED, Leverage(values)
        scores = units[self._squares.values].reshape(-1, len(values))
        scores = scores * (self._factor(leverage) + saturated)
        if not regression.imposed:
            # The part of the unit's own sums that the regression took away, along f.
            slopes = regression.slopes
            mix = slopes.T @ slopes[:, -1] / (slopes[:, -1] @ slopes[:, -1] or 1)
            taken = f_times_tested[:, saturated] * self.hat.moments.nobs
            scores[:, saturated] += np.kron(mix[:, None], taken)
        fitted = np.sum((f_times_tested * self._leverages[0].scales) ** 2, axis=0)
        along_f = ratio(fitted, parts.shares[0])
        return self._sums(products(scores), units[self._trace], along_f, leverage)
