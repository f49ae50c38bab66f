"""The moments of the sample without one unit, for every unit, from one reading of the rows.

If B holds a unit's rows of an orthonormal basis and E its residuals on that basis, the residual
sums of products of the other rows are E'E over the sample, less E'(I − BB')⁺E over the unit. Arrays
here have the units on their first axis, since they are stacks of small matrices.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..blocks import Array, Effect, Indices, Part, ratio
from ..errors import LimitError
from ..inputs import crossed
from ..linalg.dummies import largest_apart
from ..tolerances import DEPENDENT_DUMMY, FULL_LEVERAGE

# The numbers that a batch of units may hold.
_BATCH = 2**18
# The levels of all absorbed effects but the largest are held as a dense square matrix.
MOST_LEVELS = 3000


def eigh(matrices: Array) -> tuple[Array, Array]:
    """`numpy.linalg.eigh`, which is slow on a long stack of single numbers."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0], np.ones_like(matrices)
    return np.linalg.eigh(matrices)


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


@dataclass(frozen=True)
class Deleted:
    """A regression without each unit.

    Attributes
    ----------
    lost : ndarray
        What the residual sums of products fall by.
    errors : ndarray
        The unit's residuals from the regression on the other rows.
    null : ndarray
        In each column, zero or a mix of the unit's rows that the other rows cannot predict.
    """

    lost: Array
    errors: Array
    null: Array

    @classmethod
    def of(cls, basis: Array, residuals: Array) -> Deleted:
        left, vectors = eigh(np.eye(basis.shape[1]) - basis @ transposed(basis))
        saturated = left < FULL_LEVERAGE
        rotated = transposed(vectors) @ residuals / np.where(saturated, np.inf, left)[..., None]
        errors = vectors @ rotated
        return cls(transposed(residuals) @ errors, errors, vectors * saturated[:, None])

    @property
    def lost_rank(self) -> Array:
        return self.null.any(axis=1).sum(axis=1)


class _Effects:
    """Absorbed effects, which would be estimated anew without the unit.

    The largest has a closed form. The others become controls: dummies, net of the largest.
    """

    def __init__(self, effects: Sequence[Effect], units: Indices, masses: Array) -> None:
        first, others = largest_apart(effects)
        self.cells = first.codes
        self.masses, self.totals = masses, np.bincount(self.cells, masses)
        self.pairs = crossed([units, self.cells])
        inside = np.bincount(self.pairs)[self.pairs] == np.bincount(self.cells)[self.cells]
        self.emptied = np.bincount(units, inside / np.bincount(self.cells)[self.cells]).round()
        own = np.bincount(self.pairs, masses)[self.pairs]
        left = np.where(inside, 1, 1 - own / self.totals[self.cells])
        self.stretches, self.cut = (1 / np.sqrt(left) - 1) / own, not inside.all()
        self._whiten(others)

    def _whiten(self, others: Sequence[Effect]) -> None:
        if (levels := sum(own.count for own in others)) > MOST_LEVELS:
            raise LimitError(
                f"leave_one_out takes at most {MOST_LEVELS:,} levels in the absorbed effects "
                f"beside the largest, and there are {levels:,}. Refit with subset= for each unit."
            )
        none = sparse.csr_array((len(self.cells), 0))
        # SciPy 1.11 stacks arrays into a matrix, whose * is not elementwise.
        self.dummies = sparse.csr_array(sparse.hstack([none, *(own.dummies() for own in others)]))
        weighted = self.dummies.multiply(self.masses[:, None])
        sums = _dummies(self.cells).T @ weighted
        self.means = sums.multiply(1 / self.totals[:, None]).tocsr()
        scale = ratio(np.ones(1), np.sqrt(weighted.multiply(self.dummies).sum(axis=0)))
        gram = (self.dummies.T @ weighted - sums.T @ self.means).toarray()
        values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
        kept = values > DEPENDENT_DUMMY
        self.whitener = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])

    def beside(self, values: Array, rows: Indices) -> Array:
        """`values` after the dummies, each moved away from the mean that its cell would have."""
        net = self.dummies[rows] - self.means[self.cells[rows]]
        values = np.hstack([net @ self.whitener, values])
        if not self.cut:
            return values
        pairs = np.unique(self.pairs[rows], return_inverse=True)[1]
        sums = _dummies(pairs).T @ (values * self.masses[rows, None])
        return values + self.stretches[rows, None] * sums[pairs]


def _dummies(codes: Indices) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


@dataclass(frozen=True)
class Batch:
    """Some units of one size.

    Attributes
    ----------
    rows : ndarray
        The positions of each unit's rows.
    effects, values : ndarray
        The absorbed effects and the functions on those rows, or on fewer that have the same sums
        of products. They are scaled so that these sums are parts of means.
    emptied : ndarray
        The cells of the largest absorbed effect that lie within each unit.
    """

    units: Indices
    rows: Indices
    effects: Array
    values: Array
    emptied: Indices


def batches(
    part: Part, functions: Array, units: Indices, masses: Array, absorbed: Sequence[Effect]
) -> Iterator[Batch]:
    """Every unit's values of `functions`. The `masses` are the rows' weights, and add up to 1."""
    effects = _Effects(absorbed, units, masses) if absorbed else None
    extra = effects.whitener.shape[1] if effects else 0
    width = extra + functions.shape[1]
    most = max(_BATCH // width, width)

    def values(rows: Indices) -> Array:
        flat = rows.ravel()
        on_rows = np.hstack([block.values(functions) for block in part.blocks(flat)]).T
        on_rows = effects.beside(on_rows, flat) if effects else on_rows
        return (on_rows * np.sqrt(masses[flat, None])).reshape(*rows.shape, width)

    sizes, order = np.bincount(units), np.argsort(units, kind="stable")
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        same = np.flatnonzero(sizes == size)
        for own in np.array_split(same, -(-len(same) // max(most // size, 1))):
            rows = order[starts[own, None] + np.arange(size)]
            # A large unit is read in pieces, unless a cell's mean needs all of it at once.
            pieces = 1 if effects and effects.cut else -(-size // most)
            factor = np.empty((len(own), 0, width))
            for piece in np.array_split(rows, pieces, axis=1):
                factor = np.concatenate([factor, values(piece)], axis=1)
                if factor.shape[1] > width:
                    factor = np.asarray(np.linalg.qr(factor, mode="r"))
            emptied = effects.emptied[own] if effects else np.zeros(len(own), int)
            yield Batch(own, rows, factor[..., :extra], factor[..., extra:], emptied)
