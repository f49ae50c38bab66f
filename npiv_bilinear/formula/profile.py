"""The basis along a grid of one variable, with the other variables as they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..blocks import Array, Block
from .expressions import Column, nodes_in
from .matrix import Subterm, places
from .operations import Derivative, Level
from .rows import Rows
from .slopes import Slopes


@dataclass(frozen=True)
class Profile:
    """The functionals h(x = t, ·) for each t in `grid`, and then, if `scale` is given, ∂h/∂x.

    Terms without x and terms of x alone need no pass over the rows for each t; only mixed ones do.
    """

    subterms: Sequence[Subterm]
    name: str
    grid: Array
    scale: float | None = None

    @property
    def size(self) -> int:
        return len(self.grid) * (1 if self.scale is None else 2)

    def _reading(self, alone: bool) -> list[Subterm]:
        return [
            subterm
            for subterm in self.subterms
            if subterm.reads([self.name])
            and alone == all(factor.columns == [self.name] for factor in subterm.factors)
        ]

    @property
    def is_additive(self) -> bool:
        return not self._reading(alone=False)

    def _values(self, subterms: Sequence[Subterm], data: Rows, x: Array) -> list[Array]:
        nodes = nodes_in(factor.node for subterm in subterms for factor in subterm.factors)
        column = next(n for n in nodes if isinstance(n, Column) and n.code == self.name)
        data = data.changed({column: column.fitted.cast(x, self.name)})
        values = [Level(subterms)(data)]
        if self.scale is not None:
            values.append(Derivative(subterms, Slopes(column, self.scale))(data))
        return values

    def _mixed(self, block: Block) -> Iterator[tuple[int, Array]]:
        """Each functional's place, and its values on the mixed columns."""
        subterms = self._reading(alone=False)
        for i, t in enumerate(self.grid if subterms else ()):
            found = self._values(subterms, block.data, np.full(block.size, t))
            yield from ((i + k * len(self.grid), values) for k, values in enumerate(found))

    def means(self, column_means: Array) -> Array:
        """The functionals' means on every column but the mixed ones."""
        means = np.zeros((len(column_means), self.size))
        others = places(subterm for subterm in self.subterms if not subterm.reads([self.name]))
        means[others, : len(self.grid)] = column_means[others, None]
        if own := self._reading(alone=True):
            points = Rows(pd.RangeIndex(len(self.grid)))
            means[places(own)] = np.hstack(self._values(own, points, self.grid))
        return means

    def mixed_sums(self, block: Block, width: int) -> Array:
        sums, columns = np.zeros((width, self.size)), places(self._reading(alone=False))
        for i, values in self._mixed(block):
            sums[columns, i] = block.weighted(values).sum(axis=1)
        return sums

    def add_deviations(self, scores: Array, block: Block, function: Array, means: Array) -> None:
        """Add each functional of `function` on each row, less its mean, to `scores`."""
        others, mixed = np.zeros(len(function)), places(self._reading(alone=False))
        columns = places(subterm for subterm in self.subterms if not subterm.reads([self.name]))
        others[columns] = function[columns]
        scores[: len(self.grid)] += block.values(others) - others @ means[:, 0]
        for i, values in self._mixed(block):
            scores[i] += function[mixed] @ values - function[mixed] @ means[mixed, i]
