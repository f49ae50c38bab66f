"""Plots of the estimates and the diagnostics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import OptionError, check_count, suggestion
from ..inference.binned import Bins, Residual, primary_residual, secondary_residual
from ..inference.comparison import own_row, row_labels
from ..inference.intervals import critical
from ..inputs import Labels
from ..labelled.results import Results
from . import intervals
from .axes import GREY, MAIN, SECOND, axes_or_new, default_variable, label_axes, label_ticks
from .beside import coinciding
from .cells import percent
from .wording import level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INTERVAL = ["estimate", "lower", "upper"]
_SHADE: dict[str, Any] = {"color": MAIN, "alpha": 0.2, "linewidth": 0}
_CHANCE: dict[str, Any] = _SHADE | {"color": GREY}


def _width(results: Results, target: str, alpha: float) -> float:
    """That of the default interval, or of Wald's if that has no end. It sets an axis's scale."""
    default, wald = (
        np.ptp(results.conf_int(alpha, how).loc[target]) for how in ("default", "wald")
    )
    return default if np.isfinite(default) else wald


def plot_compare(
    results: Results, target: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The estimators side by side. Those that coincide share a line.

    This fit's line has the default interval, and the others have Wald's.
    """
    target, own = results.params.index[results._place_of(target)], own_row(results._run)
    table, names = (
        results.compare(alpha).loc[target],
        row_labels(results._run.equations.has_sieve),
    )
    # A plug-in with no error only repeats an estimate.
    table = table[table["se"].notna() | (table.index != "plugin")]
    groups = coinciding(
        {name: row[["estimate", "se"]].to_numpy()[:, None] for name, row in table.iterrows()}
    )
    shown = table.loc[[own if own in group else group[0] for group in groups]]
    labels = ["\n= ".join(names[name] for name in group) for group in groups]
    colours = [MAIN if own in group else GREY for group in groups]
    ax = axes_or_new(ax)
    ends = shown[_INTERVAL].to_numpy()
    intervals.forest(
        ax, labels, ends, colours, intervals.useful_range(ends, _width(results, target, alpha))
    )
    mark = " (partial)" if results.diagnostics.partial[target] else ""
    return label_axes(ax, f"{target}{mark}, with {level(results.inference, alpha)} intervals", "")


