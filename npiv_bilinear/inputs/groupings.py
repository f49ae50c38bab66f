"""Columns that sort rows into cells: clusters and absorbed effects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Indices, Mask
from ..errors import DataError
from .columns import check_ids, finished, float_type, missing_rows, widened
from .labels import Labels
from .tables import DataTable, is_expression
from .times import are_fractional_years

# Fractions are not meant as categories if they leave more than this share of the rows alone in a
# cell, or if more than this many of them are crossed with another column.
_MOST_ALONE, _MOST_FRACTIONS = 0.1, 20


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


def name_of(column: Any) -> str:
    """What the user calls a column that is given by name or as a Series; empty for an array."""
    if is_expression(column):
        return column.meta.output_name() if column.meta.is_column() else ""
    name = column if isinstance(column, str) else getattr(column, "name", None)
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


def check_discrete(
    table: DataTable, rows: slice | Indices, name: str, codes: Indices, counts: Indices | None
) -> None:
    """Refuse absorbed effects, with the cells `codes`, that take a measurement for categories."""
    parts = table.crossed(name)
    for part in parts:
        values = widened(table.column(part).array[rows], part)
        if values.dtype.kind != "f" or np.all(values == np.round(values)):
            continue
        levels, alone = pd.unique(values), np.count_nonzero(np.bincount(codes, counts) == 1)
        if are_fractional_years(levels):
            continue
        if alone > _MOST_ALONE * len(codes) or (len(parts) > 1 and len(levels) > _MOST_FRACTIONS):
            control = ":".join(other if other == part else f"C({other})" for other in parts)
            raise DataError(
                f"absorb={name!r} would take {part!r} as categories, but it looks continuous: it "
                f"has {len(levels):,} values, such as {levels[np.argmax(levels % 1)]:.6g}, and "
                f"{alone:,} rows would be alone in a cell. For slopes in it, write {control} among "
                "the controls. If its values are labels, convert it with .astype('category')."
            )


def crossed(groupings: Sequence[Indices]) -> Indices:
    """The cells of several groupings at once."""
    codes = groupings[0]
    for other in groupings[1:]:
        codes = pd.factorize(codes * (other.max(initial=0) + 1) + other)[0]
    return codes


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
