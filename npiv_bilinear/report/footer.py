"""The foot of a table of fits: what each controls for, how it was fitted, and its statistics."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import NPIVError, OptionError, suggestion
from ..labelled.overview import TermColumns
from . import wording
from .cells import Numeric, Phrase, Symbols, counted, fixed, joined, union
from .columns import FitColumn, outcome_mean, r_squared

WEAK = "†"


def effect_name(term: TermColumns) -> str:
    """``C(state):C(year)`` is ``state:year``, as `absorb` would have it."""
    return re.sub(r"(?:^|(?<=:))C\((\w+)(?:,[^:]*)?\)(?=:|$)", r"\1", term.name)


def _effects(column: FitColumn) -> list[str]:
    dummies = (term for term in column.controls if term.is_set and all(term.categorical))
    return [*column.absorbed, *map(effect_name, dummies)]


def _aliases(term: TermColumns) -> set[str]:
    return {term.name, effect_name(term), *term.columns}


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


@dataclass
class Footer:
    """Rows for what differs between the columns, and one sentence for what they share."""

    columns: Sequence[FitColumn]
    label: Callable[[str], str]
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def _names(self, names: Collection[str], most: int = 8) -> Phrase:
        return joined(map(self.label, names), most, " and ")

    def _yes_or_no(self, label: str, present: Sequence[bool]) -> None:
        self.rows.append([label, *("Yes" if there else "No" for there in present)])

    def _shared(self, label: str, cells: Sequence[str]) -> bool:
        """Whether the cells agree. If not, they become a row."""
        if len(set(cells)) > 1:
            self.rows.append([label, *cells])
        return len(set(cells)) == 1

    def controls(self, groups: Mapping[str, Sequence[str]], shown: Collection[str]) -> None:
        """The named groups, the other controls that have no row of estimates, and the effects."""
        known = [set(c.absorbed).union(*map(_aliases, c.controls)) for c in self.columns]
        for name, members in groups.items():
            for member in members:
                if not any(member in own for own in known):
                    choices = suggestion(member, sorted(set().union(*known)))
                    raise OptionError(f"No fit has the control {member!r}. {choices}")
            counts = [sum(member in own for member in members) for own in known]
            words = {len(members): "Yes", 0: "No"}
            self.rows.append([name, *(words.get(count, "Some") for count in counts)])
        grouped = {member for members in groups.values() for member in members}
        # A variable that is endogenous in one column is no control in a regression beside it.
        covered = grouped.union(shown, *(column.headline for column in self.columns))
        effects, others = [], []
        for column in self.columns:
            left = [t for t in column.controls if not covered.issuperset(t.columns)]
            left = [t for t in left if not grouped & {t.name, effect_name(t)}]
            names = {*column.absorbed, *map(effect_name, left)} - grouped
            effects.append([name for name in _effects(column) if name in names])
            others.append([t.name for t in left if effect_name(t) not in effects[-1]])
        included = []
        for present, names_alike in _by_presence(others).items():
            if all(present):
                included.append(counted(len(names_alike), "further control"))
            else:
                self._yes_or_no(self._names(names_alike, 3), present)
        for present, names_alike in _by_presence(effects).items():
            if all(present):
                included.append(Phrase("fixed effects for ", self._names(names_alike)))
                continue
            for name in names_alike:
                self._yes_or_no(Phrase(self.label(name), " effects"), present)
        if included:
            start = "Every column includes " if len(self.columns) > 1 else "The model includes "
            self.notes.append(Phrase(start, joined(included, last=" and "), "."))

    def instruments(self) -> None:
        names = [[term.name for term in column.instruments] for column in self.columns]
        groups = _by_presence(names)
        for present, alike in groups.items():
            pairs, one = zip(present, names, strict=True), len(alike) == 1
            cells = ["Yes" if there else "No" if own else "" for there, own in pairs]
            if "No" in cells:
                start = "Instrument: " if one else "Instruments: "
                self.rows.append([Phrase(start, self._names(alike, 3)), *cells])
                continue
            start = "The instrument is " if one else "The instruments are "
            start = start if len(groups) == 1 else "The instruments always include "
            self.notes.append(Phrase(start, self._names(alike), "."))

    def levels(self, shown: Sequence[str]) -> None:
        notes = [wording.levels(c.results) if c.is_ours else {} for c in self.columns]
        for name in shown:
            for levels in dict.fromkeys(own[name] for own in notes if name in own):
                places = [i for i, own in enumerate(notes) if own.get(name) == levels]
                self.notes.append(Phrase(self.label(name), f" is {levels}{self.where(places)}."))

    def method(self) -> None:
        if self._shared("Estimator", methods := [column.method for column in self.columns]):
            self.notes.append(f"{methods[0]} estimates.")

    def weights(self) -> None:
        names = [column.weights for column in self.columns]
        cells = [{"": "No", "yes": "Yes"}.get(name) or self.label(name) for name in names]
        if self._shared("Weights", cells) and names[0]:
            by = [] if names[0] == "yes" else [" by ", cells[0]]
            self.notes.append(Phrase("Observations are weighted", *by, "."))

    def errors(self) -> None:
        words: list[str] = []
        kinds = [column.errors for column in self.columns]
        if self._shared("Standard errors", list(map(_capitalised, kinds))):
            words = [" are ", re.sub(r"^HC\d$", r"robust (\g<0>)", kinds[0])]
        by = [self._names(column.cluster_names) for column in self.columns]
        if not words and any(by):
            self.rows.append(["Clustered by", *by])
        elif self._shared("Clustered by", by) and by[0]:
            words += [" by ", by[0]]
        counts = [joined((f"{n:,}" for n in c.clusters), last=" and ") for c in self.columns]
        if self._shared("Clusters", counts) and counts[0]:
            words.append(f" ({counts[0]} clusters)")
        variants = dict.fromkeys(column.error_kind for column in self.columns)
        start = (
            ["Standard errors, in parentheses,"]
            if words
            else ["Standard errors are in parentheses"]
        )
        self.notes.append(Phrase(*start, *words, "."))
        for variant in filter(None, variants):
            places = [i for i, column in enumerate(self.columns) if column.error_kind == variant]
            self.notes.append(f"Errors{self.where(places)}: {variant}.")

    def where(self, places: Sequence[int]) -> str:
        """ " in columns 1 and 3", or nothing if that is all of them."""
        if len(places) == len(self.columns):
            return ""
        numbers = joined((str(place + 1) for place in places), len(places), " and ")
        return f" in column{'s' if len(places) > 1 else ''} {numbers}"


def _by_presence(names: Sequence[Sequence[str]]) -> dict[tuple[bool, ...], list[str]]:
    """The names of all the columns, grouped by which columns have them."""
    groups: dict[tuple[bool, ...], list[str]] = {}
    sets = list(map(set, names))
    for name in dict.fromkeys(name for own in names for name in own):
        groups.setdefault(tuple(name in own for own in sets), []).append(name)
    return groups


def _figure(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else fixed(value, decimals)


def _first_stage_f(column: FitColumn, digits: int) -> str:
    diagnostics = column.results.diagnostics
    if math.isnan(diagnostics.least_f):
        return Phrase("undefined", Numeric(WEAK)) if diagnostics.weak else ""
    return Numeric(fixed(diagnostics.least_f, 1) + (WEAK if diagnostics.weak else ""))


def _anderson_rubin(column: FitColumn, digits: int) -> str:
    if not column.results._run.equations.has_one_regressor:
        return ""
    pieces = column.results._default_anderson_rubin
    return "undefined" if isinstance(pieces, str) else union(pieces, lambda v: fixed(v, digits))


def _rank(column: FitColumn, digits: int) -> str:
    results = column.results
    size = results._run.equations.operator.x_basis.size
    return "" if results._is_classical else f"{results.diagnostics.rank} of {size}"


def _partial_r2(column: FitColumn, digits: int) -> str:
    return fixed(column.results.diagnostics.first_stage["partial_r2"].min(), 3)


@dataclass(frozen=True)
class _Statistic:
    """A row's label, and its cell given a column and the digits of the estimates."""

    label: str
    cell: Callable[[FitColumn, int], str]
    needs_instruments: bool = True

    def shown(self, column: FitColumn, digits: int) -> str:
        """One fit that lacks the statistic leaves the rest of the table standing."""
        try:
            return self.cell(column, digits) if column.is_iv or not self.needs_instruments else ""
        except NPIVError:
            return "undefined"


