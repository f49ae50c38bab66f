"""Plots along one variable."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..blocks import Array
from ..curves import display
from ..curves.curve import Question
from ..errors import OptionError
from ..labelled.curves import CurveResults
from .axes import GREY, MAIN, SECOND, axes_or_new, default_variable, label_axes
from .wording import level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = (MAIN, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_RIVALS = {"linear IV": (SECOND, "-."), "OLS": (GREY, ":")}
# Marks the lines of fitted curves, so that a later call on the same axes can count them.
_CURVE = "npiv-curve"
# Marks what is drawn only beside a curve that is alone, and goes when another joins it.
_WHILE_ALONE = "npiv-alone"
# A band may stretch the axis to this many times its median width beyond the lines.
_MOST_STRETCH = 1.5


def _settings(values: Mapping[str, Any]) -> str:
    # A pair of dollar signs would start mathematics.
    return ", ".join(f"{name} = {value}" for name, value in values.items()).replace("$", r"\$")


def _label(results: CurveResults, question: Question, label: str | None, by: str | None) -> str:
    """The user's label, with any group; or else the settings or the method, with any shape."""
    other = {n: v for n, v in (question.against or {}).items() if question.at.get(n) != v}
    against = f" against {_settings(other)}" if other else ""
    settings = _settings(question.at) + against if question.at else ""
    if label:
        return f"{label}, {settings}" if by else label
    own, shape = settings or results.method + against, results._shape_of(question.name)
    return f"{own}, {shape}" if shape else own


def _visible(values: Array, band: Array) -> tuple[Any, Any]:
    """The range that shows the curve, and its band but for flaring or infinite ends."""
    widths = np.diff(band, axis=0)[0]
    finite = widths[np.isfinite(widths)]
    room = _MOST_STRETCH * np.median(finite) if len(finite) else np.ptp(values) or 1
    low, high = values.min(), values.max()
    return max(np.nanmin(band), low - room), min(np.nanmax(band), high + room)


def _is_whole(x: Array) -> bool:
    """Whether the grid is a few whole numbers, each of which gets a dot."""
    return len(x) < 30 and bool(np.all(x == np.round(x)))


def _draw(
    ax: Axes, table: pd.DataFrame, derivative: bool, label: str, coverage: str, alone: bool
) -> None:
    """One curve with its band, and if it is `alone` its pointwise intervals."""
    prefix, x = "derivative_" if derivative else "", table.index.to_numpy()
    values = table["derivative" if derivative else "estimate"].to_numpy()
    if np.isnan(values).all():
        raise OptionError(
            "The model has no derivative to draw: the variable enters by steps."
            if derivative
            else "The absorbed effects hide the level of this curve. Pass derivative=True."
        )
    drawn = sum(line.get_gid() == _CURVE for line in ax.lines)
    colour, limits = _COLOURS[drawn % len(_COLOURS)], ax.dataLim.frozen()
    shades = {"band_": "uniform band", "": "pointwise"} if alone else {"band_": "uniform band"}
    low, high = _visible(values, table[[f"{prefix}band_lower", f"{prefix}band_upper"]].to_numpy().T)
    # An infinite end is drawn far outside the axes, which it does not stretch.
    far = 1e3 * (high - low)
    for kind, name in shades.items():
        ends = (
            table[f"{prefix}{kind}{end}"].clip(low - far, high + far) for end in ("lower", "upper")
        )
        name = f"{coverage} {name}" if not drawn else "_"
        opacity, mark = (0.14, None) if kind else (0.25, _WHILE_ALONE)
        ax.fill_between(x, *ends, color=colour, alpha=opacity, linewidth=0, label=name, gid=mark)
    ax.dataLim.set(limits)
    ax.update_datalim([(x[0], low), (x[-1], high)])
    marker = "o" if _is_whole(x) else ""
    ax.plot(x, values, color=colour, marker=marker, markersize=3, label=label, gid=_CURVE)


def _caveat(tables: list[pd.DataFrame], derivative: bool) -> str:
    if any(table.attrs.get("shape_rejected") for table in tables):
        return "The data reject this shape"
    if any(table["off_support"].any() for table in tables if "off_support" in table):
        return "The band is unbounded where the data are too thin"
    if any(
        np.isinf(t["derivative_band_upper" if derivative else "band_upper"]).any() for t in tables
    ):
        return "The instruments are too weak to bound the curve"
    if any(table.attrs["bend_is_assumed"] for table in tables):
        return "The instruments show no bend: the band takes it from OLS"
    return ""


