"""Fixed effects, taken out of every column before the moments."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import within
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..blocks import Array, Indices
from ..errors import DataError
from .bank import Bank
from .factors import rows_of
from .sample import Sample

_TOLERANCE = 1e-11
# A column of which less than this share is left was spanned by the effects.
_LEFT = 1e-7


def absorb(bank: Bank, sample: Sample, names: Sequence[str]) -> tuple[Array, Array, int]:
    """The bank's columns net of the effects, the error in each, and the rank of the effects."""
    codes = [sample.labels(name, "absorb")[0] for name in names]
    columns = np.empty((bank.width, sample.nobs))
    for start in range(0, sample.nobs, 8192):
        rows = slice(start, start + 8192)
        columns[:, rows] = bank.evaluate(rows_of(sample.data, rows))[0]
    means = columns.mean(axis=1)
    columns -= means[:, None]
    spread = np.sqrt(np.einsum("ij,ij->i", columns, columns) / sample.nobs)
    weights = None if sample.weights is None else sample.weights / sample.weights.mean()
    found = within.solve_batch(
        np.array(codes, dtype=np.uint32).T,
        columns[1:].T,
        weights,
        within.LsmrOptions(tol=_TOLERANCE, maxiter=10_000),
    )
    if not all(found.converged):
        raise DataError(
            f"The effects of {', '.join(names)} could not be taken out to full accuracy. Enter the "
            "one with the fewest levels as a C(...) control."
        )
    columns[1:] = found.demeaned.T
    return columns, _LEFT * spread + 1e-13 * np.abs(means), _rank(codes)


def _rank(codes: Sequence[Indices]) -> int:
    """The rank of all the dummies: exact for one or two effects, and an upper bound beyond.

    Each effect loses one level for each group of rows that it and an earlier effect set apart.
    """
    rank = 0
    for i, later in enumerate(codes):
        count = int(later.max()) + 1
        rank += count - max((_components(earlier, later) for earlier in codes[:i]), default=0)
    return rank


def _components(first: Indices, second: Indices) -> int:
    # Linking each row's level to one level seen with the same `first` keeps the graph small.
    anchors = np.empty(int(first.max()) + 1, dtype=second.dtype)
    anchors[first] = second
    size = int(second.max()) + 1
    edges = np.ones(len(first), dtype=bool), (anchors[first], second)
    return int(connected_components(sparse.coo_array(edges, shape=(size, size)))[0])
