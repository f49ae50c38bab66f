"""Several fits in one table, as a journal prints them."""

from __future__ import annotations

import math
import numbers
import string
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import OptionError, check_choice, check_count, suggestion
from ..formula import spelt_as
from . import wording
from .cells import NUMBER, Markup, Numeric, Phrase, Row, Symbols, fixed, interval, joined
from .columns import Estimate, FitColumn, column_of, is_intercept, listed, named_columns
from .footer import (
    DEFAULT_STATISTICS,
    STATISTICS,
    WEAK,
    Footer,
    effect_name,
    first_stage_note,
    statistic_rows,
)
from .labels import Spellings, UserLabels, names_in
from .tables import Summary, Table

_PARTIAL = "‡"
_PANELS = ("iv", "ols", "first_stage", "reduced_form")
_STARS = (0.1, 0.05, 0.01)
_MOST_DIGITS = 10
_MOST_INSTRUMENTS = 40


def summary_table(
    results: Any,
    *,
    names: Sequence[str] | str | None = None,
    targets: Sequence[str] | str | None = None,
    panels: Sequence[str] | str | None = None,
    labels: Mapping[str, str] | None = None,
    controls: Mapping[str, Sequence[str] | str] | None = None,
    statistics: Sequence[str] | str | None = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    notes: Sequence[str] | str = (),
    digits: int | None = None,
    stars: bool = False,
    intervals: bool | None = None,
    escape: bool = True,
) -> Summary:
    """Fits side by side, in a table that is ready for a paper.

    What differs between the columns gets a row, and what they share is said once in the notes.
    Wherever a list of names is taken, one name needs no list.

    Parameters
    ----------
    results : results, or a list or dict of them
        From `NPIV.fit` or from statsmodels. The keys of a dict head the columns.
    names : list of str, optional
        The heads of the columns; by default (1), (2), ...
    targets : list of str, optional
        The estimates to show, in order. By default the endogenous ones come first, and then the
        controls other than sets of dummies; with `panels`, only the endogenous ones are shown.
    panels : list of {"iv", "ols", "first_stage", "reduced_form"}, optional
        The regressions to show for each fit, one below the other.
    labels : dict, optional
        What to print for a variable, a target, a statistic or a panel. A variable's label reaches
        its dummies and its interactions. A label that matches nothing gives a warning.
    controls : dict, optional
        Named groups of controls. Each becomes a row of Yes and No, in place of their estimates.
    statistics : list of str, optional
        From "first_stage_f", "partial_r2", "kleibergen_paap", "hansen_j", "underidentification",
        "endogeneity", "anderson_rubin", "rank", "mean", "r2" and "nobs". By default the F,
        Hansen's J, the rank and the rows.
    rows : dict, optional
        Rows of your own, each with a cell for every column. True and False print as Yes and No.
    notes : list of str, optional
        Notes of your own, which come first.
    digits : int, optional
        The decimals of the estimates. By default three, but a row has more if its errors need
        them, and fewer if they are large.
    stars : bool
        Mark `pvalues` below 0.1, 0.05 and 0.01.
    intervals : bool, optional
        Show the 95% interval beneath each error. By default it is shown where it is unbounded,
        or much wider than the error suggests.
    escape : bool
        If False, your `names`, `labels`, `rows`, `notes`, groups and caption are taken as LaTeX
        or HTML. Names from the data are always escaped.

    Returns
    -------
    Summary
        With ``as_text``, ``as_html``, ``as_latex(caption, label)`` and ``as_csv``.
    """
    heads, columns = named_columns(results, names)
    if digits is not None:
        check_count("digits", digits, 0)
    spellings = Spellings()
    columns = list(map(spellings.column, columns))
    known = names_in(columns)
    style = _Style(labels or {}, escape, digits, stars, intervals)
    style.label.warn_of_unmatched([*known, *STATISTICS, *_PANELS])
    groups = {
        style.user_text(name): [spelt_as(member, known) for member in listed(members)]
        for name, members in (controls or {}).items()
    }
    chosen = listed(DEFAULT_STATISTICS if statistics is None else statistics)
    for name in chosen:
        check_choice("A statistic", name, list(STATISTICS))
    shown = _shown(columns, targets, groups, only_headline=bool(panels))

    table = _heads(columns, heads, style)
    panel_fits = list(_panels(columns, listed(panels), shown, style, spellings)) if panels else []
    for letter, (title, fits, estimated) in zip(string.ascii_uppercase, panel_fits, strict=False):
        table.append(Row([Phrase(f"Panel {letter}. ", title)], "title", rule=True))
        table += map(Row, style.estimates(fits, estimated))
    if not panels:
        table += _section(list(style.estimates(columns, shown)))

    footer = Footer(columns, style.label)
    if not panels or len({column.method for column in columns}) > 1:
        footer.method()
    if not {"first_stage", "reduced_form"} & set(listed(panels or ())):
        footer.instruments()
    footer.levels(shown)
    footer.controls(groups, shown)
    footer.weights()
    footer.errors()
    main = style.decimals([c.estimates[n] for c in columns for n in shown[:1] if n in c.estimates])
    figures = list(statistic_rows(columns, chosen, main, style.label))
    user_rows = [style.user_row(name, cells, len(columns)) for name, cells in (rows or {}).items()]
    table += _section([*footer.rows, *user_rows, *figures])

    has_f = any(row[0] == style.label("first_stage_f", "First-stage F") for row in figures)
    inverted = any(c.is_ours and c.results._run.has_default_interval for c in columns)
    legend = [
        *style.legend(inverted),
        first_stage_note(columns) if has_f else "",
        _weak(footer, has_f),
    ]
    all_notes = [*map(style.user_text, listed(notes)), *footer.notes, *legend]
    return Summary("", [Table(table, ".")], all_notes, escape)


