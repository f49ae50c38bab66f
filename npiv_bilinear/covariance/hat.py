"""The leverage of rows and units in a regression. Every statistic takes it from here."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ..blocks import Array, Block, Mask, fingerprint, ratio
from ..linalg.moments import Moments
from ..tolerances import CANCELLED, ROUNDING, SINGULAR
from .cells import Cells
from .projected import Projected
from .statistics import Summand, Units

# A unit with more leverage than this shows nothing of its own error.
SATURATED = 0.99


class Leverage:
    """The leverage h of some units.

    Attributes
    ----------
    saturated : ndarray or None
        None if no unit is.
    capped : ndarray
        1/(1 − h), with h at most `SATURATED`.
    hc3_factor : ndarray
        The same, but zero for a saturated unit. HC3 multiplies residuals by it, and HC2 squares.
    """

    def __init__(self, values: Array) -> None:
        self.values = values
        self.saturated: Mask | None = None
        if values.max(initial=0) < SATURATED:
            left = 1 - values
            self.hc3_factor = self.capped = np.reciprocal(left, out=left)
        else:
            self.saturated = values >= SATURATED
            self.capped = 1 / (1 - np.minimum(values, SATURATED))
            self.hc3_factor = self.capped * ~self.saturated

    @cached_property
    def hc2_factor(self) -> Array:
        """What HC2 multiplies residuals by."""
        return np.sqrt(self.hc3_factor)


@dataclass(frozen=True)
class _Projection:
    """Some orthonormal functions. Called on a block, it gives each row's leverage on them."""

    moments: Moments
    functions: Array

    @cached_property
    def key(self) -> Hashable:
        return fingerprint(self.functions)

    @cached_property
    def _kernel(self) -> Array | None:
        well_scaled = self.moments.well_scaled(self.functions)
        return self.functions @ self.functions.T if well_scaled else None

    def __call__(self, block: Block) -> Array:
        return block.remembered(("leverage", self.key), self._of)

    def _of(self, block: Block) -> Array:
        many = self.functions.shape[1] > len(block.dense)
        if block.sparse is not None and many and self._kernel is not None:
            squares = block.quadratic(self._kernel)
        else:
            values = block.shared(self.functions)
            squares = np.einsum("ij,ij->j", values, values)
        squares *= block.weighted(np.array(1 / self.moments.nobs))
        return squares


@dataclass(frozen=True)
class Hat:
    """A regression on the controls, some further `directions`, and any absorbed effects.

    Attributes
    ----------
    controls, directions : ndarray
        Orthonormal functions. The second are net of the first.
    cells : Cells or None
        Those absorbed effects that cut across the units.
    """

    moments: Moments
    controls: Array
    directions: Array
    cells: Cells | None

    @cached_property
    def projections(self) -> tuple[_Projection, _Projection]:
        return _Projection(self.moments, self.controls), _Projection(self.moments, self.directions)

    def masses(self, block: Block) -> Array:
        """The rows' weights, scaled to add up to 1 over the sample."""
        return block.weighted(np.full(block.size, 1 / self.moments.nobs))

    def on_controls(self, block: Block) -> Leverage:
        """Each row's leverage on the controls and the effects."""
        return self._with_cells(block, self.projections[:1])

    def on_cells(self, block: Block) -> Array:
        if (cells := self.cells) is None:
            return np.zeros(block.size)
        return block.remembered(cells, lambda block: cells.by_row(block.absorbed, block.rows))

    def on_directions(self, block: Block) -> Array:
        return self.projections[1](block)

    def on_all(self, block: Block) -> Leverage:
        return self._with_cells(block, self.projections)

    def _with_cells(self, block: Block, projections: Sequence[_Projection]) -> Leverage:
        def compute(block: Block) -> Leverage:
            cells = [] if self.cells is None else [self.on_cells(block)]
            return Leverage(reduce(np.add, [each(block) for each in projections] + cells))

        return block.remembered((self.cells, *(each.key for each in projections)), compute)

    @property
    def trace(self) -> Summand:
        """What adds up to a unit's trace of the hat matrix of the directions."""
        return Summand(("trace", self.projections[1].key), self.projections[1])

    def times_directions(self, function: Array) -> Summand:
        """Each direction, times `function` and the rows' masses."""
        key = self.projections[1].key

        def score(block: Block) -> Array:
            values = block.remembered(key, lambda block: block.shared(self.directions))
            return values * (self.masses(block) * block.shared(function))

        return Summand((key, fingerprint(function)), score)


