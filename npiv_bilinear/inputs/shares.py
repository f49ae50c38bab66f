"""The shares of a shift-share design, and what is known of each sector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..blocks import Array, Indices
from ..errors import DataError, listing
from .columns import as_numbers, finished, widened
from .groupings import cells
from .labels import Labels
from .tables import DataTable, PandasTable, as_series


@dataclass(frozen=True)
class Sectors:
    """Those to which some row of the sample is exposed.

    Attributes
    ----------
    shares : scipy.sparse.csr_array
        With a row for each row of the sample.
    controls : DataFrame
        The shocks' controls as numbers, with an intercept.
    groups : ndarray or None
        The cluster of each sector.
    """

    labels: pd.Index
    shares: Any
    shocks: Array | None
    controls: pd.DataFrame
    groups: Indices | None

    @classmethod
    def read(
        cls,
        table: DataTable,
        rows: slice | Indices,
        shares: Any,
        shocks: Any,
        controls: Any,
        groups: Any,
    ) -> Sectors:
        matrix, labels = _matrix(table, rows, shares)
        if not np.isfinite(matrix.data).all() or (matrix.data < 0).any():
            raise DataError(
                "shares must be finite and not negative on every row of the sample. Fill a sector "
                "that a row lacks with 0."
            )
        used = np.flatnonzero(matrix.sum(axis=0) > 0)
        if len(used) < 2:
            raise DataError(f"The shares need several sectors, and the sample has {len(used)}.")

        def by_sector(values: Any, what: str) -> pd.Series:
            return _by_sector(values, what, labels, matrix.shape[1], used)

        columns: dict[str, Array] = {"Intercept": np.ones(len(used))}
        frame = pd.DataFrame() if controls is None else pd.DataFrame(controls)
        for name, column in frame.items():
            given = column if isinstance(controls, pd.Series | pd.DataFrame) else column.to_numpy()
            columns |= _coded(by_sector(given, "shock_controls"), str(name))
        if shocks is not None:
            shocks = _numbers(by_sector(shocks, "shocks"), "shocks")
        if groups is not None:
            column = by_sector(groups, "groups")
            groups = cells(PandasTable(column.to_frame()), slice(None), column, "groups")[0]
        index = pd.Index(used, name="sector") if labels is None else labels[used]
        return cls(index, matrix[:, used], shocks, pd.DataFrame(columns), groups)


def _matrix(table: DataTable, rows: slice | Indices, shares: Any) -> tuple[Any, pd.Index | None]:
    """On the sample's rows, with the sectors' labels if they have any."""
    if isinstance(shares, list | tuple) and shares and all(isinstance(n, str) for n in shares):
        shares = pd.DataFrame({name: table.column(name) for name in shares})
    labels, places = None, np.arange(len(table))[rows]
    if isinstance(shares, pd.DataFrame):
        labels, own = shares.columns, pd.Series(np.arange(len(shares)), shares.index)
        found = table.aligned(own, "shares").iloc[rows]
        if found.hasnans:
            raise DataError(
                f"The index of shares lacks the rows {listing(found.index[found.isna()], 3)}."
            )
        places = found.to_numpy(dtype=int)
        if all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in shares.dtypes):
            shares = shares.sparse.to_coo()
    try:
        matrix = sparse.csr_array(
            shares if sparse.issparse(shares) else np.asarray(shares, dtype=float), dtype=float
        )
    except (TypeError, ValueError):
        raise DataError(
            "shares must be a matrix of numbers, or a list of the data's columns."
        ) from None
    if matrix.ndim != 2 or (labels is None and matrix.shape[0] != len(table)):
        raise DataError(
            f"shares needs a row for each of the data's {len(table):,} rows, those with missing "
            f"values included, and a column for each sector. Its shape is {matrix.shape}."
        )
    return matrix[places], labels


def _by_sector(
    values: Any, what: str, labels: pd.Index | None, count: int, used: Indices
) -> pd.Series:
    """A Series or a dict is matched to labelled shares by label, and anything else by place."""
    if isinstance(values, str):
        raise DataError(
            f"{what} has a value for each sector, and so is no column of the data. Pass the values."
        )
    if labels is not None and isinstance(values, pd.Series | dict):
        series = pd.Series(values)
        if not (series.index.is_unique and labels.is_unique):
            raise DataError(
                f"The sectors' labels repeat in shares or in {what}, and cannot be matched."
            )
        if len(lacking := labels[used].difference(series.index, sort=False)):
            raise DataError(
                f"{what} lacks the sectors {listing(lacking, 3)} of the shares' columns. Index it "
                "by sector, or if it is in their order, pass its .to_numpy()."
            )
        series = series.loc[labels[used]]
    elif len(series := as_series(values, what)) == count:
        series = series.iloc[used]
    else:
        raise DataError(
            f"{what} needs a value for each of the {count:,} sectors, and has {len(series):,}."
        )
    if series.hasnans:
        raise DataError(f"{what} is missing for {series.isna().sum():,} sectors that have shares.")
    return series.reset_index(drop=True)


def _numbers(series: pd.Series, what: str) -> Array:
    values = as_numbers(finished(widened(series, what), what), what)
    if not np.isfinite(values).all():
        raise DataError(f"{what} must be finite.")
    return values


def _coded(series: pd.Series, name: str) -> dict[str, Array]:
    """A number as it is, and a category as dummies."""
    values = finished(widened(series, name), name)
    if not isinstance(values, Labels):
        return {name: _numbers(series, "shock_controls")}
    levels = np.flatnonzero(values.counts())[1:]
    return {f"{name}[T.{values.levels[i]}]": 1.0 * (values.codes == i) for i in levels}
