"""The points of a curve as targets: h along a grid of one variable, with the others averaged."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ..bases import RadialBasis
from ..blocks import Array, Block, Indices, Source, total
from ..formula import Column, Factor, Rows, Subterm, Transform, places, stack
from ..linalg.vectors import Averaging
from ..operations import Derivative, Level, Scenario, Slopes
from ..problem import Problem


@dataclass(frozen=True)
class Axis:
    """A variable and its `grid`. With `slopes`, each level is followed by the derivatives."""

    name: str
    grid: Array
    slopes: Slopes | None = None

    @property
    def size(self) -> int:
        return len(self.grid) * (1 if self.slopes is None else 2)

    @property
    def levels(self) -> Array:
        """1 for each point that is a level, and 0 for each derivative."""
        return 1.0 * (np.arange(self.size) < len(self.grid))


@dataclass(frozen=True, eq=False)
class _ProfileTerm:
    """A subterm at each point of the axis, under a scenario for the other variables."""

    subterm: Subterm
    axis: Axis
    scenario: Scenario
    column: Column

    @cached_property
    def _moving(self) -> list[Factor]:
        free = self.axis.name not in self.scenario.names
        return [f for f in self.subterm.factors if free and self.axis.name in f.columns]

    @property
    def separable(self) -> bool:
        """Whether it is a function of the variable alone, times a function of the others."""
        return all(factor.columns == [self.axis.name] for factor in self._moving)

    def _part(self, wanted: Callable[[Factor], bool]) -> tuple[Subterm, Indices]:
        """The product of some factors, and its column behind each of the subterm's."""
        factors, contrasts = self.subterm.factors, self.subterm.contrasts
        widths = [
            f.width if c is None else c.shape[1] for f, c in zip(factors, contrasts, strict=True)
        ]
        kept = [i for i, factor in enumerate(factors) if wanted(factor)]
        digits = np.unravel_index(np.arange(len(self.subterm.names)), widths, order="F")
        columns, size = np.zeros(len(self.subterm.names), dtype=int), 1
        for i in kept:
            columns, size = columns + size * digits[i], size * widths[i]
        own = tuple(factors[i] for i in kept), tuple(contrasts[i] for i in kept)
        return Subterm(self.subterm.term, *own, [""] * size), columns

    def _at(self, subterm: Subterm, data: Rows, x: Array) -> list[Array]:
        """The levels, and any derivatives, with the variable set to `x`."""
        data = data.changed({self.column: self.column.fitted.cast(x, self.axis.name)})
        slopes = self.axis.slopes
        return [Level([subterm])(data), *([Derivative([subterm], slopes)(data)] if slopes else [])]

    @cached_property
    def along(self) -> Array:
        """For a separable term, the function of the variable: columns by points."""
        if not self._moving:
            return np.tile(self.axis.levels, (len(self.subterm.names), 1))
        part, columns = self._part(lambda factor: factor in self._moving)
        grid = self.axis.grid
        return np.hstack(self._at(part, Rows(pd.RangeIndex(len(grid))), grid))[columns]

    @property
    def varies(self) -> bool:
        """Whether it differs between rows."""
        held = {self.axis.name, *self.scenario.names}
        return any(not held.issuperset(factor.columns) for factor in self.subterm.factors)

    def across(self, data: Rows) -> Array:
        """For a separable term, the function of the others: columns by rows."""
        part, columns = self._part(lambda factor: factor not in self._moving)
        return Level([part], self.scenario)(data)[columns]

    @cached_property
    def mix(self) -> Array:
        """A separable term's columns are this matrix times the products of its two functions."""
        return np.eye(len(self.subterm.names))

    def each_point(self, data: Rows, reduce: Callable[[Array], Array]) -> Array:
        """For any other term, `reduce` of its columns by rows, for one point after another."""
        data = self.scenario.applied(data)
        by_point = [
            [reduce(values) for values in self._at(self.subterm, data, np.full(data.count, t))]
            for t in self.axis.grid
        ]
        return np.concatenate(np.swapaxes(by_point, 0, 1))

    def at_point(self, block: Block, point: int) -> Array:
        """The term's columns by rows."""
        if self.separable:
            across = block.remembered(id(self), lambda block: self.across(block.data))
            return self.mix * self.along[:, point] @ across
        kind, place = divmod(point, len(self.axis.grid))
        x = np.full(block.size, self.axis.grid[place])
        return self._at(self.subterm, self.scenario.applied(block.data), x)[kind]

    def sums(self, block: Block) -> Array:
        if self.separable:
            return self.mix * block.weighted(self.across(block.data)).sum(axis=1) @ self.along
        return self.each_point(block.data, lambda values: block.weighted(values).sum(axis=1)).T

    def values(self, block: Block, function: Array) -> Array:
        """The term's part of `function`: points by rows."""
        own = function[self.subterm.places]
        if self.separable:
            return (self.along.T * (own @ self.mix)) @ self.across(block.data)
        return self.each_point(block.data, lambda values: own @ values)


class _RadialTerm(_ProfileTerm):
    """``rbf`` of the variable itself and some others. Its kernels are products over them."""

    separable = True

    @property
    def _node(self) -> Any:
        return self.subterm.factors[0].node

    @cached_property
    def mix(self) -> Array:
        return self._node.state.mix

    @cached_property
    def along(self) -> Array:
        factors = self._node.state.factors(self._node.arguments.index(self.column), self.axis.grid)
        return np.hstack(factors[: 1 if self.axis.slopes is None else 2])

    def across(self, data: Rows) -> Array:
        data, state = self.scenario.applied(data), self._node.state
        others = (pair for pair in enumerate(self._node.arguments) if pair[1] is not self.column)
        return reduce(np.multiply, (state.factors(i, data.numbers(n))[0] for i, n in others))


