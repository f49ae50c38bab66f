"""m(W; b) on a block of rows, for the model's columns b that the functional can change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..blocks import Array, Indices
from .columns import Data, as_numbers, filled
from .derived import changed
from .factors import check_values, row_count
from .matrix import Subterm, check_finite, derived_in, places, product, stack
from .slopes import slope

_WHERE = " once the target changes the data"


class Operation(Protocol):
    @property
    def columns(self) -> Indices:
        """The columns of the model matrix on which the functional may be nonzero."""

    def __call__(self, data: Data) -> Array: ...


@dataclass(frozen=True)
class Scenario:
    """The data with some columns set to values, and some shifted by amounts."""

    values: Mapping[str, Any] = field(default_factory=dict)
    shifts: Mapping[str, float] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.values, *self.shifts]

    def changes(self, data: Data) -> dict[str, Any]:
        new = {name: filled(data[name], value, name) for name, value in self.values.items()}
        return new | {name: as_numbers(data[name], name) + by for name, by in self.shifts.items()}


@dataclass(frozen=True)
class Evaluation:
    """The basis under one scenario, less the basis under another if there is one."""

    subterms: Sequence[Subterm]
    first: Scenario
    second: Scenario | None = None

    @property
    def columns(self) -> Indices:
        return places(self.subterms)

    def _under(self, scenario: Scenario, data: Data) -> Array:
        values = stack(
            self.subterms, changed(data, scenario.changes(data), derived_in(self.subterms))
        )
        check_finite(self.subterms, values, _WHERE if scenario.names else "")
        return values

    def __call__(self, data: Data) -> Array:
        values = self._under(self.first, data)
        if self.second is not None:
            values -= self._under(self.second, data)
        return values


@dataclass(frozen=True)
class Derivative:
    """The derivative of the basis in the column `name`, whose spread is `scale`."""

    subterms: Sequence[Subterm]
    name: str
    scale: float

    @property
    def columns(self) -> Indices:
        return places(self.subterms)

    def __call__(self, data: Data) -> Array:
        count, seen, slopes, found = row_count(data), dict[str, Any](), dict[str, Array](), []
        for subterm in self.subterms:
            parts = subterm.parts(data, seen) if len(subterm.factors) > 1 else []
            summands = []
            for i, factor in enumerate(subterm.factors):
                if self.name in factor.columns:
                    if factor.code not in slopes:
                        slopes[factor.code] = slope(factor, data, self.name, self.scale)
                    summands.append(
                        product([*parts[:i], slopes[factor.code], *parts[i + 1 :]], count)
                    )
            found.append(sum(summands[1:], summands[0]))
        values = found[0] if len(found) == 1 else np.vstack(found)
        check_finite(self.subterms, values, _WHERE)
        return values


@dataclass(frozen=True)
class Weighted:
    """Another operation, times the column `name`."""

    inner: Operation
    name: str

    @property
    def columns(self) -> Indices:
        return self.inner.columns

    def __call__(self, data: Data) -> Array:
        weights = as_numbers(data[self.name], self.name)
        check_values(self.name, weights)
        return self.inner(data) * weights


@dataclass(frozen=True)
class Stored:
    """Values that were computed once, and are kept with the data under `key`."""

    columns: Indices
    key: str

    def __call__(self, data: Data) -> Array:
        return data[self.key].T
