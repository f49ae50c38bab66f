"""Numbers, periods or dates as whole-number positions in time, for HAC and for lags."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Indices
from ..errors import CovarianceWarning, DataError, warn
from .columns import finished, widened

_DATES = ("datetime64", "datetime", "date")
# The first or last working day of a month wanders by this many days.
_WEEKEND_AND_HOLIDAY = 3
# Dates that are written as one number: the digits that follow the year.
_CODES = {"quarter": "[1-4]", "month": "(0[1-9]|1[0-2])", "day": "(0[1-9]|1[0-2])[0-3][0-9]"}
_PERIODS_IN_A_YEAR = (1, 2, 3, 4, 5, 6, 10, 12, 24, 26, 52, 365)
# Two fractional years that were rounded to two decimals are off by this many years between them,
# which must be no more than this share of a period.
_ROUNDED_YEARS, _ROUNDED_PERIODS = 0.011, 0.15
# If fewer of the gaps than this are one period long, that period comes from a few stray dates.
_LEAST_SHARE = 0.1


def holds_times(index: pd.Index) -> bool:
    return index.inferred_type in (*_DATES, "period")


def periods_of(column: Any) -> Indices:
    """Each row's period, from 0, or −1 if it has none. The frequency is the whole column's."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(np.asarray(column))
    codes, times = pd.factorize(widened(column, "time"))
    if not len(times):
        return codes
    periods = _counted(pd.Index(times))
    return np.append(periods - periods.min(), -1)[codes]


def positions_in_time(column: pd.Series, rows: slice | Indices) -> Indices:
    """The periods of `rows`, which must all have one, from 0."""
    periods = periods_of(column)[rows]
    if missing := np.count_nonzero(periods < 0):
        raise DataError(
            f"time is missing on {missing:,} rows of the sample. Fill it in, or leave those rows "
            "out with subset=."
        )
    return periods - periods.min()


def _counted(times: pd.Index) -> Indices:
    if times.inferred_type == "period":
        periods = pd.PeriodIndex(times)
        return periods.asi8 // periods.freq.n
    if times.inferred_type in _DATES:
        return _counted_dates(pd.DatetimeIndex(times))
    if times.dtype.kind in "if" and np.isfinite(values := _numbers(times)).all():
        if np.any(values != np.round(values)):
            return _counted_fractions(values)
        _check_not_coded(whole := values.astype(np.int64), values.max())
        return whole
    raise DataError(
        f"time must hold numbers, dates or periods, not values such as {times.tolist()[-1]!r}. "
        "Convert text with pandas.to_datetime and its format=, or number the periods."
    )


def _numbers(times: pd.Index) -> Any:
    return finished(widened(times, "time"), "time")


def _check_not_coded(times: Indices, example: float) -> None:
    """From 200012 to 200101 is one month, which would count as 89 periods."""
    for unit, digits in _CODES.items():
        pattern = re.compile(f"(1[89]|2[01])[0-9][0-9]{digits}")
        runs = times // (10 if unit == "quarter" else 100)
        if np.ptp(runs) and all(pattern.fullmatch(str(time)) for time in times):
            raise DataError(
                f"time looks like a year and {unit} in one number, such as {example:.10g}, and "
                "would have false gaps. Number the periods, as 12 * year + month does."
            )


def _share_of_neighbours(periods: Indices) -> float:
    """The share of the gaps that are one period long; 0 if two times fall in one period."""
    gaps = np.diff(np.sort(periods))
    return float(np.mean(gaps == 1)) if gaps.all() else 0.0


def _counted_fractions(years: Any) -> Indices:
    """Years such as 1960.25, in the longest period that keeps them apart."""
    if len(years) == 1:
        return np.zeros(1, dtype=np.int64)
    for scale in (10, 100):  # 1960.4 may be a fourth quarter, and 1960.12 a December.
        if np.abs(years * scale - (digits := np.round(years * scale))).max() < 0.01:
            _check_not_coded(digits.astype(np.int64), years.max())
    for count in _PERIODS_IN_A_YEAR:
        exact = (years - years.min()) * count
        periods = np.round(exact).astype(np.int64)
        on_grid = np.abs(exact - periods).max() <= min(_ROUNDED_YEARS * count, _ROUNDED_PERIODS)
        if on_grid and _share_of_neighbours(periods) >= _LEAST_SHARE:
            return periods
    raise DataError(
        f"time holds fractions, such as {years[np.argmax(years % 1)]:.10g}, that are not the "
        "quarters, months or weeks of a year. Number the periods with whole numbers."
    )


def are_fractional_years(values: Any) -> bool:
    """Whether some distinct numbers are dates such as 1960.25."""
    with suppress(DataError):
        return 1000 < values.min() <= values.max() < 3000 and len(_counted_fractions(values)) > 0
    return False


def _counted_dates(dates: pd.DatetimeIndex) -> Indices:
    clock = dates.tz_localize(None)
    if np.all(clock.floor("s") == pd.Timestamp(0)):
        raise DataError(
            "time lies within the first second of 1970, where pandas.to_datetime puts plain "
            "numbers. Give the numbers themselves as time."
        )
    if len(dates) == 1:
        return np.zeros(1, dtype=np.int64)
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
    step = np.gcd.reduce(counts - counts.min())
    if _share_of_neighbours(periods := (counts - counts.min()) // step) >= _LEAST_SHARE:
        return periods
    if counts is months and step % 12 == 0:
        return months // 12
    # One date in most years, quarters, months or weeks, on whatever day. Day 0 was a Thursday.
    for periods in (months // 12, months // 3, months, (days.astype(np.int64) + 3) // 7):
        if _share_of_neighbours(periods) > 0.5:
            return periods
    raise DataError(
        "The dates have no regular frequency, so a lag in time has no clear length. Give time as "
        "periods, such as .dt.to_period('M'), or number the dates to take them as consecutive."
    )


def check_in_order(index: pd.Index) -> None:
    """Rows are about to count as consecutive. Refuse if their index says that they are not."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    dated = [place for place, level in enumerate(levels) if holds_times(level)]
    # Whole numbers with no name are the row numbers of a frame that has since been sorted.
    numbered = [
        place
        for place, level in enumerate(levels)
        if level.dtype.kind == "f" or (level.dtype.kind in "iu" and level.name is not None)
    ]
    for place in dated or numbered[-1:]:
        level, times = levels[place], pd.factorize(levels[place], sort=True)[0]
        series = pd.factorize(index.droplevel(place))[0] if index.nlevels > 1 else 0 * times
        name = "the index" if level.name is None else f"the index {level.name!r}"
        if all(np.any(np.diff(np.lexsort((way, series))) < 0) for way in (times, -times)):
            raise DataError(
                f"The rows are not one series after another in the order of {name}. If it holds "
                "the dates, give it as time in cov_kwds. If the rows are in the order of time as "
                "they stand, use reset_index() on the data."
            )
        is_one_series = index.nlevels == 1 and index.is_unique and len(index) > 1
        if is_one_series and (gaps := np.diff(np.sort(level))).max() > 1.5 * gaps.min():
            warn(
                f"The rows count as consecutive, though {name} has gaps. If it holds the dates, "
                "give it as time in cov_kwds.",
                CovarianceWarning,
            )
