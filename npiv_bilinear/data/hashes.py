"""Hashes of rows and labels, by which the partitions of a Dask frame agree without talking."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..inputs import Table, text_of

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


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


def label_hashes(labels: pd.Index) -> Any:
    """Hashes of the labels' text, which is the same whatever type a partition holds them in."""
    if isinstance(labels, pd.MultiIndex):
        parts = {i: label_hashes(labels.get_level_values(i)) for i in range(labels.nlevels)}
        return _hashes(pd.DataFrame(parts))
    if labels.inferred_type == "date":
        labels = pd.DatetimeIndex(labels)
    if labels.inferred_type == "boolean":
        labels = labels.astype(int)
    texts = np.array([text_of(label) for label in labels.tolist()], dtype=object)
    return pd.util.hash_array(texts, categorize=False)


def checksum(table: Table, names: Sequence[str]) -> int:
    """A sum over the rows, which any edit to those columns changes, and their order does not."""
    mixed = np.zeros(len(table), dtype=np.uint64)
    for name in names:
        column = table.column(name)
        mixed *= _ODD_MULTIPLIER
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            mixed += column.to_numpy().view(f"u{column.dtype.itemsize}")
        else:
            mixed += _hashes(column)
        mixed ^= mixed >> np.uint64(32)
    return int(pd.util.hash_array(mixed).sum())
