"""The summary of one fit: its three tables, and which notes go beneath them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..estimators.splitting import CrossFit
from ..inference.errors import Estimates
from ..inference.intervals import Hull, Interval
from ..labelled.weak import WeakInstrumentResults as Results
from ..tolerances import SAME_ERROR, SAME_VALUE
from . import wording
from .tables import Summary, Table, number

_LABELS = {
    "ols": "OLS",
    "linear_2sls": "linear 2SLS",
    "sieve_2sls": "naive sieve 2SLS",
    "plugin": "plug-in",
    "doubly_robust": "doubly robust",
    "debiased": "debiased",
    "linear_completion": "linear completion",
}
_LINEAR_LABELS = _LABELS | {"linear_2sls": "2SLS", "sieve_2sls": "textbook 2SLS"}


def summarise(results: Results, alpha: float) -> Summary:
    problem, featured = results.run.problem, wording.featured(results)
    rivals, own = results.rivals(featured), results.estimates
    partial, reach = results.diagnostics.partial.to_numpy(), results.diagnostics.reach.to_numpy()
    beneath: dict[int, list[str]] = {target: [] for target in range(len(problem.targets))}
    for place, target in enumerate(featured):
        if "linear_completion" in rivals and not results.run.completed and partial[target]:
            beneath[target].append("linear_completion")
        corrected = rivals.get("bias_corrected")
        if corrected and abs(corrected.values[place] - own.values[target]) > own.errors[target] / 2:
            beneath[target].append("bias_corrected")

    def cells(found: Estimates, intervals: Hull | Interval) -> list[list[str]]:
        columns = found.values, found.errors, found.wald().ratios(), intervals.pvalues()
        return [_cells(*row) for row in zip(*columns, *intervals.bounds(alpha), strict=True)]

    rows, shown = [], cells(own, results.inference.intervals)
    for target, name in enumerate(problem.names):
        marks = {"[partial]": partial[target], "[biased]": "bias_corrected" in beneath[target]}
        label = " ".join([name, *(mark for mark, applies in marks.items() if applies)])
        rows.append([label, *shown[target], f"{reach[target]:.2f}"])
        for rival in beneath[target]:
            found = cells(rivals[rival], rivals[rival].wald())[featured.index(target)]
            rows.append([f"  {_LABELS.get(rival, 'bias-corrected')}", *found, ""])
    letter = "t" if results.use_t else "z"
    header = ["", "coef", "std err", letter, f"P>|{letter}|"]
    header += [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]", "reach"]
    tables = [
        Table(list(_facts(results)), align="l"),
        Table(rows, header),
        _comparison(results, rivals, featured),
    ]
    if not results.instrumented:
        notes = [*wording.widened(results, alpha), *wording.about_the_data(results)]
        return Summary("OLS regression results", tables[:2], list(filter(None, notes)))
    biased = any("bias_corrected" in names for names in beneath.values())
    notes = [
        *wording.widened(results, alpha),
        wording.partial(results),
        wording.biased(results) if biased else "",
        wording.first_stage(results),
        wording.primary(results),
        wording.secondary(results),
        wording.coincidences(results),
        *wording.about_the_data(results),
    ]
    kind = "Nonparametric" if results.run.equations.has_sieve else "Linear"
    return Summary(f"{kind} IV regression results", tables, list(filter(None, notes)))


def _cells(value: float, error: float, ratio: float, pvalue: float, *bounds: float) -> list[str]:
    shown = f"{ratio:.3f}" if abs(ratio) < 1e6 else f"{ratio:.3g}"
    return [number(value), number(error), shown, f"{pvalue:.3f}", *map(number, bounds)]


def _facts(results: Results) -> Iterator[list[str]]:
    problem, equations = results.run.problem, results.run.equations
    causes = {"missing": "with missing values", "weightless": "with zero weight"}
    causes["singleton"] = "alone in an absorbed cell"
    causes["singleton"] = "alone in an absorbed cell"
    dropped = " and ".join(f"{n:,} {causes[why]}" for why, n in problem.dropped_rows.items() if n)
    rows = f"{equations.moments.nobs:,}" + (", weighted" if problem.weighted else "")
    yield ["Dep. Variable:", problem.outcome_name]
    yield ["No. Observations:", f"{rows} (dropped {dropped})" if dropped else rows]
    subterms = problem.design.ordered + problem.design.instruments
    for i, factor in enumerate(dict.fromkeys(f for p in subterms for f in p.factors if f.sieves)):
        yield ["" if i else "Sieves:", f"{factor.code}, {factor.width} columns"]
    if names := ", ".join(problem.absorbed):
        yield ["Absorbed:", f"{names} ({equations.absorbed:,} effects)"]
    yield ["Method:", wording.method(results) if results.instrumented else "least squares"]
    if results.run.completed:
        yield ["Baseline:", "linear completion: linear IV fills in what is out of reach"]
    if (plan := results.crossfit) is not None:
        if isinstance(plan, CrossFit):
            kind = f"{plan.folds} folds"
        else:
            kind = "four-way, rotated" if plan.rotate else "four-way"
        repeats = f", {plan.repeats} repeats" if plan.repeats > 1 else ""
        yield ["Sample splitting:", f"{kind}{repeats}, seed {plan.seed}"]
    yield ["Covariance:", wording.covariance(results)]


def _comparison(results: Results, rivals: dict[str, Estimates], featured: list[int]) -> Table:
    """The estimators side by side on the first few targets; those that coincide share a row."""
    problem = results.run.problem
    shown = slice(wording.MOST_TARGETS)
    labels = _LABELS if results.run.equations.has_sieve else _LINEAR_LABELS

    def coincide(one: Estimates, other: Estimates) -> bool:
        errors = np.isclose(one.errors, other.errors, SAME_ERROR, 0) | np.isnan(one.errors)
        return bool(np.all((errors & np.isclose(one.values, other.values, SAME_VALUE, 0))[shown]))

    # The plug-in may have no error, and then joins the last row with its estimate.
    groups: dict[str, list[str]] = {}
    for name in sorted(filter(rivals.get, labels), key=lambda name: name == "plugin"):
        same = (first for first in reversed(groups) if coincide(rivals[name], rivals[first]))
        groups.setdefault(next(same, name), []).append(name)
    rows = []
    for first in filter(groups.get, labels):
        pairs = zip(rivals[first].values[shown], rivals[first].errors[shown], strict=True)
        cells = [
            number(value) + (f" ({number(error)})" if error >= 0 else "") for value, error in pairs
        ]
        rows.append([" = ".join(labels[name] for name in labels if name in groups[first]), *cells])
    return Table(rows, ["", *(problem.names[target] for target in featured[shown])])
