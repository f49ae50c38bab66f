"""The user's data, read one column at a time, so that the other columns cost nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, suggestion
from .labels import text_of

# A model copies a table of up to this many values. Of a larger one it copies this many rows.
_COPIED_VALUES, _WATCHED_ROWS = 2**20, 1000


class DataTable:
    """Columns and index levels by name. Blanks around a name in the header do not count.

    Attributes
    ----------
    has_index : bool
        Whether the rows have labels of the user's, by which a Series can be matched.
    """

    def __init__(self, header: Sequence[Any], index: pd.Index, has_index: bool) -> None:
        self.header, self.index, self.has_index = list(header), index, has_index
        self._read: set[int] = set()
        self._left_out: set[str] = set()
        self._copies: Any = {}
        self._step = 0
        self._places: dict[str, list[int]] = {}
        names = [text_of(label) for label in self.header]
        exact = set(names)
        for place, name in enumerate(names):
            self._places.setdefault(name, []).append(place)
            if name.strip() not in exact:
                self._places.setdefault(name.strip(), []).append(place)
        for place, level in enumerate(index.names, len(names)):
            if level is not None:
                self._places.setdefault(text_of(level).strip(), [place])

    def _fetch(self, place: int) -> pd.Series:
        raise NotImplementedError

    def _copied(self, step: int) -> Any:
        """Every `step`th row of the columns that may share memory with an array, by place."""
        raise NotImplementedError

    def freeze(self) -> None:
        """Guard the columns that are read later, such as clusters, from edits of their arrays.

        No library notices those. A small table is copied, and a large one is spot-checked.
        """
        if not self._step:
            is_small = len(self) * len(self.header) <= _COPIED_VALUES
            self._step = 1 if is_small else max(len(self) // _WATCHED_ROWS, 2)
            self.index = self.index.copy(deep=True)
            self._copies = self._copied(self._step)

    def _unedited(self, place: int) -> pd.Series:
        if place not in self._copies:
            return self._fetch(place)
        if self._step == 1:
            return self._copies[place]
        column = self._fetch(place)
        if not column.array[:: self._step].equals(self._copies[place].array):
            raise DataError(
                f"The array behind column {self.header[place]!r} has been edited since the model "
                "was built. Build the model again, or build it from a copy of the data."
            )
        return column.set_axis(self.index)

    def evaluated(self, expression: Any, what: str) -> Any:
        """The values of an expression of polars."""
        raise DataError(
            f"{what} is an expression of polars, and the data is no polars frame. Pass a column "
            "name, or the values."
        )

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def place(self, name: str) -> int:
        """The position of a column. The index's levels count on from the last column."""
        if name not in self._places:
            raise DataError(self.no_column(name))
        if len(self._places[name]) > 1:
            raise DataError(f"The data has several columns named {name!r}. Rename or drop one.")
        return self._places[name][0]

    def is_level(self, name: str) -> bool:
        return self.place(name) >= len(self.header)

    def column(self, name: str) -> pd.Series:
        place = self.place(name)
        if self.is_level(name):
            return pd.Series(self.index.get_level_values(place - len(self.header)), self.index)
        self._read.add(place)
        return self._unedited(place)

    def frame(self) -> pd.DataFrame:
        """Every column, for code of the user's that may read any."""
        self._read.update(range(len(self.header)))
        return self._frame_read()

    def _frame_read(self) -> pd.DataFrame:
        places = sorted(self._read)
        frame = pd.DataFrame({place: self._unedited(place) for place in places}, self.index)
        return frame.set_axis([self.header[place] for place in places], axis=1)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the columns that were read."""
        unread = {name for name, places in self._places.items() if places[0] not in self._read}
        state = {"_read": set(range(len(self._read))), "_left_out": self._left_out | unread}
        return PandasTable, (self._frame_read(), self.has_index), state

    def __deepcopy__(self, memo: Any) -> DataTable:
        return self

    def no_column(self, name: str) -> str:
        """The message for a name that is not a column."""
        names = list(self._places)
        if name in self._left_out:
            return (
                f"Column {name!r} was not in use when the model was pickled, and was left out. "
                "Pass its values, as a Series or an array."
            )
        if not names:
            return (
                f"There is no column {name!r} to look up, as in any model made from arrays. Pass "
                "its values, as a Series or an array."
            )
        if re.search(r"[<>]|[=!]=", name):
            return (
                f"The data has no column {name!r}: text is read as a column's name. For a "
                f"condition, pass a boolean column, or a Series such as data.eval({name!r})."
            )
        if len(names) <= 2 and re.search(r"[;\t|,]", names[0]):
            return (
                f"The data has no column {name!r}; its header is {names[0]!r}. The file seems to "
                "have been read with the wrong separator: see sep= in pandas.read_csv."
            )
        if sum(known.startswith("Unnamed: ") for known in names) > len(names) / 2:
            return (
                f"The data has no column {name!r}, and most have no name. If the file has a title "
                "above its header, see skiprows= in pandas.read_csv."
            )
        return f"The data has no column {name!r}. {suggestion(name, names)}"

    def crossed(self, name: str) -> list[str]:
        """The columns behind a grouping such as ``"state"`` or ``"state:year"``."""
        if name in self:
            return [name]
        parts = [part.strip() for part in re.split(r"[:^#*+]+", name)]
        if re.search(r"[\^#*+]", name) and all(part in self for part in parts):
            raise DataError(
                f"{name!r} is no column. To interact columns, write {':'.join(parts)!r}; to take "
                f"each by itself, pass the list {parts}."
            )
        return [part.strip() for part in name.split(":")]

    def aligned(self, value: Any, what: str) -> pd.Series:
        """A column name, a Series or an array, as a Series in the order of the rows."""
        if isinstance(value, str):
            return self.column(value)
        if is_expression(value):
            value = self.evaluated(value, what)
        if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
            value = value.iloc[:, 0]
        if isinstance(value, pd.Series):
            if value.index.nlevels > 1 and set(value.index.names) == set(self.index.names) - {None}:
                value = value.reorder_levels(self.index.names)
            return value if value.index.equals(self.index) else self._matched(value, what)
        series = as_series(value, what)
        if len(series) != len(self):
            raise DataError(
                f"{what} must be a column name, a Series, or an array as long as the data "
                f"({len(self):,} rows, those with missing values included). Got {len(series):,}."
            )
        return series

    def _matched(self, series: pd.Series, what: str) -> pd.Series:
        if not self.has_index:
            raise DataError(
                f"{what} is a Series with an index of its own, and the data has no index to match "
                "it to. If it is in the data's order, pass its .to_numpy()."
            )
        if not (series.index.is_unique and self.index.is_unique):
            raise DataError(
                f"{what} is a Series whose index differs from the data's, and labels repeat, so "
                "the rows cannot be matched. Pass a column name, or an array in the data's order."
            )
        # Plain integers would turn into floats at a label that the Series lacks.
        return (series.convert_dtypes() if series.dtype.kind in "iu" else series).reindex(
            self.index
        )


class PandasTable(DataTable):
    def __init__(self, frame: pd.DataFrame, has_index: bool = True) -> None:
        super().__init__(frame.columns.tolist(), frame.index, has_index)
        # The user's later edits do not reach this frame. pandas 2 copies it now; with
        # copy-on-write, as in pandas 3, a column is copied only when it is edited.
        self._frame = frame.set_axis(pd.RangeIndex(frame.shape[1]), axis=1)

    def _fetch(self, place: int) -> pd.Series:
        return self._frame[place]

    def _copied(self, step: int) -> Any:
        copies = self._frame.iloc[::step].copy()
        copies.index = self.index[::step]
        return copies


class PolarsTable(DataTable):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame.columns, pd.RangeIndex(len(frame)), has_index=False)
        self._frame = frame.clone()

    def _fetch(self, place: int) -> pd.Series:
        return _from_polars(self._frame.to_series(place))

    def _copied(self, step: int) -> Any:
        kinds = enumerate(self._frame.dtypes)
        shared = (i for i, kind in kinds if kind.is_numeric() or kind.is_temporal())
        plain = (i for i in shared if not self._frame.to_series(i).has_nulls())
        return {place: self._fetch(place).iloc[::step].copy() for place in plain}

    def evaluated(self, expression: Any, what: str) -> Any:
        import polars as pl

        try:
            return self._frame.select(expression).to_series()
        except pl.exceptions.PolarsError as error:
            raise DataError(f"{what} cannot be evaluated: {error}") from None


class ArrowTable(DataTable):
    def __init__(self, table: Any) -> None:
        self._table, self._from_pandas = table, table.schema.pandas_metadata is not None
        index, has_index = pd.RangeIndex(len(table)), False
        if self._from_pandas:
            levels = table.schema.pandas_metadata["index_columns"]
            stored = [level for level in levels if level in table.column_names]
            index, has_index = table.select(stored).to_pandas().index, bool(levels)
        super().__init__(table.column_names, index, has_index)

    def _fetch(self, place: int) -> pd.Series:
        return _from_arrow(self._table.column(place), self._from_pandas).set_axis(self.index)

    def _copied(self, step: int) -> Any:
        import pyarrow as pa

        columns = enumerate(self._table.columns)
        plain = (i for i, c in columns if pa.types.is_primitive(c.type) and not c.null_count)
        return {place: self._fetch(place).iloc[::step].copy() for place in plain}


def _from_polars(column: Any) -> pd.Series:
    """By way of NumPy or a list, since polars' own conversion needs pyarrow and rounds ids."""
    import polars as pl

    dtype = column.dtype
    if dtype == pl.Enum:
        return pd.Series(pd.Categorical(column.to_numpy(), list(dtype.categories), ordered=True))
    if dtype.is_nested() or (dtype.is_integer() and (column.has_nulls() or "128" in str(dtype))):
        return pd.Series(column.to_list(), dtype=object)
    series = pd.Series(column.to_numpy())
    if dtype == pl.Datetime and dtype.time_zone:
        return series.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return series


