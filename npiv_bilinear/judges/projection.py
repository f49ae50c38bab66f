"""Instruments with so many levels that they have no columns, such as judges.

2SLS, LIML and their influence values see the instruments only through the projections Px and Py.
So those take the place of the dummies in the model matrix, and the rest of the package goes on as
usual. What they cannot tell is here: how many instruments there are, and each unit's leverage.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..blocks import Array, Indices, Source, by_rows
from ..linalg.dummies import Span, on_basis


@dataclass(frozen=True)
class Judges:
    """P, the projection on all the instruments net of the controls and the absorbed effects.

    Vectors are `scaled`, so that their inner products are the sample's weighted means.

    Attributes
    ----------
    controls, instruments : Span
        The second includes the first.
    root : ndarray
        The square root of each row's share of the weight.
    """

    controls: Span
    instruments: Span
    root: Array

    @property
    def count(self) -> int:
        return self.instruments.rank - self.controls.rank

    def scaled(self, rows: Source, functions: Array) -> Array:
        return (by_rows(rows, lambda block: block.values(functions)) * self.root).T

    def fitted(self, vectors: Array) -> Array:
        return self.controls.residuals(vectors) - self.instruments.residuals(vectors)

    @cached_property
    def leverage(self) -> Array:
        return np.maximum(self.instruments.leverage - self.controls.leverage, 0)

    def own_products(self, clusters: Indices, vectors: Array) -> Array:
        """For each cluster, the matrix V'PV of its own rows V of `vectors`."""
        inner, outer = (
            s.own_products(clusters, vectors) for s in (self.controls, self.instruments)
        )
        return outer - inner

    def coordinates(self, clusters: Indices, vectors: Array, listed: Array) -> Array:
        """What stands for each cluster's sums of `vectors` times the instruments beyond `listed`.

        They have the inner products of those sums, with one coordinate for each vector. The axes
        are the clusters, the vectors and the coordinates.
        """
        left = self.own_products(clusters, vectors) - on_basis(clusters, vectors, listed)
        values, directions = np.linalg.eigh(left)
        return directions * np.sqrt(np.maximum(values, 0))[:, None]
