"""Spline bases, as patsy stateful transforms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, CubicSpline
from scipy.sparse import csr_array

from .. import tolerances
from ..blocks import Array, Mask
from ..errors import DataError, FormulaError, check_count
from .limits import check_columns
from .stateful import stateful_transform


def automatic_size(nobs: int, instrument: bool = False) -> int:
    """round(n^0.2), from 3 to 10, and half as much again among the instruments."""
    size = min(max(round(nobs**0.2), 3), 10)
    return math.ceil(1.5 * size) if instrument else size


def check_size(name: str, size: Any) -> None:
    check_count(name, size, 1)
    check_columns(f"{name}={size}", int(size), "A few columns are usually enough.")


def vector(x: Any) -> Array:
    values = np.asarray(x, dtype=np.float64)
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise FormulaError("The basis takes one variable. For several, use rbf or te.")
    return values.reshape(len(values))


class Basis:
    """A transform that sees all its data before it learns.

    Attributes
    ----------
    default_size : int
        The size to use when the call gives none. A model sets it from the sample and the side.
    is_automatic : bool
        Whether that size was used.
    """

    default_size = 0
    is_automatic = False

    def __init__(self) -> None:
        self._chunks: list[Array] = []
        self._options: tuple[Any, ...] = ()

    def _remember(self, rows: Array, *options: Any) -> None:
        self._chunks.append(rows)
        self._options = options

    def memorize_finish(self) -> None:
        rows, self._chunks = np.concatenate(self._chunks), []
        if not (finite := np.isfinite(rows)).all():
            rows = rows[finite.reshape(len(rows), -1).all(axis=1)]
        if not len(rows) or np.all(rows == rows[0]):
            raise DataError("Its variable is constant in the sample. Remove the term.")
        self.default_size = self.default_size or automatic_size(len(rows))
        self._learn(rows, *self._options)

    def _automatic(self) -> int:
        self.is_automatic = True
        return self.default_size

    def _learn(self, rows: Array, *options: Any) -> None:
        raise NotImplementedError

    def derivatives(self, *variables: Any) -> list[Array]:
        """The derivative of the columns in each variable."""
        raise NotImplementedError


def _quantiles(ordered: Array, levels: Array) -> Array:
    position = levels * (len(ordered) - 1)
    below = np.minimum(position.astype(int), len(ordered) - 2)
    return ordered[below] + (position - below) * (ordered[below + 1] - ordered[below])


def in_order_with_heaps(values: Array) -> Array:
    """The values sorted, and made equal where one row in a hundred or more differ by rounding."""
    ordered, rows = np.sort(values), len(values) // 100 + 1
    if len(ordered) <= rows:
        return ordered
    width = tolerances.ONE_HEAP * np.ptp(_quantiles(ordered, np.array([0.05, 0.95])))
    spans = ordered[rows:] - ordered[:-rows]
    for cell in np.unique(ordered[:-rows][(spans > 0) & (spans < width)] // width):
        first, last = np.searchsorted(ordered, [cell * width, (cell + 2) * width])
        if first < last:  # The heap before may have taken all of its values.
            ordered[first:last] = ordered[first]
    return ordered


def _apart(knots: Array) -> bool:
    return bool(np.all(np.diff(knots) > tolerances.TIED_KNOTS * (knots[-1] - knots[0])))


def _starts_a_value(ordered: Array) -> Mask:
    return np.append(True, np.diff(ordered) > tolerances.TIED_VALUES * (ordered[-1] - ordered[0]))


def _distinct(ordered: Array) -> Array:
    return ordered[_starts_a_value(ordered)]


def _spread(knots: Array, distinct: Array) -> Array:
    """Different members of `distinct`, as near to `knots` as they can be."""
    steps = np.arange(len(knots))
    places = np.round(np.interp(knots, distinct, np.arange(len(distinct)))).astype(int)
    shifts = np.minimum(np.maximum.accumulate(places - steps), len(distinct) - len(knots))
    return distinct[shifts + steps]


def _knots(ordered: Array, levels: Array) -> Array:
    """Quantiles; but where mass points crowd them, those of a sample with its heaps thinned.

    A piece that is little more than a heap is so short that its slope is noise, magnified.
    """
    knots = _quantiles(ordered, levels)
    pieces = len(levels) - 1
    even = (knots[-1] - knots[0]) / pieces
    if np.diff(knots).min() > tolerances.CROWDED_KNOTS * even:
        return knots
    starts = np.flatnonzero(_starts_a_value(ordered))
    counts = np.diff(starts, append=len(ordered))
    if counts.max() <= max(len(ordered) / (2 * pieces), 1):
        return knots
    end_shares = counts[[0, -1]] / len(ordered)
    # A heap would fill over half a piece. It counts as often as the commonest other value.
    while (heaps := counts > max(counts.sum() / (2 * pieces), 1)).any():
        counts[heaps] = counts[~heaps].max(initial=1)
    # A heap at an end takes its slope from one side alone, so its piece is up to thrice as long.
    lengths = np.ones(pieces)
    lengths[[0, -1]] += np.where(end_shares > 1 / (2 * pieces), 2 * end_shares, 0)
    levels = np.interp(np.append(0, lengths.cumsum()), [0, lengths.sum()], levels[[0, -1]])
    return _quantiles(np.repeat(ordered[starts], counts), levels)


class Piecewise(Basis):
    """Piecewise polynomials that continue linearly beyond the outer knots."""

    smoothness = 2  # The number of continuous derivatives; negative if the pieces do not meet.

    def _tabulate(self, curve: Any, breaks: Array, degree: int, first: int) -> None:
        """Store each piece's Taylor coefficients, with a straight piece at either end."""
        self._breaks, self._origins = breaks, np.append(breaks[0], breaks)
        self._unit = breaks[-1] - breaks[0]
        orders = range(degree + 1)
        taylor = [curve(self._origins, k) * self._unit**k / math.factorial(k) for k in orders]
        self._table = np.stack(taylor, axis=1)[:, :, first:]
        self._table[[0, -1], 2:] = 0

    def _evaluate(self, x: Any, table: Array) -> Array:
        x, order = vector(x), table.shape[1]
        # Counting is several times faster than a binary search, whose branches are mispredicted.
        passed = np.ascontiguousarray(x) >= self._breaks[:, None]
        pieces = passed.sum(axis=0, dtype=np.min_scalar_type(len(passed))).astype(np.int32)
        offsets = (x - self._origins.take(pieces)) / self._unit
        powers, places = np.ones((len(x), order)), np.empty((len(x), order), dtype=np.int32)
        places[:, 0] = pieces * order
        for k in range(1, order):
            np.multiply(powers[:, k - 1], offsets, out=powers[:, k])
            np.add(places[:, 0], k, out=places[:, k])
        starts = np.arange(0, powers.size + 1, order, dtype=np.int32)
        shape = len(x), len(table) * order
        return csr_array((powers.ravel(), places.ravel(), starts), shape) @ table.reshape(
            shape[1], -1
        )

    def transform(self, x: Any, *_: Any, **__: Any) -> Array:
        return self._evaluate(x, self._table)

    def derivatives(self, *variables: Any) -> list[Array]:
        orders = np.arange(1, self._table.shape[1])[:, None]
        return [self._evaluate(variables[0], self._table[:, 1:] * orders / self._unit)]


