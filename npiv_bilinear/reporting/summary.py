"""The summary of one fit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..design.bank import places
from ..estimation.splitting import CrossFit
from ..inference.analysis import Analysis, Measured
from ..inference.intervals import Reference, breakdown
from ..problem import Problem
from . import wording
from .tables import Summary, Table, number

_COMPARED = 3
_LABELS = {
    "ols": "OLS",
    "linear_2sls": "linear 2SLS",
    "sieve_2sls": "naive sieve 2SLS",
    "plugin": "plug-in",
    "doubly_robust": "doubly robust",
    "debiased": "debiased",
    "linear_completion": "linear completion",
}


def featured(problem: Problem, analysis: Analysis) -> list[int]:
    """The targets on which the summary needs the other estimators."""
    return [i for i, target in enumerate(problem.targets) if target.headline or analysis.partial[i]]


def summarise(problem: Problem, analysis: Analysis, reference: Reference, alpha: float) -> Summary:
    which = featured(problem, analysis)
    rivals = analysis.comparison(np.array(which, dtype=int))
    own, biased = analysis.main, np.zeros(len(problem.targets), dtype=bool)
    if "bias_corrected" in rivals:
        biased[which] = (
            np.abs(rivals["bias_corrected"].values - own.values[which]) > own.errors[which] / 2
        )

    def cells(found: Measured) -> list[list[str]]:
        values, errors = found.values, found.errors
        columns = (
            values,
            errors,
            *reference.test(values, errors),
            *reference.interval(values, errors, alpha),
        )
        return [
            [
                number(value),
                number(error),
                f"{t:.3f}" if abs(t) < 1e6 else f"{t:.3g}",
                f"{p:.3f}",
                number(low),
                number(high),
            ]
            for value, error, t, p, low, high in zip(*columns, strict=True)
        ]

    rows, place = [], {target: i for i, target in enumerate(which)}
    completes = "linear_completion" in rivals and not analysis.solution.settings.baseline
    for i, (name, row) in enumerate(zip(problem.names, cells(own), strict=True)):
        marks = " [partial]" * int(analysis.partial[i]) + " [biased]" * int(biased[i])
        rows.append([name + marks, *row, f"{analysis.reach[i]:.2f}"])
        if analysis.partial[i] and completes:
            rows.append(["  linear completion", *cells(rivals["linear_completion"])[place[i]], ""])
        if biased[i]:
            rows.append(["  bias-corrected", *cells(rivals["bias_corrected"])[place[i]], ""])
    letter = "z" if reference.df is None else "t"
    header = [
        "",
        "coef",
        "std err",
        letter,
        f"P>|{letter}|",
        f"[{alpha / 2:g}",
        f"{1 - alpha / 2:g}]",
        "reach",
    ]
    comparison, coincidences = _comparison(problem, analysis, rivals, which)
    notes = [
        *_partial_notes(problem, analysis, reference, alpha),
        *[_BIASED + _MANY * analysis.linear_regressors] * bool(biased.any()),
        wording.first_stage(problem, analysis),
        wording.primary(analysis),
        wording.secondary(problem, analysis),
        *coincidences,
        *_data_notes(problem, analysis),
    ]
    tables = [Table(list(_facts(problem, analysis)), align="l"), Table(rows, header), comparison]
    kind = "Nonparametric" if analysis.system.structure.has_sieve else "Linear"
    return Summary(f"{kind} IV regression results", tables, notes)


_BIASED = (
    "[biased] With this many instruments, the estimate's second-order bias exceeds half a "
    "standard error. The row beneath has it removed."
)
_MANY = " compare() adds the estimators for many instruments."


def _facts(problem: Problem, analysis: Analysis) -> Iterator[list[str]]:
    settings, design = analysis.solution.settings, problem.design
    causes = {"missing": "with missing values", "weightless": "with zero weight"}
    dropped = [f"{n:,} {causes[cause]}" for cause, n in problem.dropped_rows.items() if n]
    rows = f"{analysis.system.moments.nobs:,}" + ", weighted" * problem.weighted
    yield ["Dep. Variable:", problem.outcome_name]
    yield ["No. Observations:", rows + f" (dropped {' and '.join(dropped)})" * bool(dropped)]
    factors = dict.fromkeys(
        f for p in design.ordered + design.instruments for f in p.factors if f.sieves
    )
    for i, factor in enumerate(factors):
        yield ["" if i else "Sieves:", f"{factor.code}, {factor.width} columns"]
    if problem.absorbed:
        yield [
            "Absorbed:",
            f"{', '.join(problem.absorbed)} ({analysis.system.structure.absorbed:,} effects)",
        ]
    yield ["Method:", wording.method(analysis)]
    if settings.baseline:
        yield ["Baseline:", "linear completion: linear IV fills in what is out of reach"]
    if (plan := settings.crossfit) is not None:
        kind = (
            f"{plan.folds} folds"
            if isinstance(plan, CrossFit)
            else "four-way" + ", rotated" * plan.rotate
        )
        yield [
            "Sample splitting:",
            kind + f", {plan.repeats} repeats" * (plan.repeats > 1) + f", seed {plan.seed}",
        ]
    yield ["Covariance:", wording.covariance(analysis)]


def _comparison(
    problem: Problem, analysis: Analysis, rivals: dict[str, Measured], which: list[int]
) -> tuple[Table, list[str]]:
    """The estimators side by side, with those that coincide on one row, and why they do."""
    shown = sorted(range(len(which)), key=lambda i: not problem.targets[which[i]].headline)[
        :_COMPARED
    ]
    has_sieve = analysis.system.structure.has_sieve
    labels = (
        _LABELS if has_sieve else _LABELS | {"linear_2sls": "2SLS", "sieve_2sls": "textbook 2SLS"}
    )
    merged: list[tuple[list[str], Measured]] = []
    for name in sorted(
        set(labels) & set(rivals), key=lambda name: (name == "plugin", list(labels).index(name))
    ):
        found = rivals[name]
        for names, first in reversed(merged):
            same = np.isclose(first.errors, found.errors, 1e-6, 0) | np.isnan(found.errors)
            if np.all((same & np.isclose(first.values, found.values, 1e-8, 0))[shown]):
                names.append(name)
                break
        else:
            merged.append(([name], found))
    rows = []
    for names, found in merged:
        pairs = zip(found.values[shown], found.errors[shown], strict=True)
        row = [
            number(value) + f" ({number(error)})" * (not np.isnan(error)) for value, error in pairs
        ]
        rows.append([" = ".join(labels[name] for name in labels if name in names), *row])
    table = Table(rows, ["", *(problem.names[which[i]] for i in shown)])
    return table, _coincidences(analysis)


def _coincidences(analysis: Analysis) -> list[str]:
    solution, operator = analysis.solution, analysis.system.operator
    if solution.splits:
        return ["In the comparison, only this fit's own row uses sample splitting."]
    if solution.filter.penalty is not None:
        return []
    if solution.rank < operator.rank:
        return [
            "Under a cutoff the plug-in, doubly robust and debiased estimates coincide; their errors differ."
        ]
    same = operator.left.size == operator.right.size == solution.rank
    errors = (
        "with no instrument to spare, so do the robust errors" if same else "their errors differ"
    )
    return [
        f"Nothing is regularized, so 2SLS and the plug-in, doubly robust and debiased estimates coincide; {errors}."
    ]


def _partial_notes(
    problem: Problem, analysis: Analysis, reference: Reference, alpha: float
) -> Iterator[str]:
    marked = np.flatnonzero(analysis.partial).tolist()
    if not marked:
        return
    if analysis.solution.settings.baseline:
        text = (
            "[partial] The instruments reach only part of this target; the rest is assumed linear."
        )
    else:
        text = "[partial] Not the structural value: it counts as zero what the instruments do not reach."
        if analysis.system.structure.has_sieve and analysis.system.structure.outcome is not None:
            text += " The linear completion takes that part from linear IV instead."
    values = breakdown(
        *reference.interval(analysis.main.values, analysis.main.errors, alpha), analysis.unreached
    )
    for i in sorted(marked, key=lambda i: not problem.targets[i].headline)[:_COMPARED]:
        target = problem.targets[i]
        text += f" {target.name}: breakdown value {number(values[i])}"
        if (column := problem.design.variables.get(target.slope_of or "")) is not None:
            dual, moments = (
                analysis.estimator.dual(analysis.targets.means[:, [i]]),
                analysis.system.moments,
            )
            text += f", total weight {moments.inner(dual, moments.column(column))[0]:.2f}"
        text += "."
    yield text + (
        " (An unseen part of h of that root mean square lets the interval reach zero"
        + "; a true slope of 1 would be estimated as the total weight" * ("total weight" in text)
        + ".)"
    )


def _data_notes(problem: Problem, analysis: Analysis) -> Iterator[str]:
    operator, design = analysis.system.operator, problem.design
    pieces = design.ordered + design.instruments
    plain = places(piece for piece in pieces if not any(factor.sieves for factor in piece.factors))
    for what, space in (("", analysis.system.regressors), (" instruments", operator.left)):
        if names := problem.column_names(np.intersect1d(space.dropped, plain)):
            more = f" and {len(names) - 8} more" * (len(names) > 8)
            yield f"Collinear{what or ' columns'}, dropped: {', '.join(names[:8])}{more}."
    outside = {
        t.name.partition("[")[0]: t.extrapolated for t in problem.targets if t.extrapolated >= 0.01
    }
    for name, share in outside.items():
        yield f"{name} extrapolates the sieve past the sample's range on {share:.1%} of rows."
    if np.isnan(analysis.main.errors).any():
        yield "An error is NaN where the two-way clustered variance is negative."
