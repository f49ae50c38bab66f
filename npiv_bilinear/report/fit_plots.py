"""Estimates from several fits, or several targets of one, in a list or along a path."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..blocks import Array
from ..errors import OptionError, listing
from ..formula import spelt_as
from . import intervals
from .axes import GREY, MAIN, axes_or_new, label_axes
from .columns import FitColumn, listed, named_columns
from .wording import level

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_fits(
    results: Any,
    target: str | Sequence[str] | None = None,
    *,
    names: Sequence[str] | None = None,
    at: Sequence[float] | None = None,
    reference: float | None = None,
    xlabel: str | None = None,
    alpha: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """One target across several fits, or several targets of one fit, each with its own interval.

    Parameters
    ----------
    results : results, or a list or dict of them
        As for `summary_table`. The keys of a dict, or `names`, label the lines.
    target : str or list of str, optional
        For one fit, the targets to show. For several, give a list if they call it by different
        names; each shows the first that it has. By default each shows its first headline target.
    at : list of float, optional
        Draw a path, with each estimate at this horizon or event time. By default these are the keys
        of a dict, if all are numbers. The intervals are pointwise.
    reference : float, optional
        The period of an event study that was left out, which is drawn at zero.
    xlabel : str, optional
        The name of a path's axis.
    """
    if at is None and isinstance(results, Mapping) and all(map(_is_number, results)):
        at = list(results)
    is_one = hasattr(results, "params")
    heads, columns = named_columns(results, None if is_one else names, alpha)
    if is_one:
        wanted = columns[0].headline if target is None else listed(target)
        chosen = [_first_of([name], columns[0], "given") for name in wanted or [""]]
        labels, columns = listed(chosen if names is None else names), columns * len(chosen)
        if len(labels) != len(chosen):
            raise OptionError(
                f"There are {len(chosen)} targets and {len(labels)} names. Give one for each."
            )
    else:
        labels = heads or [f"({i}) {column.method}" for i, column in enumerate(columns, 1)]
        default = [column.headline[0] for column in columns if column.headline]
        chosen = [
            _first_of(listed(target or column.headline[:1] or default), column, label)
            for column, label in zip(columns, labels, strict=True)
        ]
    estimates = [column.estimates[name] for column, name in zip(columns, chosen, strict=True)]
    kinds = [column.results.inference if column.is_ours else "default" for column in columns]
    common = kinds[0] if len(set(kinds)) == 1 else "default"
    table = np.array([[own.value, own.lower, own.upper] for own in estimates])
    distinct = list(dict.fromkeys(chosen))
    shown = distinct[0] if len(distinct) == 1 else "estimate"
    shown += f", with {level(common, alpha)} intervals"
    if at is not None:
        places = _places(at, len(table), reference)
        _draw_path(ax := axes_or_new(ax), places, table, reference)
        for place, own in zip(places, estimates, strict=True):
            if own.partial:
                ax.annotate(
                    "partial",
                    (place, own.value),
                    (6, -10),
                    textcoords="offset points",
                    fontsize="small",
                )
        return label_axes(ax, xlabel or ("event time" if is_one else "horizon"), shown)
    if reference is not None or xlabel is not None:
        raise OptionError("reference and xlabel belong to a path. Give its periods as at=.")
    labels = [
        label
        + f": {name}" * (len(distinct) > 1 and not is_one)
        + " (partial)" * own.partial
        + f" ({level(kind, alpha)})" * (kind != common)
        for label, name, own, kind in zip(labels, chosen, estimates, kinds, strict=True)
    ]
    intervals.forest(
        ax := axes_or_new(ax), labels, table, [MAIN] * len(table), intervals.whole_range(table)
    )
    return label_axes(ax, shown, "")


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and bool(np.isfinite(float(value)))
    )


def _places(at: Any, count: int, reference: float | None) -> Array:
    places = list(at) if np.ndim(at) == 1 else []
    every = places + [reference] * (reference is not None)
    if len(places) != count or not all(map(_is_number, every)) or len(set(every)) < len(every):
        raise OptionError(
            f"at needs a different number for each of the {count} estimates, and any reference "
            "must be another."
        )
    return np.array(places, dtype=float)


def _draw_path(ax: Axes, places: Array, table: Array, reference: float | None) -> None:
    from matplotlib.ticker import MaxNLocator

    x, y = places, table[:, 0]
    if reference is not None:
        x, y = np.append(x, reference), np.append(y, 0)
        ax.plot([reference], [0], "o", color=MAIN, markerfacecolor="white", zorder=3)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.plot(np.sort(x), y[np.argsort(x)], color=MAIN, alpha=0.35)
    limits = intervals.whole_range(np.append(table, 0))
    intervals.draw(
        ax, places, table, [MAIN] * len(table), limits, upright=True, says_unbounded=False
    )
    if np.isinf(table).any():
        ax.plot([], [], "^", color=MAIN, label="unbounded")
    ax.xaxis.set_major_locator(MaxNLocator(integer=bool(np.all(x == np.round(x)))))


def _first_of(names: Sequence[str], column: FitColumn, label: str) -> str:
    for name in (spelt_as(name, column.estimates) for name in names):
        if name in column.estimates:
            return name
    raise OptionError(
        f"The fit {label!r} has no target {listing(filter(None, names)) or 'by default'}. It has "
        f"{listing(column.estimates)}; name one in target=."
    )
