"""Blocks of rows: what the design layer hands to the numerical layers.

Every column that any part of a model uses stands once in one wide matrix, the *bank*. Column 0
is the constant. A function of a row is a coefficient vector over the bank, and a linear
functional is the vector of its values on the bank's columns. Per-row arrays have the rows on
their last axis.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
T = TypeVar("T")


@dataclass(frozen=True)
class FunctionalRows:
    """m(W; b) for the bank's columns b on which it is not zero; `mask` picks a subgroup."""

    columns: Indices
    values: Array
    mask: Mask | None = None

    def apply(self, functions: Array) -> Array:
        """m(W; f) for each row, zero outside the subgroup."""
        values = functions[self.columns].T @ self.values
        return values if self.mask is None else values * self.mask

    def take(self, rows: Indices) -> FunctionalRows:
        mask = None if self.mask is None else self.mask[rows]
        return FunctionalRows(self.columns, self.values.take(rows, axis=1), mask)


@dataclass(frozen=True)
class Block:
    """Some rows of the bank.

    Attributes
    ----------
    dense : ndarray
        The leading columns, one in each row of the array.
    sparse : scipy.sparse.csr_array or None
        The remaining columns, which are dummies, with one row for each observation.
    weights : ndarray or None
        Of mean 1 over the whole sample.
    functionals : sequence of FunctionalRows
        The targets that differ from row to row.
    outcome : FunctionalRows or None
        m̃(W; b), where it is not Y·b.
    rows : slice or ndarray
        The positions of these rows in their part.
    data : object
        The variables behind the rows. Only the design layer reads them.
    """

    dense: Array
    sparse: Any = None
    weights: Array | None = None
    functionals: Sequence[FunctionalRows] = ()
    outcome: FunctionalRows | None = None
    rows: slice | Indices = field(default_factory=lambda: slice(None))
    data: Any = None

    @property
    def size(self) -> int:
        return self.dense.shape[1]

    def values(self, functions: Array) -> Array:
        """Evaluate one function, or one for each column of `functions`."""
        if self.sparse is None:
            return functions.T @ self.dense
        split = len(self.dense)
        values = self.sparse @ functions[split:]
        values += self.dense.T @ functions[:split]
        return values.T

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def gram(self, extra: Array) -> Array:
        """Weighted sums of products of the bank's columns, then of the functions `extra`."""
        dense = np.vstack([self.dense, self.values(extra)]) if extra.size else self.dense
        weighted = self.weighted(dense)
        if self.sparse is None:
            return weighted @ dense.T
        dummies = self.sparse.T
        scaled = self.sparse if self.weights is None else self.sparse * self.weights[:, None]
        cross = dummies @ weighted.T
        gram = np.block([[weighted @ dense.T, cross.T], [cross, (dummies @ scaled).toarray()]])
        split, end = len(self.dense), len(dense)
        order = np.r_[:split, end : len(gram), split:end]
        return gram[np.ix_(order, order)]

    def take(self, rows: Indices) -> Block:
        """The block of the given rows, without their variables."""
        return Block(
            self.dense.take(rows, axis=1),
            None if self.sparse is None else self.sparse[rows],
            None if self.weights is None else self.weights[rows],
            [functional.take(rows) for functional in self.functionals],
            None if self.outcome is None else self.outcome.take(rows),
            rows,
        )


Score = Callable[[Block], Array]


@dataclass(frozen=True)
class Grouping:
    """The cluster of each row, as a position in `ids`, which name clusters across parts."""

    codes: Indices
    ids: Indices


class Part(Protocol):
    """Rows that one process holds. Two-way clusters have a third grouping, their intersection."""

    @property
    def clusters(self) -> Sequence[Grouping]: ...

    def blocks(self) -> Iterator[Block]: ...


class Source(Protocol):
    """All the rows, which can be read again and again."""

    @property
    def nobs(self) -> int: ...

    @property
    def weighted(self) -> bool: ...

    def pilot(self) -> Block | None:
        """A few rows from all over the sample, or None if the sample is small anyway."""

    def reduce(self, task: Callable[[Part], T], merge: Callable[[T, T], T]) -> T:
        """Run `task` on every part and merge the answers."""


@dataclass(frozen=True)
class Layout:
    """The bank's columns in one model: X is controls and endogenous, Z controls and instruments."""

    controls: Indices
    endogenous: Indices
    instruments: Indices

    @property
    def regressors(self) -> Indices:
        return np.concatenate([self.controls, self.endogenous])


def total(source: Source, summand: Callable[[Block], Array]) -> Array:
    """Add up one array for each block."""
    return source.reduce(lambda part: sum(map(summand, part.blocks()), np.zeros(())), np.add)
