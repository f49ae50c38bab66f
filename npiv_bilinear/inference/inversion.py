"""The set of values that a test accepts, where it has no closed form."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..blocks import Array, Mask

Intervals = list[tuple[float, float]]

# An odd number of points has the centre among them. The outermost stand for the two infinities.
_POINTS, _NEAR_INFINITY = 61, 1e-7


def inverted(
    accepts: Callable[[Array], Mask], centres: Sequence[float], scales: Sequence[float], steps: int
) -> Intervals:
    """By a grid over the whole line, and so many `steps` of bisection at each end of a piece.

    There is a grid for each centre and scale, even in the arctangent. A piece is missed only if it
    lies wholly between two points.
    """
    angles = np.linspace(-1, 1, _POINTS) * (math.pi / 2 - _NEAR_INFINITY)
    grids = [centre + scale * np.tan(angles) for centre, scale in zip(centres, scales, strict=True)]
    grid = np.unique(grids)
    inside = accepts(grid)
    changes = np.flatnonzero(inside[1:] != inside[:-1])
    low, high = grid[changes], grid[changes + 1]

    def halfway(low: Array, high: Array) -> Array:
        """Evenly in the logarithm, far from the centre."""
        ends = np.arcsinh((np.array([low, high]) - centres[-1]) / min(scales))
        return centres[-1] + min(scales) * np.sinh(ends.mean(axis=0))

    for _ in range(steps if len(changes) else 0):
        middle = halfway(low, high)
        is_as_low = accepts(middle) == inside[changes]
        low, high = np.where(is_as_low, middle, low), np.where(is_as_low, high, middle)
    ends = [-math.inf] * int(inside[0]) + halfway(low, high).tolist() + [math.inf] * int(inside[-1])
    return list(zip(ends[::2], ends[1::2], strict=True))
