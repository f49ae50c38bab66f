"""Plots along one variable."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from ..curves.curve import rival_curves
from ..errors import PartialReachWarning
from ..labelled.curves import CurveResults
from .axes import GREY, MAIN, SECOND, axes_or_new, default_variable, label_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_curve(
    results: CurveResults,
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
    name, equations = default_variable(results, variable), results.run.equations
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PartialReachWarning)
        table = results.curve(name, grid, alpha).sort_index()
    ax, x, partial = axes_or_new(ax), table.index.to_numpy(), table["partial"].any()
    values, prefix = (table["derivative"], "derivative_") if derivative else (table["estimate"], "")
    if partial:
        ax.plot(x, values, color=MAIN, linestyle="--", label="the part within reach")
    else:
        for kind, label, shade in (("band_", "uniform band", 0.15), ("", "pointwise", 0.25)):
            lower, upper = table[f"{prefix}{kind}lower"], table[f"{prefix}{kind}upper"]
            ax.fill_between(
                x,
                lower,
                upper,
                color=MAIN,
                alpha=shade,
                linewidth=0,
                label=f"{1 - alpha:.0%} {label}",
            )
        ax.plot(x, values, color=MAIN, label="sieve IV" if equations.has_sieve else "IV")
    styles = {"linear IV": (SECOND, "-."), "OLS": (GREY, ":")}
    for label, rival in rival_curves(results.run.problem, name, x, derivative).items():
        ax.plot(x, rival, color=styles[label][0], linestyle=styles[label][1], label=label)
    outcome = results.run.problem.outcome_name
    title = "Not identified: partly out of reach" if partial else ""
    return label_axes(ax, name, f"slope of {outcome}" if derivative else outcome, title)


def plot_implied_weights(
    results: CurveResults,
    variable: str | None = None,
    target: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The weights that the estimate puts on each slope, against the density of the variable."""
    name = default_variable(results, variable)
    table, ax = results.implied_weights(name, target), axes_or_new(ax)
    ax.fill_between(
        table.index, table["density"], color=GREY, alpha=0.25, linewidth=0, label="density"
    )
    ax.plot(
        table.index,
        table["weight"],
        color=MAIN,
        label=f"implied weight (total {table.attrs['total']:.2f})",
    )
    ax.axhline(0, color=GREY, linewidth=0.5)
    return label_axes(ax, name, "weight on the slope")
