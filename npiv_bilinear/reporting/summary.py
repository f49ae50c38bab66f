"""The summary of one fit: its three tables, and which notes go beneath them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..estimation.splitting import CrossFit
from ..inference.analysis import Analysis, Measured
from ..inference.intervals import Reference
from ..problem import Problem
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


def summarise(problem: Problem, analysis: Analysis, reference: Reference, alpha: float) -> Summary:
    featured = wording.featured(problem, analysis)
    rivals, own = analysis.comparison(np.array(featured, dtype=int)), analysis.main
    beneath: dict[int, list[str]] = {target: [] for target in range(len(problem.targets))}
    for place, target in enumerate(featured):
        completes = "linear_completion" in rivals and not analysis.solution.settings.baseline
        if completes and analysis.partial[target]:
            beneath[target].append("linear_completion")
        if corrected := rivals.get("bias_corrected"):
            bias = abs(corrected.values[place] - own.values[target])
            beneath[target] += ["bias_corrected"] * bool(bias > own.errors[target] / 2)

    def cells(found: Measured, place: int) -> list[str]:
        value, error = found.values[place], found.errors[place]
        ratio, pvalue = reference.test(value, error)
        shown = f"{ratio:.3f}" if abs(ratio) < 1e6 else f"{ratio:.3g}"
        bounds = map(number, map(float, reference.interval(value, error, alpha)))
        return [number(value), number(error), shown, f"{pvalue:.3f}", *bounds]

    rows = []
    for target, name in enumerate(problem.names):
        marks = " [partial]" * bool(analysis.partial[target])
        marks += " [biased]" * ("bias_corrected" in beneath[target])
        rows.append([name + marks, *cells(own, target), f"{analysis.reach[target]:.2f}"])
        for rival in beneath[target]:
            label = _LABELS.get(rival, "bias-corrected")
            rows.append([f"  {label}", *cells(rivals[rival], featured.index(target)), ""])
    letter = "z" if reference.df is None else "t"
    header = ["", "coef", "std err", letter, f"P>|{letter}|"]
    header += [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]", "reach"]
    tables = [
        Table(list(_facts(problem, analysis)), align="l"),
        Table(rows, header),
        _comparison(problem, analysis, rivals, featured),
    ]
    biased = any("bias_corrected" in names for names in beneath.values())
    notes = [
        wording.partial(problem, analysis, reference.interval(own.values, own.errors, alpha)),
        wording.biased(analysis) if biased else "",
        wording.first_stage(problem, analysis),
        wording.primary(analysis),
        wording.secondary(problem, analysis),
        wording.coincidences(analysis),
        *wording.about_the_data(problem, analysis),
    ]
    kind = "Nonparametric" if analysis.system.structure.has_sieve else "Linear"
    return Summary(f"{kind} IV regression results", tables, list(filter(None, notes)))


def _facts(problem: Problem, analysis: Analysis) -> Iterator[list[str]]:
    settings, design, system = analysis.solution.settings, problem.design, analysis.system
    causes = {"missing": "with missing values", "weightless": "with zero weight"}
    dropped = " and ".join(f"{n:,} {causes[why]}" for why, n in problem.dropped_rows.items() if n)
    rows = f"{system.moments.nobs:,}" + ", weighted" * problem.weighted
    yield ["Dep. Variable:", problem.outcome_name]
    yield ["No. Observations:", f"{rows} (dropped {dropped})" if dropped else rows]
    subterms = design.ordered + design.instruments
    for i, factor in enumerate(dict.fromkeys(f for p in subterms for f in p.factors if f.sieves)):
        yield ["" if i else "Sieves:", f"{factor.code}, {factor.width} columns"]
    if names := ", ".join(problem.absorbed):
        yield ["Absorbed:", f"{names} ({system.structure.absorbed:,} effects)"]
    yield ["Method:", wording.method(analysis)]
    if settings.baseline:
        yield ["Baseline:", "linear completion: linear IV fills in what is out of reach"]
    if (plan := settings.crossfit) is not None:
        if isinstance(plan, CrossFit):
            kind = f"{plan.folds} folds"
        else:
            kind = "four-way, rotated" if plan.rotate else "four-way"
        repeats = f", {plan.repeats} repeats" * (plan.repeats > 1)
        yield ["Sample splitting:", f"{kind}{repeats}, seed {plan.seed}"]
    yield ["Covariance:", wording.covariance(analysis)]


def _comparison(
    problem: Problem, analysis: Analysis, rivals: dict[str, Measured], featured: list[int]
) -> Table:
    """The estimators side by side on the first few targets; those that coincide share a row."""
    shown = slice(wording.MOST_TARGETS)
    labels = _LABELS if analysis.system.structure.has_sieve else _LINEAR_LABELS

    def coincide(one: Measured, other: Measured) -> bool:
        errors = np.isclose(one.errors, other.errors, 1e-6, 0) | np.isnan(one.errors)
        return bool(np.all((errors & np.isclose(one.values, other.values, 1e-8, 0))[shown]))

    # The plug-in may have no error, and then joins the last row with its estimate.
    groups: dict[str, list[str]] = {}
    for name in sorted(filter(rivals.get, labels), key=lambda name: name == "plugin"):
        same = (first for first in reversed(groups) if coincide(rivals[name], rivals[first]))
        groups.setdefault(next(same, name), []).append(name)
    rows = []
    for first in filter(groups.get, labels):
        pairs = zip(rivals[first].values[shown], rivals[first].errors[shown], strict=True)
        cells = [number(value) + f" ({number(error)})" * bool(error >= 0) for value, error in pairs]
        rows.append([" = ".join(labels[name] for name in labels if name in groups[first]), *cells])
    return Table(rows, ["", *(problem.names[target] for target in featured[shown])])
