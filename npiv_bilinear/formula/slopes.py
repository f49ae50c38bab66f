"""The derivative of a factor with respect to one column."""

from __future__ import annotations

import numpy as np

from ..blocks import Array
from ..errors import DataError, IdentificationError
from .columns import Data, as_numbers
from .derived import changed
from .expressions import Derived, Node, Transform, Variable
from .factors import Factor, evaluating, row_count, rows_of, spread_rows
from .splines import Piecewise


def _at(node: Node, data: Data, name: str, values: Array) -> Array:
    """The node's columns, one in each row of the array, with the column `name` replaced."""
    nodes = [part for part in node.walk() if isinstance(part, Derived)]
    found = np.asarray(node.evaluate(changed(data, {name: values}, nodes)), dtype=np.float64)
    return found[None] if found.ndim == 1 else found.T


def slope(factor: Factor, data: Data, name: str, scale: float) -> Array:
    """∂factor/∂name on each row. `scale` is the spread of that column."""
    with evaluating(factor.code):
        return _slope(factor.node, data, name, scale)


def _slope(node: Node, data: Data, name: str, scale: float) -> Array:
    if type(node) is Variable:
        return np.ones((1, row_count(data)))
    if (
        isinstance(node, Transform)
        and isinstance(node.state, Piecewise)
        and node.state.smoothness > 0
    ):
        inner = node.variables[0]
        outer = node.state.derivative(inner.evaluate(data)).T
        return outer if type(inner) is Variable else outer * _slope(inner, data, name, scale)
    return _differenced(node, data, name, 1e-5 * scale, 12)


def _differenced(node: Node, data: Data, name: str, step: float, tries: int) -> Array:
    """Central differences. Rows on which two steps disagree are done again with smaller ones."""
    x = as_numbers(data[name], name)

    def difference(step: float) -> tuple[Array, Array]:
        size = np.maximum(step, 4 * np.spacing(np.abs(x)))
        up, down = x + size, x - size
        above, below = _at(node, data, name, up), _at(node, data, name, down)
        return (above - below) / (up - down), np.abs(above).max(axis=0) / size

    (wide, _), (narrow, height) = difference(2 * step), difference(step)
    allowed = 1e-6 * np.abs(narrow).max(axis=0) + 1e-12 * height
    unsettled = np.flatnonzero(~(np.abs(wide - narrow).max(axis=0) <= allowed))
    if len(unsettled):
        if not tries:
            raise DataError(
                f"{node.code} has no derivative at {name} = {x[unsettled[0]]:g}. Use nb.Shift or "
                "nb.Contrast."
            )
        narrow[:, unsettled] = _differenced(
            node, rows_of(data, unsettled), name, step / 30, tries - 1
        )
    return narrow


def check_continuous(factor: Factor, data: Data, name: str) -> None:
    """Refuse a factor that jumps as `name` moves: a derivative would leave the jump out."""
    with evaluating(factor.code):
        if factor.levels is not None or any(
            _jumps(n, data, name) for n in _suspects(factor.node, name)
        ):
            raise IdentificationError(
                f"{factor.code} is a category or a step in {name!r}, so there is no derivative. "
                "Use nb.Shift or nb.Contrast as the target; for a kink, write it with np.maximum."
            )


def _suspects(node: Node, name: str) -> list[Node]:
    """The parts of `node` that are not known to be continuous."""
    if name not in node.columns or type(node) is Variable:
        return []
    if isinstance(node, Transform) and getattr(node.state, "smoothness", 0) >= 0:
        return [part for child in node.children for part in _suspects(child, name)]
    return [node]


def _jumps(node: Node, data: Data, name: str) -> bool:
    """Bisect toward the most curved half of many intervals. Only a jump survives that."""
    x = as_numbers(data[name], name)
    count = row_count(data)
    rows = rows_of(data, np.resize(spread_rows(count, 251), 1024))
    edges = np.quantile(
        np.append(x[spread_rows(count, 2000)], (x.min(), x.max())), np.linspace(0, 1, 129)
    )
    low, high = np.tile(edges[:-1], 8), np.tile(edges[1:], 8)
    ends = _at(node, rows, name, low), _at(node, rows, name, high)
    finite = np.where(np.isfinite(ends[0]), ends[0], 0)
    middle, gaps = _at(node, rows, name, (low + high) / 2), []
    for _ in range(36):
        centre = (low + high) / 2
        first, second = (_at(node, rows, name, (centre + end) / 2) for end in (low, high))
        bend = np.abs(ends[0] - 2 * first + middle).max(axis=0)
        left = bend >= np.abs(middle - 2 * second + ends[1]).max(axis=0)
        ends = np.where(left, ends[0], middle), np.where(left, middle, ends[1])
        low, high = np.where(left, low, centre), np.where(left, centre, high)
        middle = np.where(left, first, second)
        gaps.append(np.abs(ends[1] - ends[0]).max(axis=0))
    floor = 1e-6 * np.ptp(finite) + 1e-12 * np.abs(finite).max()
    return bool(np.any((gaps[-1] > floor) & (gaps[-1] > 0.9 * gaps[-6])))
