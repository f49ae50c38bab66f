"""The same targets under other estimators."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..blocks import Array, Block, Indices
from ..covariance.kinds import Covariance, Variance
from ..covariance.statistics import Pending
from ..errors import IdentificationError, NPIVError
from ..estimation import Estimation
from ..estimators.classical import LeastSquares, LinearTwoStage
from ..estimators.completion import Completion
from ..estimators.debiased import Debiased, DebiasedFit
from ..estimators.filters import Truncation
from ..estimators.fit import Estimator
from ..estimators.liml import Liml
from ..estimators.ujive import Ujive
from ..linalg.vectors import TargetVectors
from ..tolerances import CANCELLED
from .default import Inference
from .errors import Estimates, estimates, influence_error, textbook_error


def compare(
    run: Estimation, inference: Inference, which: Indices | None = None
) -> dict[str, Estimates]:
    """Each estimator's answer for all targets, or for some without the slow classical rivals.

    `inference` is the fit's answer, which needs no second pass.
    """
    equations, covariance, tuning = run.equations, run.covariance, run.tuning
    chosen = np.arange(len(run.problem.targets)) if which is None else which
    targets = run.problem.vectors[chosen]
    own = inference.estimates[chosen]
    if not equations.instrumented:
        return {LeastSquares.name: own}
    conventional = covariance.as_conventional()

    def row(estimator: Estimator) -> Pending[Estimates]:
        if estimator.name in _aliases(run):
            return Pending.ready(own)
        return estimates(estimator.fit(equations, targets), covariance, "diagonal")

    rows = {e.name: row(e) for e in (LeastSquares(), LinearTwoStage()) if equations.has_y}
    naive = Debiased(Truncation(equations.operator.rank), "both").fit(equations, targets)
    known_targets = replace(naive, targets=TargetVectors(targets.means))
    rows["sieve_2sls"] = influence_error(known_targets, _sandwich(conventional), "diagonal")
    doubly_robust = Debiased(tuning.filter, "both").fit(equations, targets)
    rows["plugin"] = _plug_in(doubly_robust, targets, conventional)
    rows["doubly_robust"] = influence_error(doubly_robust, conventional, "diagonal")
    rows["debiased"] = row(run.debiased)
    if equations.has_y and equations.has_sieve:
        rows["linear_completion"] = row(Completion(run.debiased))
    if which is None and equations.linear_regressors:
        with suppress(IdentificationError):
            # Without the allowance for leverage, this row has the error of other packages.
            measure = influence_error if covariance.leveraged else textbook_error
            rows["liml"] = measure(Liml().fit(equations, targets), covariance, "diagonal")
        # With effects or clusters UJIVE takes a factorisation, which judges have already.
        if run.problem.judges or not (covariance.dependent or equations.absorbed):
            with suppress(NPIVError):
                rows["ujive"] = row(Ujive.of(run.problem, covariance))
    if run.classical:
        rows[run.estimator.name] = Pending.ready(own)
    found = dict(zip(rows, covariance.run(Pending.all(list(rows.values()))), strict=True))
    plain_cutoff = isinstance(tuning.filter, Truncation) and not (run.plan or run.completed)
    if inference.bias_corrected and plain_cutoff:
        found["bias_corrected"] = inference.bias_corrected[chosen]
    return found


def own_row(run: Estimation) -> str:
    """The row of the comparison that is this very fit."""
    if not run.equations.instrumented:
        return LeastSquares.name
    return run.estimator.name if run.equations.has_sieve or run.classical else run.debiased.name


def _aliases(run: Estimation) -> set[str]:
    two_stage = Debiased(Truncation(run.equations.operator.rank))
    if run.estimator == two_stage and not (run.equations.has_sieve or run.plan):
        return {own_row(run), LinearTwoStage.name}
    return {own_row(run)}


def _sandwich(covariance: Covariance) -> Covariance:
    """The naive error is HC0, or summed by cluster or lag."""
    return Covariance(source=covariance.source) if covariance.textbook else covariance


def _plug_in(
    fit: DebiasedFit, targets: TargetVectors, covariance: Covariance
) -> Pending[Estimates]:
    """The regularized h in m, with an error that takes h as known. It is NaN if m is constant."""
    function, equations = fit.nuisances.primary, fit.equations
    values = targets.values(function)
    normal = np.full(len(targets), np.inf)
    if not targets.places:
        return Pending.ready(Estimates(values, Variance(np.nan * normal), normal))

    def score(block: Block) -> Array:
        scores = np.zeros((len(targets), block.size))
        targets.add_deviations(scores, block, function)
        return scores

    def finish(found: Variance) -> Estimates:
        size = np.abs(targets.means).T @ np.abs(function)
        constant = found.matrix * equations.moments.nobs <= (CANCELLED * size) ** 2
        return Estimates(values, Variance(np.where(constant, np.nan, found.matrix)), normal)

    return covariance.variance(score, equations.df_resid, "diagonal").then(finish)
