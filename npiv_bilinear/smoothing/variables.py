"""One variable of a ``smooth`` term, with its columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..bases import MassPoint, RoughnessBasis, SmoothTerm
from ..blocks import Array
from ..errors import DataError, LimitError
from ..formula import Factor, Rows, SmoothPart, Transform

_MOST_KNOTS, _MOST_LEVELS = 24, 60


@dataclass(frozen=True, eq=False)
class SmoothVariable:
    """`plain` is the variable as a factor, and `rows` are those that its columns are learnt from.

    A category has a standardised dummy for each level, or one if it has two levels.
    """

    plain: Factor
    rows: Rows
    nobs: int

    @property
    def name(self) -> str:
        return self.plain.code

    @cached_property
    def _basis(self) -> RoughnessBasis:
        if self.plain.width != 1:
            raise DataError(f"Each variable of smooth is one column, and {self.name} has several.")
        x = self.plain.numbers(self.rows)[0]
        if not np.ptp(x):
            raise DataError(f"{self.name} is constant, or nearly so. Take it out of smooth.")
        return RoughnessBasis(x, min(_MOST_KNOTS, round(2 * self.nobs ** (1 / 3))))

    @cached_property
    def _coding(self) -> Array | None:
        if not (count := len(self.plain.categories)):
            return None
        if count > _MOST_LEVELS:
            raise LimitError(
                f"{self.name} has {count:,} categories, and smooth takes at most {_MOST_LEVELS}. "
                "Merge them, or use absorb=."
            )
        shares = np.bincount(self.plain.codes(self.rows), minlength=count) / self.rows.count
        spreads = np.sqrt(shares * (1 - shares))
        coding = (np.eye(count) - shares) / np.where(spreads > 0, spreads, 1)
        return coding[:, -1:] if count <= 2 else coding

    @cached_property
    def degrees(self) -> tuple[int, ...]:
        if self._coding is None:
            return tuple(range(1, self._basis.width + 1))
        return (1,) * self._coding.shape[1]

    @cached_property
    def values(self) -> Array:
        """Its columns on the `rows`, one in each row of the array."""
        if self._coding is None:
            return np.ascontiguousarray(self._basis.transform(self.plain.numbers(self.rows)[0]).T)
        return self._coding.T[:, self.plain.codes(self.rows)]

    def part(
        self, columns: Sequence[int], origin: str, whole: SmoothPart | None = None
    ) -> SmoothPart:
        """Some `columns`, which may be among those of `whole`."""
        code = f"{origin}[{self.name}: {' '.join(str(column + 1) for column in columns)}]"
        degrees, node = tuple(self.degrees[column] for column in columns), self.plain.node
        if self._coding is None:
            node = Transform(code, SmoothTerm, [node], state=self._basis.only(columns))
            return SmoothPart(
                code, node, width=len(columns), origin=origin, degrees=degrees, whole=whole
            )
        levels, coding = self.plain.categories, self._coding[:, list(columns)]
        return SmoothPart(
            code, node, categories=levels, origin=origin, degrees=degrees, coding=coding
        )

    def mass_points(self) -> list[Factor]:
        values = self._basis.masses.tolist() if self._coding is None else []
        nodes = (
            Transform(f"{self.name} == {v}", MassPoint, [self.plain.node], state=MassPoint(v))
            for v in values
        )
        return [Factor(node.code, node, width=1) for node in nodes]
