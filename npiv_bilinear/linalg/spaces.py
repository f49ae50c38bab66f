"""Whitening: orthonormal bases of function spaces, from the root of the moments."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Indices
from ..tolerances import REORTHOGONALISE
from .moments import Moments

_PANEL = 48


@dataclass(frozen=True)
class RightHandSide:
    """The linear functional f ↦ `raw`'f + Eₙ[`function`·f]; either part may be absent.

    It is the right-hand side of each of the six problems. Matrices hold one in each column.
    """

    raw: Array | None = None
    function: Array | None = None

    def less(self, function: Array) -> RightHandSide:
        """This functional, less f ↦ Eₙ[function·f]."""
        return RightHandSide(
            self.raw, -function if self.function is None else self.function - function
        )


@dataclass(frozen=True)
class Space:
    """Functions with Eₙ[φφ'] = I.

    Attributes
    ----------
    functions : ndarray
        Their coefficients on the model matrix.
    images : ndarray
        ``root @ functions``, orthonormal to working precision.
    kept, dropped : ndarray
        The columns that added a direction, and those that did not.
    null : ndarray
        For each dropped column, the combination of columns that vanishes on the rows.
    """

    root: Array
    functions: Array
    images: Array
    kept: Indices
    dropped: Indices
    null: Array

    @property
    def size(self) -> int:
        return self.functions.shape[1]

    def coordinates(self, side: RightHandSide) -> Array:
        """The Riesz representer of `side` in this basis."""
        parts = [] if side.raw is None else [self.functions.T @ side.raw]
        if side.function is not None:
            parts.append(self.images.T @ (self.root @ side.function))
        return sum(parts[1:], parts[0])

    def project(self, side: RightHandSide) -> Array:
        """The Riesz representer of `side`, as a function."""
        return self.functions @ self.coordinates(side)

    def pairing(self, function: Array) -> RightHandSide:
        """The inner product with `function`, in the norm in which this basis is orthonormal."""
        return RightHandSide(function=function)

    def rotated(self, rotation: Array) -> Space:
        functions, images = self.functions @ rotation, self.images @ rotation
        return Space(self.root, functions, images, self.kept, self.dropped, self.null)

    def plus(self, other: Space) -> Space:
        """The sum with a space orthogonal to this one."""
        return Space(
            self.root,
            np.hstack([self.functions, other.functions]),
            np.hstack([self.images, other.images]),
            np.concatenate([self.kept, other.kept]),
            np.concatenate([self.dropped, other.dropped]),
            np.hstack([self.null, other.null]),
        )


def whiten(moments: Moments, columns: Indices, after: Space | None = None) -> Space:
    """An orthonormal basis of `columns`, net of `after`. Of collinear columns the later goes."""
    if after is not None:
        # What is left of a column that `after` has is rounding, with nothing to measure it against.
        columns = columns[~np.isin(columns, after.kept)]
    root = moments.root
    height, width = root.shape
    # Each row holds a function's image and then its coefficients, so one update serves both.
    work = np.hstack([root[:, columns].T, moments.column(columns).T])
    start = 0 if after is None else after.size
    basis = np.empty((start + len(columns), height + width))
    if after is not None:
        basis[:start, :height], basis[:start, height:] = after.images.T, after.functions.T
    count = start
    kept = np.zeros(len(columns), dtype=bool)
    for first in range(0, len(columns), _PANEL):
        panel, done = work[first : first + _PANEL], count
        _remove(panel, basis[:done], height)
        for i, row in enumerate(panel, first):
            before = row[:height] @ row[:height]
            _remove(row, basis[done:count], height)
            if done and row[:height] @ row[:height] < REORTHOGONALISE * before:
                _remove(row, basis[:count], height)
            norm = np.sqrt(row[:height] @ row[:height])
            if norm > moments.noise @ np.abs(row[height:]):
                basis[count], kept[i] = row / norm, True
                count += 1
    added = basis[start:count].T
    null = work[~kept, height:].T
    return Space(root, added[height:], added[:height], columns[kept], columns[~kept], null)


def _remove(rows: Array, basis: Array, height: int) -> None:
    """Gram-Schmidt in place. Twice is enough for orthogonality to working precision."""
    for _ in range(2 if len(basis) else 0):
        rows -= (rows[..., :height] @ basis[:, :height].T) @ basis