def _shown(
    columns: Sequence[FitColumn], targets: Any, groups: Mapping[str, list[str]], only_headline: bool
) -> list[str]:
    known = dict.fromkeys(name for column in columns for name in column.estimates)
    if targets is not None:
        names = [spelt_as(name, known) for name in listed(targets)]
        for name in names:
            if name not in known:
                raise OptionError(f"No fit has the target {name!r}. {suggestion(name, known)}")
        return names
    first = sorted(columns, key=lambda column: not column.is_iv)
    headline = dict.fromkeys(name for column in first for name in column.headline)
    if only_headline:
        return list(headline)
    hidden = {member for members in groups.values() for member in members}
    for term in (term for column in columns for term in column.controls):
        if term.is_set or hidden & {term.name, effect_name(term)}:
            hidden.update(term.columns)
    rest = [name for name in known if name not in headline and name not in hidden]
    return [*headline, *sorted(rest, key=is_intercept)]


def _section(lines: Sequence[list[str]]) -> list[Row]:
    return [Row(line, rule=not i) for i, line in enumerate(lines)]


def _heads(columns: Sequence[FitColumn], names: Sequence[str], style: _Style) -> list[Row]:
    """The outcomes, and under them the columns' names or numbers."""
    heads = [style.user_text(name) for name in names] or [f"({i + 1})" for i in range(len(columns))]
    outcomes = [style.label(column.outcome) for column in columns]
    return [Row(["", *outcomes], "span"), Row(["", *heads], "head")]


def _panels(
    columns: Sequence[FitColumn],
    panels: Sequence[str],
    shown: Sequence[str],
    style: _Style,
    spellings: Spellings,
) -> Iterator[tuple[str, Sequence[FitColumn | None], Sequence[str]]]:
    """Each panel's title, its fit for each column, and the estimates that it shows."""
    for panel in panels:
        check_choice("A panel", panel, _PANELS)
    if not all(column.is_iv for column in columns):
        raise OptionError(
            "With panels, every column must be an IV fit, from which the other regressions are "
            "made. Leave out the regressions, or show them as columns with no panels."
        )
    fits = [column.results for column in columns]

    def column_for(regression: Any) -> FitColumn:
        return spellings.column(column_of(regression))

    for panel in panels:
        if panel == "iv":
            methods = {column.method for column in columns}
            yield style.label(panel, methods.pop() if len(methods) == 1 else "IV"), columns, shown
        elif panel == "ols":
            yield style.label(panel, "OLS"), [column_for(fit.ols()) for fit in fits], shown
        elif panel == "reduced_form":
            reduced = [column_for(fit.reduced_form()) for fit in fits]
            yield style.label(panel, "Reduced form"), reduced, _instruments(columns)
        else:
            endogenous = [
                {spellings(name): name for name in fit.diagnostics.endogenous_columns}
                for fit in fits
            ]
            for name in dict.fromkeys(name for names in endogenous for name in names):
                stages = [
                    column_for(fit.first_stage(names[name])) if name in names else None
                    for fit, names in zip(fits, endogenous, strict=True)
                ]
                title = Phrase(style.label(panel, "First stage"), ": ", style.label(name))
                yield title, stages, _instruments(columns)


