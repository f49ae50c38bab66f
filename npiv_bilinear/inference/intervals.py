"""Intervals and their p-values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import special

from ..blocks import Array, Mask
from ..errors import check_alpha
from ..tolerances import SAME_VALUE

Bounds = tuple[Array, Array]
# With this many degrees of freedom, Student's t is the normal to working precision.
_NORMAL = 1e17
_MOST_STEPS = 50
NO_FIRST_STAGE = "a first stage that the data cannot tell from none"


def below(df: Array | float, ratio: Array) -> Array:
    """The distribution function of Student's t; `df` is infinite for the normal."""
    return special.stdtr(np.minimum(df, _NORMAL), ratio)


def critical(df: Array | float, alpha: float) -> Array:
    """The two-sided critical value."""
    check_alpha(alpha)
    return -special.stdtrit(np.minimum(df, _NORMAL), alpha / 2)


def _density(df: Array | float, ratio: Array) -> Array:
    df = np.minimum(df, _NORMAL)
    logarithm = -(df + 1) / 2 * np.log1p(ratio**2 / df) - special.betaln(0.5, df / 2)
    return np.exp(logarithm) / np.sqrt(df)


def _divided(top: Array, errors: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return top / errors


@dataclass(frozen=True)
class Interval:
    """For each target, the values within chance of `centre`, if that is off by at most `bias`.

    With no bias it is Wald's interval. It counts only toward the ends that `lowers` and `raises`
    allow, and `cause` says what it allows for.
    """

    centre: Array
    errors: Array
    df: Array | float
    bias: Array | float = 0.0
    lowers: Mask | bool = True
    raises: Mask | bool = True
    cause: str = ""

    def _tail(self, distance: Array) -> Array:
        """The chance that the centre is further than `distance` from the truth."""
        near, far = (_divided(side * self.bias - distance, self.errors) for side in (1, -1))
        return below(self.df, near) + below(self.df, far)

    def _radius(self, alpha: float) -> Array:
        """The distance whose tail is `alpha`."""
        plain = critical(self.df, alpha)
        if not np.any(self.bias):
            return plain * self.errors
        usable = (self.errors > 0) & (self.errors < np.inf)
        bias, df = _divided(self.bias * usable, np.where(usable, self.errors, 1)), self.df
        # The tail is convex beyond the bias, so Newton's steps rise to the root from this start.
        ratio = np.maximum(plain, bias - special.stdtrit(np.minimum(df, _NORMAL), alpha))
        for _ in range(_MOST_STEPS):
            ends = np.array([bias - ratio, -bias - ratio])
            step = (below(df, ends).sum(axis=0) - alpha) / _density(df, ends).sum(axis=0)
            ratio = ratio + step
            if not np.any(np.abs(step) > SAME_VALUE * ratio):
                break
        return np.where(usable, ratio * self.errors, self.bias + plain * self.errors)

    def bounds(self, alpha: float) -> Bounds:
        radius = self._radius(alpha)
        lower = np.where(self.lowers, self.centre - radius, np.inf)
        return lower, np.where(self.raises, self.centre + radius, -np.inf)

    def levels(self, null: Array | float) -> Bounds:
        """The least α at which the lower end is above `null`, and the upper end below it."""
        gap = self.centre - null
        tail = self._tail(np.abs(gap))
        return np.where(gap < 0, 1, tail) * self.lowers, np.where(gap > 0, 1, tail) * self.raises

    def ratios(self, null: Array | float = 0) -> Array:
        return _divided(self.centre - null, self.errors)

    def pvalues(self, null: Array | float = 0) -> Array:
        return np.minimum(*self.levels(null))


@dataclass(frozen=True)
class Hull:
    """The smallest interval that holds `wald` and the `others`.

    It is the whole line for a target whose first stage, with the t-ratio `relevance`, is not
    significant.
    """

    wald: Interval
    others: Sequence[Interval] = ()
    relevance: Array | float = np.inf

    def _unfounded(self, alpha: float) -> Mask:
        return self.relevance <= critical(self.wald.df, alpha)

    def bounds(self, alpha: float) -> Bounds:
        lower, upper = self.wald.bounds(alpha)
        defined, unfounded = ~np.isnan(lower), self._unfounded(alpha)
        for interval in self.others:
            low, high = interval.bounds(alpha)
            lower, upper = np.fmin(lower, low), np.fmax(upper, high)
        lower, upper = np.where(unfounded, -np.inf, lower), np.where(unfounded, np.inf, upper)
        return np.where(defined, lower, np.nan), np.where(defined, upper, np.nan)

    def pvalues(self, null: Array | float = 0) -> Array:
        """The least α at which the interval leaves out `null`."""
        levels = [interval.levels(null) for interval in (self.wald, *self.others)]
        found = np.minimum(*(reduce(np.fmax, side) for side in zip(*levels, strict=True)))
        found = np.maximum(found, 2 * below(self.wald.df, -np.asarray(self.relevance)))
        return np.where(np.isnan(self.wald.ratios(null)), np.nan, found)

    def causes(self, alpha: float) -> list[str]:
        """For each target, what the interval that reaches furthest past Wald's allows for."""
        lower, upper = self.wald.bounds(alpha)
        causes, reaches = [""], [np.zeros(len(lower))]
        for interval in self.others:
            low, high = interval.bounds(alpha)
            with np.errstate(invalid="ignore"):
                reaches.append(np.fmax(np.fmax(lower - low, high - upper), 0))
            causes.append(interval.cause)
        pairs = zip(np.argmax(reaches, axis=0), self._unfounded(alpha), strict=True)
        return [NO_FIRST_STAGE if unfounded else causes[i] for i, unfounded in pairs]


def breakdown(lower: Array, upper: Array, unreached: Array) -> Array:
    """The bound M at which an interval, widened by ‖a⊥‖·M at each end, touches zero.

    It is NaN where nothing is out of reach, since no bound then has any bearing.
    """
    gap = np.maximum(np.maximum(lower, -upper), 0)
    return gap / np.where(unreached > 0, unreached, np.nan)
