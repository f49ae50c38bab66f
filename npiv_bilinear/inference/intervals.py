"""Intervals and their p-values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import optimize, special

from ..blocks import Array, Mask
from ..errors import check_alpha
from ..tolerances import SAME_VALUE

Bounds = tuple[Array, Array]
# With this many degrees of freedom, Student's t is the normal to working precision.
_NORMAL = 1e17
_UNDEFINED = 1e200
CURVED = "the curvature of its functional"
NO_FIRST_STAGE = "a first stage that the data cannot tell from none"
SELF_FITTED = (
    "instruments that are nested in the clusters, or that each fit one row, so that no other can "
    "confirm them (cluster within them, or if they are strong use inference='wald')"
)
NO_RANK = "first stages that the data cannot tell apart, so that a mix of the regressors has none"


def below(df: Array | float, ratio: Array) -> Array:
    """The distribution function of Student's t; `df` is infinite for the normal."""
    return special.stdtr(np.minimum(df, _NORMAL), ratio)


def ratio_with(df: Array | float, pvalue: float) -> Array:
    """The t-ratio that has this two-sided p-value."""
    return -special.stdtrit(np.minimum(df, _NORMAL), pvalue / 2)


def critical(df: Array | float, alpha: float) -> Array:
    """The two-sided critical value."""
    check_alpha(alpha)
    return ratio_with(df, alpha)


@dataclass(frozen=True)
class Interval:
    """`centre` ± t·`errors` for each target. `cause` says what it allows for."""

    centre: Array
    errors: Array
    df: Array | float
    cause: str = ""

    def bounds(self, alpha: float) -> Bounds:
        radius = critical(self.df, alpha) * self.errors
        return self.centre - radius, self.centre + radius

    def ratios(self, null: Array | float = 0) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.centre - null) / self.errors

    def pvalues(self, null: Array | float = 0) -> Array:
        return 2 * below(self.df, -np.abs(self.ratios(null)))


@dataclass(frozen=True, kw_only=True)
class Ratio(Interval):
    """Fieller's interval for a ratio whose denominator has the t-ratio `relevance`.

    Where the errors of the ratio and the denominator have a high `correlation`, Wald's interval
    misses on one side alone. So each end of this one is a one-sided bound, and it passes Wald's
    only where the denominator's noise matters. With two `sides` it is Fieller's own.
    """

    relevance: Array
    correlation: Array
    sides: int = 1

    def bounds(self, alpha: float) -> Bounds:
        check_alpha(alpha)
        value = np.maximum(-special.stdtrit(np.minimum(self.df, _NORMAL), alpha / self.sides), 0)
        bounded = value < self.relevance
        k = value * bounded / np.where(bounded, self.relevance, 1)
        tilt, root = k * self.correlation, np.sqrt(1 - k**2 * (1 - self.correlation**2))
        with np.errstate(invalid="ignore"):
            radius = np.where(bounded, value * self.errors / (1 - k**2), np.inf)
        return self.centre - radius * (root + tilt), self.centre + radius * (root - tilt)

    def ratios(self, null: Array | float = 0) -> Array:
        gap = self.centre - null
        with np.errstate(divide="ignore", invalid="ignore"):
            noise = gap / self.relevance
            return gap / np.sqrt(
                self.errors**2 + noise * (2 * self.errors * self.correlation + noise)
            )

    def pvalues(self, null: Array | float = 0) -> Array:
        return super().pvalues(null) * self.sides / 2


@dataclass(frozen=True, kw_only=True)
class WithMargin(Interval):
    """An interval that also allows for a bias of up to `margin`."""

    margin: Array

    def bounds(self, alpha: float) -> Bounds:
        radius = critical(self.df, alpha) * self.errors + self.margin
        return self.centre - radius, self.centre + radius

    def ratios(self, null: Array | float = 0) -> Array:
        gap = self.centre - null
        beyond = np.sign(gap) * np.maximum(np.abs(gap) - self.margin, 0)
        return Interval(beyond, self.errors, self.df).ratios()


@dataclass(frozen=True)
class Curvature:
    """When a tangent moves by `steps`, its nonlinear target has got as far as `reaches`.

    Each has a row for each target, which increases and is zero in the middle.
    """

    steps: Array
    reaches: Array

    @classmethod
    def of(cls, steps: Array, moves: Array) -> Curvature:
        """From the target's own `moves`. Where it stops being defined, nothing is known of it."""
        middle, reaches = steps.shape[1] // 2, steps.copy()
        for sign in (-1, 1):
            outward = sign * moves[:, middle::sign]
            outward = np.nan_to_num(outward, nan=_UNDEFINED, posinf=_UNDEFINED)
            beyond = np.maximum(np.maximum.accumulate(outward, axis=1), abs(steps[:, middle::sign]))
            reaches[:, middle::sign] = sign * np.maximum.accumulate(beyond, axis=1)
        return cls(steps, reaches)

    def stretched(self, steps: Array) -> Array:
        reaches = _interpolated(steps, self.steps, self.reaches)
        return np.where(abs(reaches) > _UNDEFINED**0.5, np.copysign(np.inf, reaches), reaches)

    def shrunk(self, reaches: Array) -> Array:
        return _interpolated(reaches, self.reaches, self.steps)


