"""The leverage of rows and units in a regression."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..blocks import Array, Block
from ..linalg.moments import Moments
from ..linalg.spaces import Space
from .statistics import SquaredNorms

# A unit with more leverage than this shows nothing of its own error.
SATURATED = 0.99


@dataclass(frozen=True)
class Hat:
    """A regression on the controls, some further `directions`, and any absorbed effects.

    Attributes
    ----------
    directions : ndarray
        Orthonormal functions, net of the controls.
    cells : ndarray or None
        Each row's leverage on those absorbed effects that cut across the units.
    """

    moments: Moments
    controls: Space
    directions: Array
    cells: Array | None

    @cached_property
    def basis(self) -> Array:
        return np.hstack([self.controls.functions, self.directions])

    @cached_property
    def _norms(self) -> tuple[SquaredNorms, SquaredNorms]:
        controls = SquaredNorms(self.moments, self.controls.functions)
        return controls, SquaredNorms(self.moments, self.directions)

    def masses(self, block: Block) -> Array:
        """The rows' weights, scaled to add up to 1 over the sample."""
        return block.weighted(np.broadcast_to(1 / self.moments.nobs, block.size))

    def on_cells(self, block: Block) -> Array:
        return np.broadcast_to(0.0, block.size) if self.cells is None else self.cells[block.rows]

    def on_controls(self, block: Block) -> Array:
        """Each row's leverage on the controls and the effects."""
        leverage = self.masses(block) * self._norms[0](block)
        return leverage if self.cells is None else leverage + self.on_cells(block)

    def on_directions(self, block: Block) -> Array:
        return self.masses(block) * self._norms[1](block)


def inflation(leverage: Array) -> Array:
    """1/(1 − h), by which a squared residual falls short; zero for a saturated unit."""
    if leverage.max(initial=0) < SATURATED:
        return 1 / (1 - leverage)
    return (leverage < SATURATED) / (1 - np.minimum(leverage, SATURATED))


def ratio(top: Array, bottom: Array) -> Array:
    """Zero for a unit that has no part in `bottom`."""
    return top / np.where(bottom > 0, bottom, np.inf)


def mixed_products(mix: Array, first: Array, second: Array) -> Array:
    """For each column c of `mix` and each unit, the sum over k of (c'first[k])·(c'second[k])."""
    total = np.zeros((mix.shape[1], first.shape[-1]))
    for one, other in zip(first, second, strict=True):
        total += (mix.T @ one) * (mix.T @ other)
    return total
