"""The figures of a linear IV paper."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import OptionError, check_count, suggestion
from ..formula import spelt_as
from ..inference.binned import partial_regression
from ..inputs import text_of
from ..labelled.overview import OverviewResults as Results
from .axes import GREY, MAIN, SECOND, axes_or_new, label_axes
from .cells import interval, number
from .wording import level

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _plot_binned(regression: Results, instrument: str | None, bins: int, ax: Axes | None) -> Axes:
    check_count("bins", bins, 2)
    regression._need_rows()
    known, description = regression.headline, regression._description
    instrument = spelt_as(instrument, known)
    if instrument is not None and instrument not in known:
        raise OptionError(f"There is no instrument {instrument!r}. {suggestion(instrument, known)}")
    name = instrument or known[0]
    if instrument is None and (term := description.instruments[0]).has_sieve:
        raise OptionError(
            f"The instrument {term.name} has no one slope to draw. Plot the linear model, or name "
            "a column with instrument=."
        )
    x, y, shares = partial_regression(regression._run, regression._place_of(name), bins)
    slope, error, ax = regression.params[name], regression.bse[name], axes_or_new(ax)
    ax.scatter(x, y, 30 * np.sqrt(shares * len(shares)), color=MAIN, zorder=3)
    ends = x[[0, -1]]
    ax.plot(ends, slope * ends, color=SECOND, label=f"slope {number(slope)} ({number(error)})")
    controlled = regression._run.problem.absorbed or len(description.controls) > 1
    others = [*(["controls"] if controlled else []), *(["other instruments"] if known[1:] else [])]
    centred = ", centred" if description.controls else ""
    net = f", net of {' and '.join(others)}" if others else centred
    outcome = regression._run.problem.outcome_name
    return label_axes(ax, name + net, outcome + (", net of the same" if others else centred))


def plot_first_stage(
    results: Results,
    name: str | None = None,
    instrument: str | None = None,
    *,
    bins: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """An endogenous column against an instrument, in bins, with the slope of `first_stage`.

    Both are net of the controls, the absorbed effects and any other instruments. The bins hold
    about equal weight, and never split a tie. `instrument` is by default the first.
    """
    return _plot_binned(results.first_stage(name), instrument, bins, ax)


def plot_reduced_form(
    results: Results, instrument: str | None = None, *, bins: int = 20, ax: Axes | None = None
) -> Axes:
    """The outcome against an instrument, as in `plot_first_stage`."""
    return _plot_binned(results.reduced_form(), instrument, bins, ax)


def plot_leave_one_out(
    results: Any,
    target: str | None = None,
    *,
    by: Any = None,
    extremes: int = 2,
    alpha: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """The estimates of `leave_one_out`, sorted, against the whole sample's and its interval.

    That many `extremes` are named at each end. The interval is cut to the axis where it would
    hide the differences between them.
    """
    check_count("extremes", extremes, 0)
    target = results.params.index[results._place_of(target)]
    every, own = results.leave_one_out(by, target)[target], results.to_frame(alpha).loc[target]
    defined, ax = every.dropna().sort_values(), axes_or_new(ax)
    values, order = defined.to_numpy(), np.arange(1, len(defined) + 1)
    unit = ":".join(str(name) for name in every.index.names if name is not None)
    unit = unit or ("row" if len(every) == results.nobs else "group")
    size = 5 if len(defined) <= 100 else 2
    ax.plot(order, values, "o", color=MAIN, markersize=size, rasterized=len(defined) > 5000)
    ax.axhline(own["estimate"], color=SECOND, label="whole sample")
    low, high = values.min(initial=own["estimate"]), values.max(initial=own["estimate"])
    room = high - low or abs(high) or 1
    lower, upper = max(own["lower"], low - 2 * room), min(own["upper"], high + 2 * room)
    label = (
        f"its {level(results.inference, alpha)} interval, {interval(own['lower'], own['upper'])}"
    )
    if lower == own["lower"] or upper == own["upper"]:
        low, high = min(low, lower), max(high, upper)
    limits = low - 0.15 * (high - low or room), high + 0.15 * (high - low or room)
    ends = np.clip([own["lower"], own["upper"]], *limits)
    ax.axhspan(*ends, color=SECOND, alpha=0.1, linewidth=0, label=label)
    ax.set_ylim(*limits)
    ax.set_xticks([])
    _name_extremes(ax, list(defined.index), values, extremes)
    missing = f", {len(every) - len(defined):,} with no estimate" if every.hasnans else ""
    return label_axes(ax, f"{unit} left out ({len(every):,}{missing}), sorted", target)


def _name_extremes(ax: Axes, names: Sequence[Any], values: np.ndarray, count: int) -> None:
    """The names stand in a stack beside each end, so that close points do not overprint."""
    count, (low, high) = min(count, len(values) // 2), ax.get_ylim()
    gap = 0.05 * (high - low)
    for side, places in ((-1, range(count)[::-1]), (1, range(len(values) - count, len(values)))):
        height = values[places[0]] if places else 0
        for place in places:
            height = side * max(side * values[place], side * height + gap)
            name = names[place]
            ax.annotate(
                ", ".join(map(text_of, name)) if isinstance(name, tuple) else text_of(name),
                (place + 1, values[place]),
                (-20 * side, height),
                textcoords=("offset points", "data"),
                ha="right" if side > 0 else "left",
                va="center",
                fontsize="small",
                parse_math=False,
                arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkB": 3},
            )
