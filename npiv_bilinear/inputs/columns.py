"""The types of columns. A term sees a *widened* column, and the model a *finished* one.

Widening makes numbers 64 bits wide, and changes nothing else. A finished column is an array of
floats, integers or booleans, or else `Labels`.
"""

from __future__ import annotations

import numbers
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.stata import StataMissingValue

from ..blocks import Array, Mask
from ..errors import DataError, listing
from .labels import Labels, check_meant, text_of, tidied

Values = Any  # a finished column
NO_ROWS: Any = np.False_  # a mask that takes no memory

_WIDEST: dict[str, type] = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}
_NUMBERS = ("integer", "integer-na", "floating", "mixed-integer-float", "decimal", "empty")


def widened(column: Any, name: str) -> Any:
    """A Series or an array as an array. Integers and booleans with gaps are nullable."""
    values = column
    if isinstance(column, pd.Series | pd.Index):
        values = column.to_numpy() if _is_numpy(column, "biufO") else column.array
    if isinstance(values, pd.arrays.SparseArray | pd.arrays.NumpyExtensionArray):
        values = values if isinstance(values.dtype, pd.StringDtype) else np.asarray(values)
    kind = values.dtype.kind
    if kind == "c":
        raise DataError(f"{name!r} holds complex numbers. Pass their real parts.")
    if _is_numpy(values, "bif"):
        return values.astype(_WIDEST[kind], copy=False)
    if kind == "f":
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    if kind in "biu":
        whole = _whole_numbers(values, _WIDEST[kind])
        # Nullable integers stay so, or a lag of them would turn into floats.
        return pd.array(whole) if whole.dtype.kind == "i" and not _is_numpy(values, "u") else whole
    if _is_numpy(values, "OSU") or (isinstance(values.dtype, pd.ArrowDtype) and kind == "O"):
        return _from_objects(np.asarray(values, dtype=object))
    return values


def _is_numpy(values: Any, kinds: str) -> bool:
    return isinstance(values.dtype, np.dtype) and values.dtype.kind in kinds


def _whole_numbers(values: Any, dtype: type) -> Any:
    missing = np.asarray(pd.isna(values))
    present = np.asarray(values[~missing])
    if len(present) and not -(2**63) <= int(present.min()) <= int(present.max()) < 2**63:
        return np.asarray(values.astype(object))  # Ids, surely: as floats, neighbours would merge.
    whole: Any = np.zeros(len(values), dtype=dtype)
    whole[~missing] = present
    nullable = pd.arrays.BooleanArray if dtype is np.bool_ else pd.arrays.IntegerArray
    return nullable(whole, missing) if missing.any() else whole


def _from_objects(values: Any) -> Any:
    """Python's own numbers in the type that keeps them all apart."""
    kind = pd.api.types.infer_dtype(values)
    if kind == "string" or values.ndim != 1:
        return values
    missing = pd.isna(values)
    if kind.startswith("mixed"):
        missing |= np.array([isinstance(value, StataMissingValue) for value in values], dtype=bool)
        values = np.where(missing, np.nan, values)
    present = values[~missing]
    kind = pd.api.types.infer_dtype(present)
    if kind in ("boolean", "integer"):
        return _whole_numbers(values, _WIDEST[kind[0]])
    if kind not in _NUMBERS and not all(isinstance(v, numbers.Real | np.bool_) for v in present):
        return values
    floats = np.full(len(values), np.nan)
    floats[~missing] = present
    if kind in ("floating", "empty") or np.isinf(floats).any():
        return floats
    if all(value == int(value) for value in present):
        return _whole_numbers(values, np.int64)
    return values if len(set(present)) > len(set(floats[~missing])) else floats


def finished(values: Any, name: str) -> Values:
    """A widened column as the model takes it."""
    if np.ndim(values) == 2:
        return np.asarray(values, dtype=np.float64)
    if values.dtype.kind not in "bif":
        return Labels.of(values, name)
    if isinstance(values, np.ndarray):
        return values
    if values.isna().any():
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    return values.to_numpy(dtype=_WIDEST[values.dtype.kind])


def nan_rows(values: Any) -> Mask:
    """The rows that hold NaN, or one of pandas' other marks of a gap."""
    # The minimum is NaN if any value is, and finding it allocates nothing.
    if (
        isinstance(values, np.ndarray)
        and _is_numpy(values, "bif")
        and not np.isnan(values.min(initial=0))
    ):
        return NO_ROWS
    is_nan: Any = np.asarray(pd.isna(values))
    return is_nan if is_nan.ndim == 1 else is_nan.reshape(len(is_nan), -1).any(axis=1)


def missing_rows(values: Any, name: str) -> Mask:
    """The rows of a widened column that hold NaN or a blank label."""
    if np.ndim(values) == 2 or values.dtype.kind in "bifmM":
        return nan_rows(values)
    return Labels.of(values, name).codes < 0


def as_numbers(values: Values, name: str) -> Array:
    """A finished column in float64, for a role that needs numbers."""
    if not isinstance(values, Labels):
        return np.asarray(values, dtype=np.float64)
    levels = widened(values.levels, name)
    if levels.dtype.kind in "bif":
        return np.append(finished(levels, name), np.nan)[values.codes]
    check_meant(values, name)
    hint = " If these are value labels, read the file with convert_categoricals=False."
    raise DataError(
        f"Column {name!r} holds text, such as {next(iter(values.levels), '')!r}, where numbers are "
        f"needed. Convert it to numbers, or use it as a category.{hint if values.ordered else ''}"
    )


