"""What a pass over the rows adds up, and values that wait for such a pass."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from scipy import special

from ..blocks import Array, Block, Indices, Score, T, dots, products
from ..linalg.moments import Moments

U = TypeVar("U")
# Which products of an (m, d, rows) score to keep: all; each entry with itself; or the d by d
# matrix of each of the m.
Shape = Literal["full", "diagonal", "blocks"]
# A block of a score with this many entries for each row takes a gigabyte.
MOST_ENTRIES = 30_000


@dataclass(frozen=True)
class Summand:
    """A score that is equal to any other with its `key`."""

    key: Hashable
    score: Score = field(compare=False)

    def __call__(self, block: Block) -> Array:
        return self.score(block)


@dataclass(frozen=True)
class Units:
    """Some units of one grouping. ``units[summand]`` has a sum for each, on its last axis.

    A unit is what the covariance takes as independent: a row, a cluster or a window of time.

    Attributes
    ----------
    way : int
        The place of their grouping, as in `Totals`.
    ids : ndarray
        What names each unit in every pass. For clusters in memory, these are their codes.
    rows : Block or None
        The units themselves, for rows that are alone where two ways of clustering meet.
    """

    way: int
    ids: Indices
    sums: Callable[[Any], Any]
    rows: Block | None = None
    _memory: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def remembered(self, key: Hashable, compute: Callable[[Units], T]) -> T:
        """What `compute` gives, once for all the statistics. The answer must not be overwritten."""
        if key not in self._memory:
            self._memory[key] = compute(self)
        return self._memory[key]

    def __getitem__(self, summand: Hashable) -> Array:
        return self.remembered(summand, lambda units: units.sums(summand))


class Statistic(Generic[T]):
    """A total over units of some function of their sums: an array, or a named tuple of arrays."""

    @property
    def summands(self) -> Sequence[Hashable]:
        """The weighted scores to sum within a unit. Statistics with equal ones share those sums."""
        raise NotImplementedError

    def of_units(self, units: Units) -> T:
        raise NotImplementedError

    def of_rows(self, block: Block) -> T:
        """The total where each row is a unit. It may leave work for `finish_rows`."""
        raise NotImplementedError

    def finish_rows(self, total: T) -> T:
        return total


def by_field(operation: Callable[..., Array], *totals: T) -> T:
    """`operation` on some arrays, or on each field of some named tuples."""
    first: Any = totals[0]
    if isinstance(first, tuple):
        return type(first)(*map(operation, *totals))  # type: ignore[return-value, call-overload]
    return operation(*totals)  # type: ignore[return-value]


@dataclass(frozen=True)
class UnitCount:
    """How many `clusters` each way of clustering has, or how many `dates` there are under HAC."""

    clusters: tuple[int, ...] = ()
    dates: float = math.inf

    @property
    def least(self) -> float:
        """Infinite for independent rows."""
        return min(self.clusters, default=self.dates)

    def df(self, df_resid: int) -> int:
        """The usual degrees of freedom of t and F: `df_resid`, or the units less one."""
        return int(self.least - 1 if self.clusters else min(df_resid, self.dates - 1))

    def too_few(self, what: str) -> str:
        return f"{self.least} {'clusters' if self.clusters else 'dates'} are too few for {what}"

    def can_reject(self, df: int) -> bool:
        """Whether a χ² test has power: its statistic cannot exceed the number of units."""
        return bool(self.least >= 2 * special.chdtri(df, 0.05))


@dataclass(frozen=True)
class Totals(Generic[T]):
    """A statistic's total for each grouping of the rows.

    Attributes
    ----------
    weights : sequence of float
        What each grouping's sums of *products* count for in a variance. Two-way clusters have 1, 1
        and, for their intersection, −1. Overlapping windows have one over their width.
    """

    ways: Sequence[T]
    weights: Sequence[float] = (1.0,)
    count: UnitCount = UnitCount()

    def map(self, step: Callable[[T], U]) -> Totals[U]:
        return Totals([step(way) for way in self.ways], self.weights, self.count)

    def _weighted(self, *ways: Array) -> Array:
        return np.array([weight * way for weight, way in zip(self.weights, ways, strict=True)])

    @property
    def _is_one_total(self) -> bool:
        return len(self.weights) == 1 and self.weights[0] == 1

    def combined(self) -> T:
        if self._is_one_total:
            return self.ways[0]
        return by_field(lambda *ways: self._weighted(*ways).sum(axis=0), *self.ways)

    def each_way(self) -> list[T]:
        """What each grouping would give alone. An intersection is none of them."""
        pairs = zip(self.weights, self.ways, strict=True)
        return [by_field(partial(np.multiply, weight), way) for weight, way in pairs if weight > 0]

    def largest(self) -> T:
        if self._is_one_total:
            return self.ways[0]
        return by_field(lambda *ways: np.max(ways, axis=0), *self.each_way())

    def at_least_one_way(self) -> T:
        """Sums of squares, which under two ways are not let fall below those of either way."""
        return by_field(np.maximum, self.combined(), self.largest())


@dataclass(frozen=True)
class Pending(Generic[T]):
    """A value that needs some statistics. Several can share one pass over the rows."""

    statistics: Sequence[Statistic[Any]]
    finish: Callable[[Sequence[Totals[Any]]], T]

    @classmethod
    def ready(cls, value: T) -> Pending[T]:
        return cls([], lambda _: value)

    @staticmethod
    def of(statistic: Statistic[U]) -> Pending[Totals[U]]:
        return Pending([statistic], lambda totals: totals[0])

    @staticmethod
    def all(parts: Sequence[Pending[Any]]) -> Pending[list[Any]]:
        def each(totals: Sequence[Totals[Any]]) -> list[Any]:
            answers = iter(totals)
            return [part.finish([next(answers) for _ in part.statistics]) for part in parts]

        return Pending([statistic for part in parts for statistic in part.statistics], each)

    @staticmethod
    def both(first: Pending[T], second: Pending[U]) -> Pending[tuple[T, U]]:
        return Pending.all([first, second]).then(lambda values: (values[0], values[1]))

    def then(self, step: Callable[[T], U]) -> Pending[U]:
        return Pending(self.statistics, lambda totals: step(self.finish(totals)))


@dataclass(frozen=True)
class Products:
    """The score whose entry (i, j) is the i-th of `multipliers` times the j-th of `functions`.

    With residuals for multipliers, these are the normal equations of a regression.
    """

    moments: Moments
    functions: Array
    multipliers: Array

    def __call__(self, block: Block) -> Array:
        return block.shared(self.multipliers)[:, None] * block.shared(self.functions)

    @cached_property
    def well_scaled(self) -> bool:
        return self.moments.well_scaled(self.functions)

    @property
    def homoskedastic(self) -> Array:
        """As for `Factored`."""
        return np.kron(*(self.moments.inner(f, f) for f in (self.multipliers, self.functions)))


@dataclass(frozen=True)
class Factored:
    """A score, with what n times the covariance of its mean is if residuals have one variance."""

    score: Score
    homoskedastic: Array

    def __call__(self, block: Block) -> Array:
        return self.score(block)


@dataclass(frozen=True)
class Squares(Statistic[Array]):
    """The sum over units of the products of a score's entries."""

    score: Score
    shape: Shape = "full"

    def values(self, block: Block) -> Array:
        return block.weighted(self.score(block))

    @property
    def summands(self) -> Sequence[Hashable]:
        return [self.values]

    def of_units(self, units: Units) -> Array:
        return self._of(units[self.values])

    def _of(self, sums: Array) -> Array:
        if self.shape == "diagonal":
            return dots(sums, sums)
        if self.shape == "blocks":
            return np.array([products(part) for part in sums])
        return products(sums.reshape(-1, sums.shape[-1]))

    def of_rows(self, block: Block) -> Array:
        return self.of_scaled_rows(block, block.weights)

    def of_scaled_rows(self, block: Block, scales: Array | None) -> Array:
        """`of_rows`, with `scales` in place of the weights."""
        score = self.score
        if not isinstance(score, Products):
            return self._of(score(block) if scales is None else score(block) * scales)
        factors = block.shared(score.multipliers)
        factors = factors if scales is None else factors * scales
        if block.sparse is None or self.shape != "full" or not score.well_scaled:
            return self._of(factors[:, None] * block.shared(score.functions))
        # Sums over the dummies themselves stay sparse. The functions are applied at the end.
        grams, count = {}, range(len(factors))
        for i, j in itertools.combinations_with_replacement(count, 2):
            grams[i, j] = grams[j, i] = replace(block, weights=factors[i] * factors[j]).gram()
        return np.array([[grams[i, j] for j in count] for i in count])

    def finish_rows(self, total: Array) -> Array:
        if not (isinstance(self.score, Products) and total.ndim == 4):
            return total
        functions = self.score.functions
        return np.block([[functions.T @ gram @ functions for gram in row] for row in total])
