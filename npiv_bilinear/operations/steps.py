"""Refuse the derivative of a factor that jumps, since a slope would leave the jump out."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import tolerances
from ..errors import IdentificationError
from ..formula.evaluation import evaluating, reads_other_rows
from ..formula.expressions import Call, Node
from ..formula.factors import Factor
from ..formula.rows import Rows, spread_rows
from ..formula.rules import Smoothness
from .derivatives import Slopes, columns_of, shape_of

_CELLS, _ROWS_IN_A_CELL = 2048, 16


def check_continuous(factor: Factor, data: Rows, slopes: Slopes) -> None:
    path = slopes.path(factor.node)
    for node in reversed(path):
        if node.is_stored:
            raise reads_other_rows(node)
    with evaluating(factor.code):
        if factor.is_categorical or any(_jumps(node, factor, data, slopes) for node in path):
            raise no_derivative(factor, slopes.variable.code)


def no_derivative(factor: Factor, name: str) -> IdentificationError:
    return IdentificationError(
        f"{factor.code} is a category or a step in {name!r}, so there is no derivative. Use "
        "nb.Shift or nb.Contrast as the target; for a kink, write it with np.maximum."
    )


def _jumps(node: Node, factor: Factor, data: Rows, slopes: Slopes) -> bool:
    shape = shape_of(node)
    if all(map(slopes.is_flat, node.children)):
        return False
    if shape is Smoothness.THRESHOLD:
        return _jumps_at_threshold(node, factor, data, slopes)
    if shape is Smoothness.UNKNOWN:
        return _outruns_its_slope(node, data, slopes)
    if isinstance(node, Call) and node.rule.branches:
        return not slopes.is_flat(node.children[node.rule.branches[0]])
    return shape is Smoothness.STEP


def _jumps_at_threshold(node: Node, factor: Factor, data: Rows, slopes: Slopes) -> bool:
    """``(x > c) * (x - c)`` compares and does not jump. A nonlinear comparison is a step."""
    x, (left, right) = data.numbers(slopes.variable), node.children[:2]
    for _ in range(2):  # The second step removes the rounding of the first.
        point = slopes.at(data, x)
        rate = (slopes.through(left, point) - slopes.through(right, point))[0]
        gap = (columns_of(point, left) - columns_of(point, right))[0]
        x = x - np.where(rate == 0, 0, gap / rate)
    distance = tolerances.BESIDE * np.maximum(np.abs(x), slopes.scale)
    below, above = slopes.at(data, x - distance), slopes.at(data, x + distance)
    if np.any(columns_of(below, node) == columns_of(above, node)):
        return True
    jump = np.abs(columns_of(above, factor.node) - columns_of(below, factor.node))
    return bool(np.any(jump > tolerances.JUMP_AT_THRESHOLD * np.ptp(factor.numbers(data))))


def _outruns_its_slope(node: Any, data: Rows, slopes: Slopes) -> bool:
    """Whether a user's function moves across a cell of a fine grid more than its slope says."""
    x = data.numbers(slopes.variable)
    levels = np.linspace(0, 1, _CELLS // 2)
    # An irrational offset keeps the inner edges off round numbers, where steps like to be.
    even = x.min() + np.ptp(x) * (levels[:-1] + levels[1] / np.pi)
    edges = np.unique(np.append(np.quantile(x, levels), even))
    count = (len(edges) - 1) * _ROWS_IN_A_CELL
    rows = data.take(np.resize(spread_rows(data.count, count), count))
    low, high = (np.tile(ends, _ROWS_IN_A_CELL) for ends in (edges[:-1], edges[1:]))
    values = [slopes.at(rows, end).value(node) for end in (low, high)]
    if any(value.kind != "f" for value in values):
        return True
    start, end = (np.atleast_2d(value.floats().T) for value in values)
    width = high - low
    rates = np.array(
        [slopes.through(node, slopes.at(rows, low + width * at)) for at in (0.01, 0.49, 0.99)]
    )
    unexplained = np.abs(end - start - width * rates.mean(axis=0))
    spread = np.ptp(start[np.isfinite(start)]) if np.isfinite(start).any() else 0
    allowed = width * np.ptp(rates, axis=0) + tolerances.JUMP_IN_CELL * spread
    return bool(np.any(unexplained > allowed))
