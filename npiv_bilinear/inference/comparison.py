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
from .estimates import Estimates, estimates, influence_error, textbook_error

_ORDER = (
    *("ols", "linear_2sls", "sieve_2sls", "plugin", "doubly_robust", "debiased"),
    *("linear_completion", "liml", "ujive", "fuller", "gmm", "bias_corrected"),
)


def rivals(run: Estimation, which: Indices | None = None) -> Pending[dict[str, Estimates]]:
    """The other estimators' answers for all targets, or for some without the classical ones."""
    equations, covariance, tuning = run.equations, run.covariance, run.tuning
    targets = run.problem.vectors if which is None else run.problem.vectors[which]
    if not equations.instrumented:
        return Pending.ready({})
    conventional = covariance.as_conventional()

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
    rows["sieve_2sls"] = influence_error(known_targets, _sandwich(conventional), "diagonal")
    doubly_robust = Debiased(tuning.filter, "both").fit(equations, targets)
    rows["plugin"] = _plug_in(doubly_robust, targets, conventional)
    rows["doubly_robust"] = influence_error(doubly_robust, conventional, "diagonal")
    add(run.debiased)
    if equations.has_y and equations.has_sieve:
        add(Completion(run.debiased))
    if which is None and equations.linear_regressors:
        with suppress(IdentificationError):
            # Without the allowance for leverage, this row has the error of other packages.
            measure = influence_error if covariance.leveraged else textbook_error
            rows["liml"] = measure(Liml().fit(equations, targets), covariance, "diagonal")
        # With effects or clusters UJIVE takes a factorisation, which judges have already.
        if run.problem.judges or not (covariance.dependent or equations.absorbed):
            with suppress(NPIVError):
                add(Ujive.of(run.problem, covariance))
    return Pending.all(list(rows.values())).then(lambda found: dict(zip(rows, found, strict=True)))


def compare(
    run: Estimation, inference: Inference, others: dict[str, Estimates], chosen: Indices
) -> dict[str, Estimates]:
    """The `others` and the fit's own answers, which need no second pass, for the same targets."""
    found = others | dict.fromkeys(_aliases(run), inference.estimates[chosen])
    plain_cutoff = isinstance(run.tuning.filter, Truncation) and not (run.plan or run.completed)
    if inference.bias_corrected and plain_cutoff:
        found["bias_corrected"] = inference.bias_corrected[chosen]
    return {name: found[name] for name in _ORDER if name in found}


def own_row(run: Estimation) -> str:
    """The row of the comparison that is this very fit."""
    if not run.equations.instrumented:
        return LeastSquares.name
    return run.estimator.name if run.equations.has_sieve or run.classical else run.debiased.name


def _aliases(run: Estimation) -> set[str]:
    two_stage = Debiased(Truncation(run.equations.operator.rank))
    plain = run.estimator == two_stage and not (run.equations.has_sieve or run.plan)
    if plain and run.equations.instrumented and run.equations.has_y:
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
