"""A column of categories, and the signs that it was not meant as one."""

from __future__ import annotations

import numbers
import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.stata import StataMissingValue

from ..blocks import Indices
from ..errors import DataError

# Digits with the separators, signs and units that spreadsheets leave in numbers and dates.
_NUMBER_LIKE = re.compile(
    r"\(?[-+−]?[$€£¥]?\s*[-+−]?[.,]?\d[\d\s.,'’]*([eE][-+]?\d+)?\s*[%$€£¥)-]?"
    r"|[-+−]?\d[\d,]*[.,]\d+ ?\D{1,5}"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_LIKE = re.compile(
    rf"\d{{1,4}}[-/. ](\d\d?|{_MONTH})[-/. ]\d{{1,4}}([ T].*)?|{_MONTH}\.? \d\d?,? \d{{4}}", re.I
)
# An ordered scale of more numbers than this is more likely a number whose labels are unused.
_LONGEST_SCALE = 20


@dataclass(frozen=True)
class Labels:
    """A column of categories, coded as pandas codes them: −1 where it is missing.

    Attributes
    ----------
    declared, ordered : bool
        Whether the user made it a Categorical, whose order then counts; and an ordered one.
    """

    codes: Indices
    levels: pd.Index
    declared: bool = False
    ordered: bool = False

    @classmethod
    def of(cls, values: Any, name: str) -> Labels:
        """Blanks around a label are a file's and not the user's, and a blank label is missing."""
        declared = isinstance(values, pd.Categorical)
        try:
            codes, distinct = (
                (values.codes, values.categories) if declared else pd.factorize(values)
            )
        except (TypeError, NotImplementedError):
            raise DataError(f"{name!r} holds lists or the like. Give one value a row.") from None
        is_arrow = isinstance(distinct.dtype, pd.ArrowDtype)  # Its dates would match no others.
        levels = pd.Index(distinct.tolist() if is_arrow else distinct, tupleize_cols=False)
        if not (tidy := tidied(levels)).equals(levels):
            merged, levels = pd.factorize(tidy)
            codes = np.append(merged, -1)[codes]
        return cls(
            codes.astype(np.int64, copy=False), levels, declared, declared and values.ordered
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Labels:
        return replace(self, codes=self.codes[rows])

    def counts(self) -> Indices:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def present(self) -> pd.Index:
        return self.levels[self.counts() > 0]


def text_of(label: Any) -> str:
    """A label as text, the same for 7, 7.0 and "7"."""
    if isinstance(label, bytes) and b"\0" not in label:  # A binary id is no text.
        return label.decode(errors="backslashreplace")
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def tidied(levels: pd.Index) -> pd.Index:
    """Each label as text without its blanks, if it is text; NaN if it stands for a gap."""
    if levels.inferred_type == "string":
        trimmed = levels.str.strip()
        return trimmed.where(trimmed != "")
    if not levels.inferred_type.startswith(("bytes", "mixed", "unknown")):
        return levels
    # A file read in pieces holds one id now as a number and now as text.
    first: dict[str, Any] = {"": np.nan}
    labels = []
    for label in levels:
        text = "" if isinstance(label, StataMissingValue) else text_of(label).strip()
        labels.append(first.setdefault(text, text if isinstance(label, str | bytes) else label))
    return pd.Index(labels, dtype=object, tupleize_cols=False)


def check_meant(labels: Labels, name: str) -> None:
    """Refuse labels that may not be meant as categories."""
    if doubt := _doubt_of_categorical(labels) if labels.declared else _doubt(labels):
        raise DataError(
            f"Column {name!r} {doubt}. To take its values as categories, write C({name})."
        )


def _doubt_of_categorical(labels: Labels) -> str:
    """pandas reads a number that has value labels in Stata or SPSS as a Categorical."""
    texts = [label for label in labels.levels if isinstance(label, str)]
    count = sum(isinstance(label, numbers.Real) for label in labels.present())
    if not ((texts and count) or (labels.ordered and count > _LONGEST_SCALE)):
        return ""
    beside = f" beside labels such as {texts[0]!r}" if texts else ""
    return (
        f"is a Categorical of numbers{beside}, as a number with value labels is in a file from "
        "Stata or SPSS. Read the file with convert_categoricals=False"
    )


def _doubt(labels: Labels) -> str:
    """Say so if the labels look like numbers or dates, or like two spellings of one label."""
    present = labels.present()[:1000]
    first, kind = list(present), present.inferred_type
    if not first:
        return ""
    if kind in ("integer", "decimal"):
        return "holds numbers too long for 64 bits. Convert them to floats"
    if kind.startswith(("date", "time", "period")):
        return f"holds dates or times, such as {str(first[0])!r}. Turn them into numbers"
    numeric = np.array([not isinstance(v, str) or bool(_NUMBER_LIKE.fullmatch(v)) for v in first])
    rows = (counts := labels.counts())[counts > 0][: len(first)]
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
