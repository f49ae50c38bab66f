"""Columns that sort rows into cells: clusters and absorbed effects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Indices, Mask
from ..errors import DataError
from .columns import check_ids, finished, float_type, missing_rows, widened
from .labels import Labels, text_of
from .tables import DataTable, is_expression
from .times import are_fractional_years

# Fractions are not meant as categories if they leave more than this share of the rows alone in a
# cell, or if more than this many of them are crossed with another column.
_MOST_ALONE, _MOST_FRACTIONS = 0.1, 20
# A table with up to this many places for each row is quicker than hashing.
_SPARSEST = 8
# Any whole number with this many digits fits in 64 bits.
_MOST_DIGITS = 18


def ways(groups: Any) -> list[Any]:
    """The one or two groupings in the option ``groups``."""
    if isinstance(groups, pd.DataFrame):
        groupings = [groups.iloc[:, i] for i in range(groups.shape[1])]
    elif hasattr(groups, "get_columns"):  # a polars frame
        groupings = groups.get_columns()
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        groupings = list(groups.T)
    elif isinstance(groups, list | tuple) and len(groups) <= 3:
        groupings = list(groups)
    else:
        groupings = [groups]
    if not 1 <= len(groupings) <= 2:
        raise DataError(f"groups takes one grouping or two, not {len(groupings)}.")
    return groupings


def name_of(column: Any, table: DataTable | None = None) -> str:
    """What the user calls a column that is given by name or as a Series; empty for an array.

    A Series such as ``1 / data["variance"]`` keeps the name of a column of `table` that it is not.
    """
    if is_expression(column):
        return column.meta.output_name() if column.meta.is_column() else ""
    name = column if isinstance(column, str) else getattr(column, "name", None)
    if isinstance(column, pd.Series) and table is not None and str(name) in table:
        return str(name) if column.equals(table.column(str(name))) else ""
    return "" if name is None else str(name)


def cells(
    table: DataTable, rows: slice | Indices, value: Any, what: str
) -> tuple[Indices, pd.Index]:
    """The cell of each of `rows`, counted from 0, and the cells' labels."""
    parts = table.crossed(value) if isinstance(value, str) else [value]
    by_column = [_cells_of_column(table, rows, part, what) for part in parts]
    if len(by_column) == 1:
        return by_column[0]
    codes = crossed([column_codes for column_codes, _ in by_column])
    members = np.empty(codes.max(initial=-1) + 1, dtype=int)
    members[codes] = np.arange(len(codes))
    return codes, pd.MultiIndex.from_arrays(
        [labels[column_codes[members]] for column_codes, labels in by_column]
    )


def _cells_of_column(
    table: DataTable, rows: slice | Indices, value: Any, what: str
) -> tuple[Indices, pd.Index]:
    name = f"{what} ({value!r})" if isinstance(value, str) else what
    series = table.aligned(value, what)
    column = widened(series.array[rows], name)
    if (missing := missing_rows(column, name)).any():
        raise DataError(
            f"{name} is missing on {missing.sum():,} rows of the sample. Fill it in, or leave "
            "those rows out with subset=."
        )
    values = finished(column, name)
    check_ids(values, float_type(series.dtype), name)
    codes, levels = pd.factorize(values.codes if isinstance(values, Labels) else values)
    return codes, values.levels[levels] if isinstance(values, Labels) else pd.Index(levels)


def check_discrete(table: DataTable, name: str, labels: pd.Index, sizes: Array | Indices) -> None:
    """Refuse absorbed effects that take a measurement for categories. `sizes` count their rows."""
    parts = table.crossed(name)
    for place, part in enumerate(parts):
        values = widened(labels.get_level_values(place), part)
        if values.dtype.kind != "f" or np.all(values == np.round(values)):
            continue
        levels, alone = pd.unique(values), np.count_nonzero(sizes == 1)
        if table.column(part).dtype == "category" or are_fractional_years(levels):
            continue
        if alone > _MOST_ALONE * sizes.sum() or (len(parts) > 1 and len(levels) > _MOST_FRACTIONS):
            others = ":".join(other for other in parts if other != part) or "state"
            raise DataError(
                f"absorb={name!r} would take {part!r} as categories, but it looks continuous: it "
                f"has {len(levels):,} values, such as {levels[np.argmax(levels % 1)]:.6g}, and "
                f"{alone:,} rows would be alone in a cell. For slopes in it, write "
                f"absorb='{others}[{part}]'. If its values are labels, convert it with "
                ".astype('category')."
            )


