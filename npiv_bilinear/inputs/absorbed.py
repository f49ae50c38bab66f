"""The option ``absorb``, as terms."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..blocks import Array, Indices
from ..errors import DataError, OptionError
from .columns import as_numbers, finished, widened
from .groupings import cells
from .tables import DataTable

_WITH_SLOPES = re.compile(r"([^\[\]]+)(?:\[([^\[\]]+)\]|\[\[([^\[\]]+)\]\])\s*")


@dataclass(frozen=True)
class AbsorbedTerm:
    """Any `intercept` and some `slopes`, for each level of a `grouping`.

    An empty grouping has one level. It holds the model's intercept, if the others have none.
    """

    grouping: str
    slopes: tuple[str, ...] = ()
    intercept: bool = True

    def columns(self, table: DataTable) -> list[str]:
        return [*table.crossed(self.grouping), *self.slopes] if self.grouping else []

    def cells(self, table: DataTable, rows: slice | Indices) -> tuple[Indices, pd.Index]:
        if not self.grouping:
            return np.zeros(len(table.index[rows]), dtype=int), pd.Index([0])
        return cells(table, rows, self.grouping, "absorb")

    def values(self, table: DataTable, rows: slice | Indices) -> Array:
        """Those of the slopes' variables, one in each row of the array."""
        values = np.empty((len(self.slopes), len(table.index[rows])))
        for own, name in zip(values, self.slopes, strict=True):
            own[:] = as_numbers(finished(widened(table.column(name).array[rows], name), name), name)
            if np.isinf(own).any():
                raise DataError(f"{name!r} has infinite values, and so no slope can be absorbed.")
        return values


def absorbed_names(absorb: Any) -> list[str]:
    names = [] if absorb is None else [absorb] if isinstance(absorb, str) else absorb
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"absorb must be a column name or a list of them, not {type(absorb).__name__}."
        )
    return list(dict.fromkeys(names))


def absorbed_terms(names: Sequence[str], table: DataTable, intercept: bool) -> list[AbsorbedTerm]:
    """One term for each grouping. `intercept` says whether the formula has one."""
    terms: dict[str, AbsorbedTerm] = {}
    for term in (_parsed(name, table) for name in names):
        earlier = terms.get(term.grouping, term)
        slopes = tuple(dict.fromkeys(earlier.slopes + term.slopes))
        terms[term.grouping] = replace(
            term, slopes=slopes, intercept=earlier.intercept or term.intercept
        )
    if terms and not any(term.intercept for term in terms.values()):
        if not intercept:
            raise OptionError(
                "Slopes alone can be absorbed only in a model with an intercept. Remove the '0 +', "
                "or write them among the controls, as in C(state):year."
            )
        terms[""] = AbsorbedTerm("")
    return list(terms.values())


def _parsed(name: str, table: DataTable) -> AbsorbedTerm:
    if name in table or not (match := _WITH_SLOPES.fullmatch(name)):
        if not name:
            raise DataError(table.no_column(name))
        return AbsorbedTerm(name)
    grouping, with_intercept, alone = match.groups()
    listed = with_intercept or alone
    slopes = [listed] if listed in table else [part.strip() for part in listed.split(",")]
    for slope in slopes:
        if slope not in table and not slope.isidentifier():
            raise OptionError(
                f"The slopes of absorb={name!r} are columns, with commas between them, as in "
                f"'state[t, t2]'. {table.no_column(slope)}"
            )
    return AbsorbedTerm(grouping.strip(), tuple(slopes), alone is None)
