"""The sample: one mask over the frame's rows, and private copies of the columns on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Grouping, Indices, Mask
from ..errors import DataError, listing
from . import derived
from .columns import Labels, Names, Values, aligned, as_mask, as_numbers, normalise
from .expressions import Constant, Derived
from .factors import rows_of

WEIGHTS = "<weights>"


@dataclass
class Sample:
    """The rows that a model uses.

    Attributes
    ----------
    frame : DataFrame
        The user's, for groups that are named later.
    positions : ndarray or None
        The sample's rows in it; None for all.
    data : dict
        The normalised columns on those rows.
    dropped : dict
        How many rows were left out for missing values, and for zero weights.
    """

    frame: pd.DataFrame
    positions: Indices | None
    data: dict[str, Values]
    weights: Array | None = None
    dropped: dict[str, int] = field(default_factory=dict)

    @property
    def nobs(self) -> int:
        return len(self.frame if self.positions is None else self.positions)

    @property
    def index(self) -> pd.Index:
        return self.frame.index if self.positions is None else self.frame.index[self.positions]

    def rows(self) -> pd.DataFrame:
        return self.frame if self.positions is None else self.frame.iloc[self.positions]

    def labels(self, value: Any, what: str) -> tuple[Indices, pd.Index]:
        """A grouping given by the user, as codes on the sample's rows and their labels."""
        series = aligned(value, self.frame, what)
        if self.positions is not None:
            series = series.iloc[self.positions]
        values, missing = normalise(series, what)
        if missing is not None:
            name = f"{what} ({value!r})" if isinstance(value, str) else what
            raise DataError(
                f"{name} is missing on {missing.sum():,} rows of the sample. Fill it in, or leave "
                "those rows out with subset=."
            )
        codes, levels = pd.factorize(values.codes if isinstance(values, Labels) else values)
        return codes, values.levels[levels] if isinstance(values, Labels) else pd.Index(levels)

    def clusters(self, groups: Any) -> list[Grouping]:
        """One grouping, or two and their intersection."""
        codes = [self.labels(way, "groups")[0] for way in ways(groups)]
        if len(codes) == 2:
            codes.append(pd.factorize(codes[0] * (codes[1].max() + 1) + codes[1])[0])
        return [Grouping(way, np.arange(way.max() + 1)) for way in codes]


def ways(groups: Any) -> list[Any]:
    """The one or two groupings in the option ``groups``."""
    if isinstance(groups, pd.DataFrame):
        found = [groups.iloc[:, i] for i in range(groups.shape[1])]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        found = list(groups.T)
    elif isinstance(groups, list | tuple) and len(groups) <= 3:
        found = list(groups)
    else:
        found = [groups]
    if not 1 <= len(found) <= 2:
        raise DataError(f"groups takes one grouping or two, not {len(found)}.")
    return found


def _subset_rows(frame: pd.DataFrame, subset: Any) -> Indices:
    """A mask, a column of one, or index labels, as positions."""
    if not isinstance(subset, str) and np.ndim(subset) == 1 and not _is_mask(subset, frame):
        labels = pd.Index(subset)
        if not frame.index.is_unique or not labels.is_unique or not labels.isin(frame.index).all():
            raise DataError(
                "subset must be a mask of True and False, or distinct labels of a unique index."
            )
        return np.flatnonzero(frame.index.isin(labels))
    values, missing = normalise(aligned(subset, frame, "subset"), "subset")
    if missing is not None:
        raise DataError(f"subset is missing on {missing.sum():,} rows. Say True or False for each.")
    return np.flatnonzero(as_mask(values, "subset"))


def _is_mask(subset: Any, frame: pd.DataFrame) -> bool:
    values = pd.Series(subset)
    if pd.api.types.infer_dtype(values) == "boolean":
        return True
    return len(values) == len(frame) and bool(values.isin([0, 1]).all())


