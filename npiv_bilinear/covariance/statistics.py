"""What a pass over the rows adds up, and values that wait for such a pass."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from ..blocks import Array, Block, Score, T, dots, products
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


class Statistic:
    """A total over units, of some function of each unit's sums.

    A unit is what the covariance takes as independent: a row, a cluster or a window of time.
    """

    @property
    def summands(self) -> Sequence[Sequence[Score]]:
        """What is summed within a unit, weighted. Statistics with equal ones share those sums."""
        raise NotImplementedError

    def of_units(self, sums: Sequence[Array], way: int) -> Array:
        """The total over some units, from the sums of each group of `summands`, stacked.

        `way` is the place of their way of forming units, as in `Totals`.
        """
        raise NotImplementedError

    def of_rows(self, block: Block) -> Array:
        """The total where each row is a unit. It may leave work for `finish_rows`."""
        raise NotImplementedError

    def finish_rows(self, total: Array) -> Array:
        return total


@dataclass(frozen=True)
class Totals:
    """A statistic for each way of forming units.

    Two-way clusters have three ways: the last is the intersection, which both others count.
    `counts` has the clusters of each way, and is empty for rows and windows.
    """

    ways: Array
    counts: tuple[int, ...] = ()

    @property
    def clusters(self) -> tuple[int, ...]:
        return self.counts[:2]

    def combined(self) -> Array:
        return self.ways[0] if len(self.ways) == 1 else self.ways[0] + self.ways[1] - self.ways[2]

    def at_least_one_way(self) -> Array:
        """Sums of squares, which under two ways are not let fall below those of either way."""
        return np.maximum(self.combined(), self.ways[:2].max(axis=0))


@dataclass(frozen=True)
class Pending(Generic[T]):
    """A value that needs some statistics. Several can share one pass over the rows."""

    statistics: Sequence[Statistic]
    finish: Callable[[Sequence[Totals]], T]

    @classmethod
    def ready(cls, value: T) -> Pending[T]:
        return cls([], lambda _: value)

    @staticmethod
    def of(statistic: Statistic) -> Pending[Totals]:
        return Pending([statistic], lambda totals: totals[0])

    @staticmethod
    def all(parts: Sequence[Pending[Any]]) -> Pending[list[Any]]:
        def each(totals: Sequence[Totals]) -> list[Any]:
            answers = iter(totals)
            return [part.finish([next(answers) for _ in part.statistics]) for part in parts]

        return Pending([statistic for part in parts for statistic in part.statistics], each)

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


@dataclass(frozen=True)
class Factored:
    """A score, with what n times the covariance of its mean is if residuals have one variance."""

    score: Score
    homoskedastic: Array

    def __call__(self, block: Block) -> Array:
        return self.score(block)


@dataclass(frozen=True)
class Squares(Statistic):
    """The sum over units of the products of a score's entries."""

    score: Score
    shape: Shape = "full"

    def values(self, block: Block) -> Array:
        return block.weighted(self.score(block))

    @property
    def summands(self) -> Sequence[Sequence[Score]]:
        return [[self.values]]

    def of_units(self, sums: Sequence[Array], way: int) -> Array:
        return self._of(*sums)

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
