"""The value of a node on some rows, with the rows on which it is missing or undefined."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

from .. import tolerances
from ..blocks import Indices, Mask
from ..errors import DataError
from ..inputs.columns import NO_ROWS, missing_rows, widened


class Form(Enum):
    SERIES = auto()  # One value for each row, which code sees under the frame's index.
    ARRAY = auto()  # One value for each row, in whatever the code returned.
    WHOLE = auto()  # Anything else: a number, a list of knots, a table of group means.


@dataclass(frozen=True)
class Value:
    """
    Attributes
    ----------
    missing : mask
        The rows that lack it, which are dropped.
    undefined : mask
        The rows where arithmetic made NaN of inputs that are present, which is refused.
    places : ndarray
        Where each row stood in a Series that came in an order of its own, as from ``sort_index``.
        `values` are in the frame's order, and the next step of the term sees that of the Series.
    """

    values: Any
    form: Form = Form.WHOLE
    missing: Mask = NO_ROWS
    undefined: Mask = NO_ROWS
    places: Any = NO_ROWS

    @classmethod
    def of_column(cls, column: Any, name: str) -> Value:
        values = widened(column, name)
        return cls(values, Form.SERIES, missing_rows(values, name))

    @classmethod
    def returned(cls, output: Any, index: pd.Index, code: str) -> Value:
        """What some code returned for the rows of `index`, in their order."""
        if isinstance(output, list) and len(output) == len(index):
            output = np.array(output, dtype=object)
        if getattr(output, "shape", ())[:1] != (len(index),):
            return cls(output)
        places = NO_ROWS
        if isinstance(output, pd.Series | pd.DataFrame) and not _in_order(output.index, index):
            if output.index.names != index.names or not output.index.isin(index).all():
                return cls(output)
            if not index.is_unique:
                raise DataError(
                    f"{code} reorders rows whose labels repeat, so they cannot be matched. Use "
                    "reset_index() on the data."
                )
            places, output = output.index.get_indexer(index), output.reindex(index)
        if isinstance(output, pd.Series):
            return cls(widened(output, code), Form.SERIES, places=places)
        values = widened(output, code) if isinstance(output, np.ndarray) else output
        return cls(values, Form.ARRAY, places=places)

    @property
    def by_row(self) -> bool:
        return self.form is not Form.WHOLE

    @property
    def is_reordered(self) -> bool:
        return self.places.ndim > 0

    @property
    def kind(self) -> str:
        """NumPy's letter for the type."""
        plain = np.asarray(self.values) if isinstance(self.values, int | float) else self.values
        return getattr(getattr(plain, "dtype", None), "kind", "O")

    def floats(self) -> Any:
        if isinstance(self.values, pd.api.extensions.ExtensionArray):
            return self.values.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.asarray(self.values, dtype=np.float64)

    def shown(self, index: pd.Index, name: str) -> Any:
        """A copy for the user's code."""
        if self.form is Form.SERIES:
            labelled = pd.Series(self.values, index, self.values.dtype, name, copy=True)
        elif isinstance(self.values, pd.DataFrame) and self.by_row:
            labelled = self.values.set_axis(index)
        else:
            return self.values.copy() if self.by_row else self.values
        return labelled.iloc[np.argsort(self.places)] if self.is_reordered else labelled

    def take(self, rows: slice | Indices) -> Value:
        if not self.by_row:
            return self
        values = self.values.iloc if isinstance(self.values, pd.DataFrame) else self.values
        marks = (part(mark, rows) for mark in (self.missing, self.undefined, self.places))
        return Value(values[rows], self.form, *marks)

    def spread(self, present: Mask) -> Value:
        """A value that was computed on the rows `present`, as one that is missing on the others."""
        if not self.by_row:
            return self
        rows = np.where(present, np.cumsum(present) - 1, -1)
        values = np.asarray(self.values) if np.ndim(self.values) == 2 else self.values
        if np.ndim(values) == 1 and self.kind in "bi":
            values = pd.array(values)  # Nullable, so that integers stay integers.
        values = pd.api.extensions.take(values, rows, allow_fill=True)
        missing, undefined = part(self.missing, rows) | ~present, part(self.undefined, rows)
        return Value(values, self.form, missing, undefined & present, part(self.places, rows))

    def agrees_with(self, other: Value) -> bool:
        if self.form is not other.form or np.shape(self.values) != np.shape(other.values):
            return False
        if self.kind in "biuf" and other.kind in "biuf":
            one, two = self.floats(), other.floats()
            if np.array_equal(one, two):
                return True
            near_zero = tolerances.SAME_NEAR_ZERO * np.abs(two[np.isfinite(two)]).max(initial=0)
            return bool(np.allclose(one, two, tolerances.SAME_TERM, near_zero, equal_nan=True))
        one, two = (np.ravel(np.asarray(value.values, dtype=object)) for value in (self, other))
        present = ~pd.isna(one)
        return np.array_equal(present, ~pd.isna(two)) and np.array_equal(one[present], two[present])


def _in_order(labels: pd.Index, index: pd.Index) -> bool:
    """A Series that was built from an array has no labels of its own, only the default ones."""
    is_default = isinstance(labels, pd.RangeIndex) and labels.name is None
    return labels.equals(index) or (is_default and labels.equals(pd.RangeIndex(len(index))))


def part(mask: Mask, rows: slice | Indices) -> Mask:
    return mask[rows] if mask.ndim else mask


def any_of(masks: Iterable[Mask]) -> Mask:
    union = NO_ROWS
    for mask in masks:
        if mask is not NO_ROWS:
            union = union | mask
    return union