def plot_singular_values(results: Results, *, ax: Axes | None = None) -> Axes:
    """The canonical correlations, with the level of noise and the cut.

    The level is a rough guide for all the directions together. The cut comes from the rank test,
    which asks less of each later direction, or from the user; so a kept one can lie below it.
    """
    diagnostics, ax = results.diagnostics, axes_or_new(ax)
    values, rank = diagnostics.singular_values, diagnostics.rank
    order = np.arange(1, len(values) + 1)
    clear = min(rank, int(np.sum(np.asarray(values) >= diagnostics.noise_level)))
    if clear:
        ax.plot(order[:clear], values[:clear], "o", color=MAIN, label="kept")
    if clear < rank:
        label = "kept, though weak: the line does not set the cut"
        ax.plot(order[clear:rank], values[clear:rank], "D", color=MAIN, label=label)
    if rank < len(values):
        ax.plot(order[rank:], values[rank:], "o", color=GREY, fillstyle="none", label="cut")
        ax.axvline(rank + 0.5, color=GREY, linewidth=0.8)
    ax.axhline(
        diagnostics.noise_level, color=SECOND, linestyle="--", label="largest from noise alone"
    )
    ax.set(ylim=(0, None), xlim=(0.5, len(values) + 0.5), xticks=order[:: len(order) // 15 + 1])
    return label_axes(ax, "direction", "canonical correlation")


def plot_path(
    results: Results, target: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The estimate along the regularization path, with Wald's intervals, and this fit's own."""
    target = results.params.index[results._place_of(target)]
    path, ax = results.regularization_path(target, alpha), axes_or_new(ax)
    table, own = (
        path[_INTERVAL].to_numpy(),
        results.to_frame(alpha).loc[[target], _INTERVAL].to_numpy(),
    )
    limits = intervals.useful_range(np.vstack([table, own]), _width(results, target, alpha))
    place, label = path.attrs["own"], f"{percent(alpha)} Wald interval"
    if path.index.name == "rank":
        ax.plot(path.index, path["estimate"], "o", color=MAIN, label=f"estimate, with {label}")
        intervals.draw(ax, path.index, table, [MAIN] * len(table), limits, upright=True)
        ax.set(
            xticks=path.index[:: len(path) // 15 + 1],
            xlim=(path.index[0] - 0.5, path.index[-1] + 0.5),
        )
        place += 0.15
    else:
        ax.plot(path.index, path["estimate"], color=MAIN, label="estimate")
        ax.fill_between(path.index, *np.clip(table[:, 1:].T, *limits), label=label, **_SHADE)
        ax.set_xscale("log")
    intervals.draw(ax, [place], own, [SECOND], limits, upright=True)
    ax.plot(
        [],
        [],
        "o-",
        color=SECOND,
        label=f"this fit, with its {level(results.inference, alpha)} interval",
    )
    return label_axes(ax, "rank kept" if path.index.name == "rank" else "penalty", target)


def _plot_residual(
    results: Results,
    residual: Residual,
    name: str,
    label: str,
    bins: int,
    alpha: float,
    ax: Axes | None,
) -> Axes:
    check_count("bins", bins, 2)
    results._need_rows()
    sample = results._run.problem.sample("A plot of a residual function")
    if name not in sample.data or results._run.problem.formula is None:
        raise OptionError(f"The formula has no variable {name!r}. {suggestion(name, sample.data)}")
    values, ax = sample.data[name], axes_or_new(ax)
    if isinstance(values, Labels):
        texts = values.levels.astype(str)
        order = np.arange(len(texts)) if values.declared else texts.argsort()
        binned = Bins.of(np.argsort(order)[values.codes].astype(float), sample.weights, len(texts))
        x = np.arange(len(binned.masses), dtype=float)
        label_ticks(ax.xaxis, list(texts[order][values.counts()[order] > 0]))
    else:
        binned = Bins.of(np.asarray(values, dtype=float), sample.weights, bins)
        x = binned.means(values)
        if binned.exact and np.all(x == np.round(x)):
            ax.set_xticks(x[:: len(x) // 12 + 1])
    means, errors = residual.in_bins(results._run, binned)
    reach, band = critical(np.inf, alpha) * errors, f"chance alone ({percent(alpha)}, pointwise)"
    ax.plot(
        x,
        means,
        "o" if binned.exact else "o-",
        color=MAIN,
        markersize=4,
        label="mean of the rows there",
    )
    ax.axhline(0, color=GREY, linewidth=0.5)
    if not (means.any() or errors.any()):
        ax.set(ylim=(-1, 1), yticks=[0])
        return label_axes(ax, name, label, f"Zero at every {name}, by construction")
    if binned.exact:
        width = np.diff(x).min(initial=np.ptp(x) or 1) / 2
        ax.bar(x, 2 * reach, width, -reach, label=band, **_CHANCE)
        ax.use_sticky_edges = False
    else:
        ax.fill_between(x, -reach, reach, label=band, **_CHANCE)
    return label_axes(ax, name, label)


def plot_primary_residual(
    results: Results,
    variable: str | None = None,
    *,
    bins: int = 25,
    alpha: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """What the instruments say about y that no h explains, in bins of an instrument.

    This is r⊥ at the rank kept. The band shows how far chance would move each mean from zero if
    the primary equation had a solution.
    """
    name, residual = default_variable(results, variable, True), primary_residual(results._run)
    return _plot_residual(results, residual, name, "primary residual", bins, alpha, ax)


def plot_secondary_residual(
    results: Results,
    variable: str | None = None,
    target: str | None = None,
    *,
    bins: int = 25,
    alpha: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """The part of a target that is out of the instruments' reach, in bins of a regressor.

    This is a⊥ at the rank kept. The band shows how far chance would move each mean from zero if
    the secondary equation had a solution.
    """
    place, name = results._place_of(target), default_variable(results, variable)
    label = f"secondary residual of {results.params.index[place]}"
    return _plot_residual(
        results, secondary_residual(results._run, place), name, label, bins, alpha, ax
    )


def plot_sensitivity(
    results: Results,
    target: str | None = None,
    *,
    bound: float | None = None,
    alpha: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """The interval for the structural value as the bound grows, with the breakdown value."""
    target = results.params.index[results._place_of(target)]
    start, unreached = (
        results.sensitivity(0, alpha).loc[target],
        results.sensitivity(1).loc[target, "max_bias"],
    )
    width, visible = start["upper"] - start["lower"], 0 < start["breakdown"] < np.inf
    if bound is None:
        doubling = width / unreached if unreached > 0 and np.isfinite(width) else 1.0
        bound = 1.5 * start["breakdown"] if visible else doubling
    end, ax = results.sensitivity(bound, alpha).loc[target], axes_or_new(ax)
    ends = np.array([start[_INTERVAL], end[_INTERVAL]])
    limits = intervals.useful_range(ends[1:])
    ax.plot([0, bound], ends[:, 0], color=MAIN, label="estimate")
    label = f"{percent(alpha)} Wald interval, " + ("unbounded" if width == np.inf else "widened")
    ax.fill_between([0, bound], *np.clip(ends[:, 1:].T, *limits), label=label, **_SHADE)
    ax.axhline(0, color=GREY, linewidth=0.5)
    if visible and start["breakdown"] <= bound:
        label = f"breakdown, {start['breakdown']:.3g}"
        ax.axvline(start["breakdown"], color=SECOND, linestyle="--", label=label)
    ax.set_ylim(*limits)
    title = "" if unreached > 0 else "Nothing is out of reach"
    return label_axes(ax, "root mean square of the unseen part of h", target, title)