@dataclass
class Reader:
    """The recipe that turns a frame, or one partition of it, into a sample.

    Attributes
    ----------
    columns : sequence of str
        Columns that a row must have.
    extras : mapping
        Further values by row, each a column name, a Series or an array: the weights, and masks.
    examined : bool
        Whether the derived columns are known to be row-wise already.
    """

    columns: Sequence[str]
    nodes: Sequence[Derived]
    extras: Mapping[str, Any]
    subset: Any = None
    missing: str = "drop"
    examined: bool = False

    @property
    def read_columns(self) -> list[str]:
        return list(
            dict.fromkeys([*self.columns, *(c for n in self.nodes for c in n.source.columns)])
        )

    def read(self, frame: pd.DataFrame) -> Sample:
        names = Names(frame)
        positions = None if self.subset is None else _subset_rows(frame, self.subset)
        series = {name: frame.iloc[:, names.place(name)] for name in self.read_columns}
        series |= {key: aligned(v, frame, key.strip("<>")) for key, v in self.extras.items()}
        data, gaps = {}, {}
        for name, column in series.items():
            data[name], gap = normalise(
                column if positions is None else column.iloc[positions], name
            )
            if gap is not None:
                gaps[name] = gap
        count = len(frame if positions is None else positions)
        causes = {name: gaps[name] for name in (*self.columns, *self.extras) if name in gaps}
        weightless = np.zeros(count, dtype=bool)
        if WEIGHTS in data:
            data[WEIGHTS] = as_numbers(data[WEIGHTS], "weights")
            weightless = (data[WEIGHTS] == 0) & ~gaps.get(WEIGHTS, weightless)
        later = [node for node in self.nodes if self._first_look(node, data, gaps, causes)]
        absent = np.logical_or.reduce([np.zeros(count, dtype=bool), *causes.values()])
        self._check_matched(frame, positions, causes)
        self._check_missing(absent, causes)
        if (out := absent | weightless).any():
            keep = np.flatnonzero(~out)
            data, positions = rows_of(data, keep), keep if positions is None else positions[keep]
        for node in later:
            if not out.all():
                self._second_look(node, data, bool(out.any()))
        dropped = {"missing": int(absent.sum()), "weightless": int(np.sum(weightless & ~absent))}
        sample = Sample(frame, positions, data, data.pop(WEIGHTS, None), dropped)
        if sample.weights is not None and not np.all(
            (sample.weights > 0) & (sample.weights < np.inf)
        ):
            raise DataError(
                "weights must be finite and not negative. Correct them, or use subset=."
            )
        if not sample.nobs and not self.examined:
            worst = sorted(causes, key=lambda name: -causes[name].sum())
            why = (
                f"Values are missing in {listing(worst)}." if worst else "Check subset and weights."
            )
            raise DataError(f"No rows are left to fit. {why}")
        return sample

    def _first_look(
        self, node: Derived, data: dict[str, Values], gaps: dict[str, Mask], causes: dict[str, Mask]
    ) -> bool:
        """Evaluate `node` before rows are dropped; say if it must be evaluated again after.

        A lag needs the rows that will be dropped. A mean or a rank is that of the sample.
        """
        own = {name: gaps[name] for name in node.source.columns if name in gaps}
        rows = ~np.logical_or.reduce(
            [np.zeros(len(data[node.source.columns[0]]), bool), *own.values()]
        )
        if node.handles_gaps:
            rows[:] = True
        if not rows.any():
            causes |= own
            return False
        everything = derived.inputs(node, data, gaps)
        series = {name: s[rows].reset_index(drop=True) for name, s in everything.items()}
        found, per_row = derived.answer(node, series)
        if per_row and not self.examined:
            derived.examine(node, series, found)
        if node.ordered:
            found, rows = derived.answer(node, everything)[0], np.ones_like(rows)
        if not rows.all():
            causes |= own
        if not per_row:
            node.frozen = Constant(node.code, found)
            return True
        values, gap = derived.stored(node, found)
        back = np.maximum(np.cumsum(rows) - 1, 0)
        data[node.key] = values[back]
        if gap is not None:
            causes[node.code] = gap[back] & rows
        return not (node.rowwise or node.ordered or node.handles_gaps)

    def _second_look(self, node: Derived, data: dict[str, Values], dropped: bool) -> None:
        if dropped and not node.handles_gaps:
            found = derived.answer(node, derived.inputs(node, data, {}))[0]
            if node.frozen is None:
                data[node.key] = derived.stored(node, found)[0]
            else:
                node.frozen = Constant(node.code, found)

    def _check_matched(
        self, frame: pd.DataFrame, positions: Indices | None, causes: Mapping[str, Mask]
    ) -> None:
        """A Series that lacks a row's label is misaligned, which is not the same as missing."""
        for key, value in self.extras.items():
            if isinstance(value, pd.Series) and key in causes:
                index = frame.index if positions is None else frame.index[positions]
                excused = [mask for name, mask in causes.items() if name not in self.extras]
                if not np.logical_or.reduce([index.isin(value.index), *excused]).all():
                    raise DataError(
                        f"{key.strip('<>')} is a Series whose index lacks rows of the data. Align "
                        "it, or pass a column name."
                    )

    def _check_missing(self, absent: Mask, causes: Mapping[str, Mask]) -> None:
        if self.missing != "drop" and absent.any():
            raise DataError(
                f"{absent.sum():,} rows have missing values, in "
                f"{listing(name.strip('<>') for name in causes)}. Fill them in, or leave them out "
                "with missing='drop'."
            )
