"""What the diagnostics mean, in plain words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..curves.weights import total_weight
from ..diagnostics.anderson_rubin import Intervals
from ..errors import (
    CovarianceWarning,
    NPIVWarning,
    PartialReachWarning,
    WeakInstrumentWarning,
    listing,
)
from ..estimators.filters import Cutoff, Shrinkage
from ..formula.matrix import places
from ..labelled.overview import OverviewResults as Results
from ..labelled.overview import Term
from .cells import Phrase, counted, interval, joined, union

_LEVEL = 0.05
# An interval this many times as wide as Wald's gets a sentence.
_MUCH_WIDER = 1.25
# The comparison and the notes speak of no more targets than this.
MOST_TARGETS = 3
# With fewer clusters than these, the summary has a note, and the fit warns.
_FEW_CLUSTERS, _VERY_FEW_CLUSTERS = 30, 5
_DISAGREEMENT = "they move people with different effects, or one is invalid"
NO_VALUE = "no one value fits all the instruments"


def featured(results: Results) -> list[int]:
    """The targets that a reader must hear about: the headline ones, then any other partial one."""
    headline = np.array([target.headline for target in results.run.problem.targets])
    return [
        *np.flatnonzero(headline).tolist(),
        *np.flatnonzero(results.diagnostics.partial.to_numpy() & ~headline).tolist(),
    ]


def pvalue(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def cautions(results: Results) -> Iterator[tuple[str, type[NPIVWarning]]]:
    """The warnings that a fit raises."""
    marked = [
        t.name
        for t, p in zip(
            results.run.problem.targets, results.diagnostics.partial.to_numpy(), strict=True
        )
        if p and t.headline
    ]
    if marked and not results.run.completed:
        yield (
            f"The instruments reach only part of {joined(marked)}, so the estimate is not the "
            "structural value. See summary(), sensitivity(), and fit(baseline='linear').",
            PartialReachWarning,
        )
    if results.diagnostics.weak:
        yield _weak(results), WeakInstrumentWarning
    if text := copied(results):
        yield text, NPIVWarning
    pairs = zip(results.run.problem.targets, results.estimates.errors, strict=True)
    if decided := [target.name for target, error in pairs if target.headline and error == np.inf]:
        yield _no_error(decided), CovarianceWarning
    if text := _few_clusters(results, _VERY_FEW_CLUSTERS):
        yield text, CovarianceWarning
    if undefined := [
        n
        for n, e in zip(results.run.problem.names, results.estimates.errors, strict=True)
        if np.isnan(e)
    ]:
        yield (
            f"The two-way clustered variance of {listing(undefined)} is negative, which happens "
            "with few clusters, so its error is NaN. Cluster one way.",
            CovarianceWarning,
        )


def copied(results: Results) -> str:
    if not (results.instrumented and (names := results.diagnostics.copied_columns)):
        return ""
    return (
        f"The instruments predict {joined(names)} exactly, so 2SLS treats it as exogenous, as OLS "
        "does. That is right under full compliance. Otherwise, look for an instrument that copies "
        "the regressor."
    )


def _weak(results: Results) -> str:
    found, critical = results.diagnostics.least_f, results.diagnostics.critical_f
    if np.isnan(found):
        return (
            f"The strength of the instruments cannot be judged: {results.diagnostics.unjudged}. "
            "The estimate may be biased."
        )
    remedy = (
        "Report anderson_rubin()." if results.run.equations.has_one_regressor else "See summary()."
    )
    if results.run.equations.unlisted:
        remedy = "Report conf_int()." if results.run.classical else "Try estimator='ujive'."
    return (
        f"The first-stage F is {found:.2f}, below its critical value of {critical:.1f}, so "
        f"{_at_risk(results)} may be biased. {remedy}"
    )


def _at_risk(results: Results) -> str:
    """The critical values are for 2SLS, whose bias the estimators for many instruments avoid."""
    return "2SLS" if results.method in ("LIML", "Fuller", "UJIVE") else "the estimate"


def _few_clusters(results: Results, least: int) -> str:
    count, covariance = (
        min(results.estimates.variance.clusters, default=least),
        results.run.covariance,
    )
    if count >= least:
        return ""
    if covariance.leveraged and covariance.use_t is not False:
        return (
            f"With only {count} clusters the errors are imprecise. The intervals allow for that "
            "through their degrees of freedom, but only approximately."
        )
    return (
        f"With only {count} clusters, these errors and intervals can be far too small. The "
        "default ones allow for leverage and for few degrees of freedom."
    )


def _under_misspecification(results: Results) -> str:
    run = results.run
    if run.classical:
        return "Different estimators then estimate different things."
    if run.covariance.textbook or run.debiased.solvable in ("primary", "both"):
        return "The errors above assume that one does."
    return "The estimate is then a compromise, for which its error is still valid."


def primary(results: Results) -> str:
    test = results.diagnostics.primary
    start = "Does one function fit all the instruments (primary equation)?"
    if test.reason:
        return f"{start} Not testable: {test.reason}."
    if test.pvalue >= _LEVEL:
        return f"{start} No evidence against: {test}."
    causes = _DISAGREEMENT
    if results.run.tuning.rank < results.run.equations.operator.rank:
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
    if not results.diagnostics.secondary_tests[0].df:
        return f"{start} Yes: they reach every direction of the model."
    shown = featured(results)
    verdicts = []
    for i in shown[:MOST_TARGETS]:
        test = results.diagnostics.secondary_tests[i]
        verdict = "evidence against" if test.pvalue < _LEVEL else "no evidence against"
        found = f"not testable, {test.reason}" if test.reason else f"{verdict}, {test}"
        verdicts.append(f"{results.run.problem.names[i]}: {found}.")
    if len(shown) > MOST_TARGETS:
        verdicts.append("More in diagnostics.secondary.")
    return " ".join([start, *verdicts])


def first_stage(results: Results) -> str:
    if (strength := results.diagnostics.eager_strength) is None:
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
    (name,) = results.run.problem.column_names(results.run.equations.operator.x_basis.kept)
    return Phrase(text, " ", _anderson_rubin(name, results.default_anderson_rubin))


def _weak_in_summary(results: Results) -> str:
    if results.diagnostics.unjudged:
        return "The data cannot show that the instruments are strong."
    return (
        f"The instruments are weak (F below {results.diagnostics.critical_f:.1f}), so "
        f"{_at_risk(results)} may be biased."
    )


def weak(results: Results) -> str:
    """The note beneath a table that has the F and the Anderson-Rubin set."""
    if not results.diagnostics.weak:
        return ""
    text = _weak_in_summary(results)
    found = results.default_anderson_rubin if results._shows_anderson_rubin else ""
    if found and not isinstance(found, str):
        text += " The Anderson-Rubin set allows for that, but assumes valid instruments."
    return text


def _anderson_rubin(name: str, found: Intervals | str) -> str:
    if isinstance(found, str):
        return f"The Anderson-Rubin set is undefined: {found}."
    if not found:
        return f"The 95% Anderson-Rubin set for {name} is empty: {NO_VALUE}."
    return Phrase(
        f"The 95% Anderson-Rubin set for {name} is ",
        union(found),
        ". It allows weak instruments, but assumes valid instruments.",
    )


def method(results: Results) -> str:
    """How the directions were weighed, and the rank kept."""
    tuning, equations = results.run.tuning, results.run.equations
    spectral, choice, size = tuning.filter, tuning.choice, equations.operator.x_basis.size
    if isinstance(spectral, Shrinkage):
        iterated = f", iterated {spectral.iterations} times" if spectral.iterations > 1 else ""
        how = f"Tikhonov, penalty {spectral.penalty:.3g}{iterated}"
        return f"{how}; tests at rank {tuning.rank} of {size}"
    how = "cutoff by rank test" if choice in ("auto", Cutoff()) else "cutoff as given"
    if choice is None or (choice == "auto" and not equations.has_sieve):
        how = "no regularization"
    return f"{how}; rank kept {tuning.rank} of {size}"


def weights(results: Results) -> str:
    """Their names; "yes" for weights that have none, and empty if there are no weights."""
    problem = results.run.problem
    names = [problem.weights_name or "yes"] if problem.weighted else []
    if (counts := problem.frequencies_name) is not None:
        names.append(f"{counts} (frequencies)" if counts else "frequencies")
    return " and ".join(names)


def error_kind(results: Results) -> str:
    """How the errors depart from the default of their ``cov_type``; empty if they do not."""
    covariance, assumed = results.run.covariance, results.run.debiased.solvable
    if covariance.conventional:
        parts = ["textbook"]
    else:
        parts = [f"{assumed} equation assumed solvable"] if assumed else []
    # The textbook has the factor for clusters alone, unless the name of the type says otherwise.
    usual = covariance.corrected == bool(results.estimates.variance.clusters)
    if not (covariance.leveraged or covariance.textbook or (covariance.conventional and usual)):
        parts.append("small-sample factor" if covariance.corrected else "no small-sample factor")
    return ", ".join(parts)


def covariance(results: Results) -> str:
    covariance, variance = results.run.covariance, results.estimates.variance
    kind = covariance.describe(variance)
    if variance.clusters and all(covariance.names):
        ways = zip(covariance.names, variance.clusters, strict=True)
        kind = "clustered by " + " and ".join(f"{name} ({count:,})" for name, count in ways)
    elif variance.clusters:
        kind = f"clustered ({' and '.join(f'{count:,}' for count in variance.clusters)} clusters)"
    return ", ".join(filter(None, [kind, error_kind(results)]))


def levels(results: Results) -> dict[str, str]:
    """The two levels that each default effect compares."""
    return {target.name: target.note for target in results.run.problem.targets if target.note}


def shape(results: Results) -> str:
    """What became of a shape that `select_sieve` was given."""
    if not (chosen := results.selection) or not chosen.shape:
        return ""
    verdict = "reject" if chosen.shape_rejected else "do not reject"
    return (
        f"The data {verdict} that the curve in {chosen.variable} is {chosen.shape}. curve() has "
        "that shape; the estimates here are unrestricted."
    )


def not_shown(hidden: Sequence[Term]) -> str:
    parts = [
        f"{len(term.columns):,} {'dummies' if all(term.categorical) else 'columns'} of {term.name}"
        for term in hidden
    ]
    return f"{joined(parts, last=' and ')} are not shown; to_frame() has them." if parts else ""


def much_wider(results: Results, alpha: float) -> np.ndarray:
    """Whether each default interval is so wide that the standard error would mislead."""
    intervals = results.inference.intervals
    (lower, upper), (low, high) = intervals.bounds(alpha), intervals.wald.bounds(alpha)
    return upper - lower > _MUCH_WIDER * (high - low)


def widened(results: Results, alpha: float, shown: Sequence[int]) -> Iterator[str]:
    """Why an interval among those `shown` is unbounded, or much wider than Wald's."""
    intervals, names = results.inference.intervals, results.run.problem.names
    is_wide = much_wider(results, alpha)
    if is_wide.any():
        causes, (low, high) = intervals.causes(alpha), intervals.wald.bounds(alpha)
        wide = list(filter(is_wide.__getitem__, dict.fromkeys([*featured(results), *shown])))
        for cause in dict.fromkeys(causes[i] for i in wide):
            first, *rest = (i for i in wide if causes[i] == cause)
            others = joined((names[i] for i in rest), last=" and ")
            yield Phrase(
                f"The interval of {names[first]} allows for {cause}; Wald's, which does not, is ",
                interval(low[first], high[first]),
                f". The same widens {others}." if rest else ".",
            )
    if results.inference.bend_is_assumed:
        yield (
            "The instruments can show no bend, so the interval rests on the assumption that the "
            "curve bends, if at all, as the OLS curve does and at most a few times as much."
        )
    if decided := [n for n, e in zip(names, results.estimates.errors, strict=True) if e == np.inf]:
        yield _no_error(decided)


