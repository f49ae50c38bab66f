"""What a fit keeps of its absorbed effects. Nothing here is as long as the data."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from ..blocks import Absorbed, Array, Effect, Indices
from ..formula import ModelMatrix
from ..inputs import DataTable
from ..linalg.effects import NormalEquations, subtract
from ..sample import Sample
from ..tolerances import UNLINKED
from .levels import Levels

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Effects:
    """Fixed effects that are taken out of every column, in decreasing order of size.

    Attributes
    ----------
    origin : ndarray
        What is taken from each column first, which is about its mean.
    tables : sequence of ndarray
        Each effect's coefficients, by level, function and column.
    null : sequence of ndarray
        Like `tables`, some random coefficients that add up to zero on every row of the sample.
    links : mapping
        For two effects with intercepts, the set of linked levels that each of their levels is in.
    means, variances : ndarray
        Those of each column, before the effects are taken out.
    noise : ndarray
        The error that taking them out leaves in each column.
    """

    levels: Sequence[Levels]
    origin: Array
    tables: Sequence[Array]
    null: Sequence[Array]
    links: dict[tuple[int, int], tuple[Indices, Indices]]
    means: Array
    variances: Array
    noise: Array

    def on(self, matrix: ModelMatrix, sample: Sample) -> Absorbed:
        """On a part of the sample."""
        effects, rows = (
            [own.on(sample) for own in self.levels],
            centred(matrix, sample, self.origin),
        )
        subtract(effects, self.tables, rows)
        return Absorbed(effects, rows.T, sample.weights, sample.counts)

    def on_new_rows(self, table: DataTable, columns: Indices) -> Callable[[slice], Array]:
        """What the effects fit of some `columns` on any rows; NaN where that is undetermined."""
        effects = [own.on_new_rows(table) for own in self.levels]
        tables = [
            np.dstack([t[..., columns], n]) for t, n in zip(self.tables, self.null, strict=True)
        ]

        def fitted(rows: slice) -> Array:
            taken = [effect.take(rows) for effect in effects]
            values, null = np.split(sum(map(Effect.fitted, taken, tables)), [len(columns)], axis=1)
            size = sum(np.abs(effect.basis).sum(axis=0) for effect in taken)
            known = np.abs(null).max(axis=1) <= UNLINKED * size
            return np.where(known, (values + self.origin[columns]).T, np.nan)

        return fitted

    def coefficients(self, function: Array) -> list[Array]:
        """Those of a function of the columns, for each effect by level: intercept, then slopes.

        The largest set of intercepts holds the constant. Each other set is zero at its first
        level, in every set of levels that the two link.
        """
        found = []
        for own, table in zip(self.levels, self.tables, strict=True):
            values = np.einsum("lj,ljk->lk", table @ function, own.mixes)
            if own.term.intercept:
                values[:, 0] -= np.sum(values[:, 1:] * own.centres, axis=1)
            found.append(values)
        first, *others = (i for i, own in enumerate(self.levels) if own.term.intercept)
        found[first][:, 0] += self.origin @ function
        for other in others:
            (sets, own_sets), order = self.links[first, other], self.levels[other].order
            references = found[other][order[np.unique(own_sets[order], return_index=True)[1]], 0]
            found[other][:, 0] -= references[own_sets]
            found[first][:, 0] += references[sets]
        return found

    def rank(self, but: Collection[int] = ()) -> int:
        """That of all the columns, `but` the intercepts of some effects.

        It is exact for one or two sets of intercepts, and an upper bound beyond. As in fixest, a
        slope counts even where other effects span it.
        """
        kept = (
            own.mixes[:, int(own.term.intercept and i in but) :]
            for i, own in enumerate(self.levels)
        )
        shared = {pair: sets[0] for pair, sets in self.links.items() if not set(pair) & set(but)}
        return sum(int(np.count_nonzero(mixes.any(axis=2))) for mixes in kept) - _shared_rank(
            shared
        )

    def distinct(self, but: Collection[int] = ()) -> dict[int, slice]:
        """Each effect's functions, `but` some effects, less intercepts that a finer one spans."""
        kept: dict[int, slice] = {}
        for place in sorted(range(len(self.levels)), key=lambda i: -len(self.levels[i].labels)):
            own = self.levels[place]
            pairs = (self.links.get((min(place, i), max(place, i))) for i in kept)
            spanned = any(sets and sets[0].max() + 1 == len(own.labels) for sets in pairs)
            if place not in but and (own.term.slopes or not spanned):
                kept[place] = slice(int(spanned), None)
        return kept


def centred(matrix: ModelMatrix, sample: Sample, origin: Array) -> Array:
    """The model matrix less `origin`. Each row is in one piece, so that any are quick to fetch."""
    rows = np.empty((sample.nobs, matrix.width))
    for batch in sample.data.batches(_ROWS_AT_ONCE):
        rows[batch.positions] = (matrix.evaluate(batch)[0] - origin[:, None]).T
    return rows


def linked_sets(normal: NormalEquations) -> dict[tuple[int, int], tuple[Indices, Indices]]:
    """`Effects.links`."""
    links = {}
    for i, j in itertools.combinations(np.flatnonzero(normal.intercepts).tolist(), 2):
        cross, widths = normal.crosses[i, j], [normal.sums[k].values.shape[1] for k in (i, j)]
        if max(widths) > 1:
            cross = cross[:: widths[0], :: widths[1]]
        links[i, j] = _linked(cross)
    return links


def _linked(cross: Any) -> tuple[Indices, Indices]:
    # Linking each level to one that is seen with the same level of the other keeps the graph small.
    anchors = cross.indices[cross.indptr[:-1]]
    leads = Effect.of(anchors, cross.shape[1]).dummies().T.tocsr()
    sets = connected_components(leads @ cross)[1]
    return sets[anchors], sets


def _shared_rank(sets: Mapping[tuple[int, int], Indices]) -> int:
    """Two effects share one dimension for each set of linked levels.

    Each is paired with one other, along the tree of pairs that share most, so that their order is
    of no account.
    """
    shared = np.zeros((1 + max(map(max, sets), default=0),) * 2)
    for pair, own in sets.items():
        shared[pair] = own.max() + 1
    return -int(minimum_spanning_tree(-shared).sum()) if sets else 0


def rank_of(effects: Sequence[Effect]) -> int:
    """As `Effects.rank`, for effects on some rows in which every level occurs."""
    dummies = {i: own.only(slice(1)).dummies() for i, own in enumerate(effects) if own.intercept}
    pairs = itertools.combinations(dummies, 2)
    sets = {(i, j): _linked(dummies[i].T.tocsr() @ dummies[j])[0] for i, j in pairs}
    return sum(effect.size for effect in effects) - _shared_rank(sets)
