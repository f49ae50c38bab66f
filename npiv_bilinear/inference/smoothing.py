"""The default interval of ``smooth``: equations (S8) and (S9)."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..blocks import Array, Block, fingerprint, ratio, total
from ..covariance.hat import Hat
from ..covariance.kernel import Kernel
from ..covariance.projected import Projected
from ..covariance.statistics import Pending, Statistic, Totals, Units
from ..estimation import Estimation
from ..estimators.smoothed import Smoothed
from ..linalg.equations import Equations
from .intervals import Interval, WithMargin

_PRIOR = "what the instruments leave to the prior, and for their number"


@dataclass(frozen=True)
class SmoothAllowance:
    """Functions whose values under a target give what its interval allows for.

    Attributes
    ----------
    unresolved : ndarray
        The norm of those values is the margin for what the instruments leave to the prior.
    bias : ndarray
        Its value is the bias from many instruments.
    """

    unresolved: Array
    bias: Array

    def intervals(self, wald: Interval, functionals: Array) -> list[Interval]:
        """Around the estimate, and around the estimate less its bias."""
        margin = np.linalg.norm(self.unresolved.T @ functionals, axis=0)
        centres = wald.centre, wald.centre - self.bias @ functionals
        return [
            WithMargin(centre, wald.errors, wald.df, _PRIOR, margin=margin) for centre in centres
        ]


def multiple(equations: Equations) -> float:
    """Of the prior's spread, which falls a little faster with n than the bias of a chosen form."""
    return math.sqrt(math.log(equations.moments.nobs))


def smooth_allowance(run: Estimation, smoothed: Smoothed) -> Pending[SmoothAllowance | None]:
    equations, operator = run.equations, smoothed.operator
    unresolved = smoothed.unresolved() * multiple(equations) * (smoothed.solvable != "secondary")
    sigma = operator.correlations
    directions = operator.x_basis.functions[:, : len(sigma)]
    gains = operator.gains(smoothed.shares(sigma)) * operator.gains(smoothed.filter.shares(sigma))
    count, lines = operator.z_basis.size, equations.linear.x_basis.size
    hat = run.covariance.hat(equations, operator.z_basis.functions)

    def finish(own_terms: Totals[Array]) -> SmoothAllowance:
        share = (count - lines) / max(count - 1, 1)
        return SmoothAllowance(unresolved, directions @ (share * gains * own_terms.combined()))

    residual, dependence = equations.y - run.fit.function, run.covariance.dependence
    if isinstance(dependence, Kernel):
        (own,) = dependence.own_projections(hat, residual[:, None])
        sums = total(
            dependence.rows, lambda b: b.values(directions) @ (hat.masses(b) * own[b.rows])
        )
        return Pending.ready(finish(Totals([sums])))
    return Pending.of(_OwnTerms(hat, directions, residual)).then(finish)


@dataclass(frozen=True)
class _OwnTerms(Statistic[Array]):
    """Σ_c x_c' P_cc e_c, for each of the `directions` x and the `residual` e."""

    hat: Hat
    directions: Array
    residual: Array

    def of_rows(self, block: Block) -> Array:
        weights = self.hat.masses(block) * self.hat.on_directions(block)
        return block.shared(self.directions) @ (weights * block.shared(self.residual))

    @cached_property
    def _scales(self) -> Array:
        norm = self.hat.moments.norm
        return ratio(norm(self.residual), norm(self.directions))

    @cached_property
    def _projected(self) -> Projected:
        """A product is a quarter of the square of a sum, less that of a difference."""
        x, e = self.directions * self._scales, self.residual[:, None]
        functions = np.hstack([x + e, x - e])
        return Projected(("own terms", fingerprint(functions)), functions, self.hat.directions)

    @property
    def summands(self) -> Sequence[Hashable]:
        return [self._projected]

    def of_units(self, units: Units) -> Array:
        sums, differences = np.split(units[self._projected].sum(axis=1), 2)
        return ratio(sums - differences, 4 * self._scales * self.hat.moments.nobs**2)
