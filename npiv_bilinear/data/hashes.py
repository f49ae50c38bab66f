"""Hashes of rows, which are the same in every partition of a Dask frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array
from ..inputs import DataTable, float_type
from ..tolerances import ROUNDING

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# A float that is computed again may be off by this many units in its last place.
_LAST_PLACES = 8


def _hashes(values: pd.Series | pd.DataFrame) -> Any:
    return pd.util.hash_pandas_object(values, index=False).to_numpy()


def row_hashes(rows: pd.DataFrame) -> Any:
    """The same for an integer and its float, since one gap turns a partition's into the other."""
    alike = rows.astype(
        {name: float for name, dtype in rows.dtypes.items() if dtype.kind in "biuf"}
    )
    hashes = _hashes(alike)
    for name, column in rows.items():
        if column.dtype.kind in "iu" and (is_long := alike[name].abs().to_numpy() >= 2**53).any():
            hashes = hashes + is_long * _hashes(column) * _ODD_MULTIPLIER
    return hashes


@dataclass(frozen=True)
class Checksum:
    """Sums over the rows, which an edit to some columns changes, and the rows' order does not.

    Floats may come from sums that Dask takes in any order, so they have no exact hash. Each is
    summed alone and times the one before, weighted by the hash of the rest of its row.

    Attributes
    ----------
    tolerances : ndarray
        How far rounding may move each of `sums`.
    """

    exact: int
    sums: Array
    tolerances: Array

    @classmethod
    def of(cls, table: DataTable, names: Sequence[str]) -> Checksum:
        mixed, floats = np.zeros(len(table), dtype=np.uint64), {}
        for place, column in enumerate(map(table.column, names)):
            mixed *= _ODD_MULTIPLIER
            if column.dtype.kind == "f":
                values = column.to_numpy(dtype=np.float64, na_value=np.nan)
                if not (finite := np.isfinite(values)).all():
                    mixed += ~finite
                    values = np.where(finite, values, 0)
                floats[place] = values, np.finfo(float_type(column.dtype)).eps
            elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu":
                mixed += column.to_numpy().view(f"u{column.dtype.itemsize}")
            else:
                mixed += _hashes(column)
            mixed ^= mixed >> np.uint64(32)
        hashes = pd.util.hash_array(mixed)
        sums, tolerances = np.zeros((2, len(names), 2))
        weights = 1 + (hashes >> np.uint64(12)).view(np.int64) / 2**52
        before, error_before = weights, 0.0
        for place, (values, unit) in floats.items():
            error = _LAST_PLACES * float(unit) + ROUNDING
            with np.errstate(over="ignore", invalid="ignore"):
                sums[place], sizes = (values @ weights, values @ before), np.abs(values)
                tolerances[place] = (
                    sizes @ weights * error,
                    sizes @ np.abs(before) * (error + error_before),
                )
                before, error_before = values * weights, error
        return cls(int(hashes.sum()), sums, tolerances)

    def __add__(self, other: Checksum) -> Checksum:
        exact = (self.exact + other.exact) % 2**64
        return Checksum(exact, self.sums + other.sums, self.tolerances + other.tolerances)

    def differs_from(self, other: Checksum) -> bool:
        return self.exact != other.exact or not np.allclose(
            self.sums, other.sums, rtol=0, atol=np.nan_to_num(self.tolerances), equal_nan=True
        )
