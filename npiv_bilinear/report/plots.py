"""Plots of a fit. Each takes an ``ax`` and returns it. They need the ``plot`` extra."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ..curves.curve import rival_curves
from ..errors import OptionError, PartialReachWarning, suggestion
from ..formula.columns import Labels
from ..inference.comparison import own_row
from ..labelled.functions import NuisanceFunctions
from ..labelled.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAIN, _SECOND, _GREY = "#0072B2", "#D55E00", "#666666"


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: install npiv_bilinear's plot extra.") from error
    return pyplot.subplots(layout="constrained")[1]


def _finish(ax: Axes, xlabel: str, ylabel: str, title: str = "") -> Axes:
    # A pair of dollar signs in a column's name would start mathematics.
    for setter, text in ((ax.set_xlabel, xlabel), (ax.set_ylabel, ylabel), (ax.set_title, title)):
        setter(text, parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small")
    return ax


def _variable(results: Results, name: str | None, instrument: bool = False) -> str:
    """By default, the first variable that is on one side of the brackets alone."""
    design = results.run.problem.design
    own, other = (
        (design.instruments, design.ordered)
        if instrument
        else (design.endogenous, design.instrument_side)
    )
    names = [n for subterm in own for factor in subterm.factors for n in factor.columns]
    return name or next(
        (n for n in names if not any(subterm.reads([n]) for subterm in other)), names[0]
    )


def plot_curve(
    results: Results,
    variable: str | None = None,
    *,
    derivative: bool = False,
    alpha: float = 0.05,
    grid: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The curve with its uniform band, against linear IV and OLS.

    A curve that the instruments reach only in part is dashed, has no band, and says so.
    """
    name, equations = _variable(results, variable), results.run.equations
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PartialReachWarning)
        table = results.curve(name, grid, alpha).sort_index()
    ax, x, partial = _axes(ax), table.index.to_numpy(), table["partial"].any()
    values, prefix = (table["derivative"], "derivative_") if derivative else (table["estimate"], "")
    if partial:
        ax.plot(x, values, color=_MAIN, linestyle="--", label="the part within reach")
    else:
        for kind, label, shade in (("band_", "uniform band", 0.15), ("", "pointwise", 0.25)):
            lower, upper = table[f"{prefix}{kind}lower"], table[f"{prefix}{kind}upper"]
            ax.fill_between(
                x,
                lower,
                upper,
                color=_MAIN,
                alpha=shade,
                linewidth=0,
                label=f"{1 - alpha:.0%} {label}",
            )
        ax.plot(x, values, color=_MAIN, label="sieve IV" if equations.has_sieve else "IV")
    styles = {"linear IV": (_SECOND, "-."), "OLS": (_GREY, ":")}
    for label, rival in rival_curves(results.run.problem, name, x, derivative).items():
        ax.plot(x, rival, color=styles[label][0], linestyle=styles[label][1], label=label)
    outcome = results.run.problem.outcome_name
    title = "Not identified: partly out of reach" if partial else ""
    return _finish(ax, name, f"slope of {outcome}" if derivative else outcome, title)


