"""A user's smooth m(data, h), replaced by its tangent at an estimate of h."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import tolerances
from ..blocks import Array
from ..errors import DataError, OptionError
from ..formula.matrix import Subterm
from .custom import evaluated, mixes_rows
from .new_rows import basis_on


@dataclass(frozen=True)
class Expansion:
    """The h to linearise at, by its columns' names. Steps away from it are shares of `spread`."""

    coefficients: Mapping[str, float]
    spread: float


class _Moved:
    """m on each row, at the expansion's h plus a change in its coefficients."""

    def __init__(
        self,
        m: Callable[..., Any],
        subterms: Sequence[Subterm],
        frame: pd.DataFrame,
        around: Expansion,
    ) -> None:
        self._m, self._subterms, self._frame = m, subterms, frame
        names = [name for subterm in subterms for name in subterm.names]
        self.centre = np.array([around.coefficients.get(name, 0.0) for name in names])
        self._step = tolerances.TANGENT_STEP * around.spread
        self._frames: list[Any] = []
        self.bases: list[Array] = []

    def _basis(self, call: int, rows: Any) -> Array:
        """Most functionals ask for the same frames whatever h is, so the first bases are kept."""
        rows = rows.copy() if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows)
        if call == len(self.bases):
            self._frames.append(rows)
            self.bases.append(basis_on(self._subterms, rows))
        same = rows.equals(self._frames[call])
        return self.bases[call] if same else basis_on(self._subterms, rows)

    def __call__(self, change: Array | float = 0.0, by_row: Array | None = None) -> Array:
        calls = itertools.count()

        def h(rows: Any) -> Array:
            values = (self.centre + change) @ self._basis(next(calls), rows)
            return values if by_row is None or len(values) != len(by_row) else values + by_row

        return evaluated(self._m, self._frame, h)

    def slope(self, direction: Array, start: Array | float = 0.0) -> Array:
        step = self._step * direction
        return (self(start + step) - self(start - step)) / (2 * self._step)


def values_along(
    m: Callable[..., Any],
    subterms: Sequence[Subterm],
    frame: pd.DataFrame,
    around: Expansion,
    changes: Array,
) -> Iterator[Array]:
    """m on each row, after each of the `changes` in the coefficients of `subterms`."""
    moved = _Moved(m, subterms, frame, around)
    for change in changes:
        try:
            yield moved(change)
        except (ValueError, ArithmeticError):
            # Outside its domain a function of `math` raises, where one of NumPy gives NaN.
            yield np.full(len(frame), np.nan)


def _directions(bases: Sequence[Array]) -> tuple[Array, Array]:
    """Changes that move h by at most 1 on any of `bases`, and the columns' coordinates on them.

    They are orthogonal on the first basis, so that nearly collinear columns lose no digits. One
    that moves h nowhere is left out, so that collinear columns stay exactly so.
    """
    scales = np.max([np.nanmax(np.abs(basis), axis=1, initial=0) for basis in bases], axis=0)
    scales = np.where(scales > 0, scales, 1)
    scaled = np.nan_to_num(bases[0]) / scales[:, None]
    axes = np.linalg.svd(np.linalg.qr(scaled.T, mode="r"))[2]
    heights = [np.nanmax(np.abs(axes / scales @ basis), axis=1, initial=0) for basis in bases]
    height = np.max(heights, axis=0)[:, None]
    moving = height[:, 0] > tolerances.STILL_DIRECTION
    return axes[moving] / scales / height[moving], (axes[moving] * scales * height[moving]).T


def _jumps(moved: _Moved, direction: Array, length: float) -> bool:
    """Whether m changes over a longer step by much more than its slopes account for."""
    step = length * direction
    change = moved(step) - moved(-step)
    slopes = [moved.slope(direction, end * step) for end in (-1, 0, 1)]
    simpson = length * (slopes[0] + 4 * slopes[1] + slopes[2]) / 3
    return bool(np.nansum(np.abs(change - simpson)) > tolerances.JUMP * np.nansum(np.abs(change)))


def tangent_rows(
    m: Callable[..., Any], subterms: Sequence[Subterm], frame: pd.DataFrame, around: Expansion
) -> Array:
    """The derivative of m in each column of `subterms`, and then the tangent's constant."""
    name, moved = getattr(m, "__name__", "m"), _Moved(m, subterms, frame, around)
    with np.errstate(all="ignore"):
        values = moved()
        if not moved.bases:
            raise OptionError(f"The functional {name} never calls h.")
        directions, coordinates = _directions([basis_on(subterms, frame), *moved.bases])
        rows = coordinates @ np.array([moved.slope(direction) for direction in directions])
        if lost := np.count_nonzero(~np.isfinite(values + rows).all(axis=0)):
            raise DataError(
                f"The functional {name} is missing or infinite on {lost:,} rows at the estimate of "
                "h, as a logarithm is where h is negative. Check the columns it reads and the "
                "values at which it calls h."
            )
        mixed = np.random.default_rng(0).normal(size=len(directions)) @ directions
        mixed /= max(np.nanmax(np.abs(mixed @ basis), initial=0) for basis in moved.bases) or 1
        if not rows.any() or _jumps(moved, mixed, tolerances.JUMP_STEP * around.spread):
            raise OptionError(
                f"The functional {name} is not smooth in h at the estimate: it is flat, jumps or "
                "has a pole, so its tangent would give a wrong error. Replace a step such as "
                "h(data) > c by a smooth one, and do not divide by what is near zero."
            )
        one_row = around.spread * tolerances.JUMP_STEP * (np.arange(len(frame)) == len(frame) // 2)
        aligned = all(basis.shape[1] == len(frame) for basis in moved.bases)
        if aligned and np.count_nonzero(moved(by_row=one_row) - values) > 1:
            raise mixes_rows(name)
    return np.vstack([rows, values - moved.centre @ rows])
