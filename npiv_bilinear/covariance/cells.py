"""The leverage of rows, clusters and windows on absorbed effects.

A *piece* is where a unit meets one level of an effect. With b the level's orthonormal basis, the
effect fits Σ‖Σ w·f·b‖² of the unit's own part of a function f: the outer sum is over its pieces,
and the inner over their rows.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ..blocks import (
    Absorbed,
    Array,
    Block,
    Clusters,
    Effect,
    Grouping,
    Indices,
    Source,
)
from ..errors import LimitError
from ..inputs import first_rows
from ..linalg.keyed import Keyed, find
from ..tolerances import CANCELLED

# The numbers that the sums of pieces may take, where they are merged across partitions.
_MOST_SUMS = 2**25
_ALONE, _LATER = -1, -2


@dataclass(frozen=True, eq=False)
class Cells:
    """Some absorbed effects. Leverages are exact for one, and for several that are balanced.

    A unit's leverage is the share of its own part of a function that the effects fit. That is far
    above a row's if the unit has many like rows in a cell, as a treated school has in its pair.

    Attributes
    ----------
    functions : mapping
        For the place of each effect, those of its functions that count.
    nested : sequence
        For each way of forming units, the effects that are nested in them.
    """

    functions: Mapping[int, slice]
    nested: Sequence[Collection[int]] = ((),)

    def effects(self, absorbed: Absorbed) -> dict[int, Effect]:
        return {place: absorbed.effects[place].only(own) for place, own in self.functions.items()}

    def by_row(self, absorbed: Absorbed | None, rows: slice | Indices = slice(None)) -> Array:
        """Each row's own leverage."""
        assert absorbed is not None
        weights = 1 if absorbed.weights is None else absorbed.weights[rows]
        bases = (effect.basis[:, rows] for effect in self.effects(absorbed).values())
        return _joined(weights * np.einsum("jn,jn->n", basis, basis) for basis in bases)

    def fitted(self, block: Block, functions: Array, squares: Array, scales: Array) -> Array:
        """For each effect, what adds up to the part of a unit's `squares` that it fits.

        `squares` are those of the `functions` on each row, times their `scales`.
        """
        parts = []
        assert block.absorbed is not None and block.units is not None
        for place, effect in self.effects(block.absorbed).items():
            if place not in self.nested[block.units.way]:
                parts.append(_fitted(effect, place, block, functions, squares, scales))
            elif effect.intercept and functions[0].any():
                # Every other column is zero within such a unit.
                parts.append(
                    np.outer(scales * functions[0] ** 2, block.weighted(np.ones(block.size)))
                )
        if len(parts) == 1:
            return parts[0][None]
        return np.array(parts).reshape(-1, *squares.shape)

    @staticmethod
    def leverage(fitted: Array, squares: Array, masses: Array) -> Array:
        """From the units' sums, for functions of norm 1."""
        if not len(fitted):
            return np.zeros((1, len(masses)))
        # So a unit with no part in a function has no leverage, and not rounding noise.
        return _joined(np.minimum(fitted / (squares + CANCELLED * masses), 1))

    def along(self, values: Array, units: Grouping, absorbed: Absorbed) -> Array:
        """For each row in memory, the leverage of its unit along `values`."""
        masses = _masses(absorbed)
        masses = np.ones(len(values)) if masses is None else masses
        fitted = []
        for effect in self.effects(absorbed).values():
            firsts = first_rows(units.codes, effect.codes)
            sums = [np.bincount(firsts, masses * values * own, len(values)) for own in effect.basis]
            fitted.append(np.bincount(units.codes, np.sum(np.square(sums), axis=0)))
        squares, sizes = (np.bincount(units.codes, masses * own) for own in (values**2, 1))
        norm = float(squares.sum() / sizes.sum())
        return self.leverage(np.array(fitted), 1.0 * squares, norm * sizes)[units.codes]

    def with_pieces(self, source: Source, clusters: Clusters) -> Clusters:
        """The clusters, with the sums of any pieces that lie in several partitions."""
        needed = [
            [
                place
                for place in self.functions
                if place not in nested
                and not any(
                    clusters.has_whole(other, way)
                    for other, finer in enumerate(self.nested)
                    if other == way or place in finer
                )
            ]
            for way, nested in enumerate(self.nested)
        ]
        if not any(needed):
            return clusters

        def task(part: Any, groupings: Sequence[Grouping]) -> list[dict[int, Keyed]]:
            effects = self.effects(part.absorbed)
            return [
                {
                    place: _split_pieces(effects[place], own, part.absorbed)
                    for place in needed[own.way]
                }
                for own in groupings
            ]

        def merge(one: dict[int, Keyed], other: dict[int, Keyed]) -> dict[int, Keyed]:
            return {place: merged_pieces(own, other[place]) for place, own in one.items()}

        return replace(clusters, pieces=dict(enumerate(clusters.reduce(source, task, merge))))  # type: ignore[type-var]


def merged_pieces(one: Keyed, other: Keyed) -> Keyed:
    if (merged := one.merged(other)).values.size > _MOST_SUMS:
        raise LimitError(
            f"Fixed effects cut across the clusters in over {len(merged.ids):,} places, which is "
            "too many for a Dask DataFrame. Cluster so that the finest effect is nested in the "
            "clusters, or call .compute() on the data first."
        )
    return merged


def piece_ids(effect: Effect, units: Grouping) -> Indices:
    """What names each row's piece in every part."""
    return units.ids[units.codes] * effect.count + effect.codes


