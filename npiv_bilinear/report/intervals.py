"""Estimates with their intervals, drawn on an axis that keeps to a useful range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..blocks import Array
from .axes import label_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# An interval this many times as wide as the typical one runs off the axis, and does not set it.
_OUTSIZE = 4


def useful_range(table: Array, typical: float = np.nan) -> tuple[float, float]:
    """Limits for rows of an estimate and two ends. `typical` is the width of an ordinary one."""
    widths = table[:, 2] - table[:, 1]
    finite = np.isfinite(widths)
    if not np.isfinite(typical):
        typical = np.quantile(widths[finite], 0.75) if finite.any() else 0
    ordinary = finite & (widths <= _OUTSIZE * typical)
    points = table[ordinary].ravel() if ordinary.any() else table[:, 0]
    # The estimate of an outsize interval is shown if it is near the others.
    near = np.abs(table[:, 0] - np.median(points)) <= 2 * np.ptp(points)
    points = np.append(points, table[near | ~finite, 0])
    low, high = points.min(), points.max()
    margin = (0.06 if ordinary.all() else 0.2) * (high - low) or abs(high) or 1
    return low - margin, high + margin


def whole_range(table: Array) -> tuple[float, float]:
    """Limits that hold every finite number."""
    points = table[np.isfinite(table)]
    margin = (0.2 if np.isinf(table).any() else 0.06) * np.ptp(points) or abs(points[0]) or 1
    return points.min() - margin, points.max() + margin


def draw(
    ax: Axes,
    places: Any,
    table: Array,
    colours: Sequence[str],
    limits: tuple[float, float],
    upright: bool = False,
    says_unbounded: bool = True,
) -> None:
    """An interval that passes the limits ends in an arrow, and one that has no end says so."""

    def plot(values: Sequence[float], place: float, *style: Any, **options: Any) -> None:
        pair = [values, [place] * len(values)]
        ax.plot(*(pair[::-1] if upright else pair), *style, **options)

    for place, (estimate, *ends), colour in zip(places, table, colours, strict=True):
        plot([estimate], place, "o", color=colour, zorder=3)
        plot(np.clip(ends, *limits), place, color=colour)
        for end, arrow in zip(ends, "v^" if upright else "<>", strict=True):
            if end < limits[0] or end > limits[1]:
                plot([np.clip(end, *limits)], place, arrow, color=colour, clip_on=False)
        if says_unbounded and np.isinf(ends).any():
            ax.annotate(
                "unbounded",
                (place, estimate) if upright else (estimate, place),
                (6, 0) if upright else (0, 6),
                textcoords="offset points",
                ha="left" if upright else "center",
                color=colour,
                fontsize="small",
            )
    (ax.set_ylim if upright else ax.set_xlim)(*limits)


def forest(
    ax: Axes,
    labels: Sequence[str],
    table: Array,
    colours: Sequence[str],
    limits: tuple[float, float],
) -> None:
    """One interval to a line, from the top down."""
    draw(ax, range(len(table)), table, colours, limits)
    if limits[0] < 0 < limits[1]:
        ax.axvline(0, color="0.8", linewidth=0.8, zorder=0)
    label_ticks(ax.yaxis, labels)
    ax.set_ylim(len(table) - 0.4, -0.6)
