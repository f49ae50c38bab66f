"""The leverage of rows and units in a regression."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ..blocks import Array, Block, Mask, fingerprint
from ..linalg.moments import Moments
from ..linalg.spaces import Space
from .cells import Cells
from .statistics import Summand

# A unit with more leverage than this shows nothing of its own error.
SATURATED = 0.99


class Leverage:
    """The leverage h of some units.

    Attributes
    ----------
    saturated : ndarray or None
        None if no unit is.
    capped : ndarray
        1/(1 − h), by which a squared residual falls short, with h at most `SATURATED`.
    inflation : ndarray
        The same, but zero for a saturated unit.
    """

    def __init__(self, values: Array) -> None:
        self.values = values
        self.saturated: Mask | None = None
        if values.max(initial=0) < SATURATED:
            self.inflation = self.capped = 1 / (1 - values)
        else:
            self.saturated, self.capped = (
                values >= SATURATED,
                1 / (1 - np.minimum(values, SATURATED)),
            )
            self.inflation = self.capped * ~self.saturated

    @cached_property
    def stretch(self) -> Array:
        """The root of `inflation`, for the residual itself."""
        return np.sqrt(self.inflation)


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

    def times(self, factor: Array | None) -> Summand:
        """Each function times the rows' masses, and times one more function."""

        def score(block: Block) -> Array:
            values = block.remembered(self.key, lambda block: block.shared(self.functions))
            masses = block.weighted(np.array(1 / self.moments.nobs))
            return values * (masses if factor is None else masses * block.shared(factor))

        return Summand((self.key, None if factor is None else fingerprint(factor)), score)


@dataclass(frozen=True)
class Hat:
    """A regression on the controls, some further `directions`, and any absorbed effects.

    Attributes
    ----------
    directions : ndarray
        Orthonormal functions, net of the controls.
    cells : Cells or None
        Those absorbed effects that cut across the units.
    columns : ndarray or None
        The model's columns on all the rows, which are at hand where effects are absorbed.
    """

    moments: Moments
    controls: Space
    directions: Array
    cells: Cells | None
    columns: Array | None

    @cached_property
    def _projections(self) -> tuple[_Projection, _Projection]:
        controls = _Projection(self.moments, self.controls.functions)
        return controls, _Projection(self.moments, self.directions)

    def masses(self, block: Block) -> Array:
        """The rows' weights, scaled to add up to 1 over the sample."""
        return block.weighted(np.full(block.size, 1 / self.moments.nobs))

    def on_controls(self, block: Block) -> Leverage:
        """Each row's leverage on the controls and the effects."""
        return self._with_cells(block, self._projections[:1])

    def on_directions(self, block: Block) -> Array:
        return self._projections[1](block)

    def on_all(self, block: Block) -> Leverage:
        return self._with_cells(block, self._projections)

    def _with_cells(self, block: Block, projections: Sequence[_Projection]) -> Leverage:
        def compute(block: Block) -> Leverage:
            cells = [] if self.cells is None else [self.cells.by_row[block.rows]]
            return Leverage(reduce(np.add, [each(block) for each in projections] + cells))

        return block.remembered((self.cells, *(each.key for each in projections)), compute)

    @property
    def sizes(self) -> Summand:
        """What adds up to a unit's rows and its mass."""
        return Summand("sizes", lambda block: np.array([np.ones(block.size), self.masses(block)]))

    def on_cells(self, functions: Array | None) -> list[Summand]:
        """What `cell_leverage` needs for some functions, or for the constant."""
        if self.cells is None:
            return []
        assert self.columns is not None
        key = self.cells, None if functions is None else fingerprint(functions)
        norms = np.ones(1) if functions is None else self.moments.norm(functions)
        return [Summand(key, self.cells.score(self.columns, functions, norms))]

    def cell_leverage(self, sums: Array, way: int) -> Array:
        """The leverage on the effects of each unit's part of each function."""
        if self.cells is None or not len(sums):
            return np.zeros((1, sums.shape[-1]))
        return self.cells.leverage(sums, way)

    @property
    def traces(self) -> list[Summand]:
        """What adds up to a unit's trace of the hat: on the controls, and on the directions."""
        return [Summand(("trace", each.key), each) for each in self._projections]

    def along(self, factors: Iterable[Array | None], controls: bool = True) -> list[Summand]:
        """For each factor, its products with the `controls`, and then with the directions."""
        parts = self._projections if controls else self._projections[1:]
        return [part.times(factor) for factor in factors for part in parts]

    @property
    def width(self) -> int:
        return self.controls.size + self.directions.shape[1]


def mixed_products(mix: Array, first: Array, second: Array) -> Array:
    """For each column c of `mix` and each unit, the inner product of c'`first` and c'`second`."""
    total = np.zeros((mix.shape[1], first.shape[-1]))
    for one, other in zip(first.swapaxes(0, 1), second.swapaxes(0, 1), strict=True):
        total += (mix.T @ one) * (mix.T @ other)
    return total
