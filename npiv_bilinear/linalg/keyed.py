"""Sums by id, which can be merged across parts of the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..blocks import Indices


@dataclass(frozen=True)
class Keyed:
    """One row of `values` for each of some distinct `ids`, and one of any `labels`."""

    ids: Indices
    values: Any
    labels: Any = None

    def merged(self, other: Keyed, operation: np.ufunc = np.add, identity: int = 0) -> Keyed:
        """The sums of both, or another `operation` on them, in the order of the ids."""
        both = np.concatenate([self.ids, other.ids])
        order = np.argsort(both, kind="stable")
        is_first = np.ones(len(both), dtype=bool)
        is_first[1:] = both[order[1:]] != both[order[:-1]]
        places = np.empty(len(both), dtype=int)
        places[order] = np.cumsum(is_first) - 1
        own, others = np.split(places, [len(self.ids)])
        values = np.full((is_first.sum(), *self.values.shape[1:]), identity, self.values.dtype)
        values[own] = self.values
        values[others] = operation(values[others], other.values)
        labels = None if self.labels is None else self.labels.append(other.labels)[order[is_first]]
        return Keyed(both[order[is_first]], values, labels)


def find(known: Indices, ids: Indices) -> Indices:
    """The place of each of `ids` among some sorted ones, or −1."""
    places = np.searchsorted(known, ids)
    return (
        np.where(known.take(places, mode="clip") == ids, places, -1) if len(known) else places - 1
    )
