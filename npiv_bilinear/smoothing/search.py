"""Forward selection among products of the variables' columns: equations (S1) and (S2)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Protocol

import numpy as np

from ..blocks import Array, Effect, Indices, dots, ratio
from ..data.effects import rank_of
from ..linalg.effects import net_of_effects
from ..sample import Sample
from ..tolerances import SINGULAR


class Variable(Protocol):
    """A variable's columns on the rows of a search, and the degree of each."""

    @property
    def name(self) -> str: ...

    @property
    def degrees(self) -> tuple[int, ...]: ...

    @property
    def values(self) -> Array: ...


# A column is a product of one column of each of up to three variables, in the order of their names.
Product = tuple[tuple[Variable, int], ...]
_MOST_CANDIDATES, _MOST_FACTORS, _MOST_CHOSEN = 500, 3, 150
# With fewer whole cells or clusters than this in a search, it takes single rows from them all.
_LEAST_UNITS = 50
# A candidate with less than this share of its squares left is nearly in the model already.
_LEAST_LEFT = 1e-3
_AT_ONCE = 32


def degree(product: Product) -> int:
    return math.prod(variable.degrees[column] for variable, column in product)


def singles(variables: Sequence[Variable], top: float = math.inf) -> list[Product]:
    """Each variable's columns up to a degree."""
    return [((v, i),) for v in variables for i, own in enumerate(v.degrees) if own <= top]


def times(*products: Product) -> Product:
    return tuple(sorted(itertools.chain(*products), key=lambda factor: factor[0].name))


def _up_to(variables: Sequence[Variable], top: float) -> Iterator[Product]:
    if not variables:
        yield ()
        return
    for single in singles(variables[:1], top):
        yield from (single + rest for rest in _up_to(variables[1:], top / degree(single)))


def candidates(term: Sequence[Variable], needed: Collection[Variable] = ()) -> dict[Product, float]:
    """The cost (S1) of every single column, and of the cheapest products. Each has one `needed`."""
    lines, ordered = len(singles(term, 1)), sorted(term, key=lambda variable: variable.name)
    sets = [
        variables
        for count in range(1, _MOST_FACTORS + 1)
        for variables in itertools.combinations(ordered, count)
        if not needed or any(variable in needed for variable in variables)
    ]
    dearest = max((lines ** len(s) * math.prod(max(v.degrees) for v in s) for s in sets), default=0)
    costs: dict[Product, float] = {}
    bound = 16 * lines
    while len(costs) <= _MOST_CANDIDATES and bound < 2 * max(dearest, 32 * lines):
        bound *= 2
        products = (p for s in sets for p in _up_to(s, bound / lines ** len(s)))
        costs = {product: lines ** len(product) * degree(product) for product in products}
    # Products of one cost stay or go together, so that the order of the variables is of no account.
    limit = sorted(costs.values())[_MOST_CANDIDATES] if len(costs) > _MOST_CANDIDATES else math.inf
    return {product: cost for product, cost in costs.items() if cost < limit or len(product) == 1}


