"""Evaluate code that may look at other rows, and find out whether it does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Mask
from ..errors import DataError
from .columns import Data, Labels, Values, as_series, normalise
from .expressions import Derived
from .factors import evaluating, spread_rows


def inputs(node: Derived, data: Data, gaps: Mapping[str, Mask]) -> dict[str, pd.Series]:
    return {name: as_series(data[name], gaps.get(name), node.exact) for name in node.source.columns}


def answer(node: Derived, series: Mapping[str, pd.Series]) -> tuple[Any, bool]:
    """The code's answer, and whether it has one value for each row."""
    with evaluating(node.code):
        found = node.run(series)
        shape = np.shape(found)
    index = next(iter(series.values())).index
    if isinstance(found, pd.Series | pd.DataFrame) and len(found) == len(index):
        return found if found.index.equals(index) else found.reindex(index), True
    return found, shape[:1] == (len(index),)


def stored(node: Derived, found: Any) -> tuple[Values, Mask | None]:
    """A per-row answer as a stored column, and where it is missing."""
    if np.ndim(found) == 1:
        return normalise(pd.Series(found), node.code)
    with evaluating(node.code):
        values = np.array(found, dtype=np.float64)
    return values, np.asarray(np.isnan(values).any(axis=1))


def examine(node: Derived, series: Mapping[str, pd.Series], found: Any) -> None:
    """Try the code on parts of the sample, and on the sample shuffled, and record what it does."""
    whole, count = np.asarray(found), len(found)
    rng = np.random.default_rng(0)

    def agrees(rows: Any) -> bool:
        part = {name: values.iloc[rows].reset_index(drop=True) for name, values in series.items()}
        try:
            return _same(np.asarray(answer(node, part)[0]), whole[rows])
        except ValueError:
            return False

    singles = list(spread_rows(count, 3))
    for values in series.values():
        if values.dtype.kind in "if" and values.notna().any():
            singles += [values.argmin(), values.argmax()]
    parts = [rng.choice(count, min((count + 1) // 2, 200), replace=False), *([i] for i in singles)]
    node.rowwise = all(agrees(rows) for rows in parts)
    node.ordered = not node.rowwise and not agrees(rng.permutation(count))


def _same(one: Any, other: Any) -> bool:
    if one.shape != other.shape:
        return False
    if one.dtype.kind in "biuf" and other.dtype.kind in "biuf":
        scale = np.abs(np.nan_to_num(other * 1.0, posinf=0, neginf=0)).max()
        return bool(np.allclose(one * 1.0, other * 1.0, 1e-9, 1e-12 * scale, equal_nan=True))
    return bool(np.all(one.astype(str) == other.astype(str)))


def refreshed(
    nodes: Iterable[Derived], data: Data, gaps: Mapping[str, Mask]
) -> tuple[dict[str, Values], Mask | None]:
    """The derived columns on new values of their inputs, and the rows where one is missing."""
    columns, missing = {}, None
    for node in nodes:
        if node.frozen is None:
            node.require_rowwise()
            columns[node.key], absent = stored(node, answer(node, inputs(node, data, gaps))[0])
            if absent is not None:
                missing = absent if missing is None else missing | absent
    return columns, missing


def changed(data: Data, changes: Data, nodes: Iterable[Derived]) -> dict[str, Values]:
    """`data` with some columns replaced, and the derived columns that read them renewed."""
    new = {**data, **changes}
    stale = [node for node in nodes if any(name in changes for name in node.columns)]
    columns, _ = refreshed(stale, new, {})
    for node in stale:
        if isinstance(values := columns[node.key], Labels) and values.codes.min() < 0:
            raise DataError(f"{node.code} is missing on some rows once the target changes them.")
    return new | columns
