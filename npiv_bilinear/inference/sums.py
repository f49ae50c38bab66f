"""Second moments of per-row scores, summed by row, by cluster or over time."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ..blocks import Array, Block, Clusters, Grouping, Indices, Part, Score, Source
from ..linalg.moments import ROUNDING, Moments

# Which products of an (m, d, rows) score to keep: all; each entry with itself; the d by d matrix
# of each of the m; or the m by m matrix summed over d.
Shape = Literal["full", "diagonal", "blocks", "trace"]
# A block of a score with this many entries for each row takes a gigabyte.
MOST_ENTRIES = 30_000


@dataclass(frozen=True)
class Products:
    """The score whose entry (i, j) is the i-th of `multipliers` times the j-th of `functions`.

    `well_scaled` says that the functions lose few digits to cancellation between columns.
    """

    functions: Array
    multipliers: Array
    well_scaled: bool = False

    @classmethod
    def of(cls, moments: Moments, orthonormal: Array, multipliers: Array) -> Products:
        gross = np.linalg.norm(moments.noise[:, None] * orthonormal, axis=0) / ROUNDING
        return cls(orthonormal, multipliers.reshape(len(multipliers), -1), bool(gross.max() < 300))

    def __call__(self, block: Block) -> Array:
        multipliers, values = block.values(self.multipliers), block.values(self.functions)[None]
        # With one multiplier the product has the shape of the values, and can overwrite them.
        out = values if len(multipliers) == 1 else None
        return np.multiply(multipliers[:, None], values, out=out)

    @cached_property
    def _kernel(self) -> Array:
        return self.functions @ self.functions.T

    def squared_norms(self, block: Block) -> Array:
        """The sum of the squares of `functions`, on each row."""
        if self.well_scaled and block.sparse is not None:
            return block.quadratic(self._kernel)
        values = block.values(self.functions)
        return np.einsum("ij,ij->j", values, values)


@dataclass(frozen=True)
class Request:
    score: Score
    shape: Shape = "full"


@dataclass(frozen=True)
class Meat:
    """A second moment, divided by the number of rows.

    `adjusted` has the factor G/(G − 1) on each set of clusters; `clusters` counts them.
    """

    plain: Array
    adjusted: Array
    clusters: tuple[int, ...] = ()


def _contract(scores: Array, shape: Shape) -> Array:
    if shape == "diagonal":
        return (scores[..., None, :] @ scores[..., None])[..., 0, 0]
    if shape == "blocks":
        return np.array([part @ part.T for part in scores])
    flat = scores.reshape((len(scores), -1) if shape == "trace" else (-1, scores.shape[-1]))
    return flat @ flat.T


class _Independent:
    def __init__(self, request: Request) -> None:
        self.score, self.shape = request.score, request.shape
        self.total: Array = np.zeros(())
        self.grams: dict[tuple[int, int], Array] = {}

    def add(self, block: Block) -> None:
        score = self.score
        if isinstance(score, Products) and self.shape == "trace":
            # Within one row the sum over functions factors out.
            scores = block.weighted(block.values(score.multipliers))
            self.total = self.total + (scores * score.squared_norms(block)) @ scores.T
        elif isinstance(score, Products) and score.well_scaled and block.sparse is not None:
            # Sums over the dummies themselves stay sparse. The functions are applied at the end.
            factors = block.weighted(block.values(score.multipliers))
            for i, j in itertools.combinations_with_replacement(range(len(factors)), 2):
                gram = replace(block, weights=factors[i] * factors[j]).gram()
                self.grams[i, j] = self.grams.get((i, j), 0) + gram
        else:
            self.total = self.total + _contract(block.weighted(score(block)), self.shape)

    def finished(self) -> _Totals:
        if not self.grams:
            return _Totals(self.total)
        assert isinstance(self.score, Products) and self.shape == "full"
        functions, count = self.score.functions, range(self.score.multipliers.shape[1])
        sums = {pair: functions.T @ gram @ functions for pair, gram in self.grams.items()}
        return _Totals(np.block([[sums[min(i, j), max(i, j)] for j in count] for i in count]))


class _Bartlett:
    """Bartlett weights are what the squares of all moving sums of maxlags + 1 rows add up to."""

    def __init__(self, request: Request, maxlags: int) -> None:
        self.score, self.shape, self.maxlags = request.score, request.shape, maxlags
        self.total: Array = np.zeros(())
        self.tail: Array | None = None

    def add(self, block: Block) -> None:
        self._push(block.weighted(self.score(block)))

    def _push(self, scores: Array) -> None:
        if self.tail is None:
            self.tail = np.zeros((*scores.shape[:-1], self.maxlags + 1))
        joined = np.concatenate([self.tail, scores], axis=-1)
        running, window = np.cumsum(joined, axis=-1), self.maxlags + 1
        sums = running[..., window:] - running[..., :-window]
        self.total = self.total + _contract(sums, self.shape) / window
        self.tail = joined[..., -window:]

    def finished(self) -> _Totals:
        assert self.tail is not None
        self._push(np.zeros_like(self.tail))
        return _Totals(self.total)


class _Clustered:
    def __init__(self, request: Request, groupings: Sequence[Grouping]) -> None:
        self.score, self.groupings = request.score, groupings
        self.sums: list[Array] = []

    def add(self, block: Block) -> None:
        scores = block.weighted(self.score(block))
        if not self.sums:
            self.sums = [np.zeros((*scores.shape[:-1], len(g.ids))) for g in self.groupings]
        for sums, grouping in zip(self.sums, self.groupings, strict=True):
            codes = grouping.codes[block.rows]
            for entry in np.ndindex(scores.shape[:-1]):
                np.add.at(sums[entry], codes, scores[entry])

    def finished(self) -> _ClusterTotals:
        return _ClusterTotals([g.ids for g in self.groupings], self.sums)


@dataclass(frozen=True)
class _Totals:
    total: Array

    def merged(self, other: _Totals) -> _Totals:
        return _Totals(self.total + other.total)

    def meat(self, shape: Shape, nobs: int) -> Meat:
        return Meat(self.total / nobs, self.total / nobs)


@dataclass(frozen=True)
class _ClusterTotals:
    ids: list[Indices]
    sums: list[Array]

    def merged(self, other: _ClusterTotals) -> _ClusterTotals:
        merged = _ClusterTotals([], [])
        for i, own in enumerate(self.sums):
            ids = np.union1d(self.ids[i], other.ids[i])
            sums = np.zeros((*own.shape[:-1], len(ids)))
            sums[..., np.searchsorted(ids, self.ids[i])] = own
            sums[..., np.searchsorted(ids, other.ids[i])] += other.sums[i]
            merged.ids.append(ids)
            merged.sums.append(sums)
        return merged

    def meat(self, shape: Shape, nobs: int) -> Meat:
        # Two-way clustering subtracts the intersection, which both ways count.
        signs, counts = np.array([1, 1, -1][: len(self.ids)]), np.array(list(map(len, self.ids)))
        moments = np.array([_contract(sums, shape) for sums in self.sums]) / nobs
        adjusted = np.tensordot(signs * counts / np.maximum(counts - 1, 1), moments, 1)
        return Meat(np.tensordot(signs, moments, 1), adjusted, tuple(counts[:2].tolist()))


def second_moments(
    source: Source, requests: Sequence[Request], maxlags: int, clusters: Clusters | None
) -> list[Meat]:
    """Answer all `requests` in one pass: by cluster if the source has clusters, else by lag."""
    if not requests:
        return []

    def start(
        request: Request, groupings: Sequence[Grouping]
    ) -> _Independent | _Bartlett | _Clustered:
        if groupings:
            return _Clustered(request, groupings)
        return _Bartlett(request, maxlags) if maxlags else _Independent(request)

    def task(part: Part) -> list:
        groupings = clusters.of(part) if clusters else ()
        accumulators = [start(request, groupings) for request in requests]
        for block in part.blocks():
            for accumulator in accumulators:
                accumulator.add(block)
        return [accumulator.finished() for accumulator in accumulators]

    def merge(left: list, right: list) -> list:
        return [one.merged(other) for one, other in zip(left, right, strict=True)]

    totals = source.reduce(task, merge, clusters.columns if clusters else ())
    return [t.meat(r.shape, source.nobs) for t, r in zip(totals, requests, strict=True)]
