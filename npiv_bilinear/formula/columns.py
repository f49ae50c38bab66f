"""The one place where a user's values become arrays: float64, int64, bool or labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Indices, Mask
from ..errors import DataError, suggestion

_NUMBERS = {"floating", "mixed-integer-float", "decimal", "empty"}
_WIDEST: dict[str, type] = {"b": np.bool_, "i": np.int64, "f": np.float64}
# Digits with the separators, signs and units that spreadsheets leave in numbers and dates.
_NUMBER_LIKE = re.compile(
    r"\(?[-+−]?[$€£¥]?\s*[-+−]?[.,]?\d[\d\s.,'’]*([eE][-+]?\d+)?\s*[%$€£¥)-]?"
    r"|[-+−]?\d[\d,]*[.,]\d+ ?\D{1,5}"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = re.compile(
    rf"\d{{1,4}}[-/. ](\d\d?|{_MONTH})[-/. ]\d{{1,4}}([ T].*)?|{_MONTH}\.? \d\d?,? \d{{4}}", re.I
)


@dataclass(frozen=True)
class Labels:
    """A column of categories: a code for each row, −1 where it is missing.

    Attributes
    ----------
    declared : bool
        Whether the user made it a Categorical, whose order then counts.
    doubt : str
        Why the column may not be meant as categories, if so.
    """

    codes: Indices
    levels: pd.Index
    declared: bool = False
    ordered: bool = False
    doubt: str = ""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Labels:
        return replace(self, codes=self.codes[rows])

    def present(self) -> pd.Index:
        return self.levels[np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:] > 0]


Values = Any  # an ndarray or Labels
Data = Mapping[str, Values]


def as_frame(data: Any, what: str = "data") -> pd.DataFrame:
    """A pandas frame that the user's later assignments do not reach."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    if hasattr(data, "to_pandas") and isinstance(frame := data.to_pandas(), pd.DataFrame):
        return frame
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        try:
            return pd.DataFrame(data)
        except ValueError as error:
            raise DataError(f"{what} must hold columns of one length: {error}.") from None
    raise TypeError(
        f"{what} must be a pandas or polars frame, an Arrow table or a dict of arrays, not "
        f"{type(data).__name__}. Read a file with pandas first."
    )


class Names:
    """Finds a frame's columns by name. Blanks around a name in the header do not count."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._places: dict[str, list[int]] = {}
        labels = list(frame.columns)
        for place, label in enumerate(labels):
            self._places.setdefault(str(label), []).append(place)
        exact = set(self._places)
        for place, label in enumerate(labels):
            if (name := str(label).strip()) not in exact:
                self._places.setdefault(name, []).append(place)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def missing(self, name: str) -> str:
        """The message for a name that is not a column."""
        names = list(self._places)
        if 0 < len(names) <= 2 and re.search(r"[;\t|,]", names[0]):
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

    def place(self, name: str) -> int:
        if name not in self._places:
            raise DataError(self.missing(name))
        if len(self._places[name]) > 1:
            raise DataError(f"The data has several columns named {name!r}. Rename or drop one.")
        return self._places[name][0]


def normalise(series: pd.Series, name: str) -> tuple[Values, Mask | None]:
    """A private copy of a column, and where it is missing, if anywhere."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy(dtype=np.int64)
        values: Values = Labels(codes, dtype.categories, True, bool(dtype.ordered))
        return values, _any(codes < 0)
    if dtype.kind == "c":
        raise DataError(f"Column {name!r} holds complex numbers. Pass their real parts.")
    kind = dtype.kind if dtype.kind in "biuf" else pd.api.types.infer_dtype(series)
    if isinstance(dtype, np.dtype) and kind in ("b", "i", "f"):
        values = series.to_numpy(dtype=_WIDEST[kind], copy=True)
        return values, _gaps(values) if kind == "f" else None
    if kind in ("b", "boolean") or (kind in ("i", "u", "integer") and _fits_int64(series)):
        missing = series.isna().to_numpy()
        values = np.zeros(len(series), dtype=_WIDEST.get(kind[0], np.int64))
        values[~missing] = series[~missing].to_numpy(dtype=values.dtype)
        return values, _any(missing)
    if kind in ("u", "integer"):
        # Identifiers, surely: as floats, neighbouring ones would merge.
        return _labels(series, name, kind)
    if kind == "f" or kind in _NUMBERS or (dtype.kind == "O" and _all_numbers(series, kind)):
        values = series.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        return values, _gaps(values)
    return _labels(series, name, kind)


def _fits_int64(series: pd.Series) -> bool:
    present = series.dropna()
    return present.empty or max(int(present.max()), -1 - int(present.min())) < 2**63