def _no_error(names: list[str]) -> str:
    return (
        f"There is no finite error for {joined(names)}: a single row or cluster decides the "
        "estimate, so the data cannot show how it varies."
    )


def partial(results: Results) -> str:
    marks, run = results.diagnostics.partial.to_numpy(), results.run
    if not (marked := [target for target in featured(results) if marks[target]]):
        return ""
    parts = ["[partial] The estimate counts what the instruments do not reach as zero."]
    if run.completed:
        parts = ["[partial] What the instruments do not reach is taken from linear IV."]
    elif run.equations.has_sieve and run.equations.has_y:
        parts.append("The linear completion takes that part from linear IV instead.")
    if run.tuning.cut_in_noise:
        parts.append(
            "The last direction kept is no stronger than noise, so the reach is uncertain."
        )
    for target in () if run.completed else marked[:MOST_TARGETS]:
        if (total := total_weight(run, target)) is not None:
            name = run.problem.names[target]
            parts.append(f"{name} would be {total:.2f} if the true slope were 1 (total weight).")
    return " ".join(parts)


def biased(results: Results) -> str:
    text = (
        "[biased] With this many instruments, the second-order bias exceeds half a standard "
        "error. The row beneath has it removed."
    )
    if results._is_classical:
        text += " See also fit(estimator='ujive') and 'liml'."
    return text


