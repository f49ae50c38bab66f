"""What the tests of the instruments say, in plain words."""

from __future__ import annotations

import numpy as np

from ..estimation import ESTIMATORS
from ..inference.inversion import Intervals
from ..labelled.overview import OverviewResults as Results
from .cells import Phrase, joined, union
from .wording import MOST_TARGETS, featured

_LEVEL = 0.05
_DISAGREEMENT = "they move people with different effects, or one is invalid"
NO_VALUE = "no one value fits all the instruments"


def copied(results: Results) -> str:
    if not (results.instrumented and (names := results.diagnostics.copied_columns)):
        return ""
    return (
        f"The instruments predict {joined(names)} exactly, so 2SLS treats it as exogenous, as OLS "
        "does. That is right under full compliance. Otherwise, look for an instrument that copies "
        "the regressor."
    )


def at_risk(results: Results) -> str:
    """The critical values are for 2SLS, whose bias the estimators for many instruments avoid."""
    run = results._run
    return "2SLS" if not run.is_papers and ESTIMATORS[run.name].removes_bias else "the estimate"


def first_stage(results: Results) -> str:
    if (strength := results.diagnostics._eager_strength) is None:
        text = f"First stage: Cragg-Donald F = {results.diagnostics.least_f:.2f}."
    else:
        names = results.diagnostics.endogenous_columns
        if len(names) == 1:
            stage = strength.columns[0]
            text = f"First stage for {names[0]}: {stage.test}"
            text += (
                "." if np.isnan(stage.effective_f) else f"; effective F = {stage.effective_f:.2f}."
            )
        else:
            parts = [
                f"{name} {test.distribution}" + ("" if test.reason else f" = {test.statistic:.2f}")
                for name, test in zip(names, strength.conditional, strict=True)
            ]
            text = (
                f"First stages, each given the others (Sanderson-Windmeijer): {'; '.join(parts)}."
            )
    if not results.diagnostics.weak:
        return text
    text += f" {_weak_in_summary(results)}"
    if not results._shows_anderson_rubin:
        return text
    (name,) = results.diagnostics.endogenous_columns
    return Phrase(text, " ", _anderson_rubin(name, results._default_anderson_rubin))


def _weak_in_summary(results: Results) -> str:
    if results.diagnostics.unjudged:
        return "The data cannot show that the instruments are strong."
    return (
        f"The instruments are weak (F below {results.diagnostics.critical_f:.1f}), so "
        f"{at_risk(results)} may be biased."
    )


def weak(results: Results) -> str:
    """The note beneath a table that has the F and the Anderson-Rubin set."""
    if not results.diagnostics.weak:
        return ""
    text = _weak_in_summary(results)
    pieces = results._default_anderson_rubin if results._shows_anderson_rubin else ""
    if pieces and not isinstance(pieces, str):
        text += " The Anderson-Rubin set allows for that, but assumes valid instruments."
    if any(not isinstance(own, str) for own in results._subvector_sets.values()):
        text += " The Anderson-Rubin sets allow for that, but assume valid instruments."
    return text


def about_zero(results: Results) -> str:
    """Why the 95% default interval and the Anderson-Rubin set disagree about zero, if they do."""
    if not (results._run.has_default_interval and results._shows_anderson_rubin):
        return ""
    (name,), names = results.diagnostics.endogenous_columns, results._run.problem.names
    pieces = results._default_anderson_rubin
    if isinstance(pieces, str) or not pieces or name not in names:
        return ""
    rejects = results._inference.intervals.pvalues()[names.index(name)] < _LEVEL
    if rejects != any(low <= 0 <= high for low, high in pieces):
        return ""
    if results._run.equations.instrument_count > 1:
        return (
            "The interval and the Anderson-Rubin set disagree about zero. The set also tests that "
            "the instruments agree, which spends power and rejects where effects differ. Report "
            "the interval, and the set beside it."
        )
    reason = (
        "The interval needs only the 90% set to leave zero out"
        if rejects
        else "The interval also needs Wald's test and the first stage to be significant"
    )
    return (
        f"The interval and the Anderson-Rubin set disagree about zero. {reason}. To test for no "
        "effect with one instrument, report the set."
    )


def _anderson_rubin(name: str, pieces: Intervals | str) -> str:
    if isinstance(pieces, str):
        return f"The Anderson-Rubin set is undefined: {pieces}."
    if not pieces:
        return f"The 95% Anderson-Rubin set for {name} is empty: {NO_VALUE}."
    return Phrase(
        f"The 95% Anderson-Rubin set for {name} is ",
        union(pieces),
        ". It allows weak instruments, but assumes valid instruments.",
    )


def _under_misspecification(results: Results) -> str:
    run = results._run
    if not run.is_papers:
        return "Different estimators then estimate different things."
    if run.covariance.rule.score == "textbook" or run.debiased.solvable in ("primary", "both"):
        return "The errors above assume that one does."
    return "The estimate is then a compromise, for which its error is still valid."


def primary(results: Results) -> str:
    test = results.diagnostics.primary
    start = "Does one function fit all the instruments (overidentification)?"
    if test.reason:
        return f"{start} Not testable: {test.reason}."
    if test.pvalue >= _LEVEL:
        return f"{start} No evidence against: {test}."
    causes = _DISAGREEMENT
    if results._run.tuning.rank < results._run.equations.operator.rank:
        causes += ", or a real direction was cut"
    return f"{start} Evidence against: {test}. Perhaps {causes}. {_under_misspecification(results)}"


def overidentification(results: Results) -> str:
    if not results.diagnostics.primary.pvalue < _LEVEL:
        return ""
    return (
        f"Hansen's J rejects that one line fits all the instruments. Perhaps {_DISAGREEMENT}. "
        f"{_under_misspecification(results)}"
    )


def secondary(results: Results) -> str:
    start = "Do the instruments identify the targets (secondary equation)?"
    if not results.diagnostics._secondary_tests[0].df:
        return f"{start} Yes: they reach every direction of the model."
    shown = featured(results)
    verdicts = []
    for i in shown[:MOST_TARGETS]:
        test = results.diagnostics._secondary_tests[i]
        verdict = "evidence against" if test.pvalue < _LEVEL else "no evidence against"
        outcome = f"not testable, {test.reason}" if test.reason else f"{verdict}, {test}"
        verdicts.append(f"{results._run.problem.names[i]}: {outcome}.")
    if len(shown) > MOST_TARGETS:
        verdicts.append("More in diagnostics.secondary.")
    if results._run.smoothed and results._run.has_default_interval:
        verdicts.append("The intervals allow for what they do not.")
    return " ".join([start, *verdicts])
