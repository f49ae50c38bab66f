"""One fit as a column of a table, whether it is ours or statsmodels'."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..covariance.options import COVARIANCES
from ..errors import OptionError
from ..labelled.overview import OverviewResults, TermColumns
from . import wording

_INTERCEPTS = ("Intercept", "const")
_STATSMODELS_NEEDS = ("params", "bse", "pvalues", "conf_int", "model")


@dataclass(frozen=True)
class Estimate:
    """`wide` marks an interval that is unbounded, or much wider than the error suggests."""

    value: float
    error: float
    pvalue: float
    lower: float
    upper: float
    wide: bool = False
    partial: bool = False


@dataclass(frozen=True)
class FitColumn:
    """What a table says of one fit.

    Attributes
    ----------
    controls : sequence of TermColumns
        Without the intercept. For statsmodels, every regressor.
    weights : str
        Their name, "yes" if they have none, and empty for an unweighted fit.
    errors, error_kind : str
        How they are summed, and how they depart from the default.
    """

    results: Any
    method: str
    outcome: str
    estimates: Mapping[str, Estimate]
    controls: Sequence[TermColumns]
    errors: str
    error_kind: str = ""
    headline: Sequence[str] = ()
    instruments: Sequence[TermColumns] = ()
    absorbed: Sequence[str] = ()
    weights: str = ""
    cluster_names: Sequence[str] = ()
    clusters: Sequence[int] = ()

    @property
    def is_ours(self) -> bool:
        return isinstance(self.results, OverviewResults)

    @property
    def is_iv(self) -> bool:
        return self.is_ours and self.results.instrumented


def is_intercept(name: str) -> bool:
    return name in _INTERCEPTS


def _is_results(value: Any) -> bool:
    return all(hasattr(value, name) for name in _STATSMODELS_NEEDS)


def listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def named_columns(
    results: Any, names: Any, alpha: float = 0.05
) -> tuple[list[str], list[FitColumn]]:
    """The names that the user gave the fits, if any, and the fits."""
    if isinstance(results, Mapping):
        names, results = list(results) if names is None else names, list(results.values())
    fits = [results] if _is_results(results) or not hasattr(results, "__iter__") else list(results)
    if not fits:
        raise OptionError("There are no fits to show. Give a list of results.")
    heads = [] if names is None else list(map(str, listed(names)))
    if names is not None and len(heads) != len(fits):
        raise OptionError(f"There are {len(fits)} fits and {len(heads)} names. Give one for each.")
    return heads, [column_of(fit, alpha) for fit in fits]


def column_of(results: Any, alpha: float = 0.05) -> FitColumn:
    if isinstance(results, OverviewResults):
        return _ours(results, alpha)
    if not _is_results(results):
        raise TypeError(
            f"A fit must be results from NPIV.fit() or from statsmodels, not "
            f"{type(results).__name__}."
        )
    return _statsmodels(results, alpha)


def _ours(results: OverviewResults, alpha: float) -> FitColumn:
    problem, covariance, description = (
        results._run.problem,
        results._run.covariance,
        results._description,
    )
    table, variance = results.to_frame(alpha), results._estimates.variance
    table["wide"] = wording.much_wider(results, alpha) | np.isinf(table["upper"] - table["lower"])
    if not results.instrumented:
        zeros = results._exact_zeros(problem.outcome_name, problem.names, results._estimates)
        table.loc[zeros, ["estimate", "se", "pvalue", "lower", "upper"]] = 0, 0, np.nan, 0, 0
    fields = ["estimate", "se", "pvalue", "lower", "upper", "wide", "partial"]
    kind, is_clustered = wording.error_kind(results), results.cov_type == "cluster"
    return FitColumn(
        results,
        results.method,
        problem.outcome_name,
        {name: Estimate(*row) for name, *row in table[fields].itertuples()},
        [term for term in description.controls if not is_intercept(term.name)],
        "clustered" if is_clustered else covariance.dependence.describe(variance.count),
        # The names of these types say that they are the textbook's.
        kind.removeprefix("textbook").lstrip(", ")
        if COVARIANCES[results.cov_type].textbook
        else kind,
        results.headline,
        description.instruments if results.instrumented else (),
        problem.absorbed,
        wording.weights(results),
        covariance.dependence.cluster_names,
        variance.count.clusters if is_clustered else (),
    )


def _statsmodels(results: Any, alpha: float) -> FitColumn:
    model = results.model
    names = list(map(str, getattr(results.params, "index", model.exog_names)))
    rows = np.column_stack([results.params, results.bse, results.pvalues, results.conf_int(alpha)])
    terms: dict[str, list[str]] = {}
    for name in names:
        terms.setdefault(re.sub(r"\[[^]]*\](?=:|$)", "", name), []).append(name)
    controls = [
        TermColumns(
            term, own, tuple(part.startswith("C(") or "[T." in part for part in own[0].split(":"))
        )
        for term, own in terms.items()
        if not is_intercept(term)
    ]
    cov_type = getattr(results, "cov_type", "nonrobust")
    weights = [getattr(model, n, 1) for n in ("freq_weights", "var_weights")]
    if type(model).__name__ == "WLS":
        weights.append(model.weights)
    return FitColumn(
        results,
        type(model).__name__,
        str(model.endog_names),
        {name: Estimate(*row) for name, row in zip(names, rows.tolist(), strict=True)},
        controls,
        "clustered" if cov_type == "cluster" else cov_type,
        weights="yes" if any(np.ptp(own) > 0 for own in weights) else "",
        clusters=np.ravel(getattr(results, "n_groups", [])).tolist()
        if cov_type == "cluster"
        else (),
    )


def outcome_mean(column: FitColumn) -> float:
    if column.is_ours:
        return column.results._description.mean
    model = column.results.model
    return float(np.average(model.endog, weights=model.weights if column.method == "WLS" else None))


def r_squared(column: FitColumn) -> float:
    """NaN for IV, where it has no meaning."""
    if column.is_ours:
        return math.nan if column.is_iv else column.results.rsquared
    return getattr(column.results, "rsquared", math.nan)
