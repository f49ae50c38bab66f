"""Sensitivity to the exclusion restriction."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array
from ..errors import LimitError, OptionError, UnavailableError, check_alpha, listing, suggestion
from ..formula import spelt_as
from ..inference.exclusion import Exclusion
from ..inference.intervals import critical
from .overview import OverviewResults
from .weak import finite

# Bounds on this many instruments have 256 corners, each of which is a fit.
_MOST_BOUNDED = 8


class ExclusionResults(OverviewResults):
    def _by_instrument(self, given: Any, what: str) -> dict[str, Any]:
        """An option that is a dict by instrument, or one value if there is one instrument."""
        equations = self._run.equations
        if not self._is_classical:
            raise UnavailableError(
                "exclusion_sensitivity is for linear IV, with no sieve, regularization or crossfit."
            )
        equations.require_columns("exclusion_sensitivity")
        names = self._problem.column_names(equations.operator.z_basis.kept)
        if not isinstance(given, Mapping | pd.Series):
            if len(names) > 1:
                raise OptionError(
                    f"The instruments are {listing(names)}. Give {what} as a dict by instrument."
                )
            return {names[0]: given}
        found = {spelt_as(name, names): value for name, value in given.items()}
        for name in found or [None]:
            if name not in names:
                raise OptionError(f"There is no instrument {name!r}. {suggestion(name, names)}")
        return found

    def _exclusion(self, instruments: Iterable[str], targets: Any) -> Exclusion:
        columns = [self._problem.design.matrix.names.index(name) for name in instruments]
        return Exclusion(self._run, np.array(targets, dtype=int), np.array(columns))

    def exclusion_sensitivity(
        self, bounds: Any = None, *, mean: Any = None, sd: Any = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Intervals that allow the instruments a direct effect on the outcome.

        The effect is in units of y for each unit of an instrument. With several instruments each
        option is a dict by instrument, and any that it leaves out has no direct effect.

        Parameters
        ----------
        bounds : (float, float), optional
            The least and the greatest direct effect. The interval is the union of the fit's own
            for every effect between them (Conley, Hansen and Rossi).
        mean, sd : float, optional
            In place of bounds, a normal prior for the effect, independent across instruments. The
            interval covers on average over that prior. One that is left out is zero.

        Returns
        -------
        DataFrame
            A row for each headline target. ``estimate`` and ``se`` are those at the middle of the
            bounds, or under the prior. ``lower`` and ``upper`` are the interval. ``breakdown`` is
            the direct effect nearest zero at which the fit's interval holds zero. With several
            instruments, it is the size that each effect would need, with its least favourable sign.
        """
        check_alpha(alpha)
        if (bounds is None) == (mean is None and sd is None):
            raise OptionError("Give either bounds=(low, high), or a prior as mean= and sd=.")
        headline = self._problem.headline
        if bounds is None:
            means, spreads = (
                {} if own is None else self._by_instrument(own, "the prior") for own in (mean, sd)
            )
            exclusion = self._exclusion(names := list(means | spreads), headline)
            prior = np.array(
                [
                    [finite(own.get(name, 0), "The prior") for name in names]
                    for own in (means, spreads)
                ]
            )
            columns = self._under_prior(exclusion, prior[0], prior[1], alpha)
        else:
            limits = self._by_instrument(bounds, "bounds")
            exclusion = self._exclusion(limits, headline)
            columns = _within(
                exclusion, np.array(list(map(checked_bounds, limits.values()))), alpha
            )
        breakdowns = [exclusion.breakdown(target, alpha) for target in range(len(headline))]
        labels = ["estimate", "se", "lower", "upper", "breakdown"]
        return pd.DataFrame(
            np.column_stack([*columns, breakdowns]), pd.Index(self.headline, name="target"), labels
        )

    def _under_prior(
        self, exclusion: Exclusion, means: Array, spreads: Array, alpha: float
    ) -> list[Array]:
        if np.any(spreads < 0):
            raise OptionError("sd cannot be negative.")
        own, added = (
            self._estimates[exclusion.targets],
            np.linalg.norm(exclusion.loadings * spreads, axis=1),
        )
        centre, value = own.values - exclusion.loadings @ means, critical(own.df, alpha)
        radii = np.array([value * own.errors] * 2)
        if self._run.has_default_interval:
            lower, upper = exclusion.at([means])[0].intervals.bounds(alpha)
            radii = np.maximum(radii, [centre - lower, upper - centre])
        below, above = np.hypot(radii, value * added)
        return [centre, np.hypot(own.errors, added), centre - below, centre + above]


def checked_bounds(bounds: Any) -> tuple[float, float]:
    if np.shape(bounds) != (2,) or finite(bounds[0], "A bound") > finite(bounds[1], "A bound"):
        raise OptionError(
            f"Bounds are the least and the greatest effect, as in (0, 0.1), not {bounds!r}."
        )
    return float(bounds[0]), float(bounds[1])


def _within(exclusion: Exclusion, limits: Array, alpha: float) -> list[Array]:
    """The ends of Wald's interval are convex in γ, so the corners suffice."""
    if len(limits) > _MOST_BOUNDED:
        raise LimitError(
            f"At most {_MOST_BOUNDED} instruments can have bounds. Give a prior instead."
        )
    middle, *corners = exclusion.at(
        [limits.mean(axis=1), *map(np.array, itertools.product(*limits))]
    )
    lower, upper = np.swapaxes([own.intervals.bounds(alpha) for own in (middle, *corners)], 0, 1)
    return [middle.estimates.values, middle.estimates.errors, lower.min(axis=0), upper.max(axis=0)]
