"""Plots of what identifies an estimate: the exclusion restriction, and a design's sectors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import OptionError, check_alpha, check_count, listing
from ..inputs import text_of
from ..labelled.exclusion import ExclusionResults, checked_bounds
from . import intervals
from .axes import GREY, MAIN, SECOND, axes_or_new, label_axes, label_ticks
from .cells import number
from .wording import level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 21


def plot_exclusion_sensitivity(
    results: ExclusionResults,
    target: str | None = None,
    *,
    bounds: Any = None,
    instrument: str | None = None,
    alpha: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """The estimate and its interval against one instrument's direct effect on the outcome.

    `bounds` are the ends of the axis. By default it runs past the effect that would explain the
    whole estimate. `instrument` is needed if there are several.
    """
    check_alpha(alpha)
    columns = results._run.equations.operator.z_basis.kept
    if instrument is None and results._is_classical and len(columns) > 1:
        names = listing(results._problem.column_names(columns))
        raise OptionError(f"The instruments are {names}. Name one as instrument=.")
    (name,) = results._by_instrument({instrument: None} if instrument else None, "instrument")
    exclusion = results._exclusion([name], [place := results._place_of(target)])
    own = results._estimates[exclusion.targets]
    if bounds is None:
        size = max(abs(own.values[0]), 2 * min(own.errors[0], abs(own.values[0]) * 1e6))
        reach = size / abs(exclusion.loadings[0, 0]) * exclusion.direction(0)[0]
        bounds = sorted([-reach / 2, 1.25 * reach])
    effects, ax = np.linspace(*checked_bounds(bounds), _POINTS), axes_or_new(ax)
    fits = exclusion.at(effects[:, None])
    table = np.array(
        [np.ravel([fit.estimates.values, *fit.intervals.bounds(alpha)]) for fit in fits]
    )
    limits = intervals.whole_range(table)
    label = f"{level(results.inference, alpha)} interval" + ", unbounded" * bool(
        np.isinf(table).any()
    )
    ax.plot(effects, table[:, 0], color=MAIN, label="estimate")
    ax.fill_between(
        effects, *np.clip(table[:, 1:].T, *limits), color=MAIN, alpha=0.2, linewidth=0, label=label
    )
    ax.axhline(0, color=GREY, linewidth=0.5)
    if (breakdown := exclusion.breakdown(0, alpha)) and effects[0] <= breakdown <= effects[-1]:
        ax.axvline(breakdown, color=SECOND, linestyle="--", label=f"breakdown, {breakdown:.3g}")
    ax.set(xlim=effects[[0, -1]], ylim=limits)
    outcome = results._problem.outcome_name
    return label_axes(ax, f"direct effect of {name} on {outcome}", results._problem.names[place])


def plot_rotemberg_weights(results: Any, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """The `top` sectors by the size of their `rotemberg_weights`, each with its own estimate."""
    check_count("top", top, 1)
    table, ax = results.rotemberg_weights(), axes_or_new(ax)
    shown = table.iloc[np.sort(np.argsort(-table["weight"].abs().to_numpy())[:top])]
    bars = ax.barh(
        range(len(shown)), shown["weight"], color=np.where(shown["weight"] > 0, MAIN, SECOND)
    )
    ax.bar_label(
        bars, [f"estimate {own:.3g}" for own in shown["estimate"]], padding=3, fontsize="small"
    )
    label_ticks(ax.yaxis, list(map(text_of, shown.index)))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.margins(x=0.3)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    total = number((table["weight"] * table["estimate"]).sum())
    title = f"The largest {len(shown)} of {len(table):,} weights; the whole estimate is {total}"
    return label_axes(ax, "Rotemberg weight", "", title)
