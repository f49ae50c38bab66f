"""The leverage of rows, clusters and windows on absorbed effects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce

import numpy as np
import pandas as pd

from ..blocks import Array, Block, Grouping, Indices, Score, ratio
from ..tolerances import CANCELLED


def is_nested(cells: Indices, groups: Indices) -> bool:
    """Whether each cell lies in one group."""
    group_of = np.empty(int(cells.max()) + 1, dtype=groups.dtype)
    group_of[cells] = groups
    return bool(np.all(group_of[cells] == groups))


def crossing(effects: Sequence[Indices], clusters: Sequence[Grouping]) -> list[Indices]:
    """The effects that are nested in none of the `clusters`, and that no finer effect spans."""
    kept: list[Indices] = []
    for cells in sorted(effects, key=lambda cells: -int(cells.max())):
        nested = any(is_nested(cells, way.codes) for way in clusters)
        if not (nested or any(is_nested(finer, cells) for finer in kept)):
            kept.append(cells)
    return kept


@dataclass(frozen=True, eq=False)
class Cells:
    """Some absorbed `effects`. Leverages are exact for one, and for several that are balanced.

    A unit's leverage is the share of its own part of a function that the effects fit. That is far
    above a row's if the unit has many like rows in a cell, as a treated school has in its pair.

    Attributes
    ----------
    counts : ndarray or None
        How many rows each stands for.
    ways : sequence of ndarray
        For each way of forming units, the unit of each row; empty if rows are the units.
    """

    effects: Sequence[Indices]
    weights: Array | None
    counts: Indices | None
    ways: Sequence[Indices] = ()

    def repeated(self, counts: Indices) -> Cells:
        effects, ways = ([own.repeat(counts) for own in each] for each in (self.effects, self.ways))
        return Cells(
            effects, None if self.weights is None else self.weights.repeat(counts), None, ways
        )

    @cached_property
    def _masses(self) -> Array:
        weights = np.ones(len(self.effects[0])) if self.weights is None else self.weights
        return weights if self.counts is None else weights * self.counts

    @cached_property
    def _sizes(self) -> list[Array]:
        return [_sums(cells, self._masses) for cells in self.effects]

    @cached_property
    def by_row(self) -> Array:
        """Each row's own leverage."""
        weights = 1 if self.weights is None else self.weights
        pairs = zip(self.effects, self._sizes, strict=True)
        return _joined(weights / sizes[cells] for cells, sizes in pairs)

    @cached_property
    def _pieces(self) -> list[_Pieces]:
        """For each way, those of each effect."""
        pairs = list(zip(self.effects, self._sizes, strict=True))
        return [_Pieces.of(units, *pair, self._masses) for units in self.ways for pair in pairs]

    def score(self, columns: Array, functions: Array, norms: Array) -> Score:
        """What `leverage` needs the sums of, for some functions of the `columns`.

        These are each function's squares, and then those that each effect fits, for each way.
        """
        # The pieces' means are kept for the functions or for the columns, whichever are fewer.
        many = functions.shape[1] > len(columns)

        @cache
        def means() -> list[Array]:
            values = columns if many else functions.T @ columns
            return [pieces.scaled_means(values, self._masses) for pieces in self._pieces]

        def score(block: Block) -> Array:
            squares = np.empty((1 + len(self._pieces), len(norms), block.size))
            squares[0] = block.shared(functions)
            for place, pieces, own in zip(squares[1:], self._pieces, means(), strict=True):
                taken = own.take(pieces.codes[block.rows], axis=0).T
                place[:] = functions.T @ taken if many else taken
            np.square(squares, out=squares)
            # So a unit with no part in a function has no leverage, and not rounding noise.
            squares[0] += CANCELLED * norms[:, None] ** 2
            return block.weighted(squares)

        return score

    def leverage(self, sums: Array, way: int) -> Array:
        """From the sums of `score` over the units of one way."""
        count = len(self.effects)
        fitted = sums[1 + way * count :][:count]
        return _joined(np.minimum(ratio(fitted, sums[0]), 1))

    def of(self, values: Array) -> Array:
        """For each way and row, the leverage of the row's unit along `values`."""
        fitted = [
            own.scaled_means(values[None], self._masses)[own.codes, 0] for own in self._pieces
        ]
        squares = np.array([values, *fitted]) ** 2
        squares[0] += CANCELLED * np.average(squares[0], weights=self._masses)
        leverages = []
        for way, units in enumerate(self.ways):
            sums = np.array([_sums(units, row * self._masses) for row in squares])
            leverages.append(self.leverage(sums, way)[units])
        return np.array(leverages)

    @property
    def mean_by_row(self) -> float:
        return float(np.average(self.by_row, weights=self.counts))


@dataclass(frozen=True)
class _Pieces:
    """Where units meet one effect's cells.

    Attributes
    ----------
    codes : ndarray
        The piece of each row.
    scales : ndarray
        One over the root of each piece's weight times its cell's.
    """

    codes: Indices
    scales: Array

    @classmethod
    def of(cls, units: Indices, cells: Indices, sizes: Array, masses: Array) -> _Pieces:
        codes, pairs = pd.factorize(units.astype(np.int64) * len(sizes) + cells)
        return cls(codes, 1 / np.sqrt(_sums(codes, masses) * sizes[pairs % len(sizes)]))

    def scaled_means(self, values: Array, masses: Array) -> Array:
        """A row for each piece. Over the piece's rows, its squares add up to what the cell fits."""
        return np.column_stack([_sums(self.codes, own * masses) * self.scales for own in values])


def _sums(codes: Indices, values: Array) -> Array:
    return np.asarray(np.bincount(codes, values), float)


def _joined(leverages: Iterable[Array]) -> Array:
    return reduce(lambda one, other: one + other - one * other, leverages)
