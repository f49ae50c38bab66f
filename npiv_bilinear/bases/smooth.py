"""The basis of one variable of ``smooth``: natural splines in the order of their roughness."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import eigh

from ..blocks import Array
from .splines import Basis, Piecewise, in_order_with_heaps, vector

# Knots nearer than this many standard deviations leave a piece whose slope is noise.
_LEAST_GAP = 0.02
# A value with more than this share of the rows is a mass point.
_MASS = 0.1


class SmoothTerm(Basis):
    """smooth(x1, x2, ...)

    A smooth function of some variables, whose main effects and interactions the data choose. In a
    model it gives way to products of the columns of `RoughnessBasis`.
    """


class RoughnessBasis(Piecewise):
    """The standardised variable, and then the eigenfunctions of ∫f″² against Eₙf², smoothest first.

    Attributes
    ----------
    masses : ndarray
        The mass points of a variable that has more values than knots.
    """

    def __init__(self, x: Array, size: int) -> None:
        super().__init__()
        ordered, spread = in_order_with_heaps(x), x.std()
        values, counts = np.unique(ordered, return_counts=True)
        knots, self.masses = values, values[:0]
        if len(values) > size + 1:
            self.masses = values[counts > _MASS * len(x)]
            levels = np.linspace(0.01, 0.99, size + 1)
            knots = _thinned(np.quantile(ordered, levels, method="nearest"), _LEAST_GAP * spread)
            knots = knots if len(knots) > 1 else values[[0, -1]]
        # Each column is known by its values at the knots, of which the first is the line.
        at_knots = ((knots - x.mean()) / spread)[:, None]
        if len(knots) > 2:
            self._tabulate(_natural(knots, np.eye(len(knots))), knots, 3, first=0)
            cardinal = self.transform(x)
            gram = cardinal.T @ cardinal / len(x)
            at_knots = np.hstack([at_knots, eigh(_roughness(at_knots[:, 0]), gram)[1][:, 2:]])
        self._tabulate(_natural(knots, at_knots), knots, 3, first=0)

    @property
    def width(self) -> int:
        return self._table.shape[2]

    def _evaluate(self, x: Any, table: Array) -> Array:
        """Each column is in many products, which are quickest if it is contiguous."""
        return np.asfortranarray(super()._evaluate(x, table))

    def only(self, columns: Sequence[int]) -> Self:
        some = copy.copy(self)
        some._table = self._table[:, :, list(columns)]
        return some


class MassPoint(Basis):
    """The dummy of one value."""

    def __init__(self, value: float) -> None:
        super().__init__()
        self._value = value

    def transform(self, x: Any) -> Array:
        return np.isclose(vector(x), self._value, rtol=1e-6, atol=0).astype(float)


def _thinned(ordered: Array, gap: float) -> Array:
    kept = [ordered[0]]
    for value in ordered[1:]:
        if value - kept[-1] > gap:
            kept.append(value)
    return np.array(kept)


def _natural(knots: Array, values: Array) -> CubicSpline:
    return CubicSpline(knots, values, bc_type="natural")


def _roughness(knots: Array) -> Array:
    """∫f″g″ for the cardinal splines. Those derivatives are linear, so Simpson's rule is exact."""
    curve, lengths = _natural(knots, np.eye(len(knots))), np.diff(knots)[:, None]
    points = {1: knots[:-1], 4: (knots[:-1] + knots[1:]) / 2}.items()
    parts = [*((w, curve(at, 2)) for w, at in points), (1, curve(knots[1:], 2))]
    return np.sum([weight / 6 * second.T @ (lengths * second) for weight, second in parts], axis=0)
