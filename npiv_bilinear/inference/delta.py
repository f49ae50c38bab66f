"""Smooth functions of the estimates.

The error is that of the function's tangent, which is a combination of the targets. Its interval
then follows the function: each end is the function's extreme on the ellipsoid of estimates
that the tangent's end touches. For a ratio that is Fieller's interval.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Indices
from ..tolerances import DIFFERENCE_STEP, SAME_ERROR
from .estimates import Estimates
from .intervals import Bounds

Function = Callable[[Array], Array]
# A function that moves this many times as far as its tangent is taken to have a pole.
_POLE = 1000
_MOST_STEPS, _HALVINGS = 200, 40
# How far a step of the search may go toward the best point of the tangent.
_LENGTHS = 0.5 ** np.arange(16)


def slopes(function: Function, point: Array, steps: Array) -> Array:
    """The change of each output along each column of `steps`, by central differences."""
    moves = DIFFERENCE_STEP * steps.T
    changes = [function(point + move) - function(point - move) for move in moves]
    return np.array(changes).T / (2 * DIFFERENCE_STEP)


def jacobian(function: Function, fitted: Estimates) -> Array:
    """The steps are in units of the errors, so they do not depend on the data's scale."""
    usable = (fitted.errors > SAME_ERROR * np.abs(fitted.values)) & (fitted.errors < np.inf)
    scale = np.where(usable, fitted.errors, np.where(fitted.values, np.abs(fitted.values), 1))
    return slopes(function, fitted.values, np.diag(scale)) / scale


def profile_interval(
    function: Function, fitted: Estimates, matrix: Array, bounds: Bounds
) -> Bounds:
    """The intervals that hold `bounds`, which are the tangents', and the function's own range."""
    ends, values = np.array(bounds), function(fitted.values)
    for output in np.flatnonzero(np.isfinite(ends).all(axis=0)).tolist():
        used = np.flatnonzero(matrix[output])
        axes = _axes(fitted, used)
        if not (error := np.linalg.norm(matrix[output] @ axes)) > 0:
            continue
        for side, sign in enumerate((-1, 1)):
            distance = abs(bounds[side][output] - values[output])
            search = _Search(function, output, sign, fitted.values, axes * distance / error)
            if (gain := search.highest(distance)) == np.inf:
                ends[:, output] = -np.inf, np.inf
                break
            # Where the function stops being defined, nothing is known of its values.
            gain = np.inf if np.isnan(gain) else max(gain, distance)
            ends[side, output] = values[output] + sign * gain
    return ends[0], ends[1]


def _axes(fitted: Estimates, used: Indices) -> Array:
    """The axes of the ellipsoid of one standard error, for the `used` targets alone."""
    errors = np.where(fitted.errors[used] > 0, fitted.errors[used], np.inf)
    correlations = fitted.variance.matrix[np.ix_(used, used)] / np.outer(errors, errors)
    values, vectors = np.linalg.eigh(np.nan_to_num(correlations))
    axes = np.zeros((len(fitted.values), len(used)))
    axes[used] = np.nan_to_num(errors, posinf=0)[:, None] * vectors * np.sqrt(values.clip(0))
    return axes


@dataclass(frozen=True)
class _Search:
    """Frank and Wolfe's ascent of `sign` times one output, on the ellipsoid with these `axes`."""

    function: Function
    output: int
    sign: int
    centre: Array
    axes: Array

    def _height(self, point: Array) -> Array:
        try:
            return self.sign * self.function(point)[self.output]
        except (ValueError, ArithmeticError):
            # Outside its domain a function of `math` raises, where one of NumPy gives NaN.
            return np.array(np.nan)

    def _drop(self, high: Array, low: Array) -> float:
        """The fall at the point where the way from `high` to `low` sinks below its start.

        It is nil for a smooth function, and vast where one changes sign at a pole.
        """
        level = self._height(high)
        for _ in range(_HALVINGS):
            middle = (high + low) / 2
            high, low = (middle, low) if self._height(middle) >= level else (high, middle)
        return float(self._height(high) - self._height(low))

    def highest(self, tangent: float) -> float:
        """The rise above the centre: infinite at a pole, and NaN if the way leaves the domain.

        It is `tangent` for a linear function.
        """
        point, start, rise = self.centre, self._height(self.centre), 0.0
        for _ in range(_MOST_STEPS):
            gradient = slopes(self._height, point, self.axes)
            if not gradient.any():
                break
            way = self.centre + self.axes @ gradient / np.linalg.norm(gradient) - point
            rises = np.array([self._height(point + length * way) for length in _LENGTHS]) - start
            best, fallen = rises.max(), _LENGTHS[rises < rise - SAME_ERROR * tangent]
            drop = self._drop(point, point + fallen[-1] * way) if len(fallen) else 0
            if np.fmax(best, drop) > _POLE * tangent:
                return np.inf
            if np.isnan(best):
                return np.nan
            if best <= rise * (1 + SAME_ERROR):
                return max(rise, best)
            point, rise = point + _LENGTHS[rises.argmax()] * way, best
        return rise
