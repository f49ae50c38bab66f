"""Where a sample has data on the variables of ``smooth`` together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..blocks import Array, Mask
from ..formula import Rows, Subterm, stack
from ..operations import Scenario
from ..tolerances import CANCELLED
from .variables import SmoothVariable

# A target is off the support if more than this share of the rows that it averages are.
MOST_OUTSIDE = 0.1
# The support reaches beyond the sample by this share of its range, at each end.
_BEYOND = 0.1
# The others predict a variable by their columns up to this degree, and its spread up to that one.
_MEAN_DEGREE, _SPREAD_DEGREE = 6, 3
_BATCH = 10_000


@dataclass(frozen=True)
class Support:
    """The rows on which no variable is further from what the others predict than in the sample.

    The distance is a residual over its predicted spread. For a binary treatment, that is about the
    usual rule of a common range of the propensity score.

    Attributes
    ----------
    subterms : sequence of Subterm
        The variables' first columns, which follow a constant.
    residuals, log_spreads : ndarray
        For each line or dummy among those, two functions of them.
    lower, upper : ndarray
        The limits of each distance.
    """

    subterms: Sequence[Subterm]
    residuals: Array
    log_spreads: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, variables: Sequence[SmoothVariable]) -> Support:
        places = [np.flatnonzero(np.array(v.degrees) <= _MEAN_DEGREE) for v in variables]
        pairs = list(zip(variables, places, strict=True))
        parts = [v.part(own.tolist(), "") for v, own in pairs]
        values = _with_constant(np.vstack([v.values[own] for v, own in pairs]))
        owners = np.repeat(np.arange(len(parts) + 1), [1, *map(len, places)])
        degrees = np.concatenate([[0], *(part.degrees for part in parts)])
        gram, lines = values @ values.T, np.flatnonzero(degrees == 1)

        def fitted(crosses: Array, top: int) -> Array:
            """The regression of each line's counterpart on the other variables."""
            functions = np.zeros(crosses.shape)
            for owner in np.unique(owners[lines]):
                own, others = owners[lines] == owner, (owners != owner) & (degrees <= top)
                inverse = np.linalg.pinv(gram[np.ix_(others, others)], CANCELLED, hermitian=True)
                functions[np.ix_(own, others)] = crosses[np.ix_(own, others)] @ inverse
            return functions

        residuals = np.eye(len(gram))[lines] - fitted(gram[lines], _MEAN_DEGREE)
        sizes = np.abs(residuals @ values) + CANCELLED**0.5
        logs = np.log(sizes + sizes.mean(axis=1, keepdims=True) / 4)
        subterms = [Subterm((p.code,), (p,), (p.coding,), [""] * len(p.degrees)) for p in parts]
        spreads = fitted(logs @ values.T, _SPREAD_DEGREE)
        support = cls(subterms, residuals, spreads, np.zeros(0), np.zeros(0))
        distances = support._distances(values[1:])
        lower, upper = distances.min(axis=1), distances.max(axis=1)
        # A variable that the others determine has distances that are rounding alone.
        beyond = _BEYOND * np.maximum(upper - lower, 1)
        return replace(support, lower=lower - beyond, upper=upper + beyond)

    def _distances(self, values: Array) -> Array:
        values = _with_constant(values)
        with np.errstate(over="ignore", invalid="ignore"):
            return self.residuals @ values * np.exp(-self.log_spreads @ values)

    def outside(self, values: Array) -> Mask:
        """For each row, from the columns of `subterms` on it."""
        distances = self._distances(values).T
        return np.any((distances < self.lower) | (distances > self.upper), axis=1)

    def after(self, data: Rows, scenario: Scenario) -> Mask:
        """Whether a `scenario` takes each row outside."""
        batches = (stack(self.subterms, scenario.applied(rows)) for rows in data.batches(_BATCH))
        return np.concatenate(list(map(self.outside, batches)))


def _with_constant(values: Array) -> Array:
    return np.vstack([np.ones(values.shape[1]), values])