def coincidences(results: Results) -> str:
    """Why rows of the comparison agree."""
    tuning, operator = results.run.tuning, results.run.equations.operator
    three = "the plug-in, doubly robust and debiased estimates coincide"
    if results.run.plan:
        return "In the comparison, only this fit's own row uses sample splitting."
    if isinstance(tuning.filter, Shrinkage):
        return ""
    if tuning.rank < operator.rank:
        return f"Under a cutoff {three}."
    two_stage = "sieve 2SLS" if results.run.equations.has_sieve else "2SLS"
    if not operator.identified:
        return (
            f"The instruments move only {operator.rank} of the {operator.x_basis.size} directions, "
            f"and none that they move is cut, so {three} with {two_stage}."
        )
    return f"Nothing is regularized, so {three} with {two_stage}."


def _dropped_rows(results: Results) -> str:
    causes = {
        "missing": ("row", "with missing values"),
        "weightless": ("row", "with zero weight"),
        "singleton": ("singleton", "(alone in an absorbed cell)"),
    }
    dropped = results.run.problem.dropped_rows
    parts = [f"{counted(n, causes[why][0])} {causes[why][1]}" for why, n in dropped.items() if n]
    return f"The fit dropped {joined(parts, last=' and ')}." if parts else ""


def about_the_data(results: Results) -> Iterator[str]:
    yield _dropped_rows(results)
    equations, design = results.run.equations, results.run.problem.design
    subterms = design.ordered + design.instruments
    plain = places(
        subterm for subterm in subterms if not any(factor.sieves for factor in subterm.factors)
    )
    spaces = {"columns": equations.operator.regressors}
    if results.instrumented and not equations.unlisted:
        spaces["instruments"] = equations.operator.z_basis
    for what, space in spaces.items():
        if names := results.run.problem.column_names(np.intersect1d(space.dropped, plain)):
            yield f"Collinear {what}, dropped: {joined(names, 8)}."
    shares = {
        target.name.partition("[")[0]: target.extrapolated for target in results.run.problem.targets
    }
    for name, share in shares.items():
        if share >= 0.01:
            yield f"{name} extrapolates the sieve past the sample's range on {share:.1%} of rows."
    yield _few_clusters(results, _FEW_CLUSTERS)
    if np.isnan(results.estimates.errors).any():
        yield "An error is NaN where the two-way clustered variance is negative."
