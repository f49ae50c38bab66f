"""The summary's last table: what the estimate stands beside."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..diagnostics.hypothesis import written_pvalue
from ..inference.companions import FEW, Named
from ..inference.comparison import row_labels
from ..inference.estimates import Estimates
from ..labelled.overview import OverviewResults as Results
from ..tolerances import SAME_ERROR, SAME_VALUE
from . import evidence, wording
from .cells import Numeric, Row, Symbols, fixed, number, union
from .tables import Table

_NOT_IN_SUMMARY = {"bias_corrected"}


def coinciding(rows: Mapping[str, np.ndarray]) -> list[list[str]]:
    """The names, in groups that agree. Each has a row of estimates and a row of errors."""
    groups: list[list[str]] = []
    tolerance = np.array([[SAME_VALUE], [SAME_ERROR]])
    for name, own in rows.items():
        for group in groups:
            other = rows[group[0]]
            with np.errstate(invalid="ignore"):
                close = np.abs(own - other) <= tolerance * np.minimum(np.abs(own), np.abs(other))
            if np.all(close | (own == other)):
                group.append(name)
                break
        else:
            groups.append([name])
    return groups


def _with_error(value: float, error: float) -> Numeric:
    return Numeric(number(value) + ("" if math.isnan(error) else f" ({number(error)})"))


def estimators(results: Results, rivals: Mapping[str, Estimates], featured: Sequence[int]) -> Table:
    """The estimators on the first few targets; those that coincide share a row."""
    shown, labels = slice(wording.MOST_TARGETS), row_labels(results._run.equations.has_sieve)
    cells_by_name = {
        name: np.array([rivals[name].values[shown], rivals[name].errors[shown]])
        for name in labels
        if name in rivals and name not in _NOT_IN_SUMMARY
    }
    rows = [Row(["", *(results._run.problem.names[target] for target in featured[shown])], "head")]
    for group in coinciding(cells_by_name):
        cells = [_with_error(*pair) for pair in cells_by_name[group[0]].T]
        rows.append(Row([" = ".join(labels[name] for name in group), *cells], rule=len(rows) == 1))
    return Table(rows)


def regressions(results: Results) -> Table:
    """OLS, the first stage and the reduced form, and the tests that a linear IV paper reports."""
    lines = [*_regressions(results), *_strength(results), *_tests(results)]
    return Table([Row(line) for line in lines], "l")


def _rows(named: Named) -> list[tuple[str, Numeric]]:
    rows = zip(named.names, named.estimates.values, named.estimates.errors, strict=True)
    return [(name, _with_error(value, error)) for name, value, error in rows][:FEW]


def _regressions(results: Results) -> Iterator[list[str]]:
    companions, strength = results._companions, results.diagnostics._eager_strength
    alone = len(companions.ols.names) == 1
    operator = results._run.equations.operator
    if (
        operator.z_basis.size > operator.x_basis.size
        and results._run.covariance.rule.score != "textbook"
    ):
        own = results._estimates.errors[wording.featured(results)]
        remarks = ["if the instruments agree"]
        for (name, cell), error, ours in zip(
            _rows(companions.textbook), companions.textbook.estimates.errors, own, strict=False
        ):
            if not math.isclose(error, ours, rel_tol=SAME_ERROR):
                label = f"Textbook {results.method}" + ("" if alone else f", {name}")
                yield [label, cell, remarks.pop() if remarks else ""]
    for name, cell in _rows(companions.ols):
        yield ["OLS" if alone else f"OLS, {name}", cell, ""]
    stages = strength.columns if strength and companions.first_stages else ()
    for (column, stage), own_strength in zip(companions.first_stages.items(), stages, strict=False):
        start = "First stage, " if len(stages) == 1 else f"First stage, {column} on "
        remarks = [Symbols(f"partial R² {own_strength.partial_r2:.3g}")]
        zeros = results._exact_zeros(column, stage.names, stage.estimates)
        for (name, cell), zero in zip(_rows(stage), zeros, strict=True):
            yield [start + name, Numeric(0) if zero else cell, remarks.pop() if remarks else ""]
    for reduced in companions.reduced_forms.values():
        yield from ([f"Reduced form, {name}", cell, ""] for name, cell in _rows(reduced))


def _strength(results: Results) -> Iterator[list[str]]:
    diagnostics = results.diagnostics
    strength, critical = diagnostics._eager_strength, f"critical value {diagnostics.critical_f:.1f}"
    if strength is None:
        yield ["Cragg-Donald F", fixed(diagnostics.least_f, 1), critical]
    elif len(strength.columns) == 1:
        if not results._companions.first_stages:
            yield [
                Symbols("First-stage partial R²"),
                Numeric(f"{strength.columns[0].partial_r2:.3g}"),
                "",
            ]
        if math.isnan(diagnostics.least_f):
            yield [
                "Effective F",
                "undefined",
                diagnostics.unjudged or strength.conditional[0].reason,
            ]
        else:
            yield ["Effective F", fixed(diagnostics.least_f, 1), critical]
    else:
        for name, test in zip(diagnostics.endogenous_columns, strength.conditional, strict=True):
            cells = (
                ["undefined", test.reason] if test.reason else [fixed(test.statistic, 1), critical]
            )
            yield [f"Sanderson-Windmeijer F, {name}", *cells]


def _tests(results: Results) -> Iterator[list[str]]:
    sets = results._subvector_sets
    if results._shows_anderson_rubin:
        sets = {results.diagnostics.endogenous_columns[0]: results._default_anderson_rubin}
    for column, pieces in sets.items():
        label = "Anderson-Rubin 95%" + ("" if results.headline == [column] else f", {column}")
        if isinstance(pieces, str):
            yield [label, "undefined", pieces]
        else:
            yield [label, union(pieces), "" if pieces else evidence.NO_VALUE]
    test = results.diagnostics.primary
    if test.df and test.reason:
        yield ["Hansen's J", "undefined", test.reason]
    elif test.df:
        remark = f"{test.distribution}, {written_pvalue(test.pvalue)}"
        yield ["Hansen's J", fixed(test.statistic, 2), remark]
