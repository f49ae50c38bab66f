"""Sums over the points within some distance, with no array of all the pairs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from ..blocks import Array, Indices

# The points in a leaf of the tree, and the most of their neighbours that are taken at once.
_LEAF, _AT_ONCE = 96, 4096


def _leaves(node: Any) -> Iterator[int]:
    """Where each leaf begins."""
    if node.lesser is None:
        yield from range(node.start_idx, node.end_idx, _LEAF)
    else:
        yield from (start for child in (node.lesser, node.greater) for start in _leaves(child))


class Neighbours:
    """A k-d tree's leaves. Each is set against the points near it in one matrix product."""

    def __init__(self, points: Array, reach: float) -> None:
        tree, self._reach = cKDTree(points, _LEAF), reach
        self._order, self._points = tree.indices, points[tree.indices]
        self._starts = np.array([*_leaves(tree.tree), len(points)])
        self._low, self._high = (
            own.reduceat(self._points, self._starts[:-1]) for own in (np.minimum, np.maximum)
        )
        batches = np.array_split(points, 1 + len(points) // _AT_ONCE)
        self.are_isolated = all(
            np.isinf(tree.query(own, [2], 0, 2, reach)[0]).all() for own in batches
        )

    def _members(self, leaves: Indices) -> Indices:
        starts, sizes = self._starts[leaves], self._starts[leaves + 1] - self._starts[leaves]
        return np.arange(sizes.sum()) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)

    def sums(self, values: Array, weight: Callable[[Array], Array] | None = None) -> Array:
        """For each point, the rows of `values` within reach, times each distance's `weight`."""
        values, most = np.ascontiguousarray(values)[self._order], self._reach**2
        by_leaf, sums = np.add.reduceat(values, self._starts[:-1]), np.empty_like(values)
        for leaf, (low, high) in enumerate(zip(self._low, self._high, strict=True)):
            rows = slice(*self._starts[leaf : leaf + 2])
            is_near = _squares(np.maximum(self._low - high, low - self._high)) <= most
            # Where all of a leaf is within reach of all of this one, its sum serves.
            is_inside = (_squares(np.maximum(self._high - low, high - self._low)) <= most) & (
                weight is None
            )
            total = np.tile(by_leaf[is_inside].sum(axis=0), (rows.stop - rows.start, 1))
            near = self._members(np.flatnonzero(is_near & ~is_inside))
            points = self._points[near]
            near = near[_squares(np.maximum(points - high, low - points)) <= most]
            for some in (near[start : start + _AT_ONCE] for start in range(0, len(near), _AT_ONCE)):
                tile = cdist(self._points[rows], self._points[some], "sqeuclidean")
                tile = (
                    np.less_equal(tile, most, out=tile) if weight is None else weight(np.sqrt(tile))
                )
                total += tile @ values[some]
            sums[self._order[rows]] = total
        return sums


def _squares(gaps: Array) -> Array:
    """The squared length of each row's positive part."""
    gaps = np.maximum(gaps, 0)
    return np.einsum("ij,ij->i", gaps, gaps)
