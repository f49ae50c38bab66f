"""Integers, periods or dates as whole-number positions in time."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Indices
from ..errors import DataError
from .columns import finished, widened

_DATES = ("datetime64", "datetime", "date")
# The first or last working day of a month wanders by this many days.
_WEEKEND_AND_HOLIDAY = 3
# Dates that are written as one number: the digits that follow the year.
_CODES = {"quarter": "[1-4]", "month": "(0[1-9]|1[0-2])", "day": "(0[1-9]|1[0-2])[0-3][0-9]"}


def holds_times(index: pd.Index) -> bool:
    return index.inferred_type in (*_DATES, "period")


def positions_in_time(column: pd.Series, rows: slice | Indices) -> Indices:
    """The positions of `rows`, from 0. The frequency of dates is that of the whole column."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column))
    codes, found = pd.factorize(widened(column, "time"))
    if missing := np.count_nonzero(codes[rows] < 0):
        raise DataError(
            f"time is missing on {missing:,} rows of the sample. Fill it in, or leave those rows "
            "out with subset=."
        )
    steps = _counted(pd.Index(found))[codes[rows]]
    return steps - steps.min()


def _counted(times: pd.Index) -> Indices:
    if times.inferred_type == "period":
        periods = pd.PeriodIndex(times)
        return periods.asi8 // periods.freq.n
    if times.inferred_type in _DATES:
        return _counted_dates(pd.DatetimeIndex(times))
    if times.dtype.kind in "if":
        values = finished(widened(times, "time"), "time")
        if np.all(np.isfinite(values) & (values == np.round(values))):
            _check_not_coded(whole := values.astype(np.int64))
            return whole
    raise DataError(
        f"time must hold whole numbers, dates or periods, not values such as "
        f"{times.tolist()[-1]!r}. Number the periods, or convert it with pandas.to_datetime."
    )


def _check_not_coded(times: Indices) -> None:
    """From 200012 to 200101 is one month, which would count as 89 periods."""
    for unit, digits in _CODES.items():
        pattern = re.compile(f"(1[89]|2[01])[0-9][0-9]{digits}")
        runs = times // (10 if unit == "quarter" else 100)
        if np.ptp(runs) and all(pattern.fullmatch(str(time)) for time in times):
            raise DataError(
                f"time looks like a year and {unit} in one number, such as {times.max()}, and "
                "would have false gaps. Convert it to dates or periods, or number the periods "
                "from 0."
            )


def check_series_in_order(index: pd.Index) -> None:
    """With dates in one level of an index, rows are consecutive only series by series."""
    if not isinstance(index, pd.MultiIndex):
        return
    for level, values in enumerate(index.levels):
        if holds_times(values):
            dates = pd.factorize(index.get_level_values(level), sort=True)[0]
            series = pd.factorize(index.droplevel(level))[0]
            if np.any(np.diff(np.lexsort((dates, series))) < 0):
                raise DataError(
                    "The index has dates, and the rows are not one series after another in their "
                    "order. Give the dates as time in cov_kwds, or sort the rows."
                )


def _counted_dates(dates: pd.DatetimeIndex) -> Indices:
    if len(dates) == 1:
        return np.zeros(1, dtype=np.int64)
    clock = dates.tz_localize(None)
    days: Any = clock.to_numpy().astype("datetime64[D]")
    months = days.astype("datetime64[M]").astype(np.int64)
    wander = min(np.ptp(clock.day), np.ptp(clock.days_in_month - clock.day))
    if len(np.unique(days)) < len(dates):
        counts = dates.asi8
    elif len(np.unique(months)) == len(dates) and wander <= _WEEKEND_AND_HOLIDAY:
        counts = months
    elif np.is_busday(days).all():
        counts = np.busday_count(days.min(), days)
    else:
        counts = days.astype(np.int64)
    gaps, how_often = np.unique(np.diff(np.sort(counts)), return_counts=True)
    step = gaps[0]
    is_usual = how_often[0] == how_often.max() and 3 * how_often[0] >= how_often.sum()
    if np.any(gaps % step) or not is_usual:
        raise DataError(
            "The dates have no regular frequency, so a lag in time has no clear length. Give time "
            "as periods, with .dt.to_period(), or as whole numbers."
        )
    return (counts - counts.min()) // step