STATISTICS = {
    "first_stage_f": _Statistic("First-stage F", _first_stage_f),
    "partial_r2": _Statistic(Symbols("Partial R²"), _partial_r2),
    "kleibergen_paap": _Statistic(
        "Kleibergen-Paap F",
        lambda c, _: _figure(c.results.diagnostics.kleibergen_paap.statistic, 1),
    ),
    "hansen_j": _Statistic(
        "Hansen's J, p-value", lambda c, _: _figure(c.results.diagnostics.primary.pvalue, 3)
    ),
    "underidentification": _Statistic(
        "Underidentification, p-value",
        lambda c, _: _figure(c.results.diagnostics.underidentification.pvalue, 3),
    ),
    "endogeneity": _Statistic(
        "Endogeneity, p-value", lambda c, _: _figure(c.results.diagnostics.endogeneity.pvalue, 3)
    ),
    "anderson_rubin": _Statistic("Anderson-Rubin 95% set", _anderson_rubin),
    "rank": _Statistic("Rank kept", _rank),
    "mean": _Statistic(
        "Mean of outcome", lambda c, digits: _figure(outcome_mean(c), digits), False
    ),
    "r2": _Statistic(Symbols("R²"), lambda c, _: _figure(r_squared(c), 3), False),
    "nobs": _Statistic("Observations", lambda c, _: f"{int(c.results.nobs):,}", False),
}
DEFAULT_STATISTICS = ("first_stage_f", "hansen_j", "rank", "nobs")


def statistic_rows(
    columns: Sequence[FitColumn],
    names: Sequence[str],
    digits: int,
    label: Callable[[str, str], str],
) -> Iterator[list[str]]:
    for name in names:
        statistic = STATISTICS[name]
        cells = [statistic.shown(column, digits) for column in columns]
        if any(cells):
            yield [label(name, statistic.label), *cells]


def first_stage_note(columns: Sequence[FitColumn]) -> str:
    """Which F the row holds."""
    kinds = set()
    for column in filter(lambda column: column.is_iv, columns):
        strength = column.results.diagnostics._eager_strength
        kinds.add(2 if strength is None else int(len(strength.columns) > 1))
    words = [
        "Montiel Olea and Pflueger's effective F",
        "the least Sanderson-Windmeijer F",
        "the Cragg-Donald F",
    ]
    used = ", or with more regressors ".join(words[kind] for kind in sorted(kinds))
    return f"The first-stage F is {used}."