class NaturalSpline(Piecewise):
    """spline(x, df=None, knots=None)

    A natural cubic spline, linear beyond its outer knots, without the constant.

    Parameters
    ----------
    x : array_like
    df : int, optional
        The number of columns; always fewer than x has distinct values. By default round(n^0.2),
        from 3 to 10, and half as many again among the instruments.
    knots : sequence of float, optional
        All the knots, the outer two included. By default they are evenly spaced in the quantiles
        from 1% to 99%, and moved to neighbouring values of x where those tie.
    """

    def memorize_chunk(self, x: Any, df: int | None = None, knots: Any = None) -> None:
        if df is not None:
            check_size("df", df)
        self._remember(vector(x), df, knots)

    def _learn(self, rows: Array, *options: Any) -> None:
        df, knots = options
        if knots is not None:
            knots = np.unique(vector(knots))
            check_size("the number of knots, less one,", len(knots) - 1)
            if df not in (None, len(knots) - 1):
                raise FormulaError(f"{len(knots)} knots give {len(knots) - 1} columns. Omit df.")
        else:
            ordered = in_order_with_heaps(rows)
            distinct = _distinct(ordered)
            count = min((df or self._automatic()) + 1, len(distinct))
            knots = _knots(ordered, np.linspace(0.01, 0.99, count))
            if not _apart(knots):
                knots = _spread(knots, distinct)
        curve = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        self._tabulate(curve, knots, 3, first=1)


class BasisSpline(Piecewise):
    """patsy's ``bs``, with distinct knots strictly inside the range, and linear beyond it."""

    def memorize_chunk(
        self,
        x: Any,
        df: int | None = None,
        knots: Any = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> None:
        check_count("degree", degree, 0)
        check_size("degree + 1", degree + 1)
        if df is not None:
            check_size("df", df)
        self._remember(vector(x), df, knots, degree, include_intercept, lower_bound, upper_bound)

    def _learn(self, rows: Array, *options: Any) -> None:
        df, knots, degree, intercept, low, high = options
        ordered = in_order_with_heaps(rows)
        low, high = ordered[0] if low is None else low, ordered[-1] if high is None else high
        if not low < high:
            raise FormulaError("lower_bound must be below upper_bound.")
        count = (df or max(self._automatic(), degree + intercept)) - degree - intercept
        inner: Array
        if knots is not None:
            inner = np.sort(np.atleast_1d(np.asarray(knots, dtype=np.float64)))
            if df is not None and len(inner) != count:
                raise FormulaError(f"df={df} means {count} knots, not {len(inner)}. Omit df.")
            if np.any((inner < low) | (inner > high)):
                raise FormulaError(f"The knots must lie between {low:g} and {high:g}.")
            inner = inner[(inner > low) & (inner < high)]
        elif count < 0:
            raise FormulaError(f"df must be at least {degree + intercept} for this degree.")
        else:
            inner = self._inner_knots(ordered, count, degree, low, high)
        self.smoothness = degree - np.unique(inner, return_counts=True)[1].max(initial=1)
        everything = np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])
        curve = BSpline(everything, np.eye(len(inner) + degree + 1), degree)
        self._tabulate(curve, np.unique(everything), degree, first=0 if intercept else 1)

    @staticmethod
    def _inner_knots(ordered: Array, count: int, degree: int, low: float, high: float) -> Array:
        distinct = _distinct(ordered)
        # With a value of x to spare at each end for each knot repeated there, the rank is full.
        margin = (degree + 1) // 2
        usable = distinct[margin : len(distinct) - margin]
        usable = usable[(usable > low) & (usable < high)]
        count = max(min(count, len(usable), len(distinct) - degree - 1), 0)
        knots = _knots(ordered, np.linspace(0, 1, count + 2))[1:-1]
        inside = not count or usable[0] <= knots[0] <= knots[-1] <= usable[-1]
        return knots if inside and _apart(np.r_[low, knots, high]) else _spread(knots, usable)


spline = stateful_transform(NaturalSpline)
