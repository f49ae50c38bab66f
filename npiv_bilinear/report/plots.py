"""Plots of the estimates and the diagnostics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import OptionError, suggestion
from ..formula.columns import Labels
from ..inference.comparison import own_row
from ..labelled.functions import NuisanceFunctions
from ..labelled.results import Results
from .axes import GREY, MAIN, SECOND, axes_or_new, default_variable, label_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_compare(
    results: Results, target: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The estimators side by side, with their intervals."""
    place = results.place_of(target)
    target = results.params.index[place]
    table, ax = results.compare(alpha).loc[target], axes_or_new(ax)
    own = own_row(results.run)
    for height, (name, row) in enumerate(table.iterrows()):
        colour = MAIN if name == own else GREY
        ax.plot([row["lower"], row["upper"]], [height, height], color=colour)
        ax.plot(row["estimate"], height, "o", color=colour)
    ax.set_yticks(range(len(table)), [name.replace("_", " ") for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    mark = " (partial)" if results.diagnostics.partial[target] else ""
    return label_axes(ax, f"{target}{mark}, with {1 - alpha:.0%} intervals", "")


def plot_singular_values(results: Results, *, ax: Axes | None = None) -> Axes:
    """The canonical correlations, with the level of noise and the cut."""
    diagnostics, ax = results.diagnostics, axes_or_new(ax)
    values, rank = diagnostics.singular_values, diagnostics.rank
    order = np.arange(1, len(values) + 1)
    ax.plot(order[:rank], values[:rank], "o", color=MAIN, label="kept")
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
    """The estimate along the regularization path, with this fit's place on it."""
    target = results.params.index[results.place_of(target)]
    path, ax = results.regularization_path(target, alpha), axes_or_new(ax)
    if path.index.name == "rank":
        half = path["upper"] - path["estimate"]
        ax.errorbar(path.index, path["estimate"], half, fmt="o", color=MAIN, capsize=3)
        ax.set_xticks(path.index[:: len(path) // 15 + 1])
    else:
        ax.fill_between(
            path.index, path["lower"], path["upper"], color=MAIN, alpha=0.2, linewidth=0
        )
        ax.plot(path.index, path["estimate"], color=MAIN)
        ax.set_xscale("log")
    ax.axvline(path.attrs["own"], color=SECOND, linestyle="--", label="this fit", zorder=0)
    return label_axes(
        ax,
        "rank kept" if path.index.name == "rank" else "penalty",
        f"{target}, with {1 - alpha:.0%} intervals",
    )


def _plot_residual(results: Results, values: Any, name: str, label: str, ax: Axes | None) -> Axes:
    sample = results.run.problem.sample("A plot of a residual function")
    if name not in sample.data or results.run.problem.formula is None:
        raise OptionError(f"The formula has no variable {name!r}. {suggestion(name, sample.data)}")
    x, ax = sample.data[name], axes_or_new(ax)
    x = x.levels[x.codes].astype(str) if isinstance(x, Labels) else x
    step = sample.nobs // 5000 + 1
    ax.plot(
        np.asarray(x)[::step],
        np.asarray(values(sample.rows().iloc[::step])),
        ".",
        color=MAIN,
        markersize=3,
    )
    ax.axhline(0, color=GREY, linewidth=0.5)
    return label_axes(ax, name, label)


def plot_primary_residual(
    results: Results, variable: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """r⊥ on the sample's rows, against an instrument: what no h explains."""
    results.run.problem.require_levels("plot_primary_residual")
    values = _nuisances(results).primary_residual
    return _plot_residual(
        results, values, default_variable(results, variable, True), "primary residual", ax
    )


def plot_secondary_residual(
    results: Results,
    variable: str | None = None,
    target: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """a⊥ on the sample's rows, against a regressor: what is out of a target's reach."""
    results.run.problem.require_levels("plot_secondary_residual")
    target, values = (
        results.params.index[results.place_of(target)],
        _nuisances(results).secondary_residual,
    )
    label = f"secondary residual of {target}"
    return _plot_residual(
        results, lambda rows: values(rows)[target], default_variable(results, variable), label, ax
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
    place = results.place_of(target)
    target = results.params.index[place]
    start, unreached = (
        results.sensitivity(0, alpha).loc[target],
        results.sensitivity(1)["max_bias"].iloc[place],
    )
    visible = 0 < start["breakdown"] < np.inf
    if bound is None:
        doubling = (start["upper"] - start["lower"]) / unreached if unreached > 0 else 1.0
        bound = 1.5 * start["breakdown"] if visible else doubling
    end, ax = results.sensitivity(bound, alpha).loc[target], axes_or_new(ax)
    lower, upper = ([start[side], end[side]] for side in ("lower", "upper"))
    ax.fill_between(
        [0, bound],
        lower,
        upper,
        color=MAIN,
        alpha=0.2,
        linewidth=0,
        label=f"{1 - alpha:.0%} interval",
    )
    ax.plot([0, bound], [start["estimate"]] * 2, color=MAIN, label="estimate")
    ax.axhline(0, color=GREY, linewidth=0.5)
    if visible and start["breakdown"] <= bound:
        ax.axvline(
            start["breakdown"],
            color=SECOND,
            linestyle="--",
            label=f"breakdown, {start['breakdown']:.3g}",
        )
    return label_axes(ax, "root mean square of the unseen part of h", target)


def _nuisances(results: Results) -> NuisanceFunctions:
    """Those of the whole sample, also under sample splitting."""
    return NuisanceFunctions(
        results.run.problem, results.run.of_the_paper("This plot")[1].nuisances
    )
