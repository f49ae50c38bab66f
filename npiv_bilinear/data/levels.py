"""The levels of one absorbed term, over the whole sample."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..blocks import Array, Effect, Indices
from ..inputs import AbsorbedTerm, DataTable, label_ids, labelled_rows
from ..linalg.effects import whitened, whitener
from ..linalg.keyed import Keyed, find
from ..sample import Sample
from ..tolerances import SAME_ERROR


def tally(term: AbsorbedTerm, sample: Sample, by_id: bool = False) -> Keyed:
    """For each level its rows, their weight, and their sum of each slope's variable."""
    codes, labels = sample.cells(term)
    summed = None, sample.total_weights, *term.values(sample.table, sample.positions)
    sums = np.transpose([np.bincount(codes, values) for values in summed]).astype(float)
    return Keyed(label_ids(labels) if by_id else np.arange(len(labels)), sums, labels)


@dataclass(frozen=True, eq=False)
class Levels:
    """
    Attributes
    ----------
    centres : ndarray
        What is taken from each slope's variable in each level, so that few digits are lost.
    grams : ndarray or None
        Each level's weighted sums of products of its basis, once they are known.
    own : bool
        Whether the codes are those that the one sample in memory gives.
    """

    term: AbsorbedTerm
    labels: pd.Index
    centres: Array
    own: bool
    grams: Array | None = None

    @classmethod
    def of(cls, term: AbsorbedTerm, tallied: Keyed, own: bool) -> Levels:
        """Without slopes, the tally gives the `grams` too."""
        sums = tallied.values
        grams = None if term.slopes else sums[:, 1, None, None].copy()
        return cls(term, tallied.labels, term.intercept * sums[:, 2:] / sums[:, :1], own, grams)

    @property
    def size(self) -> int:
        return len(self.labels) * (self.term.intercept + len(self.term.slopes))

    @property
    def order(self) -> Indices:
        """The levels in the order of their labels, or of their text if the labels have none."""
        try:
            return np.asarray(self.labels.argsort())
        except TypeError:
            return np.argsort(list(map(str, self.labels)))

    @cached_property
    def mixes(self) -> Array:
        """What makes each level's basis orthonormal."""
        assert self.grams is not None
        return whitener(self.grams)

    @cached_property
    def _ids(self) -> tuple[Indices, Indices]:
        return np.unique(label_ids(self.labels), return_index=True)

    def _places(self, labels: pd.Index) -> Indices:
        ids, places = self._ids
        found = find(ids, label_ids(labels))
        return np.where(found < 0, -1, places[found])

    def cells(self, sample: Sample) -> Effect:
        """Its levels alone, on the sample or on a part of it."""
        codes, labels = sample.cells(self.term)
        return Effect.of(codes if self.own else self._places(labels)[codes], len(self.labels))

    def _effect(self, codes: Indices, slopes: Array) -> Effect:
        basis = np.broadcast_to(1.0, (int(self.term.intercept), len(codes)))
        if len(slopes):
            basis = np.vstack([basis, slopes - self.centres[codes].T])
        return Effect(codes, len(self.labels), basis, self.term.intercept)

    def on(self, sample: Sample) -> Effect:
        """As `cells`, with its basis, which is orthonormal once the `grams` are known."""
        effect = self._effect(
            self.cells(sample).codes, self.term.values(sample.table, sample.positions)
        )
        return effect if self.grams is None else whitened(effect, self.mixes)

    def on_new_rows(self, table: DataTable) -> Effect:
        """The basis is NaN for a level that the fit lacks, or a slope that it cannot tell."""
        assert self.grams is not None
        grouping = self.term.grouping
        rows = labelled_rows(table, grouping) if grouping else np.arange(len(table))
        codes = np.full(len(table), -1)
        if len(rows):
            own, labels = self.term.cells(table, rows)
            codes[rows] = self._places(labels)[own]
        given = self._effect(codes, self.term.values(table, slice(None)))
        effect = whitened(given, self.mixes)
        seen = np.einsum("nij,nkj,kn->in", self.grams[codes], self.mixes[codes], effect.basis)
        sizes = np.abs(given.basis) + np.sqrt(
            np.einsum("nii->in", self.grams[codes]) * np.sum(effect.basis**2, axis=0)
        )
        known = np.all(np.abs(seen - given.basis) <= SAME_ERROR * sizes, axis=0) & (codes >= 0)
        return replace(effect, basis=np.where(known, effect.basis, np.nan))
