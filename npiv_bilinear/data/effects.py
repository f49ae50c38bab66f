"""What inference needs to know about absorbed effects."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from ..blocks import Array, Indices


@dataclass(frozen=True)
class Effects:
    """Fixed effects that were taken out of every column.

    Attributes
    ----------
    codes : sequence of ndarray
        For each effect, the cell of each row, counted from 0 with no gaps.
    noise : ndarray
        The error that the demeaning left in each column.
    sizes : ndarray
        The root mean square of each column before it.
    """

    names: Sequence[str]
    codes: Sequence[Indices]
    noise: Array
    sizes: Array


def rank_of(codes: Sequence[Indices]) -> int:
    """The rank of all the dummies: exact for one or two effects, and an upper bound beyond.

    Two effects share one dimension for each group of rows that they set apart. Each effect is
    paired with one other, along the tree of pairs that share most, so their order is of no account.
    """
    sizes = [int(cells.max()) + 1 for cells in codes]
    shared = np.zeros((len(codes), len(codes)))
    for i, j in itertools.combinations(range(len(codes)), 2):
        shared[i, j] = _components(codes[i], codes[j])
    return sum(sizes) + int(minimum_spanning_tree(-shared).sum()) if codes else 0


def _components(first: Indices, second: Indices) -> int:
    # Linking each row's level to one level seen with the same `first` keeps the graph small.
    anchors = np.empty(int(first.max()) + 1, dtype=second.dtype)
    anchors[first] = second
    size = int(second.max()) + 1
    edges = np.ones(len(first), dtype=bool), (anchors[first], second)
    return int(connected_components(sparse.coo_array(edges, shape=(size, size)))[0])