def plot_curve(
    results: CurveResults,
    variable: str | None = None,
    *,
    derivative: bool = False,
    alpha: float = 0.05,
    grid: Any = None,
    at: Mapping[str, Any] | None = None,
    against: Mapping[str, Any] | None = None,
    by: str | None = None,
    data: bool = False,
    rivals: bool | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The curve with its uniform band, against linear IV and OLS.

    A second call on the same `ax` adds its curve and band in another colour, and clears away the
    first one's pointwise intervals and the rivals that were not asked for.

    Parameters
    ----------
    variable, grid, alpha, at, against
        As for `curve`.
    derivative : bool
        Draw the derivative in place of the level.
    by : str, optional
        A column; there is one curve for each of its values, each with its own band.
    data : bool
        Also draw the rows: y, with the other variables' part of h moved to that of the curve.
    rivals : bool, optional
        Draw linear IV, and OLS on the same terms. By default only beside a lone curve.
    label : str, optional
        The curve's name in the legend.
    """
    results._need_rows()
    name, run = default_variable(results, variable), results._run
    if data and (derivative or against is not None):
        raise OptionError("data=True shows y, so it goes with neither derivative= nor against=.")
    groups = [{}] if by is None else display.groups(run.problem, by, len(_COLOURS), against)
    questions = [Question(name, {**(at or {}), **group}, against) for group in groups]
    tables = [
        results.curve(name, grid, alpha, at=question.at, against=against).sort_index()
        for question in questions
    ]
    ax = axes_or_new(ax)
    coverage = level(results.inference, alpha)
    alone = by is None and not any(line.get_gid() == _CURVE for line in ax.lines)
    for artist in ax.findobj(lambda artist: artist.get_gid() == _WHILE_ALONE):
        artist.remove()
    for question, table in zip(questions, tables, strict=True):
        _draw(ax, table, derivative, _label(results, question, label, by), coverage, alone)
        x, colour = table.index.to_numpy(), ax.lines[-1].get_color()
        if data:
            rows = display.adjusted_rows(run, question, x)
            _scatter(ax, *rows, GREY if alone else colour)
        if alone if rivals is None else rivals:
            for rival, values in display.rival_curves(run.problem, question, x).items():
                shade, style = _RIVALS[rival]
                (line,) = ax.plot(x, values[int(derivative)], style, label=rival)
                line.set(color=shade if alone else colour, gid=None if rivals else _WHILE_ALONE)
    if _is_whole(tables[0].index.to_numpy()):
        ax.locator_params(axis="x", integer=True)
    if against is not None or derivative:
        ax.axhline(0, color=GREY, linewidth=0.5, zorder=0)
    ax.autoscale_view()
    outcome = ("slope of " if derivative else "") + run.problem.outcome_name
    outcome = outcome if against is None else f"difference in {outcome}"
    label_axes(ax, name, outcome, _caveat(tables, derivative) or ax.get_title())
    ax.title.set_fontsize("medium")
    return ax


def _scatter(ax: Axes, x: Array, y: Array, colour: Any) -> None:
    """Faint points, of which the outlying few do not stretch the axis."""
    limits, opacity = ax.dataLim.frozen(), float(np.clip(12 / np.sqrt(len(x) + 1), 0.15, 0.8))
    ax.scatter(x, y, s=6, color=colour, alpha=opacity, linewidths=0, zorder=0)
    ax.dataLim.set(limits)
    if len(x):
        ax.update_datalim(np.column_stack([[x.min(), x.max()], np.quantile(y, [0.01, 0.99])]))


def plot_effect(
    results: CurveResults,
    over: str,
    variable: str | None = None,
    *,
    between: tuple[Any, Any] | None = None,
    alpha: float = 0.05,
    grid: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """How the effect of a variable varies with the control `over`, with its uniform band.

    Parameters
    ----------
    variable : str, optional
        By default the first endogenous one.
    between : pair, optional
        The effect is that of going from the first value to the second. By default they are the
        variable's two values, or its quartiles.
    alpha, grid
        As for `curve`.
    """
    results._need_rows()
    name = default_variable(results, variable)
    low, high = between or display.usual_change(results._run.problem, name)
    options = {"at": {name: high}, "against": {name: low}, "alpha": alpha, "grid": grid}
    ax = plot_curve(results, over, **options, rivals=False, ax=ax)
    ax.set_ylabel(f"effect of {name} on {results._run.problem.outcome_name}", parse_math=False)
    return ax


def plot_surface(results: CurveResults, first: str, second: str, *, ax: Axes | None = None) -> Axes:
    """h over two variables, with the others averaged. It is blank where there are no data.

    It shows the estimate alone; `curve` with ``at=`` gives a slice of it with its band.
    """
    results._need_rows()
    x, y, values = display.surface(results._run, first, second)
    ax = axes_or_new(ax)
    mesh = ax.pcolormesh(x, y, values, shading="nearest", cmap="viridis")
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.set_label(results._run.problem.outcome_name, parse_math=False)
    return label_axes(ax, first, second)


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
    x, label = table.index.to_numpy(), f"implied weight (total {table.attrs['total']:.2f})"
    if "start" in table:
        edges = np.append(table["start"].iloc[0], x)
        ax.stairs(table["density"], edges, color=GREY, alpha=0.25, fill=True, label="density")
        ax.stairs(table["weight"], edges, color=MAIN, linewidth=1.5, baseline=None, label=label)
        ax.locator_params(axis="x", integer=True)
    else:
        ax.fill_between(x, table["density"], color=GREY, alpha=0.25, linewidth=0, label="density")
        ax.plot(x, table["weight"], color=MAIN, label=label)
    ax.axhline(0, color=GREY, linewidth=0.5)
    return label_axes(ax, name, "weight on the slope")
