"""m(W; b) on a block of rows, for the model's columns b that the functional can change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..blocks import Array, Indices
from ..errors import DataError
from ..formula.expressions import Column, Node
from ..formula.matrix import Subterm, check_finite, places, product, stack
from ..formula.rows import Rows, check_values
from ..inputs.columns import widened
from .derivatives import Slopes

_WHERE = " once the target changes the data"


class Operation(Protocol):
    @property
    def columns(self) -> Indices:
        """The columns of the model matrix on which the functional may be nonzero."""

    def __call__(self, data: Rows) -> Array: ...


@dataclass(frozen=True)
class Scenario:
    """The data with some columns set to values, and some shifted by amounts."""

    values: Mapping[str, Any] = field(default_factory=dict)
    shifts: Mapping[str, float] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.values, *self.shifts]

    def applied(self, data: Rows) -> Rows:
        changes: dict[Node, Any] = {}
        for name, value in self.values.items():
            column = data.column(name)
            changes[column] = _setting(column, value).repeat(data.count)
        for name, amount in self.shifts.items():
            column = data.column(name)
            changes[column] = column.fitted.cast(data.numbers(column) + amount, name)
        return data.changed(changes)


def _setting(column: Column, value: Any) -> Any:
    """One value, in the type that the column had in the fit."""
    name, kind = column.code, column.fitted.dtype.kind
    typed = column.fitted.cast(widened(pd.Series([value]), name), name)
    if kind == "b" and typed.dtype.kind != "b":
        raise DataError(f"Column {name!r} holds True and False, and cannot be set to {value!r}.")
    if kind in "if" and not (typed.dtype.kind in "if" and np.isfinite(float(value))):
        raise DataError(f"Column {name!r} holds numbers, and cannot be set to {value!r}.")
    if pd.isna(typed[0]):
        raise DataError(f"Column {name!r} cannot be set to {value!r}, which is missing.")
    # A level that was stored as 0.7 in single precision is not quite 0.7.
    return typed.astype(column.stored_as).astype(np.float64) if kind == "f" else typed


@dataclass(frozen=True)
class Level:
    """The basis under a scenario."""

    subterms: Sequence[Subterm]
    scenario: Scenario = field(default_factory=Scenario)

    @property
    def columns(self) -> Indices:
        return places(self.subterms)

    def __call__(self, data: Rows) -> Array:
        values = stack(self.subterms, self.scenario.applied(data))
        check_finite(self.subterms, values, _WHERE if self.scenario.names else "")
        return values


@dataclass(frozen=True)
class Difference:
    """The basis under one scenario, less the basis under another."""

    first: Level
    second: Level

    @property
    def columns(self) -> Indices:
        return self.first.columns

    def __call__(self, data: Rows) -> Array:
        return self.first(data) - self.second(data)


@dataclass(frozen=True)
class Joined:
    """Operations on different columns."""

    parts: Sequence[Operation]

    @property
    def columns(self) -> Indices:
        return np.concatenate([part.columns for part in self.parts])

    def __call__(self, data: Rows) -> Array:
        return np.vstack([part(data) for part in self.parts])


@dataclass(frozen=True)
class Derivative:
    """The derivative of the basis."""

    subterms: Sequence[Subterm]
    slopes: Slopes

    @property
    def columns(self) -> Indices:
        return places(self.subterms)

    def __call__(self, data: Rows) -> Array:
        seen: dict[Any, Any] = {}
        derivatives, by_subterm = {}, []
        for subterm in self.subterms:
            parts = subterm.parts(data, seen) if len(subterm.factors) > 1 else []
            summands = []
            for i, factor in enumerate(subterm.factors):
                if self.slopes.moves(factor.node):
                    source, columns = factor.source
                    if source not in derivatives:
                        derivatives[source] = self.slopes.of(source, data)
                    factors = [*parts[:i], derivatives[source][columns], *parts[i + 1 :]]
                    summands.append(product(factors, data.count))
            by_subterm.append(sum(summands[1:], summands[0]))
        values = by_subterm[0] if len(by_subterm) == 1 else np.vstack(by_subterm)
        check_finite(self.subterms, values, " in its derivative")
        return values


@dataclass(frozen=True)
class Weighted:
    """Another operation, times the column `name`."""

    inner: Operation
    name: str

    @property
    def columns(self) -> Indices:
        return self.inner.columns

    def __call__(self, data: Rows) -> Array:
        weights = data.numbers(data.column(self.name))
        check_values(self.name, weights)
        return self.inner(data) * weights


@dataclass(frozen=True)
class Precomputed:
    """Values for the whole sample, with a row of the array for each of `columns`."""

    columns: Indices
    values: Array

    def __call__(self, data: Rows) -> Array:
        return self.values[:, data.positions]
