"""Everything that is reported about a solution, gathered in few passes over the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..blocks import Array, Block, Indices, Mask, Part, Source, T
from ..errors import UnavailableError
from ..estimation.estimators import (
    Completion,
    Estimate,
    Estimator,
    Scored,
    Spectral,
    Textbook,
    estimate,
    least_squares,
)
from ..estimation.filters import Filter
from ..estimation.nuisances import Assumed
from ..estimation.splitting import median_rule
from ..estimation.system import Targets
from ..estimation.tuning import default_rank
from . import solvability
from .anderson_rubin import Intervals, anderson_rubin
from .covariance import Covariance, Pending, design_effects, resolve
from .fitting import Solution
from .hypothesis import HypothesisTest
from .linearity import linearity_test
from .many import BiasCorrected, Liml, Ujive, bias_corrected
from .strength import WEAK, Strength, cragg_donald, strength
from .sums import MOST_ENTRIES, Meat, Request, Shape

# A target is partial below this reach, or below this p-value of its secondary test.
LEAST_REACH = 0.9
SECONDARY_LEVEL = 0.01
# Past this many endogenous columns, robust first stages wait until they are asked for.
_EAGER_FIRST_STAGES = 12


@dataclass(frozen=True)
class Measured:
    """Estimates with their covariance, or only their variances."""

    values: Array
    covariance: Array
    clusters: tuple[int, ...] = ()

    @property
    def errors(self) -> Array:
        variances = self.covariance if self.covariance.ndim == 1 else np.diag(self.covariance)
        return np.sqrt(np.where(variances >= 0, variances, np.nan))


class Analysis:
    """The estimates of a `Solution` with their errors, tests and rivals, under one covariance."""

    def __init__(self, solution: Solution, source: Source, covariance: Covariance) -> None:
        self.solution, self.covariance = solution, covariance
        self.system, self.targets = solution.system, solution.targets
        self._source: Source | None = source
        self.estimator = self._reported(solution.estimator())
        system, rank = self.system, solution.rank
        self.eager_strength = system.linear.right.size <= _EAGER_FIRST_STAGES
        pending: list[Pending[Any]] = [
            self._main(),
            solvability.primary_test(system, rank, system.outcome),
            solvability.secondary_tests(system, rank, self.targets),
            strength(system, covariance) if self.eager_strength else Pending.ready(None),
        ]
        self.main: Measured
        self.primary: HypothesisTest
        self.secondary: list[HypothesisTest]
        self.main, self.primary, self.secondary, self._strength = self.run(
            Pending.all(pending, list)
        )
        self.reach = solvability.reach(system, solution.filter, self.targets.means)
        self.unreached = solvability.unreached(system, solution.filter, self.targets.means)
        self._comparisons: dict[tuple[int, ...], dict[str, Measured]] = {}

    @property
    def source(self) -> Source:
        if self._source is None:
            raise UnavailableError(
                "This needs the rows, which remove_data() has dropped. Ask for it before "
                "remove_data(), or fit again."
            )
        return self._source

    def release(self) -> None:
        """Compute what the tables and predictions need, and drop the rows."""
        self.comparison()
        for name in ("strength", "prediction", "linearity"):
            if name != "linearity" or self.system.structure.outcome is not None:
                getattr(self, name)
        splits = [(replace(s, labels=s.labels[:0].copy()), f) for s, f in self.solution.splits]
        self.covariance = replace(self.covariance, clusters=None)
        self.solution, self._source = replace(self.solution, splits=splits), None

    def run(self, pending: Pending[T]) -> T:
        if not pending.requests:
            return pending.finish([])
        return resolve(pending, self.source, self.covariance)

    def _reported(self, estimator: Estimator) -> Estimator:
        return Textbook(estimator, self.system.outcome) if self.covariance.textbook else estimator

    def summed(self, found: Estimate, shape: Shape = "full") -> Pending[Measured]:
        """The covariance of estimates from their scores."""
        nobs, free = self.system.moments.nobs, self.system.df_resid

        def finish(meats: list[Meat]) -> Measured:
            moment = self.covariance.moment(meats[0], nobs, free)
            return Measured(found.values, moment / nobs, meats[0].clusters)

        return Pending([Request(found.score, shape)], finish)

    def measure(self, estimator: Estimator, targets: Targets, shape: Shape) -> Pending[Measured]:
        if self.covariance.kind != "nonrobust" or not isinstance(estimator, Textbook):
            return self.summed(estimate(estimator, targets), shape)
        moments, dual = self.system.moments, estimator.dual(targets.means)
        residual = self.system.outcome.less(estimator.fitted).function
        assert residual is not None
        spread = moments.inner(dual, dual) if shape == "full" else moments.norm(dual) ** 2
        spread *= moments.norm(residual) ** 2 / self.system.df_resid
        return Pending.ready(Measured(targets.means.T @ estimator.fitted, spread))

    def _estimates(self) -> list[Estimate]:
        """The reported estimates, once for each repeat of a sample split."""
        if not self.solution.splits:
            return [estimate(self.estimator, self.targets)]
        return [split.estimate(folds, self.targets) for split, folds in self.solution.splits]

    def _main(self) -> Pending[Measured]:
        if not self.solution.splits:
            return self.measure(self.estimator, self.targets, "full")

        def finish(found: list[Measured]) -> Measured:
            values, covariances = [m.values for m in found], [m.covariance for m in found]
            return Measured(
                *median_rule(np.array(values), np.array(covariances)), found[0].clusters
            )

        return Pending.all([self.summed(found) for found in self._estimates()], finish)

    def influence(self) -> Array:
        """n·∂Ψ̂/∂log w for each target and row; the mean over repeated splits."""
        estimates = self._estimates()
        return self.per_row(
            lambda block: block.weighted(np.mean([e.score(block) for e in estimates], axis=0))
        )

    def per_row(self, values: Any) -> Array:
        def task(part: Part) -> Array:
            return np.concatenate([values(block) for block in part.blocks()], axis=-1)

        return self.source.reduce(task, lambda a, b: np.concatenate([a, b], axis=-1))

    @cached_property
    def partial(self) -> Mask:
        marked = np.array([test.pvalue < SECONDARY_LEVEL for test in self.secondary])
        if self.solution.cut_in_noise:
            # Chance then decides which directions are kept, so a high reach is luck.
            marked |= self.targets.means[self.system.structure.model.endogenous].any(axis=0)
            marked |= solvability.needs_instruments(self.system, self.targets.means)
        return marked | (self.reach < LEAST_REACH)

    def identified(self) -> Filter:
        """The fit's filter, without any kept direction that the rank test takes for noise."""
        own = self.solution.filter
        if own.penalty is not None:
            return own
        tested = default_rank(
            self.system, lambda s: design_effects(s, self.source, self.covariance)
        )
        return Filter(min(own.whole, tested))

    @property
    def strength(self) -> Strength:
        if self._strength is None:
            self._strength = self.run(strength(self.system, self.covariance))
        return self._strength

    @property
    def least_f(self) -> float:
        """The first-stage F that decides whether the instruments are called weak."""
        return self.strength.least if self.eager_strength else cragg_donald(self.system).statistic

    @property
    def weak(self) -> bool:
        return self.least_f < WEAK

    @property
    def linear_regressors(self) -> bool:
        """Whether X is linear and identified, as the classical estimators and sets need."""
        system, right = self.system, self.system.operator.right
        same = system.linear.right.size == right.size == system.operator.rank
        return same and system.structure.outcome is not None

    @cached_property
    def default_anderson_rubin(self) -> Intervals | str:
        return self.run(anderson_rubin(self.system, self.covariance, 0.05))

    @cached_property
    def linearity(self) -> HypothesisTest:
        return self.run(linearity_test(self.system, self.covariance, self.solution.rank))

    @cached_property
    def prediction(self) -> tuple[Array, Array]:
        """Orthonormal functions that span the fitted h, and the covariance of its coordinates."""
        space = self.system.fitted_space(bool(self.solution.settings.baseline))
        targets = Targets.fixed(space.root.T @ space.images)
        return space.functions, self.run(self.measure(self.estimator, targets, "full")).covariance

    def _correction(self) -> Pending[BiasCorrected | None]:
        solution = self.solution
        if self.system.structure.outcome is None or solution.filter.penalty is not None:
            return Pending.ready(None)
        entries = 2 * solution.rank * (self.system.operator.left.size - solution.rank)
        too_wide = self.covariance.dependent and entries > MOST_ENTRIES
        if solution.splits or solution.settings.baseline or too_wide:
            return Pending.ready(None)
        return bias_corrected(self.system, solution.rank, self.system.outcome)

    def _rivals(self, everything: bool) -> dict[str, Estimator]:
        system, solution = self.system, self.solution
        operator, outcome = system.operator, system.outcome
        has_y, rivals = system.structure.outcome is not None, dict[str, Estimator]()
        if has_y:
            rivals["ols"] = self._reported(least_squares(system))
            rivals["linear_2sls"] = self._reported(Spectral.unfiltered(system.linear, outcome))
        rivals["sieve_2sls"] = Textbook(Spectral.unfiltered(operator, outcome), outcome)
        rivals["doubly_robust"] = Scored(operator, solution.filter, outcome, Assumed(True, True))
        rivals["debiased"] = self._reported(solution.spectral())
        if has_y and system.structure.has_sieve:
            rivals["linear_completion"] = self._reported(Completion.of(system, solution.spectral()))
        if everything and self.linear_regressors:
            if liml := Liml.of(system):
                rivals["liml"] = Textbook(liml, outcome)
            independent = not (self.covariance.dependent or system.structure.absorbed)
            if independent and (ujive := Ujive.of(system, self.source)):
                rivals["ujive"] = ujive
        return rivals

    def _plugin(self, targets: Targets) -> Pending[Measured]:
        """The regularized h in m, with an error that takes h as known."""
        function = Scored(self.system.operator, self.solution.filter, self.system.outcome).plugged
        values = targets.means.T @ function

        def score(block: Block) -> Array:
            scores = np.zeros((len(targets), block.size))
            targets.add_deviations(scores, block, function, values)
            return scores

        def finish(found: list[Measured]) -> Measured:
            size = np.abs(targets.means).T @ np.abs(function)
            constant = found[0].covariance * self.system.moments.nobs <= (1e-9 * size) ** 2
            return Measured(values, np.where(constant, np.nan, found[0].covariance))

        if np.all(targets.rows < 0):
            return Pending.ready(Measured(values, np.full(len(targets), np.nan)))
        return Pending.all([self.summed(Estimate(values, score), "diagonal")], finish)

    def comparison(self, which: Indices | None = None) -> dict[str, Measured]:
        """Each estimator's answer for some targets; for all, with the classical rivals too."""
        key = () if which is None else tuple(which)
        if key not in self._comparisons:
            self._comparisons[key] = self._compare(which)
        return self._comparisons[key]

    def _compare(self, which: Indices | None) -> dict[str, Measured]:
        chosen = np.arange(len(self.targets)) if which is None else which
        targets, rivals = self.targets[chosen], self._rivals(which is None)
        own = Measured(self.main.values[chosen], np.diag(self.main.covariance)[chosen])
        solution, settings = self.solution, self.solution.settings
        completed = settings.baseline and "linear_completion" in rivals
        # The rows that are this very fit need no second pass.
        aliases = {"linear_completion" if completed else "debiased"}
        plain = not (self.system.structure.has_sieve or solution.splits or settings.assume_solvable)
        if plain and solution.filter == Filter(self.system.operator.rank) and not settings.baseline:
            aliases.add("linear_2sls")
        pending: dict[str, Pending[Any]] = {}
        for name, rival in rivals.items():
            if name == "doubly_robust":
                pending["plugin"] = self._plugin(targets)
            if name in aliases:
                pending[name] = Pending.ready(own)
            elif name == "sieve_2sls" and self.covariance.textbook:
                pending[name] = self._uncorrected(estimate(rival, targets))
            else:
                pending[name] = self.measure(rival, targets, "diagonal")
        *values, corrected = self.run(Pending.all([*pending.values(), self._correction()], list))
        found = dict(zip(pending, values, strict=True))
        if corrected is not None:
            shift = np.abs(targets.means.T @ corrected.shift)
            if which is None or np.any(shift > own.errors / 2):
                found["bias_corrected"] = self.run(self.measure(corrected, targets, "diagonal"))
        return found

    def _uncorrected(self, found: Estimate) -> Pending[Measured]:
        nobs = self.system.moments.nobs
        return Pending(
            [Request(found.score, "diagonal")],
            lambda meats: Measured(found.values, meats[0].plain / nobs),
        )
