"""Several fits in one table."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ..errors import OptionError, suggestion
from ..labelled.results import Results
from .tables import Summary, Table, number


def summary_table(
    results: Sequence[Results] | Mapping[str, Results],
    *,
    names: Sequence[str] | None = None,
    targets: Sequence[str] | None = None,
    stars: bool = False,
) -> Summary:
    """Fits side by side, with their reach, first-stage F and solvability tests.

    Parameters
    ----------
    results : list or dict of NPIVResults
        The keys of a dict head the columns.
    names : list of str, optional
        The heads of the columns; by default (1), (2), ...
    targets : list of str, optional
        The rows to show, in order; by default all.
    stars : bool
        Mark p-values below 0.1, 0.05 and 0.01.

    Returns
    -------
    Summary
        With ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.
    """
    if isinstance(results, Mapping):
        names, results = names or list(results), list(results.values())
    fits = [results] if isinstance(results, Results) else list(results)
    if not fits or not all(isinstance(fit, Results) for fit in fits):
        raise TypeError("summary_table takes a list of results from NPIV.fit().")
    heads = [f"({i})" for i in range(1, len(fits) + 1)] if names is None else list(map(str, names))
    if len(heads) != len(fits):
        raise OptionError(f"There are {len(fits)} fits and {len(heads)} names. Give one for each.")
    frames = [fit.to_frame().assign(secondary=fit.diagnostics.secondary["pvalue"]) for fit in fits]
    known = list(dict.fromkeys(name for frame in frames for name in frame.index))
    rows, notes = [], ["Standard errors in parentheses."]
    for name in known if targets is None else targets:
        if name not in known:
            raise OptionError(f"No fit has the target {name!r}. {suggestion(name, known)}")
        found = [frame.loc[name] if name in frame.index else None for frame in frames]
        cells = [["", "", "", ""] if row is None else _cells(row, stars) for row in found]
        lines = [
            [label, *line]
            for label, line in zip(
                (name, "", "  reach", "  secondary test (p)"), zip(*cells, strict=True), strict=True
            )
        ]
        headline = any(name in fit.headline for fit in fits)
        flagged = any(row is not None and row["partial"] for row in found)
        rows += lines if headline or flagged else lines[:2]
    rows += [
        ["Outcome", *(fit.model.endog_names for fit in fits)],
        ["Observations", *(f"{fit.nobs:,}" for fit in fits)],
        ["Rank kept", *(str(fit.diagnostics.rank) for fit in fits)],
        [
            "First-stage F",
            *(_fixed(fit.diagnostics.first_stage["sanderson_windmeijer"].min(), 2) for fit in fits),
        ],
        ["Primary test (p)", *(_fixed(fit.diagnostics.primary.pvalue, 3) for fit in fits)],
        ["Covariance", *(fit.cov_type for fit in fits)],
    ]
    if stars:
        notes.append("* p < 0.1, ** p < 0.05, *** p < 0.01.")
    notes.append(
        "The primary and secondary tests are of each IV equation having a solution; n/a is "
        "untestable. With several endogenous columns, F is the least Sanderson-Windmeijer F."
    )
    if any(frame["partial"].any() for frame in frames):
        notes.append(
            "A partial estimate is not the structural value: the instruments reach only part of it."
        )
    return Summary("", [Table(rows, ["", *heads])], notes)


def _fixed(value: float, digits: int) -> str:
    return "n/a" if math.isnan(value) else f"{value:.{digits}f}"


def _cells(row: Mapping[str, float], stars: bool) -> list[str]:
    marks = "".join("*" for level in (0.1, 0.05, 0.01) if stars and row["pvalue"] < level)
    reach = f"{row['reach']:.2f}" + (" partial" if row["partial"] else "")
    return [
        number(row["estimate"]) + marks,
        f"({number(row['se'])})",
        reach,
        _fixed(row["secondary"], 3),
    ]
