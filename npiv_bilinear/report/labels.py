"""The names in a table of fits: one spelling for each meaning, and the user's labels for them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ..errors import NPIVWarning, suggestion, warn
from ..formula import NamedFactor, factors_of, meaning
from ..labelled.overview import TermColumns
from .cells import Phrase, Symbols
from .columns import FitColumn
from .footer import effect_name


class Spellings:
    """Each name as it was first spelt."""

    def __init__(self) -> None:
        self._first: dict[object, str] = {}
        self._clusters: dict[frozenset[str], Sequence[str]] = {}

    def __call__(self, name: str) -> str:
        return self._first.setdefault(meaning(name), name)

    def _term(self, term: TermColumns) -> TermColumns:
        term = replace(term, name=self(term.name), columns=list(map(self, term.columns)))
        self(effect_name(term))
        return term

    def column(self, column: FitColumn) -> FitColumn:
        estimates = {self(name): estimate for name, estimate in column.estimates.items()}
        if len(estimates) < len(column.estimates):
            return column  # The user has told two targets apart by their spelling alone.
        counts = dict(zip(map(self, column.cluster_names), column.clusters, strict=False))
        if len(counts) == len(column.clusters):
            ways = self._clusters.setdefault(frozenset(counts), list(counts))
            column = replace(column, cluster_names=ways, clusters=[counts[way] for way in ways])
        return replace(
            column,
            outcome=self(column.outcome),
            estimates=estimates,
            headline=list(map(self, column.headline)),
            controls=list(map(self._term, column.controls)),
            instruments=list(map(self._term, column.instruments)),
            absorbed=list(map(self, column.absorbed)),
        )


def names_in(columns: Iterable[FitColumn]) -> list[str]:
    """Every name that a table of these columns may print."""
    names: list[str] = []
    for column in columns:
        names += [column.outcome, column.weights, *column.estimates]
        names += [*column.absorbed, *column.cluster_names]
        if column.is_iv:
            names += column.results.diagnostics.endogenous_columns
        for term in (*column.controls, *column.instruments):
            names += [term.name, effect_name(term), *term.columns]
    return list(filter(None, dict.fromkeys(names)))


class UserLabels:
    """The user's labels. That of a variable reaches its dummies and its interactions.

    `as_text` says whether a label is text or markup.
    """

    def __init__(self, labels: Mapping[str, str], as_text: Callable[[str], str]) -> None:
        self._exact = {str(name): as_text(label) for name, label in labels.items()}
        self._by_meaning = {meaning(name): label for name, label in self._exact.items()}

    def _given(self, name: str) -> str | None:
        return self._exact.get(name, self._by_meaning.get(meaning(name)))

    def _of_factor(self, factor: NamedFactor) -> str | None:
        if (label := self._given(factor.code + factor.level)) is not None:
            return label
        label = self._given(factor.code) or self._given(factor.variable)
        level = factor.level[1:-1].removeprefix("T.")
        return label if label is None or level in ("", "True") else Phrase(label, f": {level}")

    def __call__(self, name: str, default: str = "") -> str:
        if (label := self._given(name)) is not None:
            return label
        factors = factors_of(name)
        labels = list(map(self._of_factor, factors))
        if default or not any(labels):
            return default or name
        shown = [label or "".join(factor) for label, factor in zip(labels, factors, strict=True)]
        return Phrase(*[part for label in shown for part in (Symbols(" × "), label)][1:])

    def warn_of_unmatched(self, names: Collection[str]) -> None:
        if not self._exact:
            return
        factors = {factor for name in names for factor in factors_of(name)}
        parts = (part for f in factors for part in (f.code + f.level, f.code, f.variable))
        known = {meaning(name) for name in (*names, *parts)}
        for name in self._exact:
            if meaning(name) not in known:
                message = f"labels has {name!r}, which is in no fit. {suggestion(name, names)}"
                warn(message, NPIVWarning)