def _any(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def _gaps(values: np.ndarray) -> Mask | None:
    # The minimum is NaN if any value is, and finding it allocates nothing.
    return np.isnan(values) if np.isnan(values.min(initial=0)) else None


def _all_numbers(series: pd.Series, kind: str) -> bool:
    """Whether an object column of several types holds only numbers and gaps."""
    real = int | float | np.number | np.bool_
    return kind.startswith("mixed") and all(isinstance(value, real) for value in series.dropna())


def _labels(series: pd.Series, name: str, kind: str) -> tuple[Labels, Mask | None]:
    try:
        codes, levels = pd.factorize(series)
    except (TypeError, NotImplementedError):
        raise DataError(f"Column {name!r} holds lists or the like. Give one value a row.") from None
    if kind == "string":
        trimmed = levels.str.strip()
        if (trimmed != levels).any() or (trimmed == "").any():
            # Blanks around a label, or in place of one, are a spreadsheet's and not the user's.
            merged, levels = pd.factorize(trimmed.where(trimmed != ""))
            codes = np.append(merged, -1)[codes]
    return Labels(codes, levels, doubt=_doubt(codes, levels, kind)), _any(codes < 0)


def _doubt(codes: Indices, levels: pd.Index, kind: str) -> str:
    """Say so if the labels look like numbers or dates, or like two spellings of one label."""
    first = list(levels[:1000])
    if not first:
        return ""
    if kind in ("u", "integer"):
        return "holds integers too large for 64 bits. Convert them to floats"
    if kind.startswith(("date", "time", "period")):
        return f"holds dates or times, such as {str(first[0])!r}. Turn them into numbers"
    numeric = np.array([not isinstance(v, str) or bool(_NUMBER_LIKE.fullmatch(v)) for v in first])
    rows = np.bincount(codes + 1, minlength=len(levels) + 1)[1 : len(first) + 1]
    if kind != "interval" and (numeric.mean() >= 0.5 or rows @ numeric >= rows.sum() / 2):
        unread = pd.to_numeric(pd.Series(first, dtype=object), errors="coerce").isna()
        texts = [value for value in first if isinstance(value, str)] or first
        return (
            f"holds text, such as {first[unread.argmax()] if unread.any() else texts[0]!r}, where "
            "numbers seem to be meant. Convert it with pandas.to_numeric, or read the file with "
            "decimal=, thousands= or na_values="
        )
    if np.mean([bool(_DATE_LIKE.fullmatch(str(value))) for value in first]) >= 0.5:
        return f"holds dates, such as {first[0]!r}. Turn them into numbers"
    seen: dict[str, Any] = {}
    for label in first:
        plain = unicodedata.normalize("NFKC", str(label)).casefold().rstrip(".")
        if seen.setdefault(plain, label) != label:
            return (
                f"holds both {seen[plain]!a} and {label!a}, which look like one label. Unify them"
            )
    return ""


def check_meant(labels: Labels, name: str) -> None:
    """Refuse doubtful labels, unless the user has asked for categories."""
    if labels.doubt:
        raise DataError(
            f"Column {name!r} {labels.doubt}. To take its values as categories, write C({name})."
        )


def as_numbers(values: Values, name: str) -> Array:
    """The column in float64, for a role that needs numbers."""
    if not isinstance(values, Labels):
        return np.asarray(values, dtype=np.float64)
    if values.levels.dtype.kind in "biuf":
        return np.append(values.levels.to_numpy(dtype=np.float64), np.nan)[values.codes]
    check_meant(values, name)
    raise DataError(
        f"Column {name!r} holds text, such as {next(iter(values.levels), '')!r}, where numbers are "
        "needed. Convert it to numbers, or use it as a category."
    )


def as_series(values: Values, missing: Mask | None, exact: bool) -> pd.Series:
    """The column as the user's own functions see it. Integers are floats unless `exact`."""
    if isinstance(values, Labels):
        categories = pd.Categorical.from_codes(values.codes, values.levels, values.ordered)
        return pd.Series(categories if values.declared else np.asarray(categories))
    series = pd.Series(
        values, dtype=float if values.dtype.kind == "i" and not exact else None, copy=True
    )
    return series if missing is None or not missing.any() else series.astype(float).mask(missing)


def aligned(value: Any, frame: pd.DataFrame, what: str) -> pd.Series:
    """A column name, a Series or an array, as a Series in the frame's order."""
    if isinstance(value, str):
        return frame.iloc[:, Names(frame).place(value)]
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
        value = value.iloc[:, 0]
    if isinstance(value, pd.Series):
        if value.index.equals(frame.index):
            return value
        if not (value.index.is_unique and frame.index.is_unique):
            raise DataError(
                f"{what} is a Series whose index differs from the data's, and labels repeat, so "
                "the rows cannot be matched. Pass a column name, or an array in the data's order."
            )
        return value.reindex(frame.index)
    shape = np.shape(value)
    if shape not in ((len(frame),), (len(frame), 1)):
        raise DataError(
            f"{what} must be a column name, a Series, or an array as long as the data "
            f"({len(frame):,} rows, those with missing values included). Got shape {shape}."
        )
    return pd.Series(np.asarray(value)[:, 0] if len(shape) == 2 else value)


def as_mask(values: Values, what: str) -> Mask:
    """A column of booleans, or of zeros and ones."""
    if not isinstance(values, Labels) and np.isin(values, (0, 1)).all():
        return np.asarray(values, dtype=bool)
    raise DataError(f"{what} must hold True and False, or 1 and 0. Build it with a comparison.")


def filled(like: Values, value: Any, name: str) -> Values:
    """A column as long as `like` and of its type, with `value` on every row."""
    if isinstance(like, Labels):
        codes = np.zeros(len(like), dtype=np.int64)
        return replace(like, codes=codes, levels=pd.Index([value]), ordered=False)
    if not isinstance(value, int | float | np.number | np.bool_) or not np.isfinite(value):
        raise DataError(f"Column {name!r} holds numbers, and cannot be set to {value!r}.")
    if like.dtype == bool and value not in (0, 1):
        raise DataError(f"Column {name!r} holds True and False, and cannot be set to {value!r}.")
    return np.full(len(like), value, dtype=bool if like.dtype == bool else np.float64)
