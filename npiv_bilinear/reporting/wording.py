"""What the diagnostics mean, in plain words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..blocks import Array
from ..errors import (
    CovarianceWarning,
    NPIVWarning,
    PartialReachWarning,
    WeakInstrumentWarning,
    listing,
)
from ..formula.matrix import places
from ..inference.analysis import Analysis
from ..inference.anderson_rubin import Intervals
from ..inference.intervals import breakdown
from ..inference.strength import WEAK
from ..problem import Problem
from .tables import number

_LEVEL = 0.05
# The comparison and the notes speak of no more targets than this.
MOST_TARGETS = 3
# With fewer clusters than these, the summary has a note, and the fit warns.
_FEW_CLUSTERS, _VERY_FEW_CLUSTERS = 30, 5


def featured(problem: Problem, analysis: Analysis) -> list[int]:
    """The targets that a reader must hear about: the headline ones, then any other partial one."""
    headline = np.array([target.headline for target in problem.targets])
    return [
        *np.flatnonzero(headline).tolist(),
        *np.flatnonzero(analysis.partial & ~headline).tolist(),
    ]


def _joined(names: list[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def cautions(problem: Problem, analysis: Analysis) -> Iterator[tuple[str, type[NPIVWarning]]]:
    """The warnings that a fit raises."""
    marked = [
        t.name for t, p in zip(problem.targets, analysis.partial, strict=True) if p and t.headline
    ]
    if marked and not analysis.solution.settings.baseline:
        yield (
            f"The instruments reach only part of {_joined(marked)}, so the estimate is not the "
            "structural value. See summary(), sensitivity(), and fit(baseline='linear').",
            PartialReachWarning,
        )
    if analysis.weak:
        remedy = "Report anderson_rubin()." if _has_one_regressor(analysis) else "See summary()."
        yield (
            f"The first-stage F is {analysis.least_f:.2f}, below {WEAK:g}, so the estimate may be "
            f"biased and its interval too short. {remedy}",
            WeakInstrumentWarning,
        )
    if text := _few_clusters(analysis, _VERY_FEW_CLUSTERS):
        yield text, CovarianceWarning
    if undefined := [
        n for n, e in zip(problem.names, analysis.main.errors, strict=True) if np.isnan(e)
    ]:
        yield (
            f"The two-way clustered variance of {listing(undefined)} is negative, which happens "
            "with few clusters, so its error is NaN. Cluster one way.",
            CovarianceWarning,
        )


def _few_clusters(analysis: Analysis, least: int) -> str:
    count = min(analysis.main.clusters, default=least)
    if count >= least:
        return ""
    return (
        f"With only {count} clusters, the errors can be far too small. use_t=True widens the "
        "intervals, but may not be enough."
    )


def _has_one_regressor(analysis: Analysis) -> bool:
    return analysis.linear_regressors and analysis.system.operator.right.size == 1


def primary(analysis: Analysis) -> str:
    test, start = analysis.primary, "Does one function fit all the instruments (primary equation)?"
    if test.reason:
        return f"{start} Not testable: {test.reason}."
    if test.pvalue >= _LEVEL:
        return f"{start} No evidence against: {test}."
    assumes = analysis.covariance.textbook or analysis.solution.settings.assumed.primary
    effect = "The errors above assume that one does." if assumes else "The errors allow for that."
    cut = analysis.solution.rank < analysis.system.operator.rank
    causes = "effects differ, or an instrument is invalid" + ", or a real direction was cut" * cut
    return f"{start} Evidence against: {test}. Perhaps {causes}. {effect}"


def secondary(problem: Problem, analysis: Analysis) -> str:
    start = "Do the instruments identify the targets (secondary equation)?"
    if not analysis.secondary[0].df:
        return f"{start} Yes: they reach every direction of the model."
    shown = featured(problem, analysis)
    verdicts = []
    for i in shown[:MOST_TARGETS]:
        test = analysis.secondary[i]
        verdict = "evidence against" if test.pvalue < _LEVEL else "no evidence against"
        found = f"not testable, {test.reason}" if test.reason else f"{verdict}, {test}"
        verdicts.append(f"{problem.names[i]}: {found}.")
    return " ".join([start, *verdicts]) + " More in diagnostics.secondary." * (
        len(shown) > MOST_TARGETS
    )


def first_stage(problem: Problem, analysis: Analysis) -> str:
    if not analysis.eager_strength:
        text = f"First stage: Cragg-Donald F = {analysis.least_f:.2f}."
    else:
        strength = analysis.strength
        names = problem.column_names(analysis.system.first_stage.right.kept)
        if len(names) == 1:
            stage = strength.columns[0]
            text = f"First stage for {names[0]}: {stage.test}"
            text += (
                "." if np.isnan(stage.effective_f) else f"; effective F = {stage.effective_f:.2f}."
            )
        else:
            parts = [
                f"{name} {test.distribution}" + f" = {test.statistic:.2f}" * (not test.reason)
                for name, test in zip(names, strength.conditional, strict=True)
            ]
            text = (
                f"First stages, each given the others (Sanderson-Windmeijer): {'; '.join(parts)}."
            )
    if not analysis.weak:
        return text
    text += " The instruments are weak, so the interval above may be too short."
    if _has_one_regressor(analysis):
        (name,) = problem.column_names(analysis.system.operator.right.kept)
        text += f" {_anderson_rubin(name, analysis.default_anderson_rubin)}"
    return text


def _anderson_rubin(name: str, found: Intervals | str) -> str:
    if isinstance(found, str):
        return f"The Anderson-Rubin set is undefined: {found}."
    shown = " and ".join(f"[{number(low)}, {number(high)}]" for low, high in found) or "empty"
    return (
        f"The 95% Anderson-Rubin set for {name} is {shown}. It allows weak instruments, but "
        "assumes valid instruments."
    )


def method(analysis: Analysis) -> str:
    """How the directions were weighed, and the rank kept."""
    solution, size = analysis.solution, analysis.system.operator.right.size
    spectral, choice = solution.filter, solution.settings.regularization
    if spectral.penalty is not None:
        iterated = f", iterated {spectral.iterations} times" * (spectral.iterations > 1)
        how = f"Tikhonov, penalty {spectral.penalty:.3g}{iterated}"
        return f"{how}; tests at rank {solution.rank} of {size}"
    tested = choice == "auto" or getattr(choice, "rank", None) == "auto"
    how = "cutoff by rank test" if tested else "cutoff as given"
    if choice is None or (choice == "auto" and not analysis.system.structure.has_sieve):
        how = "two-stage least squares"
    return f"{how}; rank kept {solution.rank} of {size}"


def covariance(analysis: Analysis) -> str:
    kind, assumed = analysis.covariance.kind, analysis.solution.settings.assume_solvable
    if analysis.covariance.textbook:
        return f"{kind}, textbook: assumes that both equations have solutions"
    if kind == "cluster":
        kind = (
            f"cluster ({' and '.join(f'{count:,}' for count in analysis.main.clusters)} clusters)"
        )
    elif kind == "HAC":
        kind = f"HAC ({analysis.covariance.maxlags} lags)"
    if assumed == "both":
        return f"{kind}, assumes that both equations have solutions"
    if assumed:
        return f"{kind}, assumes that the {assumed} equation has a solution"
    return f"{kind}, valid under misspecification"


def partial(problem: Problem, analysis: Analysis, bounds: tuple[Array, Array]) -> str:
    marked = [target for target in featured(problem, analysis) if analysis.partial[target]]
    if not marked:
        return ""
    system, values = analysis.system, breakdown(*bounds, analysis.unreached)
    parts = [
        "[partial] Not the structural value: what the instruments do not reach counts as zero."
    ]
    if analysis.solution.settings.baseline:
        parts = ["[partial] The instruments reach only part of it; the rest is assumed linear."]
    elif system.structure.has_sieve and system.structure.outcome is not None:
        parts.append("The linear completion takes that part from linear IV instead.")
    if analysis.solution.cut_in_noise:
        parts.append(
            "The last direction kept is no stronger than noise, so the reach is uncertain."
        )
    meanings = ["An unseen part of h as large as the breakdown value lets the interval reach zero"]
    for i in marked[:MOST_TARGETS]:
        target = problem.targets[i]
        text = f"{target.name}: breakdown value {number(values[i]) if values[i] else 0}"
        if (column := problem.design.variables.get(target.slope_of or "")) is not None:
            dual = analysis.estimator.dual(analysis.targets.means[:, i : i + 1])
            total = system.moments.inner(dual, system.moments.column(column))[0]
            text += f", total weight {total:.2f}"
            meanings[1:] = ["a true slope of 1 would be estimated as the total weight"]
        parts.append(f"{text}.")
    return f"{' '.join(parts)} ({'; '.join(meanings)}.)"


def biased(analysis: Analysis) -> str:
    return (
        "[biased] With this many instruments, the second-order bias exceeds half a standard "
        "error. The row beneath has it removed."
        + " compare() adds the estimators for many instruments."
        * analysis.linear_regressors
    )


def coincidences(analysis: Analysis) -> str:
    """Why rows of the comparison agree."""
    solution, operator = analysis.solution, analysis.system.operator
    three = "the plug-in, doubly robust and debiased estimates"
    if solution.splits:
        return "In the comparison, only this fit's own row uses sample splitting."
    if solution.filter.penalty is not None:
        return ""
    if solution.rank < operator.rank:
        return f"Under a cutoff {three} coincide; their errors differ."
    if operator.left.size == operator.right.size == solution.rank:
        return f"Both equations are solved exactly, so {three} coincide with 2SLS."
    return f"Nothing is regularized, so {three} coincide with 2SLS; their errors differ."


def about_the_data(problem: Problem, analysis: Analysis) -> Iterator[str]:
    system, subterms = analysis.system, problem.design.ordered + problem.design.instruments
    plain = places(
        subterm for subterm in subterms if not any(factor.sieves for factor in subterm.factors)
    )
    for what, space in (("columns", system.regressors), ("instruments", system.operator.left)):
        if names := problem.column_names(np.intersect1d(space.dropped, plain)):
            yield f"Collinear {what}, dropped: {_joined(names, 8)}."
    shares = {target.name.partition("[")[0]: target.extrapolated for target in problem.targets}
    for name, share in shares.items():
        if share >= 0.01:
            yield f"{name} extrapolates the sieve past the sample's range on {share:.1%} of rows."
    yield _few_clusters(analysis, _FEW_CLUSTERS)
    if np.isnan(analysis.main.errors).any():
        yield "An error is NaN where the two-way clustered variance is negative."
