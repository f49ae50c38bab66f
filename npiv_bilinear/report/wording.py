"""The fit, its estimates and its data, in plain words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..covariance.options import COVARIANCES
from ..covariance.shift_share import ShiftShare, missing_controls
from ..curves.weights import total_weight
from ..errors import listing
from ..estimators.filters import Cutoff, Shrinkage
from ..formula import places
from ..inference.infer import OFF_SUPPORT, UNSETTLED
from ..inference.intervals import NO_FIRST_STAGE, NO_RANK
from ..labelled.overview import OverviewResults as Results
from ..labelled.overview import TermColumns
from .cells import Phrase, counted, interval, joined, percent

# An interval this many times as wide as Wald's gets a sentence.
_MUCH_WIDER = 1.25
# The comparison and the notes speak of no more targets than this.
MOST_TARGETS = 3
# With fewer clusters than this, the summary has a note.
_FEW_CLUSTERS = 30
# With fewer degrees of freedom than this, the summary gives them.
_FEW_DF = 10.5
PVALUES = "P-values invert the default interval, not t; fit(inference='textbook') gives the usual."
BIASED = (
    "[biased] With this many instruments, the second-order bias exceeds half a standard error. The "
    "row beneath has it removed."
)


def featured(results: Results) -> list[int]:
    """The targets that a reader must hear about: the headline ones, then any other partial one."""
    headline = results._run.problem.headline
    partial = np.flatnonzero(results.diagnostics._partial)
    return [*headline.tolist(), *np.setdiff1d(partial, headline).tolist()]


def few_clusters(results: Results, least: int = _FEW_CLUSTERS) -> str:
    count, covariance = (
        min(results._estimates.variance.count.clusters, default=least),
        results._run.covariance,
    )
    if count >= least:
        return ""
    if covariance.rule.allows_for_leverage and covariance.rule.use_t is not False:
        return (
            f"With only {count} clusters the errors are imprecise. The intervals allow for that "
            "through their degrees of freedom, but only approximately."
        )
    return (
        f"With only {count} clusters, these errors and intervals can be far too small. The "
        "default ones allow for leverage and for few degrees of freedom."
    )


def few_degrees_of_freedom(results: Results, targets: Sequence[int]) -> str:
    df, names = results._estimates.df, results._run.problem.names
    # A cutoff decides them, and no count in the header shows how many they are.
    is_spatial = results.cov_type == "spatial" and results._run.covariance.rule.allows_for_leverage
    shown = [
        f"{df[i]:,.1f} for {names[i]}"
        for i in targets
        if df[i] < (np.inf if is_spatial else _FEW_DF)
    ]
    start = "The degrees of freedom are" + ("" if is_spatial else " few:")
    return f"{start} {joined(shown, last=' and ')}." if shown else ""


def method(results: Results) -> str:
    """How the directions were weighed, and the rank kept."""
    tuning, equations = results._run.tuning, results._run.equations
    spectral, choice, size = tuning.filter, tuning.choice, equations.operator.x_basis.size
    if results._run.smoothed:
        return f"Tikhonov in a smoothness norm; tests at rank {tuning.rank} of {size}"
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
    problem = results._run.problem
    names = [problem.weights_name or "yes"] if problem.weighted else []
    if (counts := problem.frequencies_name) is not None:
        names.append(f"{counts} (frequencies)" if counts else "frequencies")
    return " and ".join(names)


def error_kind(results: Results) -> str:
    """How the errors depart from the default of their ``cov_type``; empty if they do not."""
    covariance, assumed = results._run.covariance, results._run.debiased.solvable
    rule, dependence = covariance.rule, covariance.dependence
    if rule.interval != "textbook":
        parts = [f"{assumed} equation assumed solvable"] if assumed else []
    else:
        parts = ["textbook"]
    usual = rule.interval == "textbook" and covariance.has_factor == dependence.usually_scaled
    if not (
        rule.allows_for_leverage or usual or COVARIANCES[dependence.name].correction is not None
    ):
        parts.append("small-sample factor" if covariance.has_factor else "no small-sample factor")
    return ", ".join([*parts, "Wald intervals"] if rule.interval == "wald" else parts)


def level(inference: str, alpha: float) -> str:
    """ "95%", with the kind of interval unless that is the default."""
    kind = {"default": "", "wald": " Wald", "textbook": " textbook"}[inference]
    return percent(alpha) + kind


def covariance(results: Results) -> str:
    kind = results._run.covariance.dependence.describe(results._estimates.variance.count)
    return ", ".join(filter(None, [kind, error_kind(results)]))


def levels(results: Results) -> dict[str, str]:
    """The two levels that each default effect compares."""
    return {target.name: target.note for target in results._run.problem.targets if target.note}


def shape(results: Results) -> str:
    """What became of a shape that `select_sieve` was given."""
    if not (chosen := results.selection) or not chosen.shape:
        return ""
    verdict = "reject" if chosen.shape_rejected else "do not reject"
    return (
        f"The data {verdict} that the curve in {chosen.variable} is {chosen.shape}. curve() has "
        "that shape; the estimates here are unrestricted."
    )


def not_shown(hidden: Sequence[TermColumns]) -> str:
    parts = [
        f"{len(term.columns):,} {'dummies' if all(term.categorical) else 'columns'} of {term.name}"
        for term in hidden
    ]
    return f"{joined(parts, last=' and ')} are not shown; to_frame() has them." if parts else ""


def much_wider(results: Results, alpha: float) -> np.ndarray:
    """Whether each default interval is so wide that the standard error would mislead."""
    intervals = results._inference.intervals
    (lower, upper), (low, high) = intervals.bounds(alpha), intervals.wald.bounds(alpha)
    return upper - lower > _MUCH_WIDER * (high - low)


def widened(results: Results, alpha: float, shown: Sequence[int]) -> Iterator[str]:
    """Why an interval among those `shown` is unbounded, or much wider than Wald's."""
    intervals, names = results._inference.intervals, results._run.problem.names
    is_wide = much_wider(results, alpha)
    if is_wide.any():
        causes, (low, high) = intervals.causes(alpha), intervals.wald.bounds(alpha)
        wide = list(filter(is_wide.__getitem__, dict.fromkeys([*featured(results), *shown])))
        for cause in dict.fromkeys(causes[i] for i in wide):
            first, *rest = (i for i in wide if causes[i] == cause)
            others = joined((names[i] for i in rest), last=" and ")
            if cause in (OFF_SUPPORT, UNSETTLED):
                whole = joined((names[i] for i in (first, *rest)), last=" and ")
                yield f"There is no bounded interval for {whole}: {cause}."
                continue
            yield Phrase(
                f"The interval of {names[first]} allows for {cause}; Wald's, which does not, is ",
                interval(low[first], high[first]),
                f". The same widens {others}." if rest else ".",
            )
        strength, columns = (
            results.diagnostics._eager_strength,
            results.diagnostics.endogenous_columns,
        )
        if strength and len(columns) > 1 and {NO_RANK, NO_FIRST_STAGE} & set(causes):
            least = columns[np.argmin([test.statistic for test in strength.conditional])]
            yield (
                f"The least identified regressor is {least}, and it can leave the others' "
                "intervals unbounded too. It needs an instrument of its own."
            )
    if results._inference.bend_is_assumed:
        yield (
            "The instruments can show no bend, so the interval rests on the assumption that the "
            "curve bends, if at all, as the OLS curve does and at most a few times as much."
        )
    if decided := [n for n, e in zip(names, results._estimates.errors, strict=True) if e == np.inf]:
        yield no_error(decided)


