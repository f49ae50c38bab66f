"""How large the clusters are, and which fixed effects are nested in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..blocks import Array, Effect, Grouping, Indices
from ..linalg.keyed import Keyed
from ..sample import Sample

CellsOn = Callable[[Sample], Sequence[Effect]]


@dataclass(frozen=True)
class Survey:
    """
    Attributes
    ----------
    clusters : sequence of Keyed
        For each way, each cluster's rows, their weight, and the number of parts that they lie in.
    weights : sequence of ndarray
        For each effect, the weight of each level.
    extremes : sequence of ndarray
        For each effect, way and level, the greatest id of its clusters, and the least with its
        bits flipped.
    """

    clusters: Sequence[Keyed]
    weights: Sequence[Array]
    extremes: Sequence[Indices]

    @classmethod
    def of(cls, ways: Sequence[Grouping], effects: Sequence[Effect], sample: Sample) -> Survey:
        masses, clusters, extremes = sample.total_weights, [], []
        for way in ways:
            rows = np.bincount(way.codes)
            weights = rows if masses is None else np.bincount(way.codes, masses)
            clusters.append(Keyed(way.ids, np.column_stack([rows, weights, np.ones(len(rows))])))
        by_row = [way.ids[way.codes] for way in ways if effects]
        for effect in effects:
            extremes.append(np.full((len(ways), 2, effect.count), np.iinfo(np.int64).min))
            for (greatest, least), ids in zip(extremes[-1], by_row, strict=True):
                np.maximum.at(greatest, effect.codes, ids)
                np.maximum.at(least, effect.codes, ~ids)
        sizes = [np.bincount(own.codes, masses, own.count).astype(float) for own in effects]
        return cls(clusters, sizes, extremes)

    def merged(self, other: Survey) -> Survey:
        return Survey(
            list(map(Keyed.merged, self.clusters, other.clusters)),
            list(map(np.add, self.weights, other.weights)),
            list(map(np.maximum, self.extremes, other.extremes)),
        )

    def nested(self, way: int) -> set[int]:
        """The effects each of whose levels lies in one cluster of a way."""
        pairs = (own[way] for own in self.extremes)
        return {place for place, (most, least) in enumerate(pairs) if np.all(most <= ~least)}
