"""Plots of a fit. Each takes an ``ax`` and returns it. They need the ``plot`` extra."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import OptionError, PartialReachWarning, suggestion
from ..estimation.estimators import Spectral, least_squares
from ..estimation.filters import Filter
from ..formula.columns import Labels
from ..inference.covariance import Pending
from .curve import curve_means

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..inference.analysis import Analysis
    from ..inference.intervals import Reference
    from ..problem import Problem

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


class Plots:
    """The ``plot_*`` methods of the results. `target` defaults to the first headline target."""

    _problem: Problem
    _analysis: Analysis
    _reference: Reference
    compare: Any
    curve: Any
    diagnostics: Any
    headline: Any
    implied_weights: Any
    sensitivity: Any
    _whole_sample_nuisances: Any

    def _target(self, target: str | None) -> tuple[str, int]:
        names = self._problem.names
        if target is not None and target not in names:
            raise OptionError(f"There is no target {target!r}. {suggestion(target, names)}")
        target = target or (self.headline or names)[0]
        return target, names.index(target)

    def _variable(self, name: str | None, instrument: bool = False) -> str:
        """By default, the first variable that is on one side of the brackets alone."""
        design = self._problem.design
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
        self,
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
        name, system = self._variable(variable), self._analysis.system
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PartialReachWarning)
            table = self.curve(name, grid, alpha).sort_index()
        ax, x, partial = _axes(ax), table.index.to_numpy(), table["partial"].any()
        values, prefix = (
            (table["derivative"], "derivative_") if derivative else (table["estimate"], "")
        )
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
            ax.plot(
                x, values, color=_MAIN, label="sieve IV" if system.structure.has_sieve else "IV"
            )
        if system.structure.outcome is not None:
            means = np.hsplit(curve_means(self._problem, name, x)[1], 2)[derivative]
            if system.structure.has_sieve:
                linear = Spectral.unfiltered(system.linear, system.outcome)
                ax.plot(
                    x, means.T @ linear.fitted, color=_SECOND, linestyle="-.", label="linear IV"
                )
            ax.plot(
                x, means.T @ least_squares(system).fitted, color=_GREY, linestyle=":", label="OLS"
            )
        outcome = self._problem.outcome_name
        title = "Not identified: partly out of reach" if partial else ""
        return _finish(ax, name, f"slope of {outcome}" if derivative else outcome, title)

    def plot_compare(
        self, target: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None
    ) -> Axes:
        """The estimators side by side, with their intervals."""
        target, place = self._target(target)
        table, ax = self.compare(alpha).loc[target], _axes(ax)
        own = (
            "linear_completion"
            if self._analysis.solution.settings.baseline and "linear_completion" in table.index
            else "debiased"
        )
        for height, (name, row) in enumerate(table.iterrows()):
            colour = _MAIN if name == own else _GREY
            ax.plot([row["lower"], row["upper"]], [height, height], color=colour)
            ax.plot(row["estimate"], height, "o", color=colour)
        ax.set_yticks(range(len(table)), [name.replace("_", " ") for name in table.index])
        ax.set_ylim(len(table) - 0.5, -0.5)
        mark = " (partial)" if self._analysis.partial[place] else ""
        return _finish(ax, f"{target}{mark}, with {1 - alpha:.0%} intervals", "")

    def plot_singular_values(self, *, ax: Axes | None = None) -> Axes:
        """The canonical correlations, with the level of noise and the cut."""
        diagnostics, ax = self.diagnostics, _axes(ax)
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

    def regularization_path(self, target: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """One whole-sample estimate at each rank, or for a Tikhonov fit at a range of penalties."""
        analysis, place = self._analysis, self._target(target)[1]
        system, own = analysis.system, analysis.solution.filter
        if own.penalty is None:
            steps = pd.RangeIndex(1, min(system.operator.rank, 50) + 1, name="rank")
            filters = [Filter(rank) for rank in steps]
        else:
            steps = pd.Index(np.geomspace(1e-6, 1, 31), name="penalty")
            filters = [Filter(own.whole, penalty, penalty, own.iterations) for penalty in steps]
        targets = analysis.targets[np.array([place])]
        pending = [
            analysis.measure(Spectral(system.operator, f, system.outcome), targets, "diagonal")
            for f in filters
        ]
        found = analysis.run(Pending.all(pending, list))
        values, errors = np.array([(m.values[0], m.errors[0]) for m in found]).T
        lower, upper = self._reference.interval(values, errors, alpha)
        return pd.DataFrame(
            {"estimate": values, "se": errors, "lower": lower, "upper": upper}, steps
        )

    def plot_path(
        self, target: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None
    ) -> Axes:
        """The estimate along the regularization path, with this fit's place on it."""
        target, own = self._target(target)[0], self._analysis.solution.filter
        path, ax = self.regularization_path(target, alpha), _axes(ax)
        if own.penalty is None:
            half = path["upper"] - path["estimate"]
            ax.errorbar(path.index, path["estimate"], half, fmt="o", color=_MAIN, capsize=3)
            ax.set_xticks(path.index[:: len(path) // 15 + 1])
        else:
            ax.fill_between(
                path.index, path["lower"], path["upper"], color=_MAIN, alpha=0.2, linewidth=0
            )
            ax.plot(path.index, path["estimate"], color=_MAIN)
            ax.set_xscale("log")
        ax.axvline(
            own.penalty or own.whole, color=_SECOND, linestyle="--", label="this fit", zorder=0
        )
        return _finish(
            ax,
            "rank kept" if own.penalty is None else "penalty",
            f"{target}, with {1 - alpha:.0%} intervals",
        )

    def plot_implied_weights(
        self, variable: str | None = None, target: str | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """The weights that the estimate puts on each slope, against the density of the variable."""
        name = self._variable(variable)
        table, ax = self.implied_weights(name, target), _axes(ax)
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

    def _plot_residual(self, values: Any, name: str, label: str, ax: Axes | None) -> Axes:
        sample = self._problem.sample("A plot of a residual function")
        if name not in sample.data or self._problem.formula is None:
            raise OptionError(
                f"The formula has no variable {name!r}. {suggestion(name, sample.data)}"
            )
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

    def plot_primary_residual(self, variable: str | None = None, *, ax: Axes | None = None) -> Axes:
        """r⊥ on the sample's rows, against an instrument: what no h explains."""
        self._problem.require_levels("plot_primary_residual")
        values = self._whole_sample_nuisances().primary_residual
        return self._plot_residual(values, self._variable(variable, True), "primary residual", ax)

    def plot_secondary_residual(
        self, variable: str | None = None, target: str | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """a⊥ on the sample's rows, against a regressor: what is out of a target's reach."""
        self._problem.require_levels("plot_secondary_residual")
        target, values = self._target(target)[0], self._whole_sample_nuisances().secondary_residual
        label = f"secondary residual of {target}"
        return self._plot_residual(
            lambda rows: values(rows)[target], self._variable(variable), label, ax
        )

    def plot_sensitivity(
        self,
        target: str | None = None,
        *,
        bound: float | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Axes:
        """The interval for the structural value as the bound grows, with the breakdown value."""
        target, place = self._target(target)
        start, unreached = self.sensitivity(0, alpha).loc[target], self._analysis.unreached[place]
        visible = 0 < start["breakdown"] < np.inf
        if bound is None:
            doubling = (start["upper"] - start["lower"]) / unreached if unreached > 0 else 1.0
            bound = 1.5 * start["breakdown"] if visible else doubling
        end, ax = self.sensitivity(bound, alpha).loc[target], _axes(ax)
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
