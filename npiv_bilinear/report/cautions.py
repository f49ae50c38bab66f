"""The warnings of a fit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..errors import (
    CovarianceWarning,
    NPIVWarning,
    PartialReachWarning,
    WeakInstrumentWarning,
)
from ..labelled.overview import OverviewResults as Results
from .cells import joined
from .evidence import at_risk, copied
from .wording import few_clusters, no_error, undefined_errors

# With fewer clusters than this, a note in the summary is not enough.
_VERY_FEW_CLUSTERS = 5


def cautions(results: Results) -> Iterator[tuple[str, type[NPIVWarning]]]:
    """The warnings that a fit raises."""
    targets, errors = results._run.problem.targets, results._estimates.errors
    marks = zip(targets, results.diagnostics._partial, strict=True)
    marked = [target.name for target, partial in marks if partial and target.headline]
    if marked and not results._run.completed:
        yield (
            f"The instruments reach only part of {joined(marked)}, so the estimate is not the "
            "structural value. See summary(), sensitivity(), and fit(baseline='linear').",
            PartialReachWarning,
        )
    if results.diagnostics.weak:
        yield _weak(results), WeakInstrumentWarning
    if text := copied(results):
        yield text, NPIVWarning
    pairs = list(zip(targets, errors, strict=True))
    if decided := [target.name for target, error in pairs if target.headline and error == np.inf]:
        yield no_error(decided), CovarianceWarning
    if text := few_clusters(results, _VERY_FEW_CLUSTERS):
        yield text, CovarianceWarning
    if text := undefined_errors(results):
        yield text, CovarianceWarning


def _weak(results: Results) -> str:
    statistic, critical = results.diagnostics.least_f, results.diagnostics.critical_f
    if np.isnan(statistic):
        return (
            f"The strength of the instruments cannot be judged: {results.diagnostics.unjudged}. "
            "The estimate may be biased."
        )
    remedy = (
        "conf_int() allows for that." if results._run.has_default_interval else "See summary()."
    )
    if results._run.equations.projected:
        remedy += " Try estimator='ujive'." * results._run.is_papers
    return (
        f"The first-stage F is {statistic:.2f}, below its critical value of {critical:.1f}, so "
        f"{at_risk(results)} may be biased. {remedy}"
    )