def no_error(names: list[str]) -> str:
    return (
        f"There is no finite error for {joined(names)}: a single row or cluster decides the "
        "estimate, so the data cannot show how it varies."
    )


def partial(results: Results) -> str:
    marks, run = results.diagnostics._partial, results._run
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


def coincidences(results: Results) -> str:
    """Why rows of the comparison agree."""
    tuning, operator = results._run.tuning, results._run.equations.operator
    three = "the plug-in, doubly robust and debiased estimates coincide"
    if not results._run.is_papers:
        return ""
    if results._run.plan:
        return "In the comparison, only this fit's own row uses sample splitting."
    if results._run.smoothed or isinstance(tuning.filter, Shrinkage):
        return ""
    if tuning.rank < operator.rank:
        return f"Under a cutoff {three}."
    two_stage = "sieve 2SLS" if results._run.equations.has_sieve else "2SLS"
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
    dropped = results._run.problem.dropped_rows
    parts = [f"{counted(n, causes[why][0])} {causes[why][1]}" for why, n in dropped.items() if n]
    return f"The fit dropped {joined(parts, last=' and ')}." if parts else ""


def about_the_data(results: Results) -> Iterator[str]:
    yield _dropped_rows(results)
    equations, design = results._run.equations, results._run.problem.design
    subterms = design.ordered + design.instruments
    plain = places(s for s in subterms if not (s.origin or any(f.sieves for f in s.factors)))
    spaces = {"columns": equations.operator.regressors}
    if results.instrumented and not equations.projected:
        spaces["instruments"] = equations.operator.z_basis
    for what, space in spaces.items():
        if names := results._run.problem.column_names(np.intersect1d(space.dropped, plain)):
            yield f"Collinear {what}, dropped: {joined(names, 8)}."
    shares = {
        target.name.partition("[")[0]: target.extrapolated
        for target in results._run.problem.targets
    }
    for name, share in shares.items():
        if share >= 0.01:
            yield f"{name} extrapolates the sieve past the sample's range on {share:.1%} of rows."
    yield few_clusters(results)
    yield from about_the_errors(results)


def undefined_errors(results: Results) -> str:
    """Why some errors are NaN, unless shift-share errors are simply not for those targets."""
    names = np.array(results._run.problem.names)[np.isnan(results._estimates.errors)].tolist()
    if not names or results.cov_type == "shift_share":
        return ""
    if results.cov_type == "spatial":
        kind, remedy = "spatial", "with a long cutoff, so its error is NaN. The default never is."
    else:
        kind, remedy = (
            "two-way clustered",
            "with few clusters, so its error is NaN. Cluster one way.",
        )
    return f"The {kind} variance of {listing(names)} is negative, which happens {remedy}"


def about_the_errors(results: Results) -> Iterator[str]:
    dependence, estimates = results._run.covariance.dependence, results._estimates
    names = results._run.problem.names
    yield undefined_errors(results)
    if floored := [
        names[i]
        for i in featured(results)
        if np.broadcast_to(estimates.variance.floored, len(names))[i]
    ]:
        yield (
            f"The spatial variance of {joined(floored, last=' and ')} is below that for "
            "independent rows, which is used instead."
        )
    if isinstance(dependence, ShiftShare):
        yield f"The effective number of shocks is {dependence.effective_shocks:.1f}."
        yield missing_controls(dependence.unspanned) if dependence.unspanned else ""
        if np.isnan(estimates.errors).any():
            yield "Shift-share errors are for the effect of the shocks, so the others have none."
