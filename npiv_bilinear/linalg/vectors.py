"""Targets as vectors: their values on the model's columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import NamedTuple, Protocol

import numpy as np

from ..blocks import Array, Block, Indices, Score
from .moments import Moments


class Averaging(NamedTuple):
    """Some targets that average the controls over the rows in the same way.

    Attributes
    ----------
    score : callable
        m(W; b) less its mean, for each of the controls' orthonormal functions b.
    level : float
        How many times they hold the mean of any absorbed effects.
    """

    targets: Indices
    score: Score
    level: float = 0.0


class Functionals(Protocol):
    """What an estimator needs of its targets. The points of a curve are such targets too."""

    @property
    def means(self) -> Array:
        """Eₙ[m(W; b)] for the model's columns b, with one target in each column."""

    def values(self, function: Array) -> Array:
        """Eₙ[m(W; function)], with any part of m that does not involve h."""

    def add_deviations(self, scores: Array, block: Block, function: Array) -> None:
        """Add m(W; function) on each row, less its mean, to `scores`."""

    def averaging(self, controls: Array) -> list[Averaging]:
        """The targets whose m(W; b) differs by row, for the constant or the `controls` b."""


@dataclass(frozen=True)
class TargetVectors:
    """Linear functionals of h.

    Attributes
    ----------
    means : ndarray
        Eₙ[m(W; b)] over each one's subgroup, with one target in each column.
    places : mapping
        For each target that differs from row to row, its place among a block's functionals.
    shares : mapping
        For the same targets, the share of the subgroup.
    constant : ndarray or float
        The function at which they give their part that does not involve h, as a tangent has one.
    """

    means: Array
    places: Mapping[int, int] = field(default_factory=dict)
    shares: Mapping[int, float] = field(default_factory=dict)
    constant: Array | float = 0.0

    def __len__(self) -> int:
        return self.means.shape[1]

    def __getitem__(self, which: Indices) -> TargetVectors:
        kept = {new: old for new, old in enumerate(which) if old in self.places}
        places = {new: self.places[old] for new, old in kept.items()}
        shares = {new: self.shares[old] for new, old in kept.items()}
        return TargetVectors(self.means[:, which], places, shares, self.constant)

    @property
    def subgroup_shares(self) -> Array:
        """The share of the rows that each target averages over."""
        return np.array([self.shares.get(target, 1.0) for target in range(len(self))])

    def on(self, moments: Moments) -> TargetVectors:
        """The same targets, averaged over the rows behind `moments`."""
        means, shares = self.means.copy(), {}
        for target, place in self.places.items():
            shares[target] = moments.shares[place]
            means[:, target] = moments.functionals[:, place] / (shares[target] or 1)
        return TargetVectors(means, self.places, shares, self.constant)

    def values(self, function: Array) -> Array:
        return self.means.T @ (function + self.constant)

    def add_deviations(self, scores: Array, block: Block, function: Array) -> None:
        if self.places:
            self.add_values(scores, block, function, self.values(function))

    def averaging(self, controls: Array) -> list[Averaging]:
        columns = controls.any(axis=1) | (np.arange(len(controls)) == 0)
        return [
            Averaging(np.array([target]), partial(self._deviations, target, controls))
            for target in self.places
            if self.means[columns, target].any()
        ]

    def _deviations(self, target: int, functions: Array, block: Block) -> Array:
        rows, scaled = block.functionals[self.places[target]], functions / self.shares[target]
        inside = slice(None) if rows.mask is None else np.flatnonzero(rows.mask)
        deviations = np.zeros((functions.shape[1], block.size))
        values = scaled[rows.columns].T @ rows.values[:, inside]
        deviations[:, inside] = values - (self.means[:, target] @ scaled)[:, None]
        return deviations

    def add_values(self, scores: Array, block: Block, function: Array, centre: Array) -> None:
        """Add m(W; function) − centre, scaled up from each subgroup, to `scores`."""
        offset = self.values(function) - centre
        for target, place in self.places.items():
            rows, share = block.functionals[place], self.shares[target]
            scores[target] += rows.apply((function + self.constant) / share)
            scores[target] -= centre[target] / share * (1 if rows.mask is None else rows.mask)
            offset[target] = 0
        if offset.any():
            scores += offset[:, None]


@dataclass(frozen=True)
class Combinations:
    """`matrix` times other targets."""

    matrix: Array
    targets: Functionals

    @cached_property
    def means(self) -> Array:
        return self.targets.means @ self.matrix.T

    def values(self, function: Array) -> Array:
        return self.matrix @ self.targets.values(function)

    def add_deviations(self, scores: Array, block: Block, function: Array) -> None:
        each = np.zeros((self.matrix.shape[1], block.size))
        self.targets.add_deviations(each, block, function)
        scores += self.matrix @ each

    def averaging(self, controls: Array) -> list[Averaging]:
        parts = self.targets.averaging(controls)

        def score(weights: Array, block: Block) -> Array:
            return reduce(
                np.add, (weights[i] * parts[i].score(block) for i in weights.nonzero()[0])
            )

        weights = np.array([[row[part.targets].sum() for part in parts] for row in self.matrix])
        used = np.flatnonzero(weights.any(axis=1))
        return [Averaging(np.array([i]), partial(score, weights[i])) for i in used]
