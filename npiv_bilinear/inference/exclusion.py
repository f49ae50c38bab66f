"""What a direct effect γ of the instruments on the outcome does (Conley, Hansen and Rossi)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize

from ..blocks import Array, Indices
from ..covariance.statistics import Pending
from ..estimation import Estimation, estimate, estimate_by
from ..tolerances import SAME_VALUE
from .infer import Inference, Request, infer

# How many times the search for a breakdown value doubles its reach before it gives up.
_MOST_DOUBLINGS = 8


@dataclass(frozen=True)
class Exclusion:
    """For some `targets` of a linear fit, and the instruments in some `columns`."""

    run: Estimation
    targets: Indices
    columns: Indices

    @cached_property
    def loadings(self) -> Array:
        """A = g'Z: what each estimate gains from a direct effect of 1, for each instrument."""
        moments = self.run.equations.moments
        return moments.inner(self.run.fit.dual[:, self.targets], moments.column(self.columns))

    def _refit(self, effects: Array) -> Pending[Inference]:
        run, solvable = self.run, self.run.debiased.solvable
        direct = run.equations.moments.column(self.columns) @ effects
        problem = replace(run.problem, equations=run.equations.less(direct))
        if run.is_papers:
            run = estimate(problem, run.covariance, run.tuning.choice, assume_solvable=solvable)
        else:
            run = estimate_by(run.name, problem, run.covariance, solvable)
        return infer(run, Request.of_combinations(run, np.eye(len(problem.targets))[self.targets]))

    def at(self, effects: Sequence[Array] | Array) -> list[Inference]:
        """The inference for the outcome y − Zγ, for each γ, from one pass."""
        return self.run.covariance.run(Pending.all(list(map(self._refit, effects))))

    def direction(self, target: int) -> Array:
        """The signs of the direct effects that would explain an estimate."""
        value = self.run.fit.estimates[self.targets[target]]
        return np.where(self.loadings[target] * value < 0, -1.0, 1.0)

    def breakdown(self, target: int, alpha: float) -> float:
        """The γ nearest zero whose interval holds zero; with several instruments, its size."""
        value, signs = self.run.fit.estimates[self.targets[target]], self.direction(target)
        if not (loading := abs(self.loadings[target] @ signs)):
            return math.nan

        def margin(size: float) -> float:
            """How far the nearer end is from zero."""
            lower, upper = (
                end[target] for end in self.at([size * signs])[0].intervals.bounds(alpha)
            )
            return float(max(lower if value > 0 else -upper, -abs(value)))

        if not margin(0) > 0:
            return 0.0
        reaches = abs(value) / loading * 2.0 ** np.arange(_MOST_DOUBLINGS)
        if (reach := next((own for own in reaches if margin(own) <= 0), None)) is None:
            return math.inf
        size = optimize.brentq(margin, 0, reach, xtol=SAME_VALUE * reach)
        # Under a weak first stage, the other sign can widen the interval faster.
        if margin(-size) < 0:
            size = optimize.brentq(margin, -size, 0, xtol=SAME_VALUE * reach)
        return size * signs[0] if len(signs) == 1 else abs(size)