def crossed(groupings: Sequence[Indices]) -> Indices:
    """The cells of several groupings at once, numbered as they first occur."""
    codes = groupings[0]
    for other in groupings[1:]:
        firsts = first_rows(codes, other)
        codes = (np.cumsum(firsts == np.arange(len(firsts))) - 1)[firsts]
    return codes


def first_rows(one: Indices, other: Indices) -> Indices:
    """For each row, the first that has the same two codes."""
    keys = one * (other.max(initial=0) + 1) + other
    if keys.max(initial=0) > _SPARSEST * len(keys):
        keys = pd.factorize(keys)[0]
    rows = np.arange(len(keys), dtype=np.min_scalar_type(-len(keys)))
    firsts = np.full(keys.max(initial=0) + 1, np.iinfo(rows.dtype).max, dtype=rows.dtype)
    np.minimum.at(firsts, keys, rows)
    return firsts[keys]


def label_ids(labels: pd.Index) -> Indices:
    """A number for each label that is the same whatever its type, as for 7, 7.0 and "7"."""
    if isinstance(labels, pd.MultiIndex):
        pairs = zip(labels.levels, labels.codes, strict=True)
        parts = pd.DataFrame(dict(enumerate(label_ids(level)[codes] for level, codes in pairs)))
        return pd.util.hash_pandas_object(parts, index=False).to_numpy().view(np.int64)
    if labels.inferred_type == "date":
        labels = pd.DatetimeIndex(labels)
    ids, is_whole = np.zeros(len(labels), dtype=np.int64), np.zeros(len(labels), dtype=bool)
    if labels.dtype.kind in "bif" or labels.inferred_type == "boolean":
        values = labels.to_numpy(dtype=float if labels.dtype.kind == "f" else np.int64)
        is_whole = (np.abs(values) < 10**_MOST_DIGITS) & (values == np.round(values))
        ids[is_whole] = values[is_whole]
    if not is_whole.all():
        texts = labels[~is_whole]
        texts = texts if texts.inferred_type == "string" else pd.Index(map(text_of, texts.tolist()))
        hashes = pd.util.hash_array(texts.to_numpy(dtype=object), categorize=False).view(np.int64)
        is_number = np.asarray(
            texts.str.fullmatch(rf"(?:0|-?[1-9][0-9]{{0,{_MOST_DIGITS - 1}}})"), bool
        )
        hashes[is_number] = texts[is_number].astype(np.int64)
        ids[~is_whole] = hashes
    return ids


def labelled_rows(table: DataTable, name: str) -> Indices:
    """The rows on which no column of a grouping is missing."""
    missing = np.zeros(len(table), dtype=bool)
    for part in table.crossed(name):
        missing |= missing_rows(widened(table.column(part), part), part)
    return np.flatnonzero(~missing)


def singletons(effects: Sequence[Indices], counts: Indices | None = None) -> Mask:
    """The rows that are alone in a cell, or come to be once other such rows are gone."""
    alone = np.zeros(len(effects[0]), dtype=bool)
    sizes = [np.bincount(codes, counts) for codes in effects]
    while True:
        lone_cells = [(size == 1)[codes] for size, codes in zip(sizes, effects, strict=True)]
        rows = np.flatnonzero(np.logical_or.reduce(lone_cells) & ~alone)
        if not len(rows):
            return alone
        alone[rows] = True
        for size, codes in zip(sizes, effects, strict=True):
            np.subtract.at(size, codes[rows], 1)
