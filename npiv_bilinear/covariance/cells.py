"""The leverage of rows, clusters and windows on absorbed effects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce

import numpy as np
import pandas as pd

from ..blocks import Array, Block, Indices, Part, Score, Source
from ..tolerances import CANCELLED

# The functions whose values on all the rows are held at one time.
_AT_ONCE = 16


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
    def _units(self) -> list[_Units]:
        found = []
        for codes in self.ways:
            pairs = zip(self.effects, self._sizes, strict=True)
            usual = _sums(codes, self.by_row * self._masses) / _sums(codes, self._masses)
            found.append(_Units(codes, [_Pieces.of(codes, *pair) for pair in pairs], usual))
        return found

    def _by_unit(self, values: Array) -> list[Array]:
        weighted = values * self._masses
        return [units.leverage(weighted, weighted * values) for units in self._units]

    def of(self, values: Array) -> Array:
        """For each way and row, the leverage of the row's unit along `values`."""
        pairs = zip(self._by_unit(values), self.ways, strict=True)
        return np.array([own[codes] for own, codes in pairs])

    def score(self, source: Source, functions: Array | None) -> Score:
        """`of` for each function, or for the constant, with a number kept for each unit alone."""

        @cache
        def by_unit() -> list[Array]:
            found = map(self._by_unit, self._values(source, functions))
            return [np.array(way) for way in zip(*found, strict=True)]

        def score(block: Block) -> Array:
            pairs = zip(by_unit(), self.ways, strict=True)
            return np.array([own.take(codes[block.rows], axis=1) for own, codes in pairs])

        return score

    def means(self, source: Source, functions: Array) -> Array:
        """For each way, the mean leverage of the units on which some functions rest."""
        if not self.ways:
            return np.array([np.average(self.by_row, weights=self.counts)])
        each = self._values(source, functions)
        return np.mean([np.average(self.of(v), 1, self._masses * v**2) for v in each], axis=0)

    def _values(self, source: Source, functions: Array | None) -> Iterator[Array]:
        if functions is None:
            yield np.ones(len(self._masses))
            return
        for start in range(0, functions.shape[1], _AT_ONCE):
            some = functions[:, start : start + _AT_ONCE]
            values = np.empty((some.shape[1], len(self._masses)))
            source.reduce(partial(_fill, values, some), lambda *_: None)
            yield from values


def _fill(values: Array, functions: Array, part: Part) -> None:
    for block in part.blocks():
        values[:, block.rows] = block.values(functions)


@dataclass(frozen=True)
class _Pieces:
    """Where units meet one effect's cells. Each piece has a unit, and the weight of its cell."""

    codes: Indices
    units: Indices
    sizes: Array

    @classmethod
    def of(cls, units: Indices, cells: Indices, sizes: Array) -> _Pieces:
        codes, pairs = pd.factorize(units.astype(np.int64) * len(sizes) + cells)
        return cls(codes, pairs // len(sizes), sizes[pairs % len(sizes)])

    def fitted(self, weighted: Array) -> Array:
        """For each unit, the sum of squares that the cells' means take from its part."""
        return _sums(self.units, _sums(self.codes, weighted) ** 2 / self.sizes)


@dataclass(frozen=True)
class _Units:
    """One way of forming units, with the `usual` leverage of each one's rows."""

    codes: Indices
    pieces: Sequence[_Pieces]
    usual: Array

    def leverage(self, weighted: Array, squares: Array) -> Array:
        squares = _sums(self.codes, squares)
        # A unit with no part in the function gets the usual leverage, and not rounding noise.
        floor = CANCELLED * squares.mean() or 1
        shares = _joined(own.fitted(weighted) / np.maximum(squares, floor) for own in self.pieces)
        return np.where(squares > floor, shares, self.usual)


def _sums(codes: Indices, values: Array) -> Array:
    return np.asarray(np.bincount(codes, values), float)


def _joined(leverages: Iterable[Array]) -> Array:
    return reduce(lambda one, other: one + other - one * other, leverages)