def _masses(absorbed: Absorbed) -> Array | None:
    if absorbed.counts is None:
        return absorbed.weights
    return absorbed.counts * (1.0 if absorbed.weights is None else absorbed.weights)


def _piece_sums(effect: Effect, rows: Indices, pieces: Indices, absorbed: Absorbed) -> Array:
    """Σ w·b times each column, for the `pieces` of some `rows`."""
    masses, width = _masses(absorbed), len(absorbed.columns)
    own = Effect(pieces, int(pieces.max(initial=-1)) + 1, effect.basis[:, rows])
    by_piece = own.dummies(None if masses is None else masses[rows]).T.tocsr()
    shape = own.size, len(effect.codes)
    sums = type(by_piece)((by_piece.data, rows[by_piece.indices], by_piece.indptr), shape)
    return (sums @ absorbed.columns.T).reshape(own.count, len(effect.basis), width)


def _split_pieces(effect: Effect, units: Grouping, absorbed: Absorbed) -> Keyed:
    """For the units that are not whole, each piece's sums, and last its number of rows."""
    rows = np.flatnonzero(~np.broadcast_to(units.whole, len(units.ids))[units.codes])
    ids, pieces, counts = np.unique(piece_ids(effect, units)[rows], False, True, True)
    sums = _piece_sums(effect, rows, pieces, absorbed)
    return Keyed(
        ids, np.column_stack([sums.reshape(len(ids), len(effect.basis) * sums.shape[2]), counts])
    )


def _fitted(
    effect: Effect, place: int, block: Block, functions: Array, squares: Array, scales: Array
) -> Array:
    """`Cells.fitted` for one effect. Its pieces are found once for all the rows of a part."""
    absorbed, units = block.absorbed, block.units
    assert absorbed is not None and units is not None
    # An intercept is the same throughout a piece, so any with the same pieces share their sums.
    is_plain = effect.intercept and len(effect.basis) == 1 and place not in units.pieces
    codes = {id(own): own for own in [*(units.crosses or [units.codes]), effect.codes]}
    key = frozenset(codes), is_plain or (place, len(effect.basis))
    if key not in absorbed.memory:
        met = list(codes.values()) if len(codes) == 2 else [units.codes, effect.codes]
        summed = Effect.of(effect.codes, effect.count) if is_plain else effect
        pieces = _Pieces.of(summed, first_rows(*met), units, absorbed, units.pieces.get(place))
        absorbed.memory[key] = pieces, codes  # The codes are kept, so that their ids stay theirs.

    def on(block: Block) -> tuple[Array, Indices, Array]:
        return absorbed.memory[key][0].on(block, effect.basis[:, block.rows], is_plain)

    alone, leaders, sums = block.remembered((units.way, place, len(effect.basis)), on)
    fitted = squares * alone
    if len(leaders):
        values = np.square((functions.T * np.sqrt(scales)[:, None]) @ sums)
        for row, own in zip(fitted, reduce(np.add, values), strict=True):
            row[leaders] = own
    return fitted


@dataclass(frozen=True)
class _Pieces:
    """Those of one effect and one grouping, on the rows of a part.

    Attributes
    ----------
    places : ndarray
        For the first row of a piece, its place in `sums`; or `_ALONE` if it is the only row.
    sums : ndarray
        Σ w·b times each column, scaled so that the first row stands for all in this part.
    """

    places: Indices
    sums: Array
    masses: Array | None

    @classmethod
    def of(
        cls,
        effect: Effect,
        firsts: Indices,
        units: Grouping,
        absorbed: Absorbed,
        split: Keyed | None,
    ) -> _Pieces:
        """`firsts` has the first row of each row's piece."""
        masses, counts = _masses(absorbed), np.bincount(firsts, minlength=len(firsts))
        leads = counts > 1
        if split is not None:
            found = find(split.ids, piece_ids(effect, units))
            leads |= (counts > 0) & (found >= 0)
        leaders, places = np.flatnonzero(leads), np.where(counts, _ALONE, _LATER).astype(np.int32)
        places[leaders] = np.arange(len(leaders))
        rows = np.flatnonzero(leads[firsts]) if len(leaders) else leaders
        sums = _piece_sums(effect, rows, places[firsts[rows]], absorbed)
        if split is not None and (known := found[leaders] >= 0).any():
            whole = split.values[found[leaders[known]]]
            shares = np.sqrt(counts[leaders[known]] / whole[:, -1])[:, None]
            sums[known] = (whole[:, :-1] * shares).reshape(-1, *sums.shape[1:])
        if masses is not None:
            sums /= np.sqrt(masses[leaders, None, None])
        return cls(places, sums, masses)

    def on(self, block: Block, basis: Array, is_plain: bool) -> tuple[Array, Indices, Array]:
        """The leverage of the rows that are alone; and the first rows of others, with their sums.

        If the effect `is_plain`, its `basis` is not yet in the sums.
        """
        alone = np.einsum("jn,jn->n", basis, basis)
        alone = alone if self.masses is None else alone * self.masses[block.rows]
        if not len(self.sums):
            return alone, self.places[:0], self.sums
        places = self.places[block.rows]
        leaders = np.flatnonzero(places >= 0)
        scales = basis[0, leaders] if is_plain else np.ones(len(leaders))
        scales = scales if block.weights is None else scales * np.sqrt(block.weights[leaders])
        sums = self.sums.take(places[leaders], axis=0) * scales[:, None, None]
        return alone * (places == _ALONE), leaders, sums.transpose(1, 2, 0)


def _joined(leverages: Iterable[Array]) -> Array:
    return reduce(lambda one, other: one + other - one * other, leverages)
