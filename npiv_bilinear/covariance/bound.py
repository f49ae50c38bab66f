"""One bound on each unit's leverage, for very many combinations of a few targets.

No function has more leverage in a unit than the largest eigenvalue κ̄ of the unit's block of the hat
matrix. With κ̄ in place of κ, the variance is a quadratic form in the combination. So is Σκ̄γ, which
bounds Σγ² and with it the degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..blocks import Array, Block, Score, fingerprint, inner, products, ratio
from ..linalg.dummies import orthonormal
from .hat import SATURATED, Hat, Leverage
from .leverage import LeveragedSums, variance_of
from .projected import UnitGrams
from .statistics import Pending, Statistic, Totals, Units, by_field
from .variance import Variance

# Below this leverage a cruder bound serves, and adds at most 1% to an error.
_SMALL = 0.02


def quadratic_forms(matrix: Array, rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows @ matrix, rows)


@dataclass(frozen=True)
class VarianceBound:
    """The matrices of `LeveragedSums`, and `norms`, that of the duals' squared norms."""

    totals: Totals[LeveragedSums]
    norms: Array
    nobs: int

    def of(self, combinations: Array) -> Variance:
        norms = quadratic_forms(self.norms, combinations)

        def diagonals(sums: LeveragedSums) -> LeveragedSums:
            forms = by_field(lambda form: quadratic_forms(form, combinations), sums)
            return LeveragedSums(*np.maximum(forms[:2], 0), *(ratio(f, norms) for f in forms[2:]))

        return variance_of(self.totals.map(diagonals), self.nobs)


def variance_bound(score: Score, duals: Array, hat: Hat) -> Pending[VarianceBound]:
    """`leveraged_variance` for any combination. The model must have no absorbed effects."""
    moments, fitted = hat.moments, np.hstack([hat.controls, hat.directions])
    rest = duals * ratio(np.ones(1), moments.norm(duals))
    rest -= fitted @ moments.inner(fitted, rest)
    images = moments.root @ rest
    further = rest @ np.linalg.pinv(orthonormal(images).T @ images)
    basis = np.hstack([fitted, further])
    coordinates = moments.inner(basis, duals)

    def for_duals(sums: LeveragedSums) -> LeveragedSums:
        return LeveragedSums(*sums[:2], *(coordinates.T @ s @ coordinates for s in sums[2:]))

    def finish(totals: Totals[LeveragedSums]) -> VarianceBound:
        return VarianceBound(totals.map(for_duals), coordinates.T @ coordinates, moments.nobs)

    return Pending.of(_Bounded(score, hat, basis)).then(finish)


@dataclass(frozen=True)
class _Bounded(Statistic[LeveragedSums]):
    """`basis` is orthonormal, and spans the hat and the duals. The shares are in its terms."""

    score: Score
    hat: Hat
    basis: Array

    def _scores(self, block: Block) -> Array:
        return block.weighted(self.score(block))

    @cached_property
    def _grams(self) -> UnitGrams:
        return UnitGrams(("grams", fingerprint(self.basis)), self.basis, self.basis)

    @property
    def summands(self) -> Sequence[Hashable]:
        return [self._scores, self._grams]

    def of_rows(self, block: Block) -> LeveragedSums:
        leverage, values = self.hat.on_all(block), block.shared(self.basis)
        largest = replace(self.hat, directions=self.basis).on_directions(block)
        weighted, saturated = values * self.hat.masses(block), leverage.values >= SATURATED
        squares = products(self._scores(block) * leverage.hc2_factor)
        return LeveragedSums(
            squares,
            np.zeros_like(squares),
            inner(weighted * largest, values),
            inner(weighted[:, saturated], values[:, saturated]),
            *np.zeros((2, len(values), len(values))),
        )

    def of_units(self, units: Units) -> LeveragedSums:
        grams: Any = units[self._grams]
        nobs = self.hat.moments.nobs
        leverage = Leverage(grams.largest(_SMALL * nobs) / nobs)
        # A unit's weight is at least its share, and at most that over one less its leverage.
        weighted = grams.total(leverage.values * leverage.capped**2 / nobs)
        return LeveragedSums(
            products(units[self._scores] * leverage.hc2_factor),
            products(units[self._scores] * leverage.hc3_factor),
            grams.total(leverage.values / nobs),
            grams.total((leverage.values >= SATURATED) / nobs),
            grams.total(np.ones_like(leverage.values) / nobs),
            weighted,
        )
