"""``lag(x, 1, time=year, by=unit)``: the value of x in another period of the same unit."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Indices
from ..errors import DataError, FormulaError
from ..inputs.groupings import crossed
from ..inputs.labels import Labels
from ..inputs.times import holds_times, periods_of

_PARAMETERS = ("x", "periods", "time", "by")
_ONE = ast.parse("1", mode="eval").body


def arguments_of(call: ast.Call) -> dict[str, Any]:
    """The code of each argument, by its name."""
    names = [*_PARAMETERS[: len(call.args)], *(str(keyword.arg) for keyword in call.keywords)]
    codes = [*call.args, *(keyword.value for keyword in call.keywords)]
    if "x" not in names or len(set(names) & set(_PARAMETERS)) < len(codes):
        raise FormulaError(f"Write lag(x, 1, time=year, by=unit), not {ast.unparse(call)}.")
    return {"periods": _ONE} | dict(zip(names, codes, strict=True))


def written_with(call: ast.Call, periods: int) -> str:
    """The code of the call for another number of periods."""
    given = arguments_of(call)
    keywords = [ast.keyword(name, given[name]) for name in ("time", "by") if name in given]
    return ast.unparse(ast.Call(call.func, [given["x"], ast.Constant(periods)], keywords))


def source_rows(index: pd.Index, periods: int, time: Any, *by: Any) -> Indices:
    """For each row, that of its unit `periods` earlier, or −1. With no `time`, the index has it."""
    if time is None and not holds_times(index):
        raise FormulaError("lag needs time=, unless the index holds dates or periods.")
    times = periods_of(index if time is None else time)
    units = [Labels.of(column, "by").codes for column in by] or [np.zeros_like(times)]
    rows = np.flatnonzero(np.min([times, *units], axis=0) >= 0)
    unit, (period, calendar) = crossed([codes[rows] for codes in units]), pd.factorize(times[rows])
    keys = pd.Index(unit * len(calendar) + period)
    if not keys.is_unique:
        raise DataError(
            f"{keys.duplicated().sum():,} rows repeat a period of their unit, such as row "
            f"{index[rows[keys.duplicated()]].tolist()[0]!r}, so their lag is ambiguous. Name the "
            "unit as by=, or drop the duplicates."
        )
    earlier = pd.Index(calendar).get_indexer(calendar - periods)[period]
    places = np.where(earlier < 0, -1, keys.get_indexer(unit * len(calendar) + earlier))
    if np.all(places < 0):
        raise DataError(
            f"No two rows of one unit are {abs(periods)} apart in time. Whole numbers count as "
            "they are, and dates in the frequency of the whole column. Take another lag, or give "
            "time as periods, such as date.dt.year."
        )
    sources = np.full(len(index), -1)
    sources[rows] = np.append(rows, -1)[places]
    return sources