def _from_arrow(column: Any, from_pandas: bool = False) -> pd.Series:
    import pyarrow as pa

    if pa.types.is_dictionary(kind := column.type):  # Older versions refuse polars' unsigned codes.
        column = column.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
    series = column.to_pandas(integer_object_nulls=True, date_as_object=False)
    if isinstance(series.dtype, pd.CategoricalDtype) and not (from_pandas or series.cat.ordered):
        # Arrow lists the categories as the rows happen to bring them.
        return series.cat.reorder_categories(series.cat.categories.sort_values())
    return series


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def is_expression(value: Any) -> bool:
    """Whether it is an expression of polars, such as ``pl.col("age") > 30``."""
    return _library(value) == "polars" and hasattr(value, "meta")


def as_series(values: Any, what: str) -> pd.Series:
    """One column that has no index, with long integers kept whole beside gaps."""
    if _library(values) == "polars" and len(values.shape) == 1:
        return _from_polars(values)
    if _library(values) == "pyarrow":
        return _from_arrow(values)
    if isinstance(values, pd.MultiIndex):
        return pd.Series(values.to_flat_index())
    shape = np.shape(values)
    if len(shape) != 1 and shape[1:] != (1,):
        raise DataError(f"{what} must be one column as long as the data. Got shape {shape}.")
    if len(shape) == 2:
        return pd.Series(np.asarray(values)[:, 0])
    return pd.Series(values, dtype=object if isinstance(values, list | tuple) else None)