def _term(subterm: Subterm, axis: Axis, scenario: Scenario, column: Column) -> _ProfileTerm:
    term, node = _ProfileTerm(subterm, axis, scenario, column), subterm.factors[0].node
    if term.separable or len(subterm.factors) > 1 or not isinstance(node, Transform):
        return term
    moving = [argument for argument in node.arguments if axis.name in argument.columns]
    is_radial = isinstance(node.state, RadialBasis) and moving == [column]
    if is_radial and node.state.variable_count == len(node.arguments):
        return _RadialTerm(subterm, axis, scenario, column)
    return term


def _term_means(terms: Sequence[_ProfileTerm], rows: Source, data: Rows) -> list[Array]:
    """Each term's columns by points. Those that differ between rows share one pass."""
    varying, means = [t for t in terms if t.varies or not t.separable], iter(list[Array]())
    if varying:
        sums = total(rows, lambda block: np.vstack([term.sums(block) for term in varying]))
        ends = np.cumsum([len(term.subterm.names) for term in varying])
        means = iter(np.split(sums / rows.nobs, ends[:-1]))
    first = data.take(slice(0, 1))
    return [
        next(means) if term in varying else term.mix @ (term.along * term.across(first))
        for term in terms
    ]


class Profile:
    """The mean of h with the variable set to each point, and the variables in `at` to their values.

    With `against`, it is less the same mean under those values. Under absorbed effects a level is
    the mean of y, plus the change in h from the observed values.
    """

    def __init__(
        self,
        problem: Problem,
        axis: Axis,
        at: Mapping[str, Any],
        against: Mapping[str, Any] | None = None,
    ) -> None:
        self.axis, moments = axis, problem.equations.moments
        data, subterms = problem.pilot("curve").data, problem.design.regressor_side
        self._moved = [s for s in subterms if s.reads([axis.name, *at, *(against or {})])]
        sides = [(1, at)] if against is None else [(1, at), (-1, against)]
        self._terms = [
            (sign, _term(subterm, axis, Scenario(values), data.column(axis.name)))
            for sign, values in sides
            for subterm in self._moved
        ]
        self.from_outcome = against is None and bool(problem.absorbed)
        # The terms that nothing moves cancel in a difference, and the mean of y includes them.
        self._still = np.zeros(problem.design.matrix.width, dtype=bool)
        if against is None and not problem.absorbed:
            self._still[places(s for s in subterms if s not in self._moved)] = True
        self._column_means = moments.functional(moments.column(0)) * self._still
        self._term_means = _term_means([term for _, term in self._terms], problem.rows(), data)
        # The columns that are moved, and then y, before any effects are taken out.
        self._observed_terms = self._moved
        self._observed_means: Array = np.zeros(0)
        if problem.effects:
            outcome = (
                s for s in problem.design.matrix.subterms if problem.design.outcome in s.places
            )
            self._observed_terms = [*self._moved, *outcome]
            self._observed_means = problem.effects.means[places(self._observed_terms)]

    def _observed(self, block: Block) -> Array:
        return stack(self._observed_terms, block.data)

    @cached_property
    def means(self) -> Array:
        means = np.outer(self._column_means, self.axis.levels)
        for (sign, term), own in zip(self._terms, self._term_means, strict=True):
            means[term.subterm.places] += sign * own
        if self.from_outcome:
            means[0] = self.axis.levels
            means[places(self._moved)] -= np.outer(self._observed_means[:-1], self.axis.levels)
        return means

    def values(self, function: Array) -> Array:
        mean_outcome = self._observed_means[-1] if self.from_outcome else 0
        return self.means.T @ function + mean_outcome * self.axis.levels

    def averaging(self, controls: Array) -> list[Averaging]:
        """The levels share their deviations, unless the variable itself is in a varying control."""
        terms = [t for _, t in self._terms if t.varies and controls[t.subterm.places].any()]
        if any(term.subterm.reads([self.axis.name]) for term in terms):
            groups = list(np.arange(self.axis.size)[:, None])
        elif terms or self.from_outcome or controls[1:][self._still[1:]].any():
            groups = [np.flatnonzero(self.axis.levels)]
        else:
            groups = []
        return [Averaging(group, partial(self._deviations, group[0], controls)) for group in groups]

    def _deviations(self, point: int, functions: Array, block: Block) -> Array:
        """m(W; b) less its mean at one point, for each of some functions b."""
        still, level = functions * self._still[:, None], self.axis.levels[point]
        deviations = level * (block.shared(still) - (self._column_means @ still)[:, None])
        if self.from_outcome and level and (moved := functions[places(self._moved)]).any():
            deviations -= moved.T @ (self._observed(block) - self._observed_means[:, None])[:-1]
        for (sign, term), means in zip(self._terms, self._term_means, strict=True):
            if term.varies and (own := sign * functions[term.subterm.places]).any():
                deviations += own.T @ (term.at_point(block, point) - means[:, point, None])
        return deviations

    def add_deviations(self, scores: Array, block: Block, function: Array) -> None:
        shared = block.values(function * self._still) - function @ self._column_means
        if self.from_outcome:
            rest = np.append(-function[places(self._moved)], 1)
            shared += rest @ self._observed(block) - rest @ self._observed_means
        scores[: len(self.axis.grid)] += shared
        for (sign, term), means in zip(self._terms, self._term_means, strict=True):
            if term.varies and (own := sign * function[term.subterm.places]).any():
                scores += term.values(block, sign * function) - (own @ means)[:, None]