def _instruments(columns: Sequence[FitColumn]) -> list[str]:
    terms = (term for column in columns for term in column.instruments)
    names = list(dict.fromkeys(name for term in terms for name in term.columns))
    if len(names) > _MOST_INSTRUMENTS:
        raise OptionError(
            f"A first stage or a reduced form would have {len(names):,} rows. Use panels=['iv', "
            "'ols']; the first-stage F is shown anyway."
        )
    return names


def _weak(footer: Footer, marked: bool) -> str:
    weak = [i for i, c in enumerate(footer.columns) if c.is_iv and c.results.diagnostics.weak]
    if not weak:
        return ""
    if marked:
        return Symbols(f"{WEAK} A weak first stage: F is not above its critical value.")
    return f"The first stage is weak{footer.where(weak)}."


@dataclass
class _Style:
    """The user's choices on how things print, and which marks have been printed."""

    labels: Mapping[str, str]
    escape: bool
    digits: int | None
    stars: bool
    intervals: bool | None
    _used: set[str] = field(default_factory=set)

    def user_text(self, text: Any) -> str:
        """Text that the user wrote for the table."""
        return str(text) if self.escape else Markup(text)

    @cached_property
    def label(self) -> UserLabels:
        return UserLabels(self.labels, self.user_text)

    def user_row(self, name: str, cells: Sequence[Any], count: int) -> list[str]:
        if isinstance(cells, str) or not hasattr(cells, "__len__") or len(cells) != count:
            raise OptionError(f"The row {name!r} needs a list of {count} cells, one for each fit.")
        return [self.user_text(name), *map(self._user_cell, cells)]

    def _user_cell(self, value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return "Yes" if value else "No"
        if isinstance(value, numbers.Integral):
            # In a phrase, a count is centred, and not aligned at the decimal point.
            return Phrase(Numeric(f"{value:,}"))
        if value is None or (isinstance(value, numbers.Real) and math.isnan(value)):
            return ""
        if isinstance(value, numbers.Real):
            return fixed(float(value), 3 if self.digits is None else self.digits)
        if not NUMBER.fullmatch(text := str(value)):
            return self.user_text(text)
        return Numeric(text) if "." in text else Phrase(Numeric(text))

    def decimals(self, estimates: Sequence[Estimate]) -> int:
        """Three, unless the least error then shows no significant digit, or more than four."""
        if self.digits is not None:
            return self.digits
        errors = [each.error for each in estimates if 0 < each.error < math.inf]
        sizes = errors or [abs(each.value) for each in estimates if 0 < abs(each.value) < math.inf]
        first = -math.floor(math.log10(min(sizes, default=1)))
        return min(first + 1, _MOST_DIGITS) if first > 3 else min(max(first + 3, 0), 3)

    def estimates(
        self, columns: Sequence[FitColumn | None], names: Sequence[str]
    ) -> Iterator[list[str]]:
        for name in names:
            estimates = [column and column.estimates.get(name) for column in columns]
            decimals = self.decimals([each for each in estimates if each])
            cells = [self._cells(each, decimals) if each else ["", "", ""] for each in estimates]
            lines = zip([self.label(name), "", ""], *cells, strict=True)
            yield from (list(line) for line in lines if any(line[1:]))

    def _cells(self, estimate: Estimate, decimals: int) -> list[str]:
        """The estimate, its error and its interval."""
        marks = "".join("*" for level in _STARS if self.stars and estimate.pvalue < level)
        if estimate.partial:
            marks += _PARTIAL
            self._used.add("partial")
        bounds = ""
        if estimate.wide if self.intervals is None else self.intervals:
            bounds = interval(estimate.lower, estimate.upper, lambda end: fixed(end, decimals))
            self._used.add("interval")
        value, error = fixed(estimate.value, decimals), fixed(estimate.error, decimals)
        return [Numeric(value + marks), Numeric(f"({error})"), bounds]

    def legend(self, has_default_interval: bool) -> Iterator[str]:
        if self.intervals:
            yield "Beneath the errors are 95% intervals."
        elif "interval" in self._used:
            yield "The 95% interval is given where it is much wider than the error suggests."
        if self.stars:
            marks = (Phrase(Numeric("*" * i), f" p < {p:g}") for i, p in enumerate(_STARS, 1))
            yield Phrase(joined(marks), ".")
            yield wording.PVALUES if has_default_interval else ""
        if "partial" in self._used:
            yield Symbols(f"{_PARTIAL} The instruments reach only part of this target.")
