"""Variances s'Ks for the rows' scores s, which need be no sum of squares over units.

Residuals are orthogonal to the regressors, so s'Ks is too small, and the more so the more rows K
links. With Q an orthonormal basis of the controls and instruments, g a dual, F = g∘Q and B = F'KF,

    T₁ = Σg² − tr B   and   T₂ = Σ K²g²g² − 2‖g∘KF‖² + ‖B‖²

are its mean and half its variance under independent errors of variance 1. So the variance is
divided by b = T₁/Σg², and has T₁²/T₂ degrees of freedom. It is never let fall below that of
independent rows.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..blocks import Array, Indices, Score, Stored, T, by_rows, dots, ratio
from ..linalg.vectors import Averaging
from ..tolerances import SINGULAR
from .dependence import Dependence, in_memory
from .hat import SATURATED, Hat
from .leverage import leveraged_variance
from .passes import Statistics, by_row
from .statistics import Pending, Shape, Squares, Statistic, Totals
from .variance import Variance, with_diagonal

# The numbers that one product with the kernel takes at once.
_AT_ONCE = 2**24


@dataclass(frozen=True)
class _Product(Statistic[T]):
    """What `finish` makes of some `values` and of their product with the kernel."""

    values: Callable[[], Array]
    finish: Callable[[Array, Array], T]
    power: int = 1
    within: Indices | None = None


@dataclass(frozen=True)
class _Independent(Statistic[T]):
    """A statistic that is totalled as if each row were a unit."""

    statistic: Statistic[T]


class Correction(NamedTuple):
    """For each dual, b and the degrees of freedom."""

    share: Array
    df: Array

    @property
    def factor(self) -> Array:
        return 1 / np.maximum(self.share, 1 - SATURATED)


@dataclass(frozen=True, kw_only=True)
class Kernel(Dependence):
    has_units: ClassVar[bool] = False

    @abstractmethod
    def times_kernel(self, values: Array, power: int = 1, within: Indices | None = None) -> Array:
        """`values`, with a column for each row, times K with each entry raised to a `power`.

        With `within`, K is zero between rows whose codes differ.
        """

    def totals(self, statistics: Statistics) -> list[Totals[Any]]:
        in_memory(self.rows, f"cov_type={self.name!r}")
        alone = [own.statistic for own in statistics if isinstance(own, _Independent)]
        products = [
            self._as_product(own) for own in statistics if not isinstance(own, _Independent)
        ]
        by_rows, by_kernel = (
            iter(by_row(self.rows, alone) if alone else ()),
            iter(self._run(products)),
        )
        return [next(by_rows if isinstance(own, _Independent) else by_kernel) for own in statistics]

    def _as_product(self, statistic: Statistic[Any]) -> _Product[Any]:
        if isinstance(statistic, _Product):
            return statistic
        if not isinstance(statistic, Squares):
            raise self.refusal("This statistic", "independent units")

        def finish(scores: Array, smoothed: Array) -> Array:
            if statistic.shape != "blocks":
                scores, smoothed = (own.reshape(-1, own.shape[-1]) for own in (scores, smoothed))
            if statistic.shape == "diagonal":
                return dots(scores, smoothed)
            return scores @ smoothed.swapaxes(-1, -2)

        return _Product(partial(by_rows, self.rows, statistic.values), finish)

    def _run(self, products: Sequence[_Product[Any]]) -> list[Totals[Any]]:
        """Those with the same kernel share its evaluation, as far as memory allows."""
        totals: dict[int, Totals[Any]] = {}
        kinds: dict[tuple[int, int], list[int]] = {}
        for place, own in enumerate(products):
            kinds.setdefault((own.power, id(own.within)), []).append(place)
        for places in kinds.values():
            held: dict[int, Array] = {}
            for place in places:
                held[place], own = products[place].values(), products[place]
                if place == places[-1] or sum(each.size for each in held.values()) >= _AT_ONCE:
                    flat = [each.reshape(-1, self.rows.nobs) for each in held.values()]
                    smoothed = self.times_kernel(np.vstack(flat), own.power, own.within)
                    parts = np.split(smoothed, np.cumsum(list(map(len, flat)))[:-1])
                    for (at, values), part in zip(held.items(), parts, strict=True):
                        totals[at] = Totals(
                            [products[at].finish(values, part.reshape(values.shape))]
                        )
                    held = {}
        return [totals[place] for place in range(len(products))]

    @staticmethod
    def product(
        values: Callable[[], Array],
        finish: Callable[[Array, Array], T],
        power: int = 1,
        within: Indices | None = None,
    ) -> Pending[T]:
        """What `finish` makes of some values, and of those `times_kernel`."""
        return Pending.of(_Product(values, finish, power, within)).then(
            lambda totals: totals.ways[0]
        )

    @staticmethod
    def as_independent(pending: Pending[T]) -> Pending[T]:
        """What `pending` would give if the rows were independent."""
        return Pending(list(map(_Independent, pending.statistics)), pending.finish)

    def neighbours(self, score: Score, purpose: str) -> Score:
        return Stored(self.times_kernel(by_rows(self.rows, Squares(score).values)))

    def scaled(self, functions: Array) -> Array:
        """Some functions on every row, so that their products add up to means."""
        return by_rows(
            self.rows,
            lambda b: b.values(functions) * np.sqrt(b.weighted(np.ones(1)) / self.rows.nobs),
        )

    def own_projections(self, hat: Hat, functions: Array) -> Array:
        """(P∘K)f on every row, for each function f and the projection P on the hat's directions."""
        directions, values = self.scaled(hat.directions), self.scaled(functions)

        def of(direction: Array) -> Pending[Array]:
            return self.product(
                lambda: direction * values, lambda _, smoothed: direction * smoothed
            )

        parts = list(map(of, directions))
        roots = np.sqrt(by_rows(self.rows, hat.masses))
        return sum(self.run(Pending.all(parts)), np.zeros_like(values)) / roots

    def correction(self, duals: Array, hat: Hat) -> Pending[Correction]:
        moments, fitted = hat.moments, np.hstack([hat.controls, hat.directions])
        duals = duals * ratio(np.ones(1), moments.norm(duals))
        # The points of a curve are many, and are mixes of a few functions.
        _, values, axes = np.linalg.svd(moments.root @ duals, full_matrices=False)
        axes = axes[values > SINGULAR]
        if hat.cells is not None:
            fitted = np.column_stack([fitted, moments.column(0)])
        on_rows = cache(lambda: (self.scaled(duals @ axes.T), self.scaled(fitted)))

        def dual() -> Array:
            return axes.T @ on_rows()[0]

        def of_column(place: int) -> Pending[Array]:
            """A column of B gives its part of the trace, of ‖g∘KF‖² and of ‖B‖²."""

            def finish(_: Array, smoothed: Array) -> Array:
                weighted = (axes.T @ smoothed) * dual()
                column = weighted @ on_rows()[1].T
                return np.array([column[:, place], dots(weighted, weighted), dots(column, column)])

            return self.product(lambda: on_rows()[0] * on_rows()[1][place], finish)

        def finish(parts: list[Any]) -> Correction:
            fourth, columns, on_effects = parts
            trace, middle, last = sum(columns, np.zeros((3, duals.shape[1])))
            share, variance = 1 - trace, fourth - 2 * middle + last
            df = np.where(variance > 0, ratio(share**2, variance), np.inf)
            if on_effects:
                # The constant is among the fitted functions, and each effect spans it again.
                constant = columns[-1][0]
                left = [
                    np.clip(1 - ratio(np.maximum(own - constant, 0), 1 - constant), 0, 1)
                    for own in on_effects
                ]
                share = share - (1 - constant) * (1 - np.prod(left, axis=0))
            return Correction(np.where(moments.norm(duals) > 0, share, 1), np.maximum(df, 1))

        columns = Pending.all([of_column(place) for place in range(fitted.shape[1])])
        fourth = self.product(lambda: dual() ** 2, dots, power=2)
        return Pending.all([fourth, columns, self._on_effects(duals, hat)]).then(finish)

    def _on_effects(self, duals: Array, hat: Hat) -> Pending[list[Array]]:
        """The part of tr B for each absorbed effect. A target's level is no part of the effects."""
        if hat.cells is None:
            return Pending.ready([])
        absorbed = next(in_memory(self.rows, "absorb").blocks(np.arange(1))).absorbed
        assert absorbed is not None
        roots = 1 if absorbed.weights is None else np.sqrt(absorbed.weights)
        net = cache(lambda: self.scaled(duals * (np.arange(len(duals)) > 0)[:, None]) * roots)

        def of(basis: Array, codes: Indices) -> Pending[Array]:
            def finish(values: Array, smoothed: Array) -> Array:
                return np.einsum("jtn,jtn->t", values, smoothed)

            return self.product(lambda: basis[:, None] * net(), finish, within=codes)

        return Pending.all(
            [of(own.basis, own.codes) for own in hat.cells.effects(absorbed).values()]
        )

    def leveraged_variance(
        self,
        score: Score,
        duals: Array,
        hat: Hat,
        shape: Shape,
        averaging: Sequence[Averaging] = (),
    ) -> Pending[Variance]:
        alone = self.as_independent(leveraged_variance(score, duals, hat, shape, averaging))

        def finish(parts: list[Any]) -> Variance:
            rows, meat, correction = parts
            own = meat.diagonal * correction.factor
            diagonal = np.maximum(own, rows.diagonal)
            matrix = diagonal = np.where(correction.share > 1 - SATURATED, diagonal, np.inf)
            if shape == "full":
                scales = np.sqrt(correction.factor)
                matrix = with_diagonal(
                    at_least(meat.matrix * np.outer(scales, scales), rows.matrix), diagonal
                )
            df = np.minimum(rows.effective_df, correction.df)
            return replace(
                rows,
                matrix=matrix,
                effective_df=df,
                floored=own < rows.diagonal * (1 - SINGULAR**0.5),
            )

        return Pending.all([alone, self.meat(score, shape), self.correction(duals, hat)]).then(
            finish
        )


def at_least(matrix: Array, floor: Array) -> Array:
    """A covariance, raised to the `floor` along each of their common axes where it is below."""
    floor = np.where(np.isfinite(floor), floor, np.diag(np.abs(np.diag(matrix))))
    errors = np.sqrt(np.diag(floor))
    scales = ratio(np.ones(1), np.outer(errors, errors))
    values, vectors = np.linalg.eigh(floor * scales)
    used = values > SINGULAR * values[-1]
    roots, vectors = np.sqrt(values[used]), vectors[:, used]
    ratios, axes = np.linalg.eigh((vectors / roots).T @ (matrix * scales) @ (vectors / roots))
    axes = errors[:, None] * vectors * roots @ axes
    return axes * np.maximum(ratios, 1) @ axes.T
