"""What all the plots share. They need the ``plot`` extra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import OptionError
from ..labelled.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

MAIN, SECOND, GREY = "#0072B2", "#D55E00", "#666666"


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: install npiv_bilinear's plot extra.") from error
    return pyplot.subplots(layout="constrained")[1]


def label_axes(ax: Axes, xlabel: str, ylabel: str, title: str = "") -> Axes:
    # A pair of dollar signs in a column's name would start mathematics.
    for setter, text in ((ax.set_xlabel, xlabel), (ax.set_ylabel, ylabel), (ax.set_title, title)):
        setter(text, parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", edgecolor="none", framealpha=0.85)
    return ax


def label_ticks(axis: Axis, labels: Sequence[str]) -> None:
    axis.set_ticks(range(len(labels)), labels, parse_math=False)


def default_variable(results: Results, name: str | None, instrument: bool = False) -> str:
    """By default, the first variable that is on one side of the brackets alone."""
    design = results._run.problem.design
    own, other = (
        (design.instruments, design.ordered)
        if instrument
        else (design.endogenous, design.instrument_side)
    )
    names = [n for subterm in own for factor in subterm.factors for n in factor.columns]
    if not (name or names):
        raise OptionError(
            "There is no variable to plot against. A model from arrays has none, and an instrument "
            "with thousands of levels cannot be drawn. Fit the model with from_formula."
        )
    return name or next(
        (n for n in names if not any(subterm.reads([n]) for subterm in other)), names[0]
    )
