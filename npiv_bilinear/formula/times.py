"""Integers, periods or dates as whole-number positions in time."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Indices
from ..errors import DataError
from .columns import finished, widened

_DATES = ("datetime64", "datetime", "date")
# The first or last working day of a month wanders by this many days.
_WEEKEND_AND_HOLIDAY = 3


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
            return values.astype(np.int64)
    raise DataError(
        f"time must hold whole numbers, dates or periods, not values such as "
        f"{times.tolist()[-1]!r}. Number the periods, or convert it with pandas.to_datetime."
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