def plot_compare(
    results: Results, target: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The estimators side by side, with their intervals."""
    place = results.place_of(target)
    target = results.params.index[place]
    table, ax = results.compare(alpha).loc[target], _axes(ax)
    own = own_row(results.run)
    for height, (name, row) in enumerate(table.iterrows()):
        colour = _MAIN if name == own else _GREY
        ax.plot([row["lower"], row["upper"]], [height, height], color=colour)
        ax.plot(row["estimate"], height, "o", color=colour)
    ax.set_yticks(range(len(table)), [name.replace("_", " ") for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    mark = " (partial)" if results.diagnostics.partial[target] else ""
    return _finish(ax, f"{target}{mark}, with {1 - alpha:.0%} intervals", "")


def plot_singular_values(results: Results, *, ax: Axes | None = None) -> Axes:
    """The canonical correlations, with the level of noise and the cut."""
    diagnostics, ax = results.diagnostics, _axes(ax)
    values, rank = diagnostics.singular_values, diagnostics.rank
    order = np.arange(1, len(values) + 1)
    ax.plot(order[:rank], values[:rank], "o", color=_MAIN, label="kept")
    if rank < len(values):
        ax.plot(order[rank:], values[rank:], "o", color=_GREY, fillstyle="none", label="cut")
        ax.axvline(rank + 0.5, color=_GREY, linewidth=0.8)
    ax.axhline(
        diagnostics.noise_level, color=_SECOND, linestyle="--", label="largest from noise alone"
    )
    ax.set(ylim=(0, None), xlim=(0.5, len(values) + 0.5), xticks=order[:: len(order) // 15 + 1])
    return _finish(ax, "direction", "canonical correlation")


def plot_path(
    results: Results, target: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """The estimate along the regularization path, with this fit's place on it."""
    target = results.params.index[results.place_of(target)]
    path, ax = results.regularization_path(target, alpha), _axes(ax)
    if path.index.name == "rank":
        half = path["upper"] - path["estimate"]
        ax.errorbar(path.index, path["estimate"], half, fmt="o", color=_MAIN, capsize=3)
        ax.set_xticks(path.index[:: len(path) // 15 + 1])
    else:
        ax.fill_between(
            path.index, path["lower"], path["upper"], color=_MAIN, alpha=0.2, linewidth=0
        )
        ax.plot(path.index, path["estimate"], color=_MAIN)
        ax.set_xscale("log")
    ax.axvline(path.attrs["own"], color=_SECOND, linestyle="--", label="this fit", zorder=0)
    return _finish(
        ax,
        "rank kept" if path.index.name == "rank" else "penalty",
        f"{target}, with {1 - alpha:.0%} intervals",
    )


def plot_implied_weights(
    results: Results,
    variable: str | None = None,
    target: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The weights that the estimate puts on each slope, against the density of the variable."""
    name = _variable(results, variable)
    table, ax = results.implied_weights(name, target), _axes(ax)
    ax.fill_between(
        table.index, table["density"], color=_GREY, alpha=0.25, linewidth=0, label="density"
    )
    ax.plot(
        table.index,
        table["weight"],
        color=_MAIN,
        label=f"implied weight (total {table.attrs['total']:.2f})",
    )
    ax.axhline(0, color=_GREY, linewidth=0.5)
    return _finish(ax, name, "weight on the slope")


def _plot_residual(results: Results, values: Any, name: str, label: str, ax: Axes | None) -> Axes:
    sample = results.run.problem.sample("A plot of a residual function")
    if name not in sample.data or results.run.problem.formula is None:
        raise OptionError(f"The formula has no variable {name!r}. {suggestion(name, sample.data)}")
    x, ax = sample.data[name], _axes(ax)
    x = x.levels[x.codes].astype(str) if isinstance(x, Labels) else x
    step = sample.nobs // 5000 + 1
    ax.plot(
        np.asarray(x)[::step],
        np.asarray(values(sample.rows().iloc[::step])),
        ".",
        color=_MAIN,
        markersize=3,
    )
    ax.axhline(0, color=_GREY, linewidth=0.5)
    return _finish(ax, name, label)


def plot_primary_residual(
    results: Results, variable: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """r⊥ on the sample's rows, against an instrument: what no h explains."""
    results.run.problem.require_levels("plot_primary_residual")
    values = _nuisances(results).primary_residual
    return _plot_residual(
        results, values, _variable(results, variable, True), "primary residual", ax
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
        results, lambda rows: values(rows)[target], _variable(results, variable), label, ax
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
    end, ax = results.sensitivity(bound, alpha).loc[target], _axes(ax)
    lower, upper = ([start[side], end[side]] for side in ("lower", "upper"))
    ax.fill_between(
        [0, bound],
        lower,
        upper,
        color=_MAIN,
        alpha=0.2,
        linewidth=0,
        label=f"{1 - alpha:.0%} interval",
    )
    ax.plot([0, bound], [start["estimate"]] * 2, color=_MAIN, label="estimate")
    ax.axhline(0, color=_GREY, linewidth=0.5)
    if visible and start["breakdown"] <= bound:
        ax.axvline(
            start["breakdown"],
            color=_SECOND,
            linestyle="--",
            label=f"breakdown, {start['breakdown']:.3g}",
        )
    return _finish(ax, "root mean square of the unseen part of h", target)


def _nuisances(results: Results) -> NuisanceFunctions:
    """Those of the whole sample, also under sample splitting."""
    return NuisanceFunctions(results.run.problem, results.run.fit.nuisances)