class LeverageParts(NamedTuple):
    """Arrays of functions by units: the units' `shares` of each function's squares, and leverages.

    The leverage is on the `controls`, on the absorbed `effects`, and on the further `directions`.
    """

    shares: Array
    controls: Array
    effects: Array
    directions: Array

    @property
    def exogenous(self) -> Array:
        return self.controls + self.effects

    @property
    def total(self) -> Array:
        return self.exogenous + self.directions

    @property
    def as_instrument(self) -> Array:
        """`total` where the directions have a part in it. For the constant, 1 marks a dummy."""
        return np.where(self.directions > CANCELLED, self.total, 0)


class OnCells(Summand):
    """What absorbed effects fit of some functions."""


class UnitLeverage:
    """The leverage of each unit c along each of some functions f: f_c' H_cc f_c / f_c' f_c."""

    def __init__(self, hat: Hat, functions: Array) -> None:
        self.hat, moments = hat, hat.moments
        self.scales = ratio(np.ones(1), moments.norm(functions))
        self.functions, self.key, self._scales = functions, fingerprint(functions), self.scales
        if functions.shape[1] == 1:
            # Several statistics ask for the fitted first stage, each in units of its own.
            image = moments.root @ functions[:, 0] * self.scales
            sign = np.sign(image[np.abs(image).argmax()])
            self.functions, self._scales = (
                functions * self.scales * sign,
                np.abs(np.atleast_1d(sign)),
            )
            self.key = (np.round(sign * image / ROUNDING / 10) + 0.0).tobytes()
        self.shares = Summand(("shares", self.key), self._shares)

    @property
    def _row_scales(self) -> Array:
        return self._scales**2 / self.hat.moments.nobs

    def _shares(self, block: Block) -> Array:
        def compute(block: Block) -> Array:
            shares = np.square(block.shared(self.functions))
            shares *= block.weighted(self._row_scales[:, None])
            return shares

        return compute(block) if self.hat.cells is None else block.remembered(self.shares, compute)

    @cached_property
    def _projected(self) -> list[Projected]:
        hat, functions, mix = self.hat, self.functions, None
        if functions.shape[1] > hat.controls.shape[1] + hat.directions.shape[1]:
            # The points of a curve are many, and are mixes of a few functions.
            scaled = functions * self._scales
            _, values, axes = np.linalg.svd(hat.moments.root @ scaled, full_matrices=False)
            axes = axes[values > SINGULAR]
            functions, mix = scaled @ axes.T, ratio(axes, self._scales).T
        keys = ((self.key, mix is None, each.key) for each in hat.projections)
        return [
            Projected(key, functions, basis, mix)
            for key, basis in zip(keys, (hat.controls, hat.directions), strict=True)
        ]

    @cached_property
    def _on_cells(self) -> list[Summand]:
        if (cells := self.hat.cells) is None:
            return []

        def fitted(block: Block) -> Array:
            return cells.fitted(block, self.functions, self.shares(block), self._row_scales)

        return [OnCells((cells, self.key), fitted), Summand("masses", self.hat.masses)]

    @property
    def summands(self) -> list[Hashable]:
        return [self.shares, *self._projected, *self._on_cells]

    def of(self, units: Units) -> LeverageParts:
        return units.remembered(tuple(self.summands), self._of)

    def _of(self, units: Units) -> LeverageParts:
        shares, cells = units[self.shares], self.hat.cells
        if (block := units.rows) is not None:
            # A row has one leverage along every function.
            controls, directions = (each(block)[None] for each in self.hat.projections)
            return LeverageParts(shares, controls, self.hat.on_cells(block)[None], directions)
        scales = ratio((self._scales[:, None] / self.hat.moments.nobs) ** 2, shares)
        controls, directions = (units[each] * scales for each in self._projected)
        effects: Array = np.zeros((1, shares.shape[1]))
        if cells is not None:
            effects = cells.leverage(units[self._on_cells[0]], shares, units[self._on_cells[1]])
        return LeverageParts(shares, controls, effects, directions)
