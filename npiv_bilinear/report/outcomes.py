"""The summary of several outcomes, each of which is a row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import pandas as pd

from ..labelled.overview import OverviewResults as Results
from . import wording
from .cells import Phrase, Row, fixed, joined, number
from .summary import model_lines
from .tables import Summary, Table


def summarise_outcomes(
    fits: Mapping[str, Results], tables: Mapping[str, pd.DataFrame], alpha: float
) -> Summary:
    """`tables` has the frame of each target."""
    first = next(iter(fits.values()))
    errors = {wording.covariance(fit) for fit in fits.values()}
    kind = errors.pop() if len(errors) == 1 else _errors_without_counts(first)
    header = [*model_lines(first), ("Errors:", kind)]
    header += [("Weights:", weights)] if (weights := wording.weights(first)) else []
    heads = [
        "mean",
        "coef",
        "std err",
        f"[{alpha / 2:g}",
        f"{1 - alpha / 2:g}]",
        "p-value",
        "adjusted",
        "rows",
    ]
    rows = [Row(["", *heads], "head")]
    for target, table in tables.items():
        rows += [Row([target], "title", rule=True)] if len(tables) > 1 else []
        for outcome, own in table.iterrows():
            cells = [number(own[name]) for name in ("mean", "estimate", "se", "lower", "upper")]
            cells += [fixed(own[name], 3) for name in ("pvalue", "adjusted_pvalue")]
            mark = " [partial]" * bool(fits[outcome].diagnostics.partial[target])
            rows.append(
                Row([f"{outcome}{mark}", *cells, f"{int(own['nobs']):,}"], rule=len(rows) == 1)
            )
    subject = f"{next(iter(tables))} on " if len(tables) == 1 else ""
    title = f"{first.method}: {subject}{len(fits)} outcomes"
    notes = list(
        _notes(fits, {table.attrs["adjustment"] for table in tables.values()}, len(tables))
    )
    return Summary(title, [Table([Row(pair) for pair in header], "l"), Table(rows)], notes)


def _errors_without_counts(results: Results) -> str:
    """Outcomes with different rows may have different numbers of clusters."""
    names = results._run.covariance.dependence.cluster_names
    kind = f"clustered by {' and '.join(names)}" if names else results.cov_type
    return ", ".join(filter(None, [kind, wording.error_kind(results)]))


def _notes(fits: Mapping[str, Results], adjustments: set[str], families: int) -> Iterator[str]:
    each = ", for each target by itself" if families > 1 else ""
    yield (
        f"The adjusted p-values control the familywise error over the {len(fits)} outcomes{each}, "
        f"by the step-down method of {' or '.join(sorted(adjustments))}. The intervals are not "
        "adjusted."
    )
    first = next(iter(fits.values()))
    if first.instrumented:
        least = min(fit.diagnostics.least_f for fit in fits.values())
        weak = [name for name, fit in fits.items() if fit.diagnostics.weak]
        verdict = (
            Phrase(" The instruments are weak for ", joined(weak, last=" and "), ".")
            if weak
            else ""
        )
        yield Phrase("The least first-stage F is ", fixed(least, 1), ".", verdict)
    if any(fit.diagnostics.partial[fit.headline].any() for fit in fits.values()):
        yield "[partial] The instruments reach only part of the target; see that outcome's summary."
    yield next(filter(None, (wording.few_clusters(fit) for fit in fits.values())), "")
    yield wording.PVALUES if first._run.has_default_interval else ""