def _from_mapping(columns: Mapping[Any, Any], what: str) -> DataTable:
    plain = {
        name: values
        if isinstance(values, pd.Series) or pd.api.types.is_scalar(values)
        else as_series(values, f"Column {name!r}").array
        for name, values in columns.items()
    }
    indexes = [values.index for values in plain.values() if isinstance(values, pd.Series)]
    has_arrays = any(np.ndim(v) and not isinstance(v, pd.Series) for v in plain.values())
    if has_arrays and not all(index.equals(indexes[0]) for index in indexes):
        raise DataError(
            f"{what} holds Series with different indexes, beside arrays that have none. Put the "
            "columns in one DataFrame."
        )
    try:
        frame = pd.DataFrame(plain)
    except ValueError as error:
        raise DataError(f"{what} must hold columns of one length: {error}.") from None
    return PandasTable(frame, has_index=bool(indexes))


def as_table(data: Any, what: str = "data") -> DataTable:
    """The data, out of the reach of the user's later assignments."""
    if isinstance(data, DataTable):
        return data
    if isinstance(data, pd.DataFrame):
        return PandasTable(data)
    if isinstance(data, Mapping):
        return _from_mapping(data, what)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return PandasTable(pd.DataFrame(data, copy=True), has_index=False)
    if _library(data) == "polars" and hasattr(data, "collect"):
        return PolarsTable(data.collect())  # Once, since a query need not keep its rows' order.
    if _library(data) == "polars" and hasattr(data, "to_series"):
        return PolarsTable(data)
    if _library(data) == "pyarrow" and hasattr(data, "column_names"):
        return ArrowTable(data)
    raise TypeError(
        f"{what} must be a pandas or polars frame, an Arrow table or a dict of arrays, not "
        f"{type(data).__name__}. Read a file with pandas first."
    )
