"""Intervals and p-values from estimates and their errors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..blocks import Array
from ..errors import check_alpha


@dataclass(frozen=True)
class Reference:
    """The normal distribution, or Student's t with `df` degrees of freedom."""

    df: int | None = None

    def critical(self, alpha: float) -> float:
        check_alpha(alpha)
        tail = alpha / 2
        return -float(special.ndtri(tail) if self.df is None else special.stdtrit(self.df, tail))

    def interval(self, values: Array, errors: Array, alpha: float) -> tuple[Array, Array]:
        half = self.critical(alpha) * errors
        return values - half, values + half

    def test(self, values: Array, errors: Array) -> tuple[Array, Array]:
        """The ratios, and their two-sided p-values."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = values / errors
        below = -np.abs(ratios)
        return ratios, 2 * (
            special.ndtr(below) if self.df is None else special.stdtr(self.df, below)
        )


def breakdown(lower: Array, upper: Array, unreached: Array) -> Array:
    """The bound M at which an interval, widened by ‖a⊥‖·M at each end, touches zero."""
    gap = np.maximum(np.maximum(lower, -upper), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(gap == 0, 0, gap / unreached)