def as_mask(values: Values, what: str) -> Mask:
    """A finished column of booleans, or of zeros and ones."""
    if not isinstance(values, Labels) and np.isin(values, (0, 1)).all():
        return np.array(values, dtype=bool)
    raise DataError(f"{what} must hold True and False, or 1 and 0. Build it with a comparison.")


def float_type(dtype: Any) -> type[np.floating[Any]]:
    """The type of float that a column was stored in; float64 if it is not one of floats."""
    plain = getattr(dtype, "numpy_dtype", dtype)
    return plain.type if isinstance(plain, np.dtype) and plain.kind == "f" else np.float64


def check_ids(values: Values, stored_as: type[np.floating[Any]], name: str) -> None:
    """Refuse floats so large that neighbouring whole numbers were stored as one."""
    limit = 2.0 ** (np.finfo(stored_as).nmant + 1)
    are_floats = not isinstance(values, Labels) and values.dtype.kind == "f"
    if are_floats and np.abs(values).max(initial=0) > limit:
        raise DataError(
            f"{name} holds ids above {limit:,.0f} as {stored_as.__name__}, in which different "
            "ids may have become one. Read them as text, or as integers with dtype='Int64'."
        )


@dataclass(frozen=True)
class FittedType:
    """The type that a widened column had in the fit, to which new values are cast.

    Attributes
    ----------
    spellings : dict
        For a label that the fit saw only with blanks around it, or in bytes, that form.
    """

    dtype: Any
    spellings: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Any) -> FittedType:
        if values.dtype.kind in "bifmM":
            return cls(values.dtype)
        seen = values.categories if isinstance(values, pd.Categorical) else pd.unique(values)
        levels = pd.Index(seen, tupleize_cols=False).dropna()
        tidy = tidied(levels)
        only_untidy = tidy.notna() & ~tidy.isin(levels)
        return cls(values.dtype, dict(zip(tidy[only_untidy], levels[only_untidy], strict=True)))

    def cast(self, values: Any, name: str) -> Any:
        """Widened values in this type, or as they are where it cannot hold them."""
        if self.dtype.kind in "bif":
            return self._numbers(values, name)
        if isinstance(self.dtype, pd.CategoricalDtype):
            return self._categories(values, name)
        if self.dtype.kind == "M" and values.dtype.kind == "O":
            try:
                values = pd.to_datetime(np.asarray(values), format="ISO8601").array
            except (ValueError, TypeError):
                raise DataError(f"Column {name!r} held dates in the fit. Pass dates.") from None
        if self.dtype.kind == "M" and getattr(values, "tz", None):
            return values.tz_convert(getattr(self.dtype, "tz", values.tz))
        if self.spellings or isinstance(values, pd.Categorical):
            return np.array([self.spellings.get(value, value) for value in values], dtype=object)
        return values

    def _numbers(self, values: Any, name: str) -> Any:
        if isinstance(values, pd.Categorical):
            values = widened(np.asarray(values.astype(object)), name)
        if values.dtype.kind == self.dtype.kind or values.dtype.kind not in "bif":
            return values
        floats = as_numbers(finished(values, name), name)
        if self.dtype.kind == "f":
            return floats
        present = floats[~np.isnan(floats)]
        fits = np.isin(present, (0, 1)) if self.dtype.kind == "b" else present == present.round()
        if fits.all() and np.abs(present).max(initial=0) <= 2**53:
            return _whole_numbers(floats, _WIDEST[self.dtype.kind])
        return values

    def _categories(self, values: Any, name: str) -> Any:
        if values.dtype == self.dtype and values.categories.equals(self.dtype.categories):
            return values
        labels, known = Labels.of(values, name), self.dtype.categories
        places = positions(known, pd.Index([self.spellings.get(v, v) for v in labels.levels]))
        unseen = labels.levels[(places < 0) & (labels.counts() > 0)]
        if not len(unseen):
            return pd.Categorical.from_codes(np.append(places, -1)[labels.codes], dtype=self.dtype)
        if known.dtype.kind in "iuf":
            return values
        raise no_level(name, unseen.tolist()[0], known)


def positions(levels: pd.Index, values: pd.Index) -> Any:
    """Like ``get_indexer``, but True is 1, and 7 is "7"."""
    if (levels.dtype == bool) != (values.dtype == bool):
        levels, values = (i.astype(np.int64) if i.dtype == bool else i for i in (levels, values))
    places = levels.get_indexer(values)
    if (places < 0).any() and "O" in (levels.dtype.kind, values.dtype.kind):
        by_text = {text_of(level): place for place, level in enumerate(levels.tolist())}
        places[places < 0] = [
            by_text.get(text_of(value), -1) for value in values[places < 0].tolist()
        ]
    return places


def no_level(code: str, value: Any, levels: pd.Index) -> DataError:
    return DataError(
        f"{code} has no level {value!r} in the fit, so the model says nothing there. Its levels "
        f"are {listing(levels.tolist())}."
    )
