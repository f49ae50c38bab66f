"""The summary of one fit: its header, its estimates, and which table and notes go beneath them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..estimators.splitting import CrossFit
from ..inference.estimates import Estimates
from ..inference.intervals import Hull, Interval
from ..labelled.overview import OverviewResults as Results
from ..labelled.overview import TermColumns
from . import beside, evidence, form, wording
from .cells import Numeric, Phrase, Row, Symbols, counted, fixed, joined, number
from .tables import Summary, Table
from .text import WIDTH

# What a list of terms may take of a line, beside its label.
_LIST_WIDTH = 80
_BENEATH = {"linear_completion": "linear completion", "bias_corrected": "bias-corrected"}


def summarise(results: Results, alpha: float) -> Summary:
    tables: list[Table] = []
    rivals: dict[str, Estimates] = {}
    tests: list[str] = []
    featured = wording.featured(results)
    if results._is_classical:
        tables = [beside.regressions(results)]
        tests = [evidence.weak(results), evidence.overidentification(results)]
        if corrected := results._inference.bias_corrected:
            rivals = {"bias_corrected": corrected[np.array(featured, dtype=int)]}
    elif results.instrumented:
        rivals = results._rivals(featured)
        tables = [beside.estimators(results, rivals, featured)] if featured else []
        tests = [
            evidence.first_stage(results),
            evidence.primary(results),
            evidence.secondary(results),
            wording.coincidences(results) if featured else "",
        ]
    beneath = _beneath(results, rivals, featured)
    hidden = _hidden(results, featured)
    shown = _shown(results, hidden)
    notes = [
        *(f"{name} is {levels}." for name, levels in wording.levels(results).items()),
        wording.not_shown(hidden),
        form.found_by_smooth(results),
        form.of_the_controls(results),
        *wording.widened(results, alpha, shown),
        wording.partial(results),
        wording.BIASED if any("bias_corrected" in b for b in beneath.values()) else "",
        *tests,
        evidence.about_zero(results),
        wording.shape(results),
        evidence.copied(results),
        *wording.about_the_data(results),
        wording.few_degrees_of_freedom(results, featured),
        wording.PVALUES if results._run.has_default_interval else "",
    ]
    tables = [_header(results), _estimates(results, alpha, beneath, shown), *tables]
    return Summary(_title(results), tables, notes)


def _title(results: Results) -> str:
    title, mean = (
        f"{results.method}: {results._run.problem.outcome_name}",
        results._description.mean,
    )
    if math.isnan(mean):
        return title
    shown = Numeric(f"{mean:z.4g}") if abs(mean) < 1e3 else number(mean)
    return Phrase(title, " (mean ", shown, ")")


def _terms(terms: Sequence[TermColumns]) -> str:
    names = [
        t.name if len(t.columns) == 1 else f"{t.name} ({len(t.columns):,} columns)" for t in terms
    ]
    lists = (joined(names, most) for most in range(6, 1, -1))
    return next((text for text in lists if len(text) <= _LIST_WIDTH), joined(names, 1))


def model_lines(results: Results) -> Iterator[tuple[str, str]]:
    description = results._description
    if results.instrumented:
        yield "Endogenous:", _terms(description.endogenous)
        yield "Instruments:", _terms(description.instruments)
    if sieves := [term for term in description.controls if term.has_sieve]:
        yield "Sieve controls:" if results.instrumented else "Sieves:", _terms(sieves)
    if names := ", ".join(results._run.problem.absorbed):
        yield "Absorbed:", f"{names} ({results._run.equations.absorbed:,} effects)"


def _header(results: Results) -> Table:
    """The model on the left and the sample on the right, or one below the other if too wide."""
    model, sample = list(model_lines(results)), [("Observations:", f"{results.nobs:,}")]
    if weights := wording.weights(results):
        sample.append(("Weights:", weights))
    if not results.instrumented:
        sample.append((Symbols("R²:"), f"{results.rsquared:.3f}"))
    model += [*_method(results), ("Errors:", wording.covariance(results))]
    width = sum(max(len(pair[i]) for pair in side) + 2 for side in (model, sample) for i in (0, 1))
    if width > WIDTH:
        return Table([Row(pair) for pair in [*sample, *model]], "l")
    pairs = itertools.zip_longest(model, sample, fillvalue=("", ""))
    return Table([Row([*left, *right]) for left, right in pairs], "l")


def _method(results: Results) -> Iterator[tuple[str, str]]:
    if results._is_classical or not (results.instrumented and results._run.is_papers):
        return
    yield "Method:", wording.method(results)
    if results._run.smoothed:
        yield "Baseline:", "a penalised regression fills in what is out of reach"
    if results._run.completed:
        yield "Baseline:", "linear IV fills in what is out of reach"
    if (plan := results.crossfit) is not None:
        if isinstance(plan, CrossFit):
            kind = f"{plan.folds} folds"
        else:
            kind = "four-way, rotated" if plan.rotate else "four-way"
        repeats = f", {counted(plan.repeats, 'repeat')}" if plan.repeats > 1 else ""
        yield "Splitting:", f"{kind}{repeats}, seed {plan.seed}"


def _beneath(
    results: Results, rivals: Mapping[str, Estimates], featured: Sequence[int]
) -> dict[int, dict[str, Estimates]]:
    """For each featured target, the other estimates that get a row beneath its own."""
    own, partial = results._estimates, results.diagnostics._partial
    by_target: dict[int, dict[str, Estimates]] = {}
    for place, target in enumerate(featured):
        rows = by_target[target] = {}
        if "linear_completion" in rivals and not results._run.completed and partial[target]:
            rows["linear_completion"] = rivals["linear_completion"][np.array([place])]
        corrected = rivals.get("bias_corrected") if results._run.is_papers else None
        if corrected and abs(corrected.values[place] - own.values[target]) > own.errors[target] / 2:
            rows["bias_corrected"] = corrected[np.array([place])]
    return by_target


def _hidden(results: Results, featured: Sequence[int]) -> list[TermColumns]:
    """The sets of dummies among the controls, unless the user asked for one of their targets."""
    names = results._run.problem.names
    optional = set(names) - {names[target] for target in featured}
    sets = (term for term in results._description.controls if term.is_set)
    return [term for term in sets if optional.issuperset(term.columns)]


def _shown(results: Results, hidden: Sequence[TermColumns]) -> list[int]:
    """The headline targets first, and the intercept last."""
    targets = results._run.problem.targets
    left_out = {column for term in hidden for column in term.columns}
    return sorted(
        (i for i, target in enumerate(targets) if target.name not in left_out),
        key=lambda i: (not targets[i].headline, targets[i].name == "Intercept"),
    )


def _estimates(
    results: Results,
    alpha: float,
    beneath: Mapping[int, Mapping[str, Estimates]],
    shown: Sequence[int],
) -> Table:
    targets, partial = results._run.problem.targets, results.diagnostics._partial
    has_reach = results.instrumented and not results._is_classical
    reach = results.diagnostics._reach if has_reach else ()
    letter = "t" if results.use_t else "z"
    pvalue = "p-value" if results._run.has_default_interval else f"P>|{letter}|"
    header = ["", "coef", "std err", letter, pvalue]
    header += [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]", *(["reach"] if has_reach else [])]
    rows = [Row(header, "head")]
    own = _numbers(results._estimates, results._inference.intervals, alpha)
    for i in shown:
        others = beneath.get(i, {})
        marks = {"[partial]": partial[i], "[biased]": "bias_corrected" in others}
        label = " ".join([targets[i].name, *(mark for mark, applies in marks.items() if applies)])
        last = [fixed(reach[i], 2)] if has_reach else []
        rows.append(Row([label, *_cells(*own[i]), *last], rule=len(rows) == 1))
        for name, other in others.items():
            cells = _cells(*_numbers(other, other.wald(), alpha)[0])
            kind = " (Wald)" if results._run.has_default_interval else ""
            rows.append(Row([f"  {_BENEATH[name]}{kind}", *cells, *("" for _ in last)]))
    return Table(rows)


def _numbers(
    estimates: Estimates, intervals: Hull | Interval, alpha: float
) -> list[tuple[float, ...]]:
    columns = estimates.values, estimates.errors, estimates.wald().ratios(), intervals.pvalues()
    return list(zip(*(c.tolist() for c in (*columns, *intervals.bounds(alpha))), strict=True))


def _cells(value: float, error: float, ratio: float, pvalue: float, *bounds: float) -> list[str]:
    if math.isnan(error):
        return [number(value), *[""] * 5]
    shown = fixed(ratio, 3) if abs(ratio) < 1e6 else number(ratio)
    return [number(value), number(error), shown, fixed(pvalue, 3), *map(number, bounds)]
