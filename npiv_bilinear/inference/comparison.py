"""The same targets under other estimators."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..blocks import Array, Block, Indices
from ..covariance.kinds import Independent
from ..covariance.rule import Covariance, ErrorRule
from ..covariance.shift_share import ShiftShare
from ..covariance.statistics import Pending
from ..covariance.variance import Variance
from ..errors import NPIVError
from ..estimation import ESTIMATORS, Estimation, suited
from ..estimators.classical import LeastSquares, LinearTwoStage
from ..estimators.completion import Completion
from ..estimators.debiased import Debiased, DebiasedFit
from ..estimators.filters import Truncation
from ..estimators.fit import Estimator
from ..linalg.vectors import TargetVectors
from ..tolerances import CANCELLED
from .estimates import Estimates, estimates
from .infer import Inference

# What readers call the rows that are no choice of ``estimator``, and the paper's own.
_LABELS = {
    "ols": "OLS",
    "linear_2sls": "linear 2SLS",
    "sieve_2sls": "naive sieve 2SLS",
    "plugin": "plug-in",
    "doubly_robust": "doubly robust",
    "debiased": "debiased",
    "linear_completion": "linear completion",
}
_LINEAR_LABELS = {"linear_2sls": "2SLS", "sieve_2sls": "textbook 2SLS"}


def row_labels(has_sieve: bool) -> dict[str, str]:
    """Every row of the comparison, in order."""
    others = {name: method.label for name, method in ESTIMATORS.items()}
    labels = _LABELS | others | {"bias_corrected": "bias-corrected"}
    return labels if has_sieve else labels | _LINEAR_LABELS


@dataclass(frozen=True)
class Rivals:
    """The other estimators' answers for all targets, or for some without those of `ESTIMATORS`."""

    which: tuple[int, ...] | None

    def __call__(self, run: Estimation) -> Pending[dict[str, Estimates]]:
        return _rivals(run, None if self.which is None else np.array(self.which, dtype=int))


def _rivals(run: Estimation, which: Indices | None) -> Pending[dict[str, Estimates]]:
    equations, covariance = run.equations, run.covariance
    targets = run.problem.vectors if which is None else run.problem.vectors[which]
    if not equations.instrumented:
        return Pending.ready({})
    conventional = covariance.with_textbook_interval().with_rule(score="exact")
    rows: dict[str, Pending[Estimates]] = {}

    def add(estimator: Estimator) -> None:
        if estimator.name not in _aliases(run):
            fit = estimator.fit(equations, targets)
            rows[estimator.name] = estimates(fit, covariance, "diagonal")

    if equations.has_y:
        add(LeastSquares())
        add(LinearTwoStage())
    naive = Debiased(Truncation(equations.operator.rank), "both").fit(equations, targets)
    known_targets = replace(naive, targets=TargetVectors(targets.means))
    rows["sieve_2sls"] = estimates(
        known_targets, _sandwich(covariance, equations.has_y), "diagonal"
    )
    doubly_robust = replace(run.debiased, solvable="both").fit(equations, targets)
    rows["plugin"] = _plug_in(doubly_robust, targets, conventional)
    rows["doubly_robust"] = estimates(doubly_robust, conventional, "diagonal")
    add(run.debiased)
    if equations.has_y and equations.has_sieve and not run.smoothed:
        add(Completion(run.debiased))
    for name, method in ESTIMATORS.items() if which is None else ():
        if name != run.name and method.suits(equations) and method.is_compared(run):
            with suppress(NPIVError):
                its_own = suited(covariance, run.debiased.solvable, is_papers=False)
                fit = method.build(run.problem, its_own).fit(equations, targets)
                rows[name] = estimates(fit, its_own, "diagonal")
    return Pending.all(list(rows.values())).then(lambda each: dict(zip(rows, each, strict=True)))


def compare(
    run: Estimation, inference: Inference, others: dict[str, Estimates], chosen: Indices
) -> dict[str, Estimates]:
    """The `others` and the fit's own answers, which need no second pass, for the same targets."""
    rows = others | dict.fromkeys(_aliases(run), inference.estimates[chosen])
    plain_cutoff = isinstance(run.tuning.filter, Truncation) and not (run.plan or run.completed)
    if inference.bias_corrected and plain_cutoff:
        rows["bias_corrected"] = inference.bias_corrected[chosen]
    return {name: rows[name] for name in row_labels(True) if name in rows}


def own_row(run: Estimation) -> str:
    """The row of the comparison that is this very fit."""
    if not run.equations.instrumented:
        return LeastSquares.name
    if not run.is_papers:
        return run.name
    return run.estimator.name if run.equations.has_sieve else run.debiased.name


def _aliases(run: Estimation) -> set[str]:
    two_stage = Debiased(Truncation(run.equations.operator.rank))
    plain = (
        run.is_papers and run.estimator == two_stage and not (run.equations.has_sieve or run.plan)
    )
    if plain and run.equations.instrumented and run.equations.has_y:
        return {own_row(run), LinearTwoStage.name}
    return {own_row(run)}


def _sandwich(covariance: Covariance, has_y: bool) -> Covariance:
    """The naive error is HC0, or summed by cluster or lag."""
    if covariance.rule.score == "textbook" and covariance.dependence.independent:
        return Covariance(Independent(source=covariance.rows), ErrorRule()).as_textbook()
    return covariance.as_textbook() if has_y else covariance.with_textbook_interval()


def _plug_in(
    fit: DebiasedFit, targets: TargetVectors, covariance: Covariance
) -> Pending[Estimates]:
    """The regularized h in m, with an error that takes h as known. It is NaN if m is constant."""
    function, equations = fit.nuisances.primary, fit.equations
    values = targets.values(function)
    normal = np.full(len(targets), np.inf)
    if not targets.places or isinstance(covariance.dependence, ShiftShare):
        return Pending.ready(Estimates(values, Variance(np.nan * normal), normal))

    def score(block: Block) -> Array:
        scores = np.zeros((len(targets), block.size))
        targets.add_deviations(scores, block, function)
        return scores

    def finish(variance: Variance) -> Estimates:
        size = np.abs(targets.means).T @ np.abs(function)
        constant = variance.matrix * equations.moments.nobs <= (CANCELLED * size) ** 2
        return Estimates(values, Variance(np.where(constant, np.nan, variance.matrix)), normal)

    return covariance.variance(score, equations.df_resid, "diagonal").then(finish)