def search_rows(
    nobs: int, most: int, groupings: Sequence[Indices], key: Array | None = None
) -> Indices:
    """About `most` rows, in whole cells or clusters: evenly spread over `key`, or else random."""
    if nobs <= most:
        return np.arange(nobs)
    codes = max(groupings, key=np.max, default=None)
    units = nobs if codes is None else int(codes.max()) + 1
    if (count := most * units // nobs) < _LEAST_UNITS:
        return search_rows(nobs, most, (), key)
    if key is None:
        chosen = np.random.default_rng(0).choice(units, count, replace=False)
    else:
        means = key if codes is None else np.bincount(codes, key) / np.bincount(codes)
        chosen = np.argsort(means)[((np.arange(count) + 0.5) * units / count).astype(int)]
    return np.sort(chosen) if codes is None else np.flatnonzero(np.isin(codes, chosen))


@dataclass(frozen=True)
class Search:
    """The rows of a search. Arrays have a column of the model in each row.

    Attributes
    ----------
    effects : sequence of Effect
        Those that are absorbed.
    groupings : sequence of ndarray
        Each way in which rows depend on each other, as a code for each row.
    """

    count: int
    weights: Array | None
    effects: Sequence[Effect]
    groupings: Sequence[Indices]

    @classmethod
    def on(
        cls,
        sample: Sample,
        rows: slice | Indices,
        effects: Sequence[Effect],
        groupings: Sequence[Indices],
    ) -> Search:
        weights = None if sample.weights is None else sample.weights[rows]
        weights = None if weights is None else weights / weights.mean()
        taken = [effect.take(rows).compact()[1] for effect in effects]
        return cls(len(sample.index[rows]), weights, taken, [way[rows] for way in groupings])

    def weighted(self, columns: Array) -> Array:
        return columns if self.weights is None else columns * np.sqrt(self.weights)

    def prepared(self, columns: Array) -> Array:
        """Net of any absorbed effects, and times the roots of the weights."""
        if self.effects and len(columns):
            columns = net_of_effects(self.effects, columns, self.weights)
        return self.weighted(columns)

    def columns(self, products: Sequence[Product]) -> Array:
        values = np.empty((len(products), self.count))
        for row, product in zip(values, products, strict=True):
            first, *others = (variable.values[column] for variable, column in product)
            np.multiply(first, reduce(np.multiply, others) if others else 1, out=row)
        return self.prepared(values)

    def error(self, score: Array) -> float:
        """That of the sum of a score; under two ways of clustering, the larger of their two."""
        sums: list[Any] = [np.bincount(codes, score) for codes in self.groupings] or [score]
        return float(max(map(np.linalg.norm, sums)))

    @cached_property
    def _cap(self) -> float:
        """A squared t-ratio is at most about the number of clusters, so with few it needs less."""
        counts = (self.count**2 / np.sum(np.bincount(codes) ** 2.0) for codes in self.groupings)
        return 2 / 3 * min(counts, default=np.inf)

    def select(
        self,
        costs: dict[Product, float],
        responses: Array,
        given: Array,
        extra: Array | float = 0.0,
        strictness: float = 1.0,
        most: int = _MOST_CHOSEN,
    ) -> dict[Product, float]:
        """The candidates that explain some of the `responses`, beyond the columns `given`.

        Each has its squared t-ratio when it entered, in multiples of its threshold.
        """
        basis, costs = span(given), dict(costs)
        residuals = net_of(responses, basis)
        floors = SINGULAR * np.sum(responses**2, axis=1) / self.count + np.finfo(float).tiny
        chosen: dict[Product, float] = {}
        free, batches, left = self.count - rank_of(self.effects), list[Array](), np.zeros(0)
        crosses, nets = np.zeros((0, len(residuals))), dict[Any, tuple[Array, int]]()
        while len(costs) > len(left):
            products = list(costs)
            batches.append(more := self.columns(products[len(left) :]))
            on_basis, on_residuals = np.hsplit(more @ np.vstack([basis, residuals]).T, [len(basis)])
            left = np.append(left, dots(more, more) - dots(on_basis, on_basis))
            crosses = np.vstack([crosses, on_residuals])
            charges = 2 + 2 * np.log(list(costs.values()))[:, None] + extra
            thresholds = strictness * charges * np.ones(len(residuals))
            while len(chosen) < min(most, free // 8) and len(basis) < free:
                variances = np.sum(residuals**2, axis=1) / (free - len(basis)) + floors
                usable = np.where(left > _LEAST_LEFT * self.count, left, np.inf)[:, None]
                gains = crosses**2 / usable / variances / thresholds
                best, response = np.unravel_index(gains.argmax(), gains.shape)
                if gains[best, response] <= 1:
                    break
                if best not in nets:
                    # Most that lead are struck, and one product serves many as fast as a few.
                    rows, leading = [*itertools.chain(*batches)], gains.max(axis=1)
                    order = np.argsort(-leading, kind="stable")[
                        : min(_AT_ONCE, np.sum(leading > 1))
                    ]
                    block = net_of(np.array([rows[i] for i in order]), basis)
                    nets = {i: (row, len(basis)) for i, row in zip(order, block, strict=True)}
                new = net_of(nets[best][0], basis[nets[best][1] :])
                for each in np.flatnonzero(gains[best] > 1):
                    score = new * residuals[each]
                    if (
                        score.sum() ** 2
                        <= min(thresholds[best, each], self._cap) * self.error(score) ** 2
                    ):
                        thresholds[best, each] = np.inf
                if thresholds[best, response] == np.inf:
                    continue
                new = new / np.linalg.norm(new)
                overlaps, explained = (
                    np.concatenate([own @ new for own in batches]),
                    residuals @ new,
                )
                left, crosses = left - overlaps**2, crosses - np.outer(overlaps, explained)
                residuals, basis = residuals - np.outer(explained, new), np.vstack([basis, new])
                chosen[products[best]] = float(gains[best, response])
            for product in chosen:
                for other in _neighbours(product):
                    costs.setdefault(other, costs[product] * degree(other) / degree(product))
        return chosen


def _neighbours(product: Product) -> Iterator[Product]:
    """The product with one of its factors in another degree."""
    for place, (variable, _) in enumerate(product):
        yield from (product[:place] + one + product[place + 1 :] for one in singles([variable]))


def span(columns: Array) -> Array:
    """An orthonormal basis, whatever the columns' units."""
    for _ in range(2):
        gram = columns @ columns.T
        scales = ratio(np.ones(1), np.sqrt(np.diag(gram)))
        values, vectors = np.linalg.eigh(gram * np.outer(scales, scales))
        kept = values > SINGULAR * len(values)
        columns = (vectors[:, kept] / np.sqrt(values[kept])).T * scales @ columns
        # Products square the conditioning, and a second round restores the digits lost.
        if values[kept].min(initial=1) > SINGULAR**0.5:
            break
    return columns


def net_of(columns: Array, basis: Array) -> Array:
    return columns - columns @ basis.T @ basis if len(basis) else columns
