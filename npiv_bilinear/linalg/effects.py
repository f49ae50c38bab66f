"""Least squares on fixed effects, from sums by level that add up over parts of the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..blocks import Array, Effect, ratio
from ..tolerances import SINGULAR
from .keyed import Keyed
from .schur import solve_schur

_ROWS_AT_ONCE = 4096


def level_grams(effect: Effect, masses: Array | None) -> Array:
    """Each level's weighted sums of products of the effect's basis."""
    weighted = effect.basis if masses is None else effect.basis * masses
    sums = [
        [np.bincount(effect.codes, a * b, effect.count) for a in weighted] for b in effect.basis
    ]
    return np.transpose(sums)


def whitener(grams: Array) -> Array:
    """For each level, what makes its basis orthonormal, in order. A dependent function gets 0."""
    mixes = np.zeros(grams.shape)
    for j in range(grams.shape[1]):
        overlaps = np.einsum("lik,lk->li", mixes, grams[:, j])
        left = grams[:, j, j] - np.sum(overlaps**2, axis=1)
        mixes[:, j] = np.eye(grams.shape[1])[j] - np.einsum("li,lik->lk", overlaps, mixes)
        mixes[:, j] *= np.sqrt(ratio(1.0 * (left > SINGULAR * grams[:, j, j]), left))[:, None]
    return mixes


def whitened(effect: Effect, mixes: Array) -> Effect:
    return replace(effect, basis=np.einsum("njk,kn->jn", mixes.take(effect.codes, 0), effect.basis))


@dataclass(frozen=True)
class NormalEquations:
    """D'WX and D'WD, for effects D whose bases are orthonormal within each level.

    The effects are in decreasing order of size, and the first column of X is the constant.

    Attributes
    ----------
    sums : sequence of Keyed
        For each effect, D'WX on the levels that occur.
    crosses : mapping
        For each pair of effects in order, their block of D'WD.
    squares : ndarray
        The weighted sum of squares of each column of X.
    """

    sums: Sequence[Keyed]
    crosses: Mapping[tuple[int, int], Any]
    squares: Array
    intercepts: Sequence[bool]

    @classmethod
    def of(cls, effects: Sequence[Effect], rows: Array, masses: Array | None) -> NormalEquations:
        """`rows` has a row of X in each of its own."""
        sums, crosses = [], dict[tuple[int, int], Any]()
        for i, effect in enumerate(effects):
            levels, present = effect.compact()
            weighted = present.dummies(masses).T
            sums.append(Keyed(levels, (weighted @ rows).reshape(len(levels), -1, rows.shape[1])))
            if later := range(i + 1, len(effects)):
                by_level = (weighted if present is effect else effect.dummies(masses).T).tocsr()
                crosses |= {(i, j): by_level @ effects[j].dummies() for j in later}
        squares = np.einsum("nj,nj->j", rows, rows if masses is None else rows * masses[:, None])
        return cls(sums, crosses, squares, [effect.intercept for effect in effects])

    def merged(self, other: NormalEquations) -> NormalEquations:
        return NormalEquations(
            [one.merged(two) for one, two in zip(self.sums, other.sums, strict=True)],
            {pair: cross + other.crosses[pair] for pair, cross in self.crosses.items()},
            self.squares + other.squares,
            self.intercepts,
        )

    def block(self, i: int, j: int) -> Any:
        """That of D'WD for two effects, with ones on the diagonal for dependent functions too."""
        if i == j:
            return sparse.eye_array(self.sums[i].values[..., 0].size)
        return self.crosses[i, j] if i < j else self.crosses[j, i].T

    def solve(self, null_vectors: int = 0) -> tuple[list[Array], list[Array]]:
        """Each effect's coefficients, by level, function and column. They overwrite the sums.

        Then come any `null_vectors`: random coefficients that add up to zero on every row.
        """
        rng, places, width = np.random.default_rng(0), range(len(self.sums)), len(self.squares)
        tables = [each.values.reshape(-1, width) for each in self.sums]
        draws = [rng.standard_normal((len(own), null_vectors)) for own in tables]
        null = [
            sum(self.block(i, j) @ draws[j] for j in places) if null_vectors else draws[i]
            for i in places
        ]
        if others := places[1:]:
            shared = self.crosses[0, 1]
            if len(others) > 1:
                shared = sparse.hstack([self.crosses[0, j] for j in others], format="csr")
            among = sparse.block_array(
                [[self.block(i, j) for j in others] for i in others], format="csr"
            )
            starts = np.cumsum([0, *map(len, tables[1:])])
            graphs = [
                (start + np.arange(len(own.values)) * own.values.shape[1], own.values[:, 0, 0])
                for start, own, intercept in zip(
                    starts, self.sums[1:], self.intercepts[1:], strict=False
                )
                if intercept
            ]
            right = np.hstack([np.vstack(own[1:]) - shared.T @ own[0] for own in (tables, null)])
            squares = np.append(self.squares, np.sum(draws[0] ** 2, axis=0))
            solution = solve_schur(among, shared, right, squares, graphs)
            for own, values in zip((tables, null), np.hsplit(solution, [width]), strict=True):
                own[0] -= shared @ values
                own[1:] = np.split(np.ascontiguousarray(values), starts[1:-1])
        shapes = [each.values.shape[:2] for each in self.sums]
        return (
            [own.reshape(*shape, width) for own, shape in zip(tables, shapes, strict=True)],
            [
                (a - b).reshape(*shape, null_vectors)
                for a, b, shape in zip(null, draws, shapes, strict=True)
            ],
        )


def subtract(effects: Sequence[Effect], tables: Sequence[Array], rows: Array) -> None:
    """Take from `rows` what the effects fit, given the `tables` of their coefficients."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        for effect, table in zip(effects, tables, strict=True):
            rows[some] -= effect.take(some).fitted(table)


def net_of_effects(effects: Sequence[Effect], columns: Array, masses: Array | None) -> Array:
    """The residuals of each row of `columns` on the effects."""
    effects = sorted((effect.compact()[1] for effect in effects), key=lambda own: -own.size)
    effects = [whitened(effect, whitener(level_grams(effect, masses))) for effect in effects]
    rows = np.ones((columns.shape[1], 1 + len(columns)))
    rows[:, 1:] = columns.T
    subtract(effects, NormalEquations.of(effects, rows, masses).solve()[0], rows)
    return rows.T[1:]
