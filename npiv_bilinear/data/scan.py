"""The first pass over a Dask frame: its counts, and the rows from which a design is learnt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..sample import Sample
from .hashes import row_hashes


@dataclass(frozen=True)
class Scan:
    """The distinct rows of least hash, with their counts, and the rows with extreme values.

    Both are the same however the rows are partitioned or ordered.
    """

    rows: pd.DataFrame
    hashes: Any
    counts: Any
    nobs: int
    weight: float
    dropped: dict[str, int]

    @classmethod
    def of(cls, sample: Sample, names: Sequence[str], size: int) -> Scan:
        columns = {name: sample.table.column(name).array[sample.positions] for name in names}
        rows = pd.DataFrame(columns, copy=False)
        hashes = row_hashes(rows)
        # Most rows can be seen at once to be of no use.
        ordered = np.sort(hashes)
        distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
        keep = hashes <= distinct[:size].max(initial=0)
        for _, column in rows.items():
            if column.dtype.kind in "iuf" and not keep.all():
                values = column.to_numpy(dtype=float, na_value=np.nan)
                keep |= (values == np.fmin.reduce(values)) | (values == np.fmax.reduce(values))
        rows, hashes = rows[keep], hashes[keep]
        weight = sample.nobs if sample.weights is None else sample.weights.sum()
        ones = np.ones(len(rows), dtype=np.int64)
        return cls(rows, hashes, ones, sample.nobs, float(weight), sample.dropped).thinned(size)

    def thinned(self, size: int) -> Scan:
        hashes, firsts, inverse = np.unique(self.hashes, return_index=True, return_inverse=True)
        counts, keep = (
            np.bincount(inverse, self.counts).astype(np.int64),
            np.arange(len(hashes)) < size,
        )
        for name, dtype in self.rows.dtypes.items():
            if dtype.kind in "iuf" and not keep.all():
                values = self.rows[name].to_numpy(dtype=float, na_value=np.nan)[firsts]
                keep[np.nan_to_num(values, nan=np.inf).argmin()] = True
                keep[np.nan_to_num(values, nan=-np.inf).argmax()] = True
        rows = self.rows.iloc[firsts[keep]].reset_index(drop=True)
        return replace(self, rows=rows, hashes=hashes[keep], counts=counts[keep])

    def merged(self, other: Scan, size: int) -> Scan:
        return Scan(
            _stacked(self.rows, other.rows),
            np.concatenate([self.hashes, other.hashes]),
            np.concatenate([self.counts, other.counts]),
            self.nobs + other.nobs,
            self.weight + other.weight,
            {key: count + other.dropped[key] for key, count in self.dropped.items()},
        ).thinned(size)

    def frame(self, most: int) -> pd.DataFrame:
        """Each row as often as it occurs, or in proportion if that would be over `most`."""
        counts = np.ceil(self.counts * min(1, most / self.counts.sum())).astype(int)
        return self.rows.iloc[np.repeat(np.arange(len(counts)), counts)].reset_index(drop=True)


def _stacked(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Columns whose types differ become objects, since floats would round long integers."""
    differing = {name: object for name in one if one[name].dtype != other[name].dtype}
    frames = [frame.astype(differing) for frame in (one, other) if len(frame)]
    return pd.concat(frames, ignore_index=True) if len(frames) == 2 else max(one, other, key=len)
