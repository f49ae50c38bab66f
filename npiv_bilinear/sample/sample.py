"""The sample: the rows of the user's data that a model uses."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Grouping, Indices
from ..errors import DataError
from ..formula.rows import Rows
from ..inputs.absorbed import AbsorbedTerm
from ..inputs.columns import as_numbers, finished, widened
from ..inputs.groupings import cells, crossed, ways
from ..inputs.tables import DataTable
from ..inputs.times import check_in_order, holds_times, positions_in_time
from . import frequencies


@dataclass
class Sample:
    """
    Attributes
    ----------
    table : DataTable
        The user's data, for groups that are named later.
    positions : slice or ndarray
        The sample's rows in it.
    data : Rows
        Private copies of the model's variables on those rows.
    dropped : dict
        How many rows were left out as "missing", as "weightless", and as a "singleton".
    counts : ndarray or None
        How many rows each stands for, under frequency weights whose copies were not made.
    """

    table: DataTable
    positions: slice | Indices
    data: Rows
    weights: Array | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    counts: Indices | None = None
    _labels: dict[str, tuple[Indices, pd.Index]] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def nobs(self) -> int:
        return self.data.count

    @property
    def total_weights(self) -> Array | None:
        """Each row's weight, together with that of the rows that it stands for."""
        if self.counts is None:
            return self.weights
        return self.counts * (np.ones(self.nobs) if self.weights is None else self.weights)

    @property
    def index(self) -> pd.Index:
        return self.data.index

    def with_copies(self) -> Sample:
        """The sample with its counted rows repeated; or itself, if they would be too many."""
        rows = None if self.counts is None else frequencies.copies(self.counts, needed=True)
        if rows is None:
            return self
        taken = self.data.take(rows)
        data = Rows(
            taken.index, dict(taken.inputs), dict(taken.variables), taken.codes, taken.masks
        )
        positions = np.arange(len(self.table))[self.positions][rows]
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.table, positions, data, weights, self.dropped)

    def rows(self) -> pd.DataFrame:
        """Every column of the user's on the sample's rows, with numbers widened to 64 bits.

        An index level that the model reads is a column too.
        """
        frame = self.table.frame()
        for name in filter(self.table.is_level, self.data):
            frame[name] = self.table.column(name).array
        frame = frame.iloc[self.positions]
        for place, (name, column) in enumerate(frame.items()):
            if column.dtype.kind in "iufO":
                frame.isetitem(place, widened(column, str(name)))
        return frame

    def labels(self, value: Any, what: str) -> tuple[Indices, pd.Index]:
        """A grouping given by the user, as codes on the sample's rows and their labels."""
        if not isinstance(value, str):
            return cells(self.table, self.positions, value, what)
        if value not in self._labels:
            self._labels[value] = cells(self.table, self.positions, value, what)
        return self._labels[value]

    def numbers(self, value: Any, what: str) -> Array:
        """A column of finite numbers given by the user, on the sample's rows."""
        name = f"{what} ({value!r})" if isinstance(value, str) else what
        column = widened(self.table.aligned(value, what).array[self.positions], name)
        values = as_numbers(finished(column, name), name)
        if count := np.count_nonzero(~np.isfinite(values)):
            raise DataError(
                f"{name} is missing or infinite on {count:,} rows of the sample. Fill it in, or "
                "leave those rows out with subset=."
            )
        return values

    def cells(self, term: AbsorbedTerm) -> tuple[Indices, pd.Index]:
        if term.grouping:
            return self.labels(term.grouping, "absorb")
        return term.cells(self.table, self.positions)

    def clusters(self, groups: Any) -> list[Grouping]:
        """One grouping, or two and their intersection."""
        labelled = enumerate(self.labels(way, "groups") for way in ways(groups))
        groupings = [
            Grouping(c, np.arange(len(labels)), labels, way) for way, (c, labels) in labelled
        ]
        if len(groupings) == 2:
            codes = crossed(both := [own.codes for own in groupings])
            groupings.append(Grouping(codes, np.arange(codes.max() + 1), way=2, crosses=both))
        return groupings

    def dates(self, time: Any) -> Indices:
        """Those of `time`, or of a date index. Without either, the rows count as consecutive."""
        if (dates := self.times(time)) is not None:
            return dates
        check_in_order(self.index)
        return np.arange(self.nobs)

    def times(self, value: Any = None) -> Indices | None:
        """Each row's whole-number position in time, from 0, with gaps kept and equal dates equal.

        Parameters
        ----------
        value : str, Series or array, optional
            Whole numbers, which count as they are; periods; or dates or fractional years, which
            count in their own frequency. By default the index, and the answer is None unless that
            holds dates or periods.
        """
        if value is None and not holds_times(self.table.index):
            return None
        column = self.table.aligned(self.table.index if value is None else value, "time")
        return positions_in_time(column, self.positions)