def _interpolated(points: Array, known: Array, values: Array) -> Array:
    """Row by row. Past the last `known` point, the values move as the points do."""
    inside = np.clip(points, known[:, 0], known[:, -1])
    return np.array(list(map(np.interp, inside, known, values))) + (points - inside)


def _hull(intervals: Sequence[Bounds]) -> Array:
    """The ends of the smallest that contains them all. Where the first is undefined, so is it."""
    lower, upper = zip(*intervals, strict=True)
    ends = np.array([reduce(np.fmin, lower), reduce(np.fmax, upper)])
    return np.where(np.isnan(intervals[0]), np.nan, ends)


@dataclass(frozen=True)
class Hull:
    """The smallest interval that holds `wald` and the `others`.

    It is the whole line for a target whose first stage, with the t-ratio `relevance`, is not
    significant; or if that of the `weakest` mix of several regressors is not. Those tests have
    at least `first_stage_df` degrees of freedom. `self_fitted` says why a `relevance` is zero.
    For a nonlinear target these are of its tangent, and the ends then follow its `curvature`.
    """

    wald: Interval
    others: Sequence[Interval] = ()
    relevance: Array | float = np.inf
    weakest: Array | float = np.inf
    first_stage_df: Array | float = 0.0
    self_fitted: Mask | bool = False
    curvature: Curvature | None = None

    @property
    def _df(self) -> Array:
        return np.maximum(self.wald.df, self.first_stage_df)

    @property
    def first_stage_pvalues(self) -> Array:
        """The least α at which the first stage is significant."""
        return 2 * below(self._df, -np.minimum(self.relevance, self.weakest))

    def _irrelevant(self, alpha: float) -> Mask:
        return np.minimum(self.relevance, self.weakest) <= critical(self._df, alpha)

    def bounds(self, alpha: float) -> Bounds:
        lower, upper = _hull([interval.bounds(alpha) for interval in (self.wald, *self.others)])
        if self.curvature:
            centre = self.wald.centre
            lower, upper = (centre + self.curvature.stretched(e - centre) for e in (lower, upper))
        irrelevant = self._irrelevant(alpha) & ~np.isnan(lower)
        return np.where(irrelevant, -np.inf, lower), np.where(irrelevant, np.inf, upper)

    def pvalues(self, null: Array | float = 0) -> Array:
        """The least α at which the interval leaves out `null`."""
        parts = [self.wald, *self.others]
        if self.curvature:
            null = self.wald.centre + self.curvature.shrunk(null - self.wald.centre)
        ratios = np.array([interval.ratios(null) for interval in parts])
        least = np.fmax.reduce([interval.pvalues(null) for interval in parts])
        least = np.maximum(least, self.first_stage_pvalues)
        between = (ratios < 0).any(axis=0) & (ratios > 0).any(axis=0)
        return np.where(np.isnan(ratios[0]), np.nan, np.where(between, 1, least))

    def causes(self, alpha: float) -> list[str]:
        """For each target, what the interval that reaches furthest past Wald's allows for."""
        lower, upper = self.wald.bounds(alpha)
        causes, reaches = [""], [np.zeros(len(lower))]
        for interval in self.others:
            low, high = interval.bounds(alpha)
            with np.errstate(invalid="ignore"):
                reaches.append(np.fmax(np.fmax(lower - low, high - upper), 0))
            causes.append(interval.cause)
        if self.curvature:
            ends = self.bounds(alpha), replace(self, curvature=None).bounds(alpha)
            with np.errstate(invalid="ignore"):
                reaches.append(np.fmax(np.fmax(*abs(np.subtract(*ends))), 0))
            causes.append(CURVED)
        found = np.array(causes)[np.argmax(reaches, axis=0)]
        value = critical(self._df, alpha)
        found = np.where(self.weakest <= value, NO_RANK, found)
        unmoved = np.where(self.self_fitted, SELF_FITTED, NO_FIRST_STAGE)
        return list(map(str, np.where(self.relevance <= value, unmoved, found)))


def uniform_level(covariance: Array, alpha: float) -> float:
    """The level at which pointwise intervals, along ordered points, all cover at once.

    It is Hotelling's tube bound: 2Φ(−c) + (L/π)·exp(−c²/2) = α, where L is the length of the path
    that the standardised estimates trace on the sphere.
    """
    variances = np.diag(covariance)
    random = np.flatnonzero((variances > 0) & (variances < np.inf))
    errors = np.sqrt(variances[random])
    cosines = np.abs(covariance[random[1:], random[:-1]]) / errors[1:] / errors[:-1]
    length = np.arccos(np.where(cosines > 1 - SAME_VALUE, 1, cosines)).sum()

    def excess(c: float) -> float:
        return 2 * special.ndtr(-c) + length / np.pi * np.exp(-(c**2) / 2) - alpha

    return min(2 * special.ndtr(-optimize.brentq(excess, 0, 40)), alpha)


def breakdown(lower: Array, upper: Array, unreached: Array) -> Array:
    """The bound M at which an interval, widened by ‖a⊥‖·M at each end, touches zero.

    It is NaN where nothing is out of reach, since no bound then has any bearing.
    """
    gap = np.maximum(np.maximum(lower, -upper), 0)
    return gap / np.where(unreached > 0, unreached, np.nan)
