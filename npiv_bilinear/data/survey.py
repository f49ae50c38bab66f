"""How large the clusters are, and which fixed effects are nested in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..blocks import Effect, Grouping
from ..linalg.keyed import Keyed
from ..sample import Sample

_LEAST = np.iinfo(np.int64).min
CellsOn = Callable[[Sample], Sequence[Effect]]


@dataclass(frozen=True)
class Survey:
    """
    Attributes
    ----------
    clusters : sequence of Keyed
        For each way, each cluster's rows, their weight, and the number of parts that they lie in.
    weights : sequence of Keyed
        For each effect, the weight of each level.
    extremes : sequence of Keyed
        For each effect, level and way, the greatest id of its clusters, and the least with its
        bits flipped.
    """

    clusters: Sequence[Keyed]
    weights: Sequence[Keyed]
    extremes: Sequence[Keyed]

    @classmethod
    def of(cls, ways: Sequence[Grouping], effects: Sequence[Effect], sample: Sample) -> Survey:
        masses, clusters, sizes, extremes = sample.total_weights, [], [], []
        for way in ways:
            rows = np.bincount(way.codes)
            weights = rows if masses is None else np.bincount(way.codes, masses)
            clusters.append(Keyed(way.ids, np.column_stack([rows, weights, np.ones(len(rows))])))
        by_row = [way.ids[way.codes] for way in ways if effects]
        for levels, effect in (effect.compact() for effect in effects):
            values = np.full((len(ways), 2, effect.count), _LEAST)
            for (greatest, least), ids in zip(values, by_row, strict=True):
                np.maximum.at(greatest, effect.codes, ids)
                np.maximum.at(least, effect.codes, ~ids)
            extremes.append(Keyed(levels, values.transpose(2, 0, 1)))
            sizes.append(Keyed(levels, np.bincount(effect.codes, masses).astype(float)))
        return cls(clusters, sizes, extremes)

    def merged(self, other: Survey) -> Survey:
        return Survey(
            list(map(Keyed.merged, self.clusters, other.clusters)),
            list(map(Keyed.merged, self.weights, other.weights)),
            [
                a.merged(b, np.maximum, _LEAST)
                for a, b in zip(self.extremes, other.extremes, strict=True)
            ],
        )

    def nested(self, way: int) -> set[int]:
        """The effects each of whose levels lies in one cluster of a way."""
        pairs = (own.values[:, way].T for own in self.extremes)
        return {place for place, (most, least) in enumerate(pairs) if np.all(most <= ~least)}
